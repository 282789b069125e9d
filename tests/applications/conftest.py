"""A private network for each file of tests, and the proof of which path its bytes took."""
import pathlib
import sys

import pytest

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[2] / "tools" / "compare"))

from workloads.host import NoNamespaces, private_host  # noqa: E402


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
    """Starts both ends. On kernel TCP, a test shows that its own checks and its count of bytes are right."""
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
