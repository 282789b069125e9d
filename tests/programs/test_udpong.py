"""Debian's udpong passes as an ordinary user, and the kernel's counters show whether it left UDP."""
import pytest

from running import spins

pytestmark = pytest.mark.parametrize("path", ["shm", "tcp"])

PORT = 7174  # udpong's own, which is free on a host of our own
# udpong resends after 1 ms, and sends every stale reply back again. On a busy host the duplicates multiply until a
# long echo test never ends, on kernel sockets too. Nor does its default run, so its sizes are tested one by one.
ECHOES = 200
FLOOD = 50000
SIZES = [64, 128, 192, 256, 384, 512, 768, 1024, 1536]
MODES = [
    pytest.param([], id="nonblocking", marks=spins),
    pytest.param(["-T", "b"], id="blocking"),
    pytest.param(["-T", "a", "-T", "b"], id="async"),
]


@pytest.fixture
def udpong(prefix, programs, lone_host, path):
    """Runs a client to its end, and gives its outcome."""
    def run(mode, flags):
        command = [*lone_host.enter, prefix / "bin" / "shunt", "run", "--path", path, "udpong", *mode]
        server = programs.start_server([*command, "-b", "127.0.0.1"])
        lone_host.await_listener(server, PORT, "udp")
        outcome = programs.start_client([*command, "-s", "127.0.0.1", *flags]).finish()
        assert (outcome.status, server.outcome().status) == (0, None), (outcome, server.outcome())
        return outcome
    return run


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", [16, 1536])
def test_echo(udpong, lone_host, path, mode, size):
    assert udpong(mode, ["-T", "e", "-S", str(size), "-C", str(ECHOES)]).rows == ["custom"]
    if path == "shm":
        assert lone_host.udp_packets_sent() < ECHOES
    else:
        assert lone_host.udp_packets_sent() >= 2 * ECHOES


@pytest.mark.parametrize("mode", MODES)
def test_flood(udpong, mode):
    outcome = udpong(mode, ["-S", "1024", "-C", str(FLOOD)])
    assert outcome.rows == ["custom"], outcome
    received = outcome.output.splitlines()[-1].split()[2]
    assert received != "0", outcome


@spins
@pytest.mark.full
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("flags", [["-T", "e", "-C", str(ECHOES)], ["-C", str(FLOOD)]], ids=["echo", "flood"])
def test_each_size(udpong, flags, size):
    assert udpong([], [*flags, "-S", str(size)]).rows == ["custom"]
