"""Building with counters, running the tests, and turning the counts into gcov's files."""
import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
# These build for themselves whatever they run, or run the same cases on kernel TCP.
UNCOUNTED_TESTS = r"^(packaging|manual|model)\.|\.kernel$"
# GCC would route these through wrappers that write the counters out and then clear them.
WRAPPED_CALLS = ("fork", "execl", "execle", "execlp", "execv", "execve", "execvp")
IDENTIFYING_BYTES = 1024


def build(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    runtime = folder / "counters.o"
    subprocess.run(["gcc", "-O2", "-fPIC", "-D_GNU_SOURCE", f'-DCOUNTERS_FOLDER="{folder / "counters"}"',
                    f"-I{ROOT / 'src'}", "-c", HERE / "counters.c", "-o", runtime], check=True)
    compiling = ["-Og", "--coverage", "-fprofile-update=atomic", "-fdata-sections",
                 f"-fprofile-exclude-files=^{ROOT}/tests/",
                 *(f"-fno-builtin-{call}" for call in WRAPPED_CALLS)]
    linking = f"{runtime} -Wl,--build-id,--wrap=__gcov_exit,-T,{HERE / 'counters.ld'}"
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "--log-level=WARNING", "-DCMAKE_C_COMPILER=gcc",
                    "-DCMAKE_BUILD_TYPE=Coverage", "-DSHUNT_TESTS=ON", "-DSHUNT_LTO=OFF",
                    f"-DCMAKE_C_FLAGS={' '.join(compiling)}",
                    *(f"-DCMAKE_{kind}_LINKER_FLAGS={linking}" for kind in ("EXE", "SHARED", "MODULE"))], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    subprocess.run(["ninja", "-C", folder, "-t", "cleandead"], check=True)
    for notes in folder.rglob("*.gcno"):
        if not notes.with_suffix(".o").exists():  # its source has gone
            notes.unlink()


def clear_counts(folder: Path) -> None:
    counters = folder / "counters"
    shutil.rmtree(counters, ignore_errors=True)
    counters.mkdir()
    counters.chmod(0o777)  # some tests change their user


def run_tests(folder: Path, arguments: list[str]) -> bool:
    command = ["ctest", "--test-dir", str(folder), "--parallel", os.environ.get("TEST_JOBS", "4"), "--no-tests=error",
               "--exclude-regex", UNCOUNTED_TESTS, *arguments]
    return subprocess.run(command).returncode == 0


def module_id(path: Path) -> str:
    """As counters.c has it."""
    number = 0
    with path.open("rb") as file:
        for byte in file.read(IDENTIFYING_BYTES):
            number = (number * 131 + byte) % 2**64
    return f"{number:016x}"


def write_gcov_files(folder: Path) -> None:
    """Starts each library and program that has counted, for it to write out what all its processes did."""
    for stale in folder.rglob("*.gcda"):
        stale.unlink()
    modules = {module_id(path): path for path in folder.rglob("*") if path.is_file() and os.access(path, os.X_OK)}
    for counters in (folder / "counters").iterdir():
        if module := modules.get(counters.name):
            is_library = ".so" in module.suffixes
            settings = {"COVERAGE_DUMP": counters.name, "LD_PRELOAD": str(module) if is_library else ""}
            subprocess.run(["true" if is_library else module], env=os.environ | settings, check=True)
