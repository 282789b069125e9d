"""The reason given for a connection on TCP is the real one, and the manual lists every code."""
import contextlib
import os
import pathlib
import re
import select
import socket
import subprocess
import sys

import pytest

from driving import LIMIT_S, LOOPBACK, run, started, wait_until
from loads import PROGRAM, await_row, client, finish, moved_pair, server

ROOT = pathlib.Path(__file__).resolve().parents[2]
GO_ECHO = """package main
import ("fmt"; "io"; "net"; "os")
func main() {
    listener, _ := net.Listen("tcp", "127.0.0.1:" + os.Args[1])
    fmt.Println()
    connection, _ := listener.Accept()
    io.Copy(struct{ io.Writer }{connection}, struct{ io.Reader }{connection})
}"""
# Accepts a connection, and becomes a program that echoes on the descriptor named.
INETD = """
import os, socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print(flush=True)
connection = listener.accept()[0]
connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
fd = os.dup2(connection.fileno(), int(sys.argv[2]))
os.execv(sys.executable, [sys.executable, "-c", f"import os\\nwhile data := os.read({fd}, 9999): os.write({fd}, data)"])
"""


def test_the_manual_lists_every_code_once():
    source = (ROOT / "src/base/fallback_reason.c").read_text()
    codes = re.findall(r'\] = \{\s*"([a-z-]+)"', source)
    header = (ROOT / "src/base/fallback_reason.h").read_text()
    numbers = re.findall(r"^\t((?:FALLBACK|DISABLED|OUTSIDE)_\w+)", header, re.M)
    listed = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/reference/reasons.md").read_text(), re.M)
    assert sorted(listed) == sorted(set(codes)) and len(codes) == len(numbers) - 1


@contextlib.contextmanager
def echoing(*command):
    with started(*command) as serving:
        while serving.stdout.readline() != "\n":
            assert serving.poll() is None
        yield serving


def test_a_peer_without_shunt(shunt, free_port):
    port = free_port()
    with server(port), client(port, [shunt, "run"]) as calling:
        assert await_row(shunt, calling, code="not-loaded", at_peer=True)["remedy"] == "start it with 'shunt run'"
        assert run(shunt, "stat", "--pid", calling.pid).stdout.endswith("start it with 'shunt run' [not-loaded]\n")


def test_the_peers_own_reason(shunt, free_port):
    port = free_port()
    with server(port, [shunt, "run", "--path", "tcp"]), client(port, [shunt, "run"]) as calling:
        assert await_row(shunt, calling, code="setting")["reason"].startswith("at the peer, SHUNT_PATH")


def test_a_go_server(shunt, free_port, tmp_path):
    port = free_port()
    (tmp_path / "echo.go").write_text(GO_ECHO)
    assert run("go", "build", "-o", tmp_path / "echo", tmp_path / "echo.go").returncode == 0
    with echoing(shunt, "run", tmp_path / "echo", port) as serving, client(port, [shunt, "run"]) as calling:
        await_row(shunt, calling, code="go", at_peer=True)
        await_row(shunt, serving, code="go", at_peer=False)


@pytest.mark.parametrize("fd, codes", [(0, ["stdio"]), (9, ["unseen", "sandbox"])], ids=["inetd", "sshd"])
def test_a_socket_that_came_through_exec(shunt, free_port, fd, codes):
    port = free_port()
    code = codes[-1 if "Seccomp:\t2" in pathlib.Path("/proc/self/status").read_text() else 0]
    with echoing(shunt, "run", sys.executable, "-c", INETD, port, fd) as serving, \
            client(port, [shunt, "run"]) as calling:
        await_row(shunt, serving, code=code, at_peer=False)
        await_row(shunt, calling, code=code, at_peer=True)


@pytest.mark.parametrize("whose, words", [(1, "it was switched off"), (0, "at the peer, it was switched off")])
def test_the_report_says_why_a_connection_went_back(shunt, free_port, whose, words):
    for _ in range(5):  # on a loaded machine it may go back for another reason first
        with moved_pair(shunt, free_port(), ["--report"]) as ends:
            run(shunt, "off", "--pid", ends[whose].pid)
            wait_until(lambda: await_row(shunt, ends[1], path="tcp"))
            said = finish(ends[1])[1]
        if f"went back to tcp: {words}" in said:
            break
    assert f"went back to tcp: {words}" in said and "remedy for switched-off: run 'shunt on'" in said


def test_an_ordinary_close_is_no_fallback(shunt, free_port):
    with moved_pair(shunt, free_port(), ["--report"]) as (serving, calling):
        said = finish(calling)[1]
        table = run(shunt, "stat", "--totals", "--pid", serving.pid).stdout
    assert not re.search("closed it|not known", said + table), (said, table)


def test_the_report_of_many_short_connections_says_to_keep_them_alive(shunt, free_port):
    port = free_port()
    script = f"import socket\nfor _ in range(30): socket.create_connection(('{LOOPBACK}', {port})).close()"
    with socket.create_server((LOOPBACK, port), backlog=64):
        said = run(shunt, "run", "--report", sys.executable, "-c", script).stderr
    assert "remedy for short-lived: turn keep-alive on" in said


def test_a_kernel_whose_sock_diag_is_faulty(shunt, free_port):
    port = free_port()
    faulty = f"strace -f -o {os.devnull} -e trace=socket -e inject=socket:error=EPROTONOSUPPORT:when=2+".split()
    with server(port, [shunt, "run"]), \
            started(*faulty, shunt, "run", sys.executable, "-S", "-c", PROGRAM, "call", port, stdin=subprocess.PIPE,
                    env={"SHUNT_LOG": "info"}) as calling:
        assert "its sock_diag is missing or faulty" in calling.stderr.readline()
        calling.communicate(timeout=LIMIT_S)


def test_a_program_on_a_file_system_that_never_answers_does_not_stall_stat(shunt, free_port):
    """strace stands in for the file system, and holds up each opening of the server's program."""
    port = free_port()
    with server(port) as serving, client(port, [shunt, "run"]) as calling:
        await_row(shunt, calling, code="not-loaded")
        stall = f"strace -f -o {os.devnull} -P /proc/{serving.pid}/exe -e inject=openat:delay_enter={2 * LIMIT_S}s"
        with started(*stall.split(), shunt, "stat", "--pid", calling.pid) as stat:
            assert select.select([stat.stdout], [], [], LIMIT_S)[0] and "REASON" in stat.stdout.readline()
