"""Random socket calls must give the same results under the preload as on kernel TCP."""
import os
import re
import subprocess

import pytest

SCALE = 30 if os.environ.get("SHUNT_TEST_FULL") == "1" else 1
SEED = int(os.environ.get("SHUNT_TEST_SEED", "1"))


@pytest.fixture(scope="module")
def folder(build_dir):
    return build_dir / "tests" / "differential"


def run(*command):
    return subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.fixture(scope="module")
def transcripts(folder):
    result = run(folder / "test-differential", "--count", 40, "--print")
    assert result.returncode == 0, result.stdout[-4000:]
    return result.stdout


def tally_of_agreement(folder, count, *flags):
    result = run(folder / "test-differential", "--seed", SEED, "--count", count * SCALE, *flags)
    assert result.returncode == 0, result.stdout
    assert re.fullmatch(r"agreed: .*\n", result.stdout), result.stdout
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", result.stdout)}


def find_fault(folder, monkeypatch, fault, *flags):
    monkeypatch.setenv("SHUNT_TEST_FAULT", fault)
    result = run(folder / "test-differential", "--preload", folder / "libtest-differential-faulty.so", "--count", 100,
                 *flags)
    assert result.returncode == 1, result.stdout
    return result.stdout


def test_tcp_agrees_with_itself(folder):
    tally = tally_of_agreement(folder, 30)
    assert tally["bytes_by_tcp"] == tally["bytes"] > 0
    assert tally["writes_by_tcp"] == tally["writes"] > 0


@pytest.mark.parametrize("steps", [
    r"is killed\n(.*\n){0,3}.* (read|recv)\w* .* = [1-9]",
    r"is stopped\n(.*\n){0,3}.* (read|recv)\w* .* = [1-9]",
    r"write .*, \d{6} bytes = \d{6}\n.* is (killed|stopped)\n(.*\n){0,3}.* read the backlog .* = \d{6}",
    r"exec without the preload",
], ids=["kill", "stop", "backlog", "foreign"])
def test_the_scripts_have_upsets(transcripts, steps):
    assert re.search(steps, transcripts)


def test_the_preload_agrees_with_tcp(folder, build_dir):
    tally = tally_of_agreement(folder, 100, "--preload", build_dir / "lib" / "libshunt-preload.so.0")
    # Over half of the writes leave TCP, where every connection starts and the scripts keep sending it back. Only a
    # sixth of the bytes do, since most belong to a few writes that are meant to be too large for the ring.
    assert tally["bytes_by_tcp"] < 0.95 * tally["bytes"]
    assert tally["writes_by_tcp"] < 0.75 * tally["writes"]


@pytest.mark.parametrize("fault, kernel, subject", [
    ("wrong-byte", r"readv .* = \d+, digest", r"readv .* = \d+, digest"),
    ("wrong-errno", r"recv .* = EAGAIN", r"recv .* = EINTR"),
    ("no-sigpipe", r"send .* = EPIPE, 1 SIGPIPE", r"send .* = EPIPE$"),
    ("edge-is-level", r"epoll_p?wait.* (= \d|blocks)", r"epoll_p?wait.* = [1-9]"),
    ("edge-fires-once", r"epoll_p?wait.* = [1-9]", r"epoll_p?wait"),
    ("never-blocks", r"epoll_wait.* blocks", r"epoll_wait.* = 0"),
    ("lost-wake-up", r"epoll_wait.* is released", r"epoll_wait.* stays blocked"),
])
def test_a_fault_is_noticed(folder, monkeypatch, fault, kernel, subject):
    report = find_fault(folder, monkeypatch, fault, "--shrink", 0, *(["--patience", 3000] * (fault == "lost-wake-up")))
    assert re.search(rf"^kernel: .*{kernel}.*\nsubject: .*{subject}", report, re.MULTILINE), report


def test_a_reproduction_is_short_and_repeats(folder, monkeypatch):
    report = find_fault(folder, monkeypatch, "wrong-byte", "--shrink", 600)
    command = report.splitlines()[-1].removeprefix("to repeat: ")
    assert len(command.split()[-1].split(",")) <= 6, report
    again = run(*command.rsplit(maxsplit=6), "--shrink", 0)
    assert (again.returncode, again.stdout) == (1, report)
