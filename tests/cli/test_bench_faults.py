"""The integrity sweep and --verify must notice a library that moves the wrong bytes. faulty.c makes it do so."""
import os
import pathlib
import shlex

import pytest

from driving import bench, run

HERE = pathlib.Path(__file__).resolve().parent


@pytest.fixture(scope="module")
def with_fault(shunt, tmp_path_factory):
    library = tmp_path_factory.mktemp("faulty") / "faulty.so"
    built = run(*shlex.split(os.environ.get("CC") or "cc"), "-shared", "-fPIC", "-D_GNU_SOURCE",
                f"-I{HERE.parents[1] / 'include'}", "-o", library, HERE / "faulty.c", "-ldl")
    assert built.returncode == 0, built.stderr

    def measure(fault, *arguments, status=1):
        return bench(shunt, "--path", "shm", "--blocking", *arguments, status=status,
                     env={"LD_PRELOAD": str(library), "SHUNT_TEST_FAULT": fault})
    return measure


@pytest.mark.parametrize("variant", ["put", "get", "put-malloc", "get-malloc"])
@pytest.mark.parametrize("fault, words", [
    ("skip-first", "100 bytes from offset 0 to offset 0: the CRC-32 is"),
    ("skip-first-if-odd", "100 bytes from offset 1 to offset 1: the CRC-32 is"),
    ("start-early", "byte 1 before the range has changed"),
    ("run-over", "byte 1 after the range has changed"),
])
def test_sweep_fails_on_damage(with_fault, variant, fault, words):
    report = with_fault(fault, "--test", f"{variant}-integrity", "-S", 100)
    assert words in report["error"]
    assert report["results"] == []


@pytest.mark.parametrize("variant", ["message", "put", "put-notify", "get", "riowrite"])
@pytest.mark.parametrize("test", ["latency", "bandwidth"])
def test_verify_fails_on_damage(with_fault, variant, test):
    report = with_fault("skip-first", "--test", f"{variant}-{test}", "-S", 1001, "-I", 3, "--verify")
    assert "verification failed: byte 0 " in report["error"]


def test_the_preload_itself_does_no_harm(with_fault):
    tests = "message-latency,riowrite-latency,put-integrity,get-integrity"
    assert len(with_fault("none", "--test", tests, "-S", 100, "-C", 1, "--verify", status=0)["results"]) == 4
