"""The hosts that each test gets, and the figures that the run ends with."""
import os

import pytest

from machines import make_hosts
from pairs import Pair

figures = []


def pytest_configure(config):
    config.addinivalue_line("markers", "short: in the part that .ci/run runs")


def pytest_terminal_summary(terminalreporter):
    if figures:
        terminalreporter.section("figures")
        terminalreporter.write_line("\n".join(figures))


@pytest.fixture
def report():
    """A function that adds a line to the figures."""
    return figures.append


@pytest.fixture
def pair(build_dir):
    if not {"SHUNT_TEST_LAB", "SHUNT_TEST_ADDRESS"} & set(os.environ):
        pytest.skip("needs RDMA hosts: run `make test-rdma`")
    hosts = make_hosts()
    yield Pair(build_dir, *hosts)
    for host in hosts:
        host.clean_up()


@pytest.fixture
def change(pair):
    """A function that runs a script on a host, and another to undo it once the test's programs have gone."""
    undo_scripts = []

    def apply(host, script, undo_script):
        undo_scripts.append((host, undo_script))
        return host.run(script)
    yield apply
    for host, undo_script in reversed(undo_scripts):
        for program in list(host.programs):
            program.kill()
        host.run(undo_script)
