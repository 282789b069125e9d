"""Runs programs, alone or as a server and its client, and leaves none behind."""
import contextlib
import os
import pathlib
import shlex
import socket
import subprocess
import tempfile
import time
from typing import IO, Iterator, Optional

START_LIMIT_S = 20
RUN_LIMIT_S = 120


class CompareError(Exception):
    """Something kept a measurement from being made."""


class Process:
    def __init__(self, command: list[str], cpu: Optional[int], log: IO[str]) -> None:
        self.name = shlex.join(command)
        self.log = log
        pin = None if cpu is None else lambda: os.sched_setaffinity(0, {cpu})
        try:
            self.child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=pin)
        except OSError as error:
            raise CompareError(f"cannot start {self.name}: {error.strerror}") from None

    def output(self) -> str:
        self.log.seek(0)
        return self.log.read()

    def finish(self, limit_s: float = RUN_LIMIT_S) -> str:
        try:
            status = self.child.wait(limit_s)
        except subprocess.TimeoutExpired:
            raise CompareError(f"{self.name} did not finish in {limit_s} s") from None
        if status != 0:
            raise CompareError(f"{self.name} ended with status {status}:\n{self.output()}")
        return self.output()


@contextlib.contextmanager
def started(command: list[str], cpu: Optional[int] = None) -> Iterator[Process]:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = Process(command, cpu, log)
        try:
            yield process
        finally:
            process.child.kill()
            process.child.wait()


def run(command: list[str], limit_s: float = RUN_LIMIT_S) -> str:
    with started(command) as process:
        return process.finish(limit_s)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    """Asks the kernel, since a server would take a trial connection for its client."""
    listening = "0A"
    tables = [path for path in map(pathlib.Path, ("/proc/net/tcp", "/proc/net/tcp6")) if path.exists()]
    rows = (line.split() for table in tables for line in table.read_text().splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == listening for row in rows)


def await_listener(server: Process, port: int) -> None:
    deadline = time.monotonic() + START_LIMIT_S
    while not is_listening(port):
        if server.child.poll() is not None or time.monotonic() > deadline:
            raise CompareError(f"{server.name} did not listen on port {port}:\n{server.output()}")
        time.sleep(0.01)


def run_pair(commands: tuple[list[str], list[str]], cpus: tuple[int, int], port: int) -> str:
    """Runs a server and then its client, each on its CPU, and returns what the client printed."""
    with started(commands[0], cpus[0]) as server:
        await_listener(server, port)
        with started(commands[1], cpus[1]) as client:
            output = client.finish()
        server.finish()
        return output
