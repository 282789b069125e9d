"""Open MPI over its TCP transport. The job checks every message, and fails on a wrong one."""
import pytest

from workloads import mpi


@pytest.mark.parametrize("ranks, size, laps", [
    (2, 256, 5000), (3, 1_000_003, 100), pytest.param(4, 20_000, 5000, marks=pytest.mark.full)])
def test_ring(runner, on_its_path, ranks, size, laps):
    assert on_its_path(mpi.job, runner, ranks, size, laps).seconds > 0
