"""Open MPI over its TCP transport. The job checks every message, and fails on a wrong one."""
import pytest

from workloads import mpi


@pytest.mark.parametrize("ranks", [2, pytest.param(4, marks=pytest.mark.full)])
def test_ring(runner, on_its_path, ranks):
    assert on_its_path(mpi.job, runner, ranks, 256, 5000).seconds > 0


@pytest.mark.parametrize("ranks, size, laps", [
    (3, 1_000_003, 100), pytest.param(4, 20_000, 5000, marks=pytest.mark.full)])
def test_ring_of_large_messages(partly_on_shm, ranks, size, laps):
    partly_on_shm(lambda reporting: mpi.job(reporting, ranks, size, laps), "received")
