"""A private network for each file of tests, and the proof of which path its bytes took."""
import pathlib
import sys

import pytest

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[2] / "tools" / "compare"))

from reporting import reporting  # noqa: E402
from workloads.host import NoNamespaces, private_host  # noqa: E402

BULK_RUNS_MAX = 10


@pytest.fixture(scope="module")
def host(build_dir):
    try:
        with private_host(build_dir) as made:
            yield made
    except NoNamespaces as error:
        pytest.skip(str(error))


@pytest.fixture(params=["shunt", pytest.param("eager", marks=pytest.mark.full),
                        pytest.param("kernel", marks=pytest.mark.full)])
def runner(request, host):
    """The Runner for both ends. The run on kernel TCP shows that a test's own checks and byte counts are right."""
    return {"shunt": host.under_shunt(), "eager": host.under_shunt("--eager"), "kernel": host.plain}[request.param]


@pytest.fixture
def on_its_path(runner):
    """Calls a load, and checks by the kernel's count that its bytes left TCP, or without shunt that they did not."""
    def check(load, *arguments):
        before = runner.host.tcp_bytes()
        traffic = load(*arguments)
        on_tcp = runner.host.tcp_bytes() - before
        if runner.launcher:
            assert traffic.left_tcp(on_tcp), f"TCP carried {on_tcp} bytes of {traffic.payload}"
        else:
            assert on_tcp >= traffic.payload
        return traffic
    return check


@pytest.fixture
def stays_on_tcp(host):
    """Calls a load, and checks by the kernel's count that TCP carried all its bytes."""
    def check(load, *arguments):
        before = host.tcp_bytes()
        traffic = load(*arguments)
        assert host.tcp_bytes() - before >= traffic.payload
    return check


@pytest.fixture
def partly_on_shm(runner):
    """Checks a bulk load, which returns to TCP whenever its reader falls behind, so that no share is sure to move.

    Calls the load with a runner for each direction named, "sent" or "received". The programs that it starts with that
    runner must report more than `beyond` bytes on shared memory in that direction. A run that shows less is in doubt,
    and is repeated. The load checks its bytes in every run.
    """
    def check(load, *directions, beyond=0):
        runs = []
        for _ in range(BULK_RUNS_MAX):
            ends = [reporting(runner) for _ in directions]
            before = runner.host.tcp_bytes()
            traffic = load(*ends)
            if not runner.launcher:
                assert runner.host.tcp_bytes() - before >= traffic.payload
                return
            runs.append([getattr(end.on_shm, direction) for end, direction in zip(ends, directions)])
            if min(map(max, zip(*runs))) > beyond:
                return
        pytest.fail(f"the bytes {directions} on shared memory in each run were only {runs}")
    return check
