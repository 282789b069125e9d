"""Short Python programs with default settings: a killed sender with a child, and what stat and the report say."""
import re

import pytest

PRELUDE = """
import json, os, signal, socket, subprocess, sys, threading, time
DATA = bytes(40000)

def on_tcp():
    size, packets = map(int, open("/proc/net/dev").read().partition(" lo:")[2].split()[:2])
    return size - 52 * packets

def connect(peer):
    listener = socket.create_server(("127.0.0.1", 0))
    if not (pid := os.fork()):
        peer(listener.accept()[0])
        os._exit(0)
    with listener:
        return socket.create_connection(listener.getsockname()), pid

def busy(peer):
    def echo(end):
        while end.recv(1) == b"w":
            end.send(b"w")
        peer(end)
    end, pid = connect(echo)
    for _ in range(1000):
        before = on_tcp()
        for _ in range(20):
            end.send(b"w"), end.recv(1)
        if on_tcp() == before or "LD_PRELOAD" not in os.environ:
            end.send(b"g")
            return end, pid
    sys.exit("the connection did not move")

def row(pid):
    output = subprocess.check_output(["shunt/bin/shunt", "stat", "--json"], env={})
    return next(each for each in json.loads(output)["connections"] if each["pid"] == pid)

def soon(condition):
    for _ in range(50):
        if condition():
            return True
        time.sleep(0.1)
"""


def run_script(runner, script):
    return runner.run("python3", "-c", PRELUDE + script)


@pytest.fixture
def under_shunt(host):
    return host.under_shunt()


def test_an_idle_child_of_a_killed_sender_holds_back_no_bytes(runner):
    run_script(runner, """
def peer(end):
    if not os.fork():
        time.sleep(6), os._exit(0)
    end.sendall(DATA)
    os.kill(os.getpid(), signal.SIGKILL)
end, pid = busy(peer)
os.waitpid(pid, 0)
assert subprocess.check_output(["head", "-c", "40000"], stdin=end, timeout=4) == DATA
""")


def test_stat_shows_shm_at_the_reader_of_a_one_way_stream(under_shunt):
    run_script(under_shunt, """
def peer(end):
    threading.Thread(target=end.recv, args=(1,), daemon=True).start()
    while True:
        end.send(bytes(100)), time.sleep(0.0001)
def read():
    while end.recv(1000):
        pass
end, pid = connect(peer)
threading.Thread(target=read, daemon=True).start()
try:
    assert soon(lambda: row(pid)["path"] == "shm")
    assert soon(lambda: row(os.getpid())["path"] == "shm"), row(os.getpid())
finally:
    os.kill(pid, signal.SIGKILL)
""")


def test_stat_does_not_call_a_dead_peer_busy(under_shunt):
    run_script(under_shunt, """
end, pid = busy(lambda end: (end.sendall(DATA), os.kill(os.getpid(), signal.SIGKILL)))
os.waitpid(pid, 0)
while end.recv(65536):
    pass
assert soon(lambda: "is busy" not in row(os.getpid())["reason"]), row(os.getpid())
""")


def test_a_forked_child_reports_only_its_own_bytes(host):
    output = run_script(host.under_shunt("--report"), """
end, pid = connect(lambda end: end.recv(1001, socket.MSG_WAITALL))
end.send(bytes(1000))
if not os.fork():
    end.send(b"x"), sys.exit()
os.wait(), os.wait()
""")
    assert sum(map(int, re.findall(r"(\d+) bytes sent", output))) == 1001, output
