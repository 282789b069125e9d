"""--rate and --connections. A time is only ever held to a bound that no slow machine can break."""
import contextlib
import json
import re
import resource
import socket
import struct
import time

import pytest

from driving import (BRIEF, LOOPBACK, OPEN, OPENED, RAN, RUN, SETUP, UNAVAILABLE, HELLO_REPLY, bench, frame, listening,
                     read_frame, run, serve_once, started, wait_until)

TRANSPORTS = ["shunt-shm", "shunt-tcp", "kernel-tcp", "kernel-unix"]
NO_RDMA = ["--path", "shm,tcp"]
# Its rows are those of TRANSPORTS, then messages on shunt's two.
BOTH_LATENCIES = ["--test", "stream-latency,message-latency", *NO_RDMA]


def bytes_received_by_port(port):
    """Asks the kernel about the established connections of a local port."""
    done = run("ss", "--tcp", "--info", "--numeric", "--no-header", "--oneline", "state", "established",
               f"src {LOOPBACK}:{port}")
    assert done.returncode == 0, done.stderr
    return [int((re.findall(r"bytes_received:(\d+)", line) or [0])[0]) for line in done.stdout.splitlines()]


def test_every_latency_test_waits_until_a_message_is_due(shunt):
    report = bench(shunt, "--rate", "2k", "--test", "latency", "-I", 10, "-T", "b", "-T", "v", "--path", "shm")
    assert report["conditions"]["options"]["rate"] == 2000
    families = {row["variant"].split("-")[0] for row in report["results"]}
    assert families == {"stream", "riowrite", "message", "put", "get"}
    for row in report["results"]:
        assert row["seconds"] >= 10 / 2000
        assert row["half_round_trip_ns"] is None and row["round_trip_ns"]["samples"] == 10
        assert row["rate_kept"] == (10 / row["seconds"] >= 0.95 * 2000)


def test_connections_share_the_rate(shunt):
    for row in bench(shunt, "--rate", 500, "--connections", 3, "-I", 4, "-T", "b", *BOTH_LATENCIES)["results"]:
        assert row["seconds"] >= 12 / 500 and row["round_trip_ns"]["samples"] == 12


def serve_echoes(control, measured, stall_s):
    """Plays a listener that has kernel-tcp alone, and that stalls once, as the run of `measured` round trips begins.

    A real one cannot be stopped at a known point of a run from outside.
    """
    def echo(connection, size):
        connection.sendall(connection.recv(size, socket.MSG_WAITALL))

    with control.makefile("rb") as reader, contextlib.ExitStack() as stack:
        count = json.loads(read_frame(reader)[1])["options"]["connections"]
        control.sendall(frame(HELLO_REPLY, dict(server_cpu=-1, same_host=False)))
        listener, connections = stack.enter_context(socket.create_server((LOOPBACK, 0))), []
        while request := read_frame(reader):
            kind, payload = request
            if kind == OPEN and json.loads(payload)["transport"] != "kernel-tcp":
                control.sendall(frame(UNAVAILABLE, b"not here"))
            elif kind == OPEN:
                for _ in range(count):
                    control.sendall(frame(SETUP, struct.pack("!H8x", listener.getsockname()[1])))
                    read_frame(reader)
                    connections.append(stack.enter_context(listener.accept()[0]))
                control.sendall(frame(OPENED))
            elif kind == RUN:
                work = json.loads(payload)
                total = work["iterations"] * count
                echo(connections[0], 1)
                time.sleep(stall_s if total == measured else 0)
                for index in range(total):
                    echo(connections[index % count], work["size"])
                control.sendall(frame(RAN, dict(messages=total, bytes=total * work["size"], elapsed_ns=1, cpu_ns=1)))


