"""shunt doctor --pid says what a running program's connections would do, and is right."""
import json
import socket
import subprocess
import sys

import pytest

from driving import LOOPBACK, run, started, wait_until
from loads import client, moved_pair, server


def forecast(shunt, process):
    done = run(shunt, "doctor", "--json", "--pid", getattr(process, "pid", process))
    assert done.returncode == 0, done
    found = json.loads(done.stdout)
    assert (found["format"], found["version"], found["error"]) == ("shunt-forecast", 1, None)
    return found


def group_with(shunt, process, outlook):
    """A loaded machine may leave a load too little time to be seen as it is, so this looks again."""
    return wait_until(lambda: next((group for group in forecast(shunt, process)["groups"]
                                    if group["outlook"] == outlook), None))


def obstacles(group):
    return sorted((obstacle["code"], obstacle["at_peer"]) for obstacle in group["obstacles"])


def test_a_busy_pair_would_move_and_then_does(shunt, free_port):
    port = free_port()
    with server(port) as serving, client(port) as calling:
        group = wait_until(lambda: (found := group_with(shunt, serving, "would-move"))["lasting"] and found)
        assert (group["kind"], group["address"], group["place"]) == ("accepts", f"{LOOPBACK}:{port}", "same-network")
        assert (group["peer"]["pid"], group["seen"]) == (calling.pid, 1) and group["bytes_per_second"] > 0
        assert obstacles(group) == [("not-loaded", False), ("not-loaded", True)]
    with moved_pair(shunt, free_port()) as (_, calling):
        group = group_with(shunt, calling, "moves")
        assert (group["kind"], group["moved"], group["obstacles"]) == ("connects", 1, [])
        text = run(shunt, "doctor", "--pid", calling.pid).stdout
        assert "shunt is loaded" in text and "connects to" in text and "Unix socket" not in text


@pytest.mark.parametrize("role, code", [("call-briefly", "short-lived"), ("hold", "not-busy")])
def test_short_and_quiet_connections_would_not(shunt, free_port, role, code):
    port = free_port()
    with server(port, [shunt, "run"]) as serving, client(port, [shunt, "run"], role) as calling:
        wait_until(lambda: (code, False) in obstacles(group_with(shunt, calling, "stays")))
        assert (code, False) in obstacles(group_with(shunt, serving, "stays"))


def test_a_server_that_is_known_only_by_its_listener_may_have_workers(shunt, free_port):
    port = free_port()
    with socket.create_server((LOOPBACK, port)), client(port, role="hold") as calling:
        wait_until(lambda: "or another of that name" in run(shunt, "doctor", "--pid", calling.pid).stdout)


def test_a_unix_socket(shunt, tmp_path):
    name = str(tmp_path / "served\x1b")
    script = f"import socket; own = socket.socket(socket.AF_UNIX); own.connect({name!r}); input()"
    with socket.create_server(name, family=socket.AF_UNIX) as listener, \
            started(sys.executable, "-c", script, stdin=subprocess.PIPE) as calling, listener.accept()[0]:
        group, = forecast(shunt, calling)["groups"]
    assert (group["address"], obstacles(group)) == (name.replace("\x1b", "?"), [("unix-socket", False)])


def test_where_shunt_was_lost(shunt):
    with started(shunt, "run", "sh", "-c", 'env -i "$@"; true', "-", sys.executable, "-c",
                 "import os; print(os.getpid(), flush=True); input()", stdin=subprocess.PIPE) as shell:
        child = int(shell.stdout.readline())
        found = forecast(shunt, child)
        shell.stdin.close()
    assert not found["loaded"] and f"process {shell.pid} (sh), which has it, started process {child}" in found["loss"]


def test_a_static_program(shunt, tmp_path):
    source = "#include <unistd.h>\nint main(void) { write(1, \"\\n\", 1); return pause(); }"
    assert run("cc", "-static", "-x", "c", "-", "-o", tmp_path / "static", input=source).returncode == 0
    with started(shunt, "run", tmp_path / "static") as program:
        program.stdout.readline()
        assert "static" in forecast(shunt, program)["loss"]


@pytest.mark.parametrize("words, status, said", [
    (["--pid", 2**22 + 1], 1, "there is no process"), (["--pid", "redis"], 2, "--pid 'redis' is not valid"),
    (["--pid", 1, "node1"], 2, "takes no host")])
def test_bad_input(shunt, words, status, said):
    done = run(shunt, "doctor", *words)
    assert done.returncode == status and said in done.stderr, done
