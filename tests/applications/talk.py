"""Requests and replies between two programs, and a proxy to put between them.

Every byte depends on its offset and on TAG, so that bytes of another connection show. Each end prints how many
segments with bytes its kernel has received, which shunt does not change.

talk.py serve PORT TAG
talk.py call ADDRESS PORT TAG ROUNDS REQUEST_SIZE REPLY_SIZE [OWN_PORT]
talk.py fork PORT SECONDS     echoes until it has moved, a child has held the socket that long, and it has moved again
talk.py ping ADDRESS PORT     its client
talk.py relay PORT ADDRESS    forwards one connection that TPROXY diverts, from its client's own address and port
"""
import hashlib
import os
import select
import signal
import socket
import struct
import sys
import time

IP_TRANSPARENT = 19
DATA_SEGMENTS_IN = 152  # the offset in struct tcp_info
HEADER = struct.Struct("!III")
SECONDS_TO_MOVE = 20


def message(tag, number, size):
    return hashlib.shake_128(f"{tag} {number}".encode()).digest(size)


def expect(connection, wanted):
    assert connection.recv(len(wanted), socket.MSG_WAITALL) == wanted


def prepare(connection):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def count_segments(connection):
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, DATA_SEGMENTS_IN + 4)
    return struct.unpack_from("I", info, DATA_SEGMENTS_IN)[0]


def print_segments(connection):
    print(f"segments={count_segments(connection)}", flush=True)


def serve(port, tag):
    connection = prepare(socket.create_server(("", int(port))).accept()[0])
    rounds, request, reply = HEADER.unpack(connection.recv(HEADER.size, socket.MSG_WAITALL))
    connection.sendall(b"!")
    for number in range(rounds):
        expect(connection, message(tag, number, request))
        connection.sendall(message(tag, -number, reply))
        if str(number) == os.environ.get("DIE_IN_ROUND"):
            os.kill(os.getpid(), signal.SIGKILL)
    assert connection.recv(1) == b""
    print_segments(connection)


def call(address, port, tag, rounds, request, reply, own_port=0):
    connection = prepare(socket.create_connection((address, int(port)), source_address=("", int(own_port))))
    connection.sendall(HEADER.pack(int(rounds), int(request), int(reply)))
    expect(connection, b"!")
    for number in range(int(rounds)):
        connection.sendall(message(tag, number, int(request)))
        expect(connection, message(tag, -number, int(reply)))
        if str(number) == os.environ.get("DIE_IN_ROUND"):
            assert connection.recv(1) == b""
            break
    print_segments(connection)


def echo_a_while(connection):
    """Returns whether that went round TCP."""
    before = count_segments(connection)
    for _ in range(50):
        connection.sendall(connection.recv(1))
    return count_segments(connection) == before


def echo_until_moved(connection):
    deadline = time.monotonic() + SECONDS_TO_MOVE
    while not echo_a_while(connection):
        assert time.monotonic() < deadline, "it stayed on TCP"


def fork(port, seconds):
    connection = prepare(socket.create_server(("", int(port))).accept()[0])
    echo_until_moved(connection)
    child = os.fork()
    if child == 0:
        time.sleep(float(seconds))
        os._exit(0)
    while os.waitpid(child, os.WNOHANG)[0] == 0:
        echo_a_while(connection)
    echo_until_moved(connection)
    connection.recv(1)


def ping(address, port):
    connection = prepare(socket.create_connection((address, int(port))))
    connection.sendall(b"?")
    while connection.recv(1):
        time.sleep(0.0005)
        connection.sendall(b"?")


def transparent_socket(address):
    made = socket.socket()
    made.setsockopt(socket.IPPROTO_IP, IP_TRANSPARENT, 1)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    made.bind(address)
    return made


def relay(port, address):
    listener = transparent_socket(("", int(port)))
    listener.listen()
    near, client = listener.accept()
    far = transparent_socket(client)
    far.connect((address, near.getsockname()[1]))
    other, relayed = {prepare(near): far, prepare(far): near}, 0
    while True:
        ready = select.select(other, [], [])[0][0]
        piece = ready.recv(1 << 16)
        if not piece:
            break
        other[ready].sendall(piece)
        relayed += len(piece)
    print(f"relayed={relayed}", flush=True)


if __name__ == "__main__":
    {"serve": serve, "call": call, "fork": fork, "ping": ping, "relay": relay}[sys.argv[1]](*sys.argv[2:])
