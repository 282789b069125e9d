"""memcached: one thread accepts, and hands each connection to a worker. The load checks every value."""
import pytest

from workloads import memcached


@pytest.mark.parametrize("connections, operations, size, options", [
    (8, 32_000, 64, []),
    (2, 8000, 50_000, ["--binary"]),
    pytest.param(64, 256_000, 1000, [], marks=pytest.mark.full),
], ids=["text", "binary", "long"])
def test_values_come_back(runner, on_its_path, connections, operations, size, options):
    with memcached.server(runner, threads=4):
        assert on_its_path(memcached.load, runner, connections, operations, size, *options).operations == operations
