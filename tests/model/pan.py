"""Building Spin's verifier, pan, and reading its reports."""
import pathlib
import re
import shutil
import subprocess

MODELS = pathlib.Path(__file__).parent


def run(folder, *command, env=None):
    return subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(model, folder, defines=(), optimise=False):
    for source in MODELS.glob("*.pml"):
        shutil.copy(source, folder)
    run(folder, "spin", *(f"-D{define}" for define in defines), "-a", model)
    # Partial order reduction is unsound with `provided` and `enabled`.
    run(folder, "gcc", "-O1" if optimise else "-O0", "-w", "-DSAFETY", "-DNOREDUCE", "-o", "pan", "pan.c")


def search(folder, table_bits, switches=()):
    """Gives pan's report. The folder keeps the trail of a failure."""
    return run(folder, "./pan", "-E", "-n", f"-w{table_bits}", env=dict.fromkeys(switches, "1"))


def assert_sound(report):
    assert "errors: 0" in report, report
    assert not re.search("Search not completed|search depth too small|out of memory", report), report


def faults(report):
    return re.findall(r"assertion violated .*\|\|(\w+)\)", report)
