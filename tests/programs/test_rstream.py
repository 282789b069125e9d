"""Debian's rstream passes, checking every byte, on both paths, as an ordinary user with no RDMA device."""
import re

import pytest

from rstream import ENDLESS, custom
from running import WAIT_LIMIT, spins

pytestmark = pytest.mark.parametrize("path", ["shm", "tcp"])

VERIFY = ["-T", "v"]
BLOCKING = ["-T", "b"]
SYNC_SIZE = 16  # which rstream exchanges before a test
MODES = [
    pytest.param([], id="nonblocking", marks=spins),
    pytest.param(BLOCKING, id="blocking"),
    pytest.param(["-T", "a"], id="async", marks=spins),
    pytest.param(["-T", "a", *BLOCKING], id="async-blocking"),
    pytest.param(["-T", "r", *BLOCKING], id="resolve"),
]
WHOLE_LADDER = (
    "64 128 192 256 384 512 768 1k 1.5k 2k 3k 4k 6k 8k 12k 16k 24k 32k 48k 64k 96k 128k 192k 256k 384k 512k 768k "
    "1m 1.5m 2m 3m 4m 6m").split()


@spins
def test_ladder(rstream, path):
    rstream.climb(VERIFY, path)


@pytest.mark.full
@pytest.mark.parametrize("mode", MODES[1:])
def test_ladder_in_other_modes(rstream, path, mode):
    rstream.climb([*VERIFY, *mode], path)


@spins
@pytest.mark.full
def test_all_sizes(rstream, path):
    rstream.climb([*VERIFY, "-S", "all"], path, WHOLE_LADDER)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [custom(61, 1, 500), custom(1000, 2000), custom(1 << 20, 2, 2)],
                         ids=["round-trips", "burst", "large"])
def test_mode(rstream, path, mode, shape):
    rstream.expect_success([*VERIFY, *mode, *shape], path, path=path)


@pytest.mark.parametrize("mode", MODES)
def test_megabytes_through_tiny_buffers(rstream, path, mode):
    rstream.expect_success([*VERIFY, *mode, "-B", "4096", *custom(1000000, 2, 2)], path, path=path)


def test_keepalive(rstream, path):
    for outcome in rstream.run([*VERIFY, *BLOCKING, "-k", "7", *custom(64, 1, 100)], path=path):
        outcome.expect_success(path)
        assert "Keepalive: ON\n  time: 7\n" in outcome.output


def test_killed_server_stops_the_client(rstream, path):
    server, client = rstream.start_connected(ENDLESS, path=path)
    server.kill()
    outcome = client.finish(WAIT_LIMIT)
    assert outcome.rows == [] and ("rrecv:" in outcome.errors or "rsend:" in outcome.errors), outcome


def test_the_report_counts_an_rsocket(rstream, path):
    size, count = 64, 100
    _, client = rstream.start([*BLOCKING, *custom(size, count)], path=path, settings={"SHUNT_REPORT": "1"})
    found = re.search(rf"\]: {path}: 1 connection, (\d+) bytes sent, (\d+) received\n", client.finish().errors)
    assert found and [int(total) for total in found.groups()] == [size * count + SYNC_SIZE] * 2
