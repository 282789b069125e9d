"""A peer that runs without shunt gets kernel TCP. The program fails on any byte that it did not expect."""
import pytest

from echoing import MESSAGE_SIZE, build, echo

EXCHANGES = 2000
PAYLOAD = 2 * EXCHANGES * MESSAGE_SIZE


@pytest.mark.parametrize("flags", [[], ["--eager"]], ids=["busy", "eager"])
@pytest.mark.parametrize("static_end", [0, 1], ids=["static-server", "static-client"])
def test_a_static_peer(host, static_end, flags):
    ends = [(host.under_shunt(*flags), build(host))] * 2
    static = build(host, "-static")
    ends[static_end] = host.under_shunt(*flags), static
    before = host.tcp_bytes()
    finished = echo(*ends, connections=1, exchanges=EXCHANGES)
    assert host.tcp_bytes() - before >= PAYLOAD
    assert finished[static_end].output == f"shunt run: '{static}' runs without shunt: it is statically linked\n"
    assert finished[1 - static_end].output == ""
