"""shunt run says in one line when it cannot get into a program, and runs the program all the same."""
import functools
import os
import pathlib
import random
import re
import shutil
import struct
import subprocess
import tempfile

import pytest

from driving import LIMIT_S, run

SOURCE = pathlib.Path(__file__).with_name("show_preload.c")
STATUS = 7
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
# Offsets in the header of a 64-bit ELF file.
CLASS, BYTE_ORDER, MACHINE, SEGMENTS, SECTIONS, SEGMENT_COUNT, SECTION_COUNT, NAMES_INDEX = 4, 5, 18, 32, 40, 56, 60, 62

needs_musl = pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl-gcc")
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="needs root, to give a file privileges")


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def compile_with(*compiler):
        program = tmp_path_factory.mktemp("build") / "program"
        done = run(*compiler, SOURCE, "-o", program)
        assert done.returncode == 0, done.stderr
        return program
    return compile_with


def executable(path, content):
    path.write_bytes(content)
    path.chmod(0o755)
    return path


def patched(image, offset, layout, value):
    changed = bytearray(image)
    struct.pack_into(layout, changed, offset, value)
    return bytes(changed)


def loader_of(program):
    return re.search(r"interpreter: (.*)\]", run("readelf", "--segments", program).stdout)[1]


def assert_ran(done, warning, has_libraries):
    assert done.stderr == (f"shunt run: {warning}\n" if warning else "")
    assert (done.returncode, "libshunt" in done.stdout) == (STATUS, has_libraries)


@pytest.mark.parametrize("flags", [["-pie", "-fPIE"], ["-no-pie"], ["-s"]], ids=" ".join)
def test_an_ordinary_program_gets_no_warning(shunt, build, flags):
    assert_ran(run(shunt, "run", build("cc", *flags)), None, has_libraries=True)


@pytest.mark.parametrize("compiler, what, has_libraries", [
    (["cc", "-static"], "is statically linked", True),
    (["cc", "-static-pie"], "is statically linked", True),
    (["cc", "-DMARK_AS_GO", "-s"], "is a Go program, which makes its own system calls", True),
    pytest.param(["musl-gcc"], "is linked with musl, not glibc", False, marks=needs_musl),
], ids=["static", "static-pie", "go", "musl"])
def test_linkage(shunt, build, tmp_path, compiler, what, has_libraries):
    program = build(*compiler)
    assert_ran(run(shunt, "run", program), f"'{program}' runs without shunt: it {what}", has_libraries)
    inner = executable(tmp_path / "inner", f"#! \t{program} argument\n".encode())
    outer = executable(tmp_path / "outer", f"#!{inner}".encode())
    for script in inner, outer:
        warning = f"'{script}' runs without shunt: its interpreter '{program}' {what}"
        assert_ran(run(shunt, "run", script), warning, has_libraries)


def test_only_a_go_program_that_can_load_the_device_is_spared_the_warning(shunt, build):
    assert_ran(run(shunt, "run", "--verbs", build("cc", "-DMARK_AS_GO", "-s")), None, has_libraries=True)
    static = build("cc", "-DMARK_AS_GO", "-static")
    assert_ran(run(shunt, "run", "--verbs", static), f"'{static}' runs without shunt: it is statically linked",
               has_libraries=True)


def test_glibcs_loader_is_not_taken_for_a_static_program(shunt, build):
    assert_ran(run(shunt, "run", loader_of(build("cc")), build("cc")), None, has_libraries=True)


@needs_musl
def test_another_loader(shunt, build):
    loader = loader_of(build("musl-gcc"))
    assert_ran(run(shunt, "run", loader, build("musl-gcc")),
               f"'{loader}' runs without shunt: it is a loader other than glibc's", has_libraries=False)


@needs_musl
def test_an_outer_launchers_libraries_go_and_the_users_stay(shunt, build):
    done = run(shunt, "run", "--verbs", shunt, "run", build("musl-gcc"), env={"LD_PRELOAD": "libm.so.6"})
    assert (done.returncode, done.stdout) == (STATUS, "secure=0 preload=libm.so.6\n")


def test_the_file_examined_is_the_one_that_runs(shunt, build, tmp_path):
    for name in "folder/program", "unmarked", "static", "dynamic":
        (tmp_path / name).mkdir(parents=True)
    shutil.copyfile(build("cc"), tmp_path / "unmarked/program")
    shutil.copy(build("cc", "-static"), tmp_path / "static/program")
    shutil.copy(build("cc"), tmp_path / "dynamic/program")
    warning = "'program' runs without shunt: it is statically linked"
    for search, expected in (("/none:../folder:../unmarked:../static:../dynamic", warning),
                             ("../dynamic:../static", None), ("../unmarked:", warning)):
        done = run(shunt, "run", "program", env={"PATH": search}, cwd=tmp_path / "static")
        assert_ran(done, expected, has_libraries=True)


@pytest.mark.parametrize("offset, layout, value, what", [
    (CLASS, "B", 1, "is a 32-bit program"),
    (BYTE_ORDER, "B", 2, "is built for another architecture"),
    (MACHINE, "<H", 0x7777, "is built for another architecture"),
])
def test_foreign_program_ends_as_it_would_have(shunt, build, tmp_path, offset, layout, value, what):
    program = executable(tmp_path / "program", patched(build("cc").read_bytes(), offset, layout, value))
    ours, plain = (run(*launcher, program, cwd=tmp_path, errors="replace") for launcher in ([shunt, "run"], ["env"]))
    assert ours.stderr == f"shunt run: '{program}' runs without shunt: it {what}\n{plain.stderr}"
    assert (ours.returncode, ours.stdout) == (plain.returncode, plain.stdout)


