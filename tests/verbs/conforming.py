"""Builds the conformance program, and compares what it printed with what is expected. It runs nothing on a device.

conformance/soft-roce.txt is the output of `conformance ADDRESS` on Soft-RoCE (Linux 6.12, rdma-core 44).
conformance/departures.txt is that of `conformance ADDRESS --departures` on shunt0.
"""
import difflib
import os
import pathlib
import subprocess

SOURCES = pathlib.Path(__file__).resolve().parent / "conformance"
SOFT_ROCE = SOURCES / "soft-roce.txt"
DEPARTURES = SOURCES / "departures.txt"


def build_program(program, sources, compiler=None):
    subprocess.run([*(compiler or [os.environ.get("CC", "cc")]), "-std=c11", "-D_GNU_SOURCE", "-O1", "-g", "-Wall",
                    "-Wextra", "-Werror", *sources, "-o", program, "-libverbs", "-lrdmacm"], check=True, timeout=300)
    program.chmod(0o755)
    return program


def build_conformance(folder):
    return build_program(pathlib.Path(folder, "conformance"), sorted(SOURCES.glob("*.c")))


def build_probe(program, compiler=None):
    return build_program(program, [*sorted((SOURCES.parent / "probes").glob("*.c")),
                                   *(SOURCES / f"{name}.c" for name in ("ends", "ids", "words"))], compiler)


def differences(output, expected=SOFT_ROCE):
    """A diff of the cases that differ, which is empty if none does."""
    return "\n".join(difflib.unified_diff(expected.read_text().splitlines(), output.splitlines(),
                                          expected.name, "observed", n=0, lineterm=""))