@pytest.mark.parametrize("connections", [1, 4])
def test_a_stall_counts_against_every_message_that_it_delayed(shunt, connections):
    """All are due within 0.1 s of the start, and none is answered for 0.3 s. A closed loop would time only the first of
    each connection as slow."""
    measured = 388
    port = serve_once(lambda control: serve_echoes(control, measured, stall_s=0.3))
    row, = bench(shunt, LOOPBACK, "-p", port, "--rate", "4k", "--connections", connections, "-S", 64,
                 "-I", measured // connections, "--sockets", "--blocking")["results"]
    assert row["round_trip_ns"]["samples"] == measured
    assert row["round_trip_ns"]["p50"] > 0.1e9
    assert row["rate_kept"] is False


def test_a_rate_out_of_reach_ends_and_is_said(shunt):
    done = run(shunt, "bench", "--rate", "1g", "--connections", 2, "-S", 64, "--repeats", 1, "-T", "s", "-T", "b")
    assert done.returncode == 0
    assert "; 2 connections; 1000000000 round trips a second" in done.stdout.splitlines()[0]
    assert done.stdout.count("could not keep the rate") == 2 and "bandwidth" not in done.stdout
    assert "whole round trips, from when each message was due" in done.stdout and "half" not in done.stdout


def test_a_plain_run_has_no_rate_and_one_connection(shunt):
    report = bench(shunt, *BRIEF, "--sockets")
    options = report["conditions"]["options"]
    assert (options["rate"], options["connections"], report["results"][0]["rate_kept"]) == (None, 1, None)


@pytest.mark.parametrize("size, count, modes", [
    (300001, 1, ["-T", "b", "-B", "16k"]),
    (100, 70, ["-T", "b", "-T", "f"]),
    (70001, 2, ["-T", "n"]),
])
def test_each_connection_carries_its_own_verified_data(shunt, size, count, modes):
    report = bench(shunt, "--connections", 5, "-S", size, "-C", count, "-I", 2, "--verify", *modes, *NO_RDMA)
    assert report["conditions"]["options"]["connections"] == 5
    assert [(row["transport"], row["bytes"]) for row in report["results"]] == [
        (transport, 5 * size * count * 2 * 2) for transport in TRANSPORTS]


@pytest.mark.parametrize("size, count, modes", [
    (0, 1, ["-T", "n"]),
    (65536, 90, ["-T", "b"]),
    (100, 5000, ["-T", "b", "-T", "a"]),
])
def test_each_connection_of_an_endpoint_carries_its_own_verified_messages(shunt, size, count, modes):
    """The bursts are longer than a connection can queue."""
    rows = bench(shunt, "--test", "message-bandwidth", "--connections", 3, "-S", size, "-C", count, "--verify", *modes,
                 *NO_RDMA)["results"]
    assert [(row["path"], row["messages"]) for row in rows] == [("shm", 3 * count * 2), ("tcp", 3 * count * 2)]


@pytest.mark.parametrize("count, soft", [(24, 20), pytest.param(256, 1024, marks=pytest.mark.full)])
def test_connections_outgrow_the_soft_limit_on_descriptors(shunt, count, soft):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 4096:
        pytest.skip("the hard limit is below Linux's default")
    report = bench(shunt, "--connections", count, "-S", 64, "-C", 1, "-T", "b", "-B", "16k", *BOTH_LATENCIES,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard)))
    assert [row["half_round_trip_ns"]["samples"] for row in report["results"]] == [count] * (len(TRANSPORTS) + 2)


@pytest.mark.parametrize("test, count", [("stream-latency", 1), ("stream-bandwidth", 1000), ("message-latency", 1)])
def test_the_kernel_shows_every_connection_carrying_bytes_at_once(shunt, free_port, test, count):
    data_port = free_port()
    with listening(shunt, "--data-port", data_port) as port, started(
            shunt, "bench", LOOPBACK, "-p", port, "--connections", 7, "-S", 64, "-C", count, "-I", "1g", "-T", "b",
            "--test", test, "--path", "tcp"):
        wait_until(lambda: len(bytes_received_by_port(data_port)) == 7)
        most = max(bytes_received_by_port(data_port))
        wait_until(lambda: min(bytes_received_by_port(data_port)) > most)
        assert len(bytes_received_by_port(data_port)) == 7


@pytest.mark.parametrize("flag", ["--rate", "--connections"])
def test_a_listener_holds_a_client_to_its_own_value(shunt, flag):
    with listening(shunt, flag, 200) as port:
        assert f"differ in {flag}" in bench(shunt, LOOPBACK, "-p", port, *BRIEF, flag, 100, status=1)["error"]


@pytest.mark.parametrize("arguments, words", [
    (["--rate", 0], "from 1 to 1000000000"),
    (["--rate", "1k", "--test", "bandwidth"], "stream-bandwidth takes no --rate"),
    (["--connections", 257], "from 1 to 256"),
    (["--connections", 2, "--test", "put"], "put-latency takes no --connections"),
    (["--connections", 2, "-S", "129m"], "256 MiB"),
])
def test_what_cannot_be_done_is_refused(shunt, arguments, words):
    assert words in bench(shunt, *arguments, status=2)["error"]
