"""Servers in Python, Node.js and Java, under wrk, which compares every answer with the file."""
import pytest

from workloads import runtimes, wrk
from workloads.pages import page


@pytest.mark.parametrize("size, connections, requests", [
    (1000, 3, 7500), (1_000_003, 2, 200), pytest.param(1000, 32, 100_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", runtimes.PROGRAMS)
def test_server(runner, on_its_path, name, size, connections, requests):
    path = page(runner.host, size)
    with runtimes.server(runner, name, path):
        assert on_its_path(wrk.check, runner, runtimes.URL, connections, path, requests).payload > requests * size
