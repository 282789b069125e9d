"""shunt bench --listen and its clients, good and bad."""
import select
import socket

import pytest

from driving import (BRIEF, FAILED, HELLO, HELLO_REPLY, LOOPBACK, OPEN, OPENED, RUN, SETUP, bench, connect, frame,
                     hello, listening, read_frame, serve_once, transports_of)


def client(shunt, port, *arguments, **options):
    return bench(shunt, LOOPBACK, "--port", port, *BRIEF, *arguments, **options)


def refusal(port, request):
    with connect(port) as connection, connection.makefile("rb") as reader:
        connection.sendall(request)
        while (reply := read_frame(reader))[0] != FAILED:
            pass
        return reply[1].decode()


def test_serves_one_client_after_another(shunt, free_port):
    with listening(shunt, "--data-port", free_port()) as port:
        first = client(shunt, port, "--verify", "--path", "shm,tcp")
        second = bench(shunt, "-s", LOOPBACK, "-b", "127.0.0.2", "-p", port, "-C", 5, "-T", "b", "-T", "f")
    assert transports_of(first) == ["shunt-shm", "shunt-tcp", "kernel-tcp", "kernel-unix"]
    assert first["conditions"]["server"] == LOOPBACK and first["conditions"]["placement"]["same_host"]
    assert {row["messages"] for row in second["results"]} == {10}


def test_ipv6(shunt):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6 loopback")
    with listening(shunt, address="::1") as port:
        assert len(bench(shunt, "::1", "-p", port, *BRIEF, "-T", "r", "--path", "shm,tcp")["results"]) == 4
        assert bench(shunt, "::1", "-p", port, *BRIEF, "--test", "message-latency", "--path", "shm,tcp")["results"]


def test_unavailable_path_is_skipped_unless_demanded(shunt):
    with listening(shunt, "--path", "tcp") as port:
        report = client(shunt, port)
        assert transports_of(report) == ["shunt-tcp", "kernel-tcp", "kernel-unix"]
        assert "does not allow it" in report["unavailable"]["shunt-shm"]
        assert "tcp" not in report["unavailable"]["shunt-shm"], "bench itself ruled that path out"
        assert "shunt-shm is unavailable" in client(shunt, port, "--path", "shm,tcp", status=1)["error"]
        assert "no path" in client(shunt, port, env={"SHUNT_PATH": "shm"}, status=1)["error"]


def test_every_test_runs_against_a_listener(shunt, free_port):
    with listening(shunt, "--data-port", free_port()) as port:
        report = bench(shunt, LOOPBACK, "-p", port, "--test", "all", "-S", 9, "-C", 1, "-T", "b", "-T", "v")
    for transport in "shunt-shm", "shunt-tcp":
        variants = {row["variant"].split("-")[0] for row in report["results"] if row["transport"] == transport}
        assert variants == {"stream", "riowrite", "message", "put", "get"}


def test_endpoints_skip_an_unavailable_path(shunt):
    with listening(shunt, "--path", "tcp") as port:
        report = client(shunt, port, "--test", "put-latency")
    assert transports_of(report) == ["shunt-tcp"]
    assert "does not allow it" in report["unavailable"]["shunt-shm"]
    assert "tcp" not in report["unavailable"]["shunt-shm"]


def test_options_given_to_the_listener_must_match(shunt):
    with listening(shunt, "--size", 64, "--verify") as port:
        assert "differ in --verify" in client(shunt, port, status=1)["error"]
        assert "differ in --size" in client(shunt, port, "--verify", "--size", 65, status=1)["error"]
        client(shunt, port, "--verify")


def test_bad_clients_are_refused_and_the_listener_carries_on(shunt):
    requests = [
        (b"GET / HTTP/1.0\r\n\r\n", "not shunt bench"),
        (frame(HELLO, version=2), "version 2"),
        (frame(HELLO, b" " * 3000), "too long"),
        (frame(HELLO, b"{"), "malformed"),
        (frame(HELLO, {"options": {}}), "malformed"),
        (frame(RUN), "out of turn"),
        (frame(200), "out of turn"),
        (hello(size=1 << 40), "--size"),
        (hello(size=-1), "--size"),
        (hello(repeats=None), "--repeats"),
        (hello(verify=1), "--verify"),
        (hello(turbo=True), "does not know"),
        (hello(server_cpu=1 << 32), "impossible CPU"),
        (hello() + frame(OPEN, dict(test="x\x1b", variant="stream", transport="kernel-tcp")), "no test 'stream x?'"),
        (hello() + frame(OPEN, dict(test="latency", variant="stream", transport="pigeon")), "'pigeon'"),
        (hello() + frame(OPEN, dict(test="latency", variant="put", transport="kernel-tcp")), "no test 'put latency'"),
        (hello(fork=True) + frame(OPEN, dict(test="latency", variant="put", transport="shunt-tcp")), "--fork"),
    ]
    with listening(shunt) as port:
        for request, words in requests:
            assert words in refusal(port, request)
        client(shunt, port)


@pytest.mark.parametrize("change", [dict(size=0), dict(size=1 << 40), dict(count=2), dict(iterations=-1)])
def test_impossible_workload_is_refused(shunt, change):
    with listening(shunt) as port, connect(port) as control, control.makefile("rb") as reader:
        control.sendall(hello() + frame(OPEN, dict(test="latency", variant="stream", transport="kernel-tcp")))
        assert read_frame(reader)[0] == HELLO_REPLY
        with connect(int.from_bytes(read_frame(reader)[1][:2], "big")):
            control.sendall(frame(SETUP) + frame(OPENED) + frame(RUN, dict(size=1, count=1, iterations=1) | change))
            assert read_frame(reader)[0] == OPENED
            assert read_frame(reader) == (FAILED, b"the client asks for a size or a count that is out of range")


def test_silent_clients_hold_up_no_other(shunt):
    with listening(shunt) as port, connect(port) as mute, connect(port) as halting:
        halting.sendall(hello()[:20])
        client(shunt, port)
        dropped, _, _ = select.select([mute, halting], [], [], 0)
        assert not dropped, "the client was served only once the others had gone"


@pytest.mark.full
def test_clients_that_fall_silent_are_dropped(shunt):
    with listening(shunt) as port, connect(port) as holder, holder.makefile("rb") as reader:
        holder.sendall(hello())
        assert read_frame(reader)[0] == HELLO_REPLY
        assert "no word from the client" in refusal(port, b"")
        client(shunt, port)
        assert b"no word from the client" in read_frame(reader)[1]


def test_no_listener(shunt):
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        assert "--listen" in client(shunt, closed.getsockname()[1], status=1)["error"]


@pytest.mark.parametrize("reply, words", [
    (b"220 ready\r\n", "not shunt bench"),
    (frame(FAILED, b"", version=9), "version 9"),
    (frame(FAILED, b'"\x1b[2J\xff'), 'the server says: "?[2J?'),
    (frame(HELLO_REPLY, dict(server_cpu=-7, same_host=True)), "impossible CPU"),
    (b"", "has gone"),
])
def test_bad_server_is_named(shunt, reply, words):
    def answer(connection):
        with connection.makefile("rb") as reader:
            read_frame(reader)
            connection.sendall(reply)

    assert words in client(shunt, serve_once(answer), status=1)["error"]


def test_busy_port_is_named(shunt):
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in bench(shunt, "--port", port, status=1)["error"]
