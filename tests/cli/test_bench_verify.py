"""--verify must notice damage. A relay between the two ends does the damage, on the kernel TCP connection."""
import contextlib
import socket
import threading
from functools import partial

import pytest

from driving import LOOPBACK, SETUP, bench, connect, frame, listening, read_frame, serve_once

SIZE = 1001
FIRST_MESSAGE = 1  # after the byte with which the ends start a run


def flip_bit_at(offset):
    def damage(data, position):
        if 0 <= offset - position < len(data):
            data[offset - position] ^= 1
    return damage


def pump(source, sink, damage=None):
    position = 0
    with contextlib.suppress(OSError):
        while data := bytearray(source.recv(65536)):
            if damage:
                damage(data, position)
            position += len(data)
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def relay(port, upstream, downstream):
    """A port that leads to `port`, with a function to pump each direction."""
    def handle(client):
        with connect(port) as server:
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            thread = threading.Thread(target=upstream, args=(client, server), daemon=True)
            thread.start()
            downstream(server, client)
            thread.join()
    return serve_once(handle)


def damaging_relay(control_port, to_server=None, to_client=None):
    def redirect_listen_port(server, client):
        with server.makefile("rb") as reader:
            while message := read_frame(reader):
                kind, payload = message
                if kind == SETUP and (data_port := int.from_bytes(payload[:2], "big")):
                    detour = relay(data_port, partial(pump, damage=to_server), partial(pump, damage=to_client))
                    payload = detour.to_bytes(2, "big") + payload[2:]
                client.sendall(frame(kind, payload))
    return relay(control_port, pump, redirect_listen_port)


def measure(shunt, *arguments, status, **damage):
    with listening(shunt) as port:
        return bench(shunt, LOOPBACK, "-p", damaging_relay(port, **damage), "-T", "s", "-T", "b", "-S", SIZE,
                     *arguments, status=status)


@pytest.mark.parametrize("direction", ["to_server", "to_client"])
@pytest.mark.parametrize("byte", [0, 500, SIZE - 1])
@pytest.mark.parametrize("count", [1, 4])
def test_one_flipped_bit_fails_the_run(shunt, direction, byte, count):
    report = measure(shunt, "-C", count, "--verify", status=1, **{direction: flip_bit_at(FIRST_MESSAGE + byte)})
    assert f"verification failed: byte {byte} " in report["error"]
    assert ("the server says" in report["error"]) == (direction == "to_server")
    assert report["results"] == []


def test_stale_message_fails_the_run(shunt):
    second_message = FIRST_MESSAGE + SIZE + FIRST_MESSAGE
    seen = bytearray()

    def repeat_the_first(data, position):
        seen.extend(data)
        for at in range(max(position, second_message), min(len(seen), second_message + SIZE)):
            data[at - position] = seen[at - second_message + FIRST_MESSAGE]

    assert "verification failed" in measure(shunt, "-C", 1, "--verify", status=1, to_client=repeat_the_first)["error"]


def test_the_relay_itself_does_no_harm(shunt):
    assert measure(shunt, "-C", 4, "--verify", status=0)["results"]
