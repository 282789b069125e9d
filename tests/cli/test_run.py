"""shunt run, from the build tree and from install prefixes."""
import re
import signal

import pytest

from driving import BRIEF, bench, run, started

FACES = ["libshunt-preload.so.0", "libshunt-rsocket.so.0"]


def loaded_libraries(shunt, **options):
    done = run(shunt, "run", "cat", "/proc/self/maps", **options)
    assert (done.returncode, done.stderr) == (0, "")
    return {line.split(maxsplit=5)[5] for line in done.stdout.splitlines() if "libshunt" in line.rpartition("/")[2]}


def assert_loads_from(prefix, shunt, **options):
    wanted = {str((prefix / "lib" / name).resolve()) for name in (*FACES, "libshunt.so.0")}
    assert loaded_libraries(shunt, **options) == wanted


def install(build_dir, prefix):
    done = run("cmake", "--install", build_dir, "--prefix", prefix)
    assert done.returncode == 0, done.stderr
    return prefix / "bin" / "shunt"


def test_loads_the_faces_from_the_build_tree(shunt, build_dir):
    assert_loads_from(build_dir, shunt)


def test_becomes_the_program(shunt):
    with started(shunt, "run", "sh", "-c", "echo $$; exit 7") as process:
        assert int(process.stdout.read()) == process.pid
        assert process.wait() == 7
    assert run(shunt, "run", "sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_leaves_the_programs_flags_alone(shunt, separator):
    done = run(shunt, "run", *separator, "printf", "%s|", "--path", "a b", "--help")
    assert done.stdout == "--path|a b|--help|"


def test_keeps_an_existing_preload_first_and_adds_itself_once(shunt):
    done = run(shunt, "run", shunt, "run", "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
    assert [entry.rpartition("/")[2] for entry in done.stdout.strip().split(":")] == ["libm.so.6", *FACES]


def test_path_flag_replaces_the_setting(shunt):
    done = run(shunt, "run", "--path", "TCP,shm", "printenv", "SHUNT_PATH", env={"SHUNT_PATH": "wrong"})
    assert done.stdout == "shm,tcp\n"


@pytest.mark.parametrize("flags, expected", [
    ([], []),
    (["--eager"], ["SHUNT_EAGER=1"]),
    (["--report"], ["SHUNT_REPORT=1", "SHUNT_REPORT_PID={pid}"]),
])
def test_flags_become_settings(shunt, flags, expected):
    with started(shunt, "run", *flags, "env") as process:
        found = re.findall(r"^SHUNT_(?:EAGER|REPORT).*", process.stdout.read(), re.MULTILINE)
    assert sorted(found) == [setting.format(pid=process.pid) for setting in expected]


def test_the_launcher_needs_libc_alone(shunt):
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", shunt).stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] in ([], ["libc.so.6"])  # none, if static


def test_a_missing_part_of_the_install_is_named(build_dir, tmp_path):
    shunt = install(build_dir, tmp_path)
    (tmp_path / "libexec" / "shunt" / "shunt").unlink()
    done = run(shunt, "bench")
    assert done.returncode == 125
    assert "libexec/shunt/shunt" in done.stderr


@pytest.mark.parametrize("arguments, status, words", [
    (["no-such-program"], 127, ["'no-such-program'"]),
    (["/"], 126, ["'/'"]),
    ([], 2, ["name a program"]),
    (["--path"], 2, ["--path needs a value"]),
    (["--path", "udp", "true"], 2, ["'udp'", "shm, rdma, tcp"]),
    (["--fast", "true"], 2, ["'--fast'", "--path"]),
])
def test_failures(shunt, arguments, status, words):
    done = run(shunt, "run", *arguments)
    assert done.returncode == status
    assert all(word in done.stderr for word in words), done.stderr


@pytest.mark.parametrize("name", ["plain", "with space"])
def test_installed_and_then_moved(build_dir, tmp_path, name):
    install(build_dir, tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / name)
    link = tmp_path / "link"
    link.symlink_to(prefix / "bin" / "shunt")
    assert_loads_from(prefix, link)
    assert bench(link, *BRIEF)["results"][0]["path"] == "shm"


def test_prefix_with_a_space_keeps_the_search_path_and_nests(build_dir, tmp_path):
    shunt = install(build_dir, tmp_path / "a b")
    done = run(shunt, "run", shunt, "run", "printenv", "LD_LIBRARY_PATH", "LD_PRELOAD",
               env={"LD_LIBRARY_PATH": str(tmp_path), "LD_PRELOAD": ""})
    assert done.stdout.splitlines() == [f"{tmp_path}:{tmp_path}/a b/lib", ":".join(FACES)]


def test_prefix_that_the_loader_cannot_take_is_named(build_dir, tmp_path):
    install(build_dir, tmp_path / "first")
    done = run((tmp_path / "first").rename(tmp_path / "a:b") / "bin" / "shunt", "run", "true")
    assert done.returncode == 125
    assert "a:b" in done.stderr
