"""Servers in Python, Node.js and Java, under wrk, which compares every answer with the file."""
import pytest

from workloads import runtimes, wrk
from workloads.pages import page

SMALL, LARGE = 1000, 1_000_003


@pytest.mark.parametrize("connections, requests", [(3, 7500), pytest.param(32, 100_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", runtimes.PROGRAMS)
def test_small_pages(runner, on_its_path, name, connections, requests):
    path = page(runner.host, SMALL)
    with runtimes.server(runner, name, path):
        assert on_its_path(wrk.check, runner, runtimes.URL, connections, path, requests).payload > requests * SMALL


@pytest.mark.parametrize("name", runtimes.PROGRAMS)
def test_large_pages(runner, partly_on_shm, name):
    path = page(runner.host, LARGE)
    with runtimes.server(runner, name, path):
        partly_on_shm(lambda client: wrk.check(client, runtimes.URL, 2, path, 200), "received")
