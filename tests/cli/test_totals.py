"""A process's totals outlive its connections."""
import signal
import socket
import subprocess
import sys

import pytest

from driving import LOOPBACK, run, started, wait_until
from loads import PROGRAM, await_row, finish, moved_pair, server
from stat_helpers import exchange, pair, report, rows, samples


def totals_when_closed(shunt, pid):
    wait_until(lambda: not rows(shunt, "--pid", pid))
    totals, = report(shunt, "--pid", pid)["totals"]
    return totals


def test_a_busy_connections_bytes_are_all_there_by_path(shunt, free_port):
    with moved_pair(shunt, free_port()) as (serving, calling):
        run(shunt, "off", "--pid", calling.pid)
        count, _ = finish(calling)
        wait_until(lambda: totals_when_closed(shunt, serving.pid)["paths"]["shm"]["ended"])
        paths = totals_when_closed(shunt, serving.pid)["paths"]
    assert (paths["shm"]["ended"], paths["tcp"]["ended"]) == (1, 0)
    assert paths["shm"]["received"] + paths["tcp"]["received"] == count
    # Bytes that were unread in the ring at a return to TCP may be counted on both paths.
    assert count <= paths["shm"]["sent"] + paths["tcp"]["sent"] < 1.01 * count + 30000
    assert paths["shm"]["sent"] > 0 and paths["tcp"]["sent"] > 0


def test_short_connections_are_counted_and_the_remedy_is_keep_alive(shunt, free_port):
    port, count = free_port(), 200
    with server(port, [shunt, "run"]) as serving:
        for _ in range(count):
            with socket.create_connection((LOOPBACK, port)) as connection:
                connection.shutdown(socket.SHUT_WR)
                assert connection.recv(1) == b""
        totals = totals_when_closed(shunt, serving.pid)
        assert (totals["paths"]["tcp"]["ended"], totals["fallbacks"]) == (count, {"short-lived": count})
        table = run(shunt, "stat", "--totals", "--pid", serving.pid).stdout
        assert f" {count}  short-lived: " in table and "turn keep-alive on" in table
        found = [sample for sample in samples(shunt, "--pid", serving.pid) if sample.value == count]
    assert [(sample.name, sample.labels.get("path") or sample.labels["reason"]) for sample in found] == [
        ("shunt_connections_total", "tcp"), ("shunt_fallbacks_total", "short-lived")]
    assert all(sample.labels.keys() <= {"pid", "process", "path", "reason"} for sample in found)


@pytest.mark.parametrize("face", ["rsocket", "endpoint"])
@pytest.mark.parametrize("path, fallbacks", [("shm", {}), ("tcp", {"no-faster-path": 1})])
def test_other_faces_are_counted_while_open_and_after(shunt, face, path, fallbacks):
    with pair(shunt, face, {"SHUNT_PATH": path}) as (calling, serving, _):
        exchange(calling, serving, 25)
        counts = {"sent": 2500, "received": 175}
        assert report(shunt, "--pid", calling.pid)["totals"][0]["paths"][path] == {"open": 1, "ended": 0, **counts}
        calling("close")
        totals = totals_when_closed(shunt, calling.pid)
        assert (totals["paths"][path], totals["fallbacks"]) == ({"open": 0, "ended": 1, **counts}, fallbacks)


def test_a_forked_child_counts_from_zero(shunt, free_port):
    port = free_port()
    script = f"""
import os, socket, subprocess
def call(count):
    for _ in range(count):
        socket.create_connection(("127.0.0.1", {port})).close()
def show():
    subprocess.run(["{shunt}", "stat", "--totals", "--pid", str(os.getpid())])
call(100)
if os.fork() == 0:
    call(70)
    show()
    os._exit(0)
os.wait()
show()"""
    with server(port):
        lines = run(shunt, "run", "python3", "-c", script).stdout.splitlines()
    assert [line.split()[2] for line in lines if "short-lived" in line] == ["70", "100"]


def test_the_counts_come_back_after_a_shortage_of_descriptors(shunt, free_port):
    port = free_port()
    squeeze = """
import contextlib, os, signal
def squeeze(*_):
    taken = []
    with contextlib.suppress(OSError):
        while True:
            taken.append(os.open("/", os.O_RDONLY))
    list(map(os.close, taken))
    print(flush=True)
signal.signal(signal.SIGUSR1, squeeze)
"""
    under = "prlimit", "--nofile=256", shunt, "run"
    with server(port, [shunt, "run"]), started(*under, sys.executable, "-c", squeeze + PROGRAM, "call", port,
                                               stdin=subprocess.PIPE) as calling:
        await_row(shunt, calling, path="shm")
        calling.send_signal(signal.SIGUSR1)
        calling.stdout.readline()
        await_row(shunt, calling, path="shm")
        assert report(shunt, "--pid", calling.pid)["totals"][0]["fallbacks"]


def test_totals_take_no_port(shunt):
    done = run(shunt, "stat", "--totals", "--port", 1)
    assert done.returncode == 2 and "leave --port out" in done.stderr
