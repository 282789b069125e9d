"""Debian's riostream passes, checking its bytes, on both paths, as an ordinary user. Its receiver calls nothing."""
import pytest

from rstream import custom
from running import spins

pytestmark = [pytest.mark.parametrize("path", ["shm", "tcp"]), spins]

VERIFY = ["-T", "v"]
MODES = [
    pytest.param([], id="nonblocking"),
    pytest.param(["-T", "b"], id="blocking"),
    pytest.param(["-T", "a"], id="async"),
]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [custom(61, 1, 200), custom(1000, 2000), custom(1 << 20, 2, 2)],
                         ids=["round-trips", "burst", "large"])
def test_mode(riostream, path, mode, shape):
    riostream.expect_success([*VERIFY, *mode, *shape], path, path=path)


def test_megabytes_through_tiny_buffers(riostream, path):
    riostream.expect_success([*VERIFY, "-B", "4096", *custom(1000000, 2, 2)], path, path=path)


@pytest.mark.full
def test_ladder(riostream, path):
    riostream.climb(VERIFY, path)
