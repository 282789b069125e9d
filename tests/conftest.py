"""What every test that drives whole programs shares."""
import contextlib
import os
import pathlib
import random
import socket

import pytest

# The skips that are by design, by how their reasons begin. Any other is for something that this host lacks, and fails
# when SHUNT_TEST_NO_SKIPS=1.
DESIGNED_SKIPS = (
    "a long test",
    "the budgets are for GCC 12",
    "changes its hosts as root",
    "this Redis obeys anyone",
    "rcopy's server writes any path",
    "a stock rstream that polls",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "full: a long test, run only when SHUNT_TEST_FULL=1")
    config.addinivalue_line("markers", "alone: in pytestmark, has ctest run the file with no other test beside it")


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and os.environ.get("SHUNT_TEST_FULL") != "1":
        pytest.skip("a long test: set SHUNT_TEST_FULL=1")


def fail_forbidden_skip(report):
    if not report.skipped or hasattr(report, "wasxfail") or os.environ.get("SHUNT_TEST_NO_SKIPS") != "1":
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if not reason.startswith(DESIGNED_SKIPS):
        report.outcome = "failed"
        report.longrepr = f"would skip, and SHUNT_TEST_NO_SKIPS is set: {reason}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    fail_forbidden_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    fail_forbidden_skip((yield).get_result())


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    """Keeps the developer's own settings from changing a result."""
    for name in list(os.environ):
        if name.startswith("SHUNT_") and not name.startswith(("SHUNT_TEST_", "SHUNT_BUILD")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def build_dir():
    if "SHUNT_BUILD" not in os.environ:
        pytest.exit("set SHUNT_BUILD to the build folder, or run the tests through ctest", returncode=2)
    return pathlib.Path(os.environ["SHUNT_BUILD"]).resolve()


@pytest.fixture(scope="session")
def shunt(build_dir):
    return str(build_dir / "bin" / "shunt")


@pytest.fixture(scope="session")
def free_port():
    """A function that gives a TCP port which nothing is using, and which no test that runs beside this one will take.

    It is one that the kernel never hands out, and a Unix socket of its name claims it until the session ends.
    """
    first, last = map(int, pathlib.Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    ports = [*range(1024, first), *range(last + 1, 65536)] or list(range(first, last + 1))
    random.shuffle(ports)

    def find():
        while True:
            port = ports.pop()
            with contextlib.suppress(OSError), socket.socket() as probe:
                claims.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0shunt-test-port-{port}")
                probe.bind(("", port))
                return port

    with contextlib.ExitStack() as claims:
        yield find