def test_a_warning_that_nobody_reads_harms_nothing(shunt, build):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed_pipe:
        assert subprocess.run([shunt, "run", build("cc", "-static")], stderr=closed_pipe,
                              timeout=LIMIT_S).returncode == STATUS


def damaged_copies(image):
    segments, sections = struct.unpack_from("<QQ", image, SEGMENTS)
    yield from (image[:length] for length in (0, 1, 4, 63, 64, 200, 1000, sections + 1))
    for offset in SEGMENTS, SECTIONS:
        yield from (patched(image, offset, "<Q", value) for value in (0, len(image) - 1, 2**63 - 1, 2**64 - 1))
    for offset in SEGMENT_COUNT, SECTION_COUNT, NAMES_INDEX:
        yield from (patched(image, offset, "<H", value) for value in (0, 127, 129, 257, 0xffff))
    generator = random.Random(1)
    words = [*range(segments, segments + 1024, 8), *range(sections, len(image) - 8, 8)]
    for _ in range(40):
        copy = image
        for offset in generator.sample(words, 30):
            copy = patched(copy, offset, "<Q", generator.choice([0, 2**64 - 1, 2**63, generator.getrandbits(16)]))
        yield copy


@pytest.mark.parametrize("is_loader", [False, True], ids=["program", "loader"])
def test_a_damaged_file_reaches_the_kernel(shunt, build, tmp_path, is_loader):
    original = pathlib.Path(loader_of(build("cc"))) if is_loader else build("cc")
    for number, image in enumerate(damaged_copies(original.read_bytes())):
        program = executable(tmp_path / "program", image)
        # The kernel refuses to run a file that is open for writing, so the damaged code never starts.
        with program.open("ab"):
            done = run(shunt, "run", program)
        if done.returncode != 126 and number == 0:
            pytest.skip("this kernel runs files that are open for writing")
        assert (done.returncode, done.stderr.splitlines()[-1]) == (
            126, f"shunt run: cannot run '{program}': Text file busy"), number


@pytest.mark.parametrize("line", ["#!{script}\n", "#!/no/such/interpreter\n", "#!{pipe}\n", "#!" + "x" * 5000, "#!"],
                         ids=["itself", "missing", "pipe", "long", "empty"])
def test_a_damaged_script_ends_as_it_would_have(shunt, tmp_path, line):
    script, pipe = tmp_path / "script", tmp_path / "pipe"
    os.mkfifo(pipe, 0o755)
    executable(script, line.format(script=script, pipe=pipe).encode())
    done = run(shunt, "run", script)
    assert done.returncode == run("env", script).returncode
    assert "without shunt" not in done.stderr


@pytest.fixture(scope="module")
def public_prefix(build_dir):
    """An install that another user can read."""
    with tempfile.TemporaryDirectory(prefix="shunt-install-") as name:
        assert run("cmake", "--install", build_dir, "--prefix", name).returncode == 0
        assert run("chmod", "-R", "a+rX", name).returncode == 0
        yield pathlib.Path(name)


@needs_root
@pytest.mark.parametrize("user", [[], AS_NOBODY, [*AS_NOBODY, "--no-new-privs"], [*AS_NOBODY, "--bounding-set=-kill"],
                                  [*AS_NOBODY, "--inh-caps=+net_bind_service"]], ids=lambda user: " ".join(user[-1:]))
@pytest.mark.parametrize("change, what", [
    ("chmod 4755", "is set-uid"),
    ("chmod 4711", "is set-uid"),
    ("chmod 2755", "is set-gid"),
    ("chmod 2745", "is set-gid"),
    ("setcap cap_net_bind_service=ep", "has file capabilities"),
    ("setcap cap_kill=p", "has file capabilities"),
    ("setcap cap_net_bind_service=i", "has file capabilities"),
])
def test_privilege_is_named_exactly_when_the_kernel_grants_it(build, public_prefix, user, change, what):
    with tempfile.TemporaryDirectory(dir=public_prefix) as folder:
        os.chmod(folder, 0o755)
        program = executable(pathlib.Path(folder, "program"), build("cc").read_bytes())
        if run(*change.split(), program).returncode != 0:
            pytest.skip(f"cannot {change} here")
        # Through env, which sheds the capabilities that setpriv holds until it runs its command.
        is_granted = run(*user, "env", program).stdout.startswith("secure=1")
        done = run(*user, public_prefix / "bin" / "shunt", "run", program)
    assert_ran(done, is_granted and f"'{program}' runs without shunt: it {what}", has_libraries=not is_granted)
    assert done.stdout.startswith(f"secure={is_granted:d}")


@needs_root
def test_set_uid_to_an_owner_outside_the_user_namespace_has_no_effect(build, public_prefix):
    program = executable(public_prefix / "unmapped", build("cc").read_bytes())
    program.chmod(0o4755)
    in_namespace = [*AS_NOBODY, "unshare", "--map-root-user"]
    if run(*in_namespace, "true").returncode != 0:
        pytest.skip("this host does not allow user namespaces")
    assert_ran(run(*in_namespace, public_prefix / "bin" / "shunt", "run", program), None, has_libraries=True)


def test_the_launcher_does_not_warn_of_itself(shunt):
    done = run(shunt, "run", shunt, "run", "true")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_program_built_with_address_sanitizer_starts(shunt, build):
    program = build("gcc", "-fsanitize=address")
    alone, launched = run(program), run(shunt, "run", program)
    assert (launched.returncode, launched.stderr) == (alone.returncode, "")
