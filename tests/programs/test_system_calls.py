"""On shm, messages in steady state cost no system call."""
import pytest

from rstream import custom
from running import can_spin

ROUND_TRIPS = 20000

pytestmark = pytest.mark.skipif(not can_spin(), reason="an end that shares its core with its peer must sleep")


def count_calls(rstream, folder, path, flags):
    """The client's system calls, start-up included."""
    summary = folder / "summary"
    strace = ["strace", "--follow-forks", "--summary-only", "--summary-columns=calls,name", f"--output={summary}"]
    rstream.expect_success(flags, path, path=path, server_under=[], client_under=strace)
    calls, name = summary.read_text().splitlines()[-1].split()
    assert name == "total"
    return int(calls)


@pytest.mark.parametrize("flags", [
    pytest.param(custom(64, 1, ROUND_TRIPS), id="round-trips"),
    pytest.param(custom(64, 1, ROUND_TRIPS) + ["-T", "a"], id="round-trips-by-rpoll"),
    pytest.param(custom(4096, ROUND_TRIPS), id="bursts"),
])
def test_shm_makes_none(rstream, tmp_path, flags):
    assert count_calls(rstream, tmp_path, "shm", flags) < ROUND_TRIPS // 20


def test_the_count_would_show_them(rstream, tmp_path):
    assert count_calls(rstream, tmp_path, "tcp", ["-T", "b", *custom(64, 1, 1000)]) > 2000
