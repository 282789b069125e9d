"""Starts the ends of load_peer.py."""
import contextlib
import pathlib
import subprocess
import sys

from driving import LIMIT_S, started, wait_until
from stat_helpers import rows

PROGRAM = pathlib.Path(__file__).with_name("load_peer.py").read_text()


def command(role, port):
    return [sys.executable, "-S", "-c", PROGRAM, role, port]


@contextlib.contextmanager
def server(port, under=(), env=None):
    with started(*under, *command("serve", port), env=env) as process:
        assert process.stdout.readline() == "\n"
        yield process


def client(port, under=(), role="call", env=None):
    return started(*under, *command(role, port), env=env, stdin=subprocess.PIPE)


def finish(process):
    """Gives the bytes that went each way, and what the client said."""
    output, errors = process.communicate(timeout=LIMIT_S)
    assert process.returncode == 0, errors
    return int(output), errors


def await_row(shunt, process, **fields):
    """Waits for a row of the process that has those fields."""
    return wait_until(lambda: next((row for row in rows(shunt, "--pid", process.pid)
                                    if fields.items() <= row.items()), None))


@contextlib.contextmanager
def moved_pair(shunt, port, flags=(), env=None):
    with server(port, [shunt, "run"], env) as serving, client(port, [shunt, "run", *flags], env=env) as calling:
        await_row(shunt, calling, path="shm")
        yield serving, calling
