"""One end of a load whose every byte is checked. It runs until its input ends, and then prints its count of bytes.

    serve PORT | call PORT | call-briefly PORT | hold PORT
"""
import random
import select
import socket
import sys
import threading

ROLE, ADDRESS = sys.argv[1], ("127.0.0.1", int(sys.argv[2]))
IN_FLIGHT, BLOCK = 3, random.Random(1).randbytes(1 << 16)


def messages():
    """Each depends on its place in the stream, so a byte that is lost, repeated or out of order shows."""
    chooser = random.Random(2)
    while True:
        start = chooser.randrange(1 << 15)
        yield BLOCK[start:start + chooser.choice([1, 64, 1000, 9000])]


def take(connection, message):
    """False at the end of the stream."""
    got = b""
    while len(got) < len(message) and (more := connection.recv(len(message) - len(got))):
        got += more
    assert got in (message, b"")
    return bool(got)


def answer(connection):
    with connection:
        for message in messages():
            if not take(connection, message):
                return
            connection.sendall(message)


def is_to_go_on():
    return not select.select([sys.stdin], [], [], 0)[0]


def call(goes_on):
    sending, expected, count = messages(), messages(), 0
    with socket.create_connection(ADDRESS) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while count == 0 or goes_on():
            for _ in range(IN_FLIGHT):
                connection.sendall(next(sending))
            for _ in range(IN_FLIGHT):
                message = next(expected)
                assert take(connection, message)
                count += len(message)
    return count


if ROLE == "serve":
    listener = socket.create_server(ADDRESS)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(flush=True)
    while True:
        threading.Thread(target=answer, args=listener.accept()[:1]).start()
elif ROLE == "call":
    print(call(is_to_go_on))
elif ROLE == "hold":
    with socket.create_connection(ADDRESS):
        sys.stdin.read()
else:
    while is_to_go_on():
        call(lambda: False)
