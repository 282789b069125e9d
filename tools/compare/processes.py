"""Runs programs, alone or as a server and its client, and leaves none behind."""
import contextlib
import itertools
import os
import pathlib
import resource
import select
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from typing import IO, Callable, Iterator, Optional, Union

START_LIMIT_S = 60
STOP_LIMIT_S = 20
RUN_LIMIT_S = 120


class CompareError(Exception):
    """Something kept a measurement from being made."""


class Process:
    def __init__(self, command: list[str], cpu: Optional[int], log: IO[str]) -> None:
        self.name = shlex.join(command)
        self.log = log
        pin = None if cpu is None else lambda: os.sched_setaffinity(0, {cpu})
        try:
            self.child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=pin,
                                          start_new_session=True)
        except OSError as error:
            raise CompareError(f"cannot start {self.name}: {error.strerror}") from None

    def output(self) -> str:
        # pread does not move the file's position, which the program shares.
        return os.pread(self.log.fileno(), os.fstat(self.log.fileno()).st_size, 0).decode(errors="replace")

    def wait(self, limit_s: float) -> int:
        """Waits on a pidfd. Popen's own wait polls, which disturbs the program and sees its end up to 50 ms late."""
        if self.child.poll() is None:
            try:
                ending = os.pidfd_open(self.child.pid)
            except OSError:  # before Linux 5.3
                return self.child.wait(limit_s)
            try:
                if not select.select([ending], [], [], limit_s)[0]:
                    raise subprocess.TimeoutExpired(self.name, limit_s)
            finally:
                os.close(ending)
        return self.child.wait()

    def finish(self, limit_s: float = RUN_LIMIT_S) -> str:
        try:
            status = self.wait(limit_s)
        except subprocess.TimeoutExpired:
            raise CompareError(f"{self.name} did not finish in {limit_s} s:\n{self.output()}") from None
        if status != 0:
            raise CompareError(f"{self.name} ended with status {status}:\n{self.output()}")
        return self.output()

    def stop(self, stop_with: Optional[signal.Signals]) -> None:
        """Sends `stop_with`, if given, and then kills the process group if the program still runs.

        The first signal lets a program end those of its children that have left its process group.
        """
        if stop_with:
            self.child.send_signal(stop_with)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(STOP_LIMIT_S)
        if self.child.poll() is None:
            os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()


@contextlib.contextmanager
def started(command: list[str], cpu: Optional[int] = None,
            stop_with: Optional[signal.Signals] = None) -> Iterator[Process]:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = Process(command, cpu, log)
        try:
            yield process
        finally:
            process.stop(stop_with)


def run(command: list[str], limit_s: float = RUN_LIMIT_S) -> str:
    with started(command) as process:
        return process.finish(limit_s)


def children_cpu_seconds() -> float:
    """User and system time of all the programs that have ended so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int, pid: Union[int, str]) -> bool:
    """Asks the kernel, since a server would take a trial connection for its client."""
    listening = "0A"
    for table in sorted(pathlib.Path(f"/proc/{pid}/net").glob("tcp*")):
        with table.open() as lines:
            # Listeners come first, and may be followed by thousands of closed connections.
            rows = map(str.split, itertools.islice(lines, 1, None))
            listeners = itertools.takewhile(lambda row: row[3] == listening, rows)
            if any(row[1].endswith(f":{port:04X}") for row in listeners):
                return True
    return False


def await_condition(condition: Callable[[], object], process: Process, what: str) -> None:
    deadline, pause_s = time.monotonic() + START_LIMIT_S, 0.001
    while not condition():
        if process.child.poll() is not None or time.monotonic() > deadline:
            raise CompareError(f"{process.name} did not {what}:\n{process.output()}")
        time.sleep(pause_s)
        pause_s = min(1.25 * pause_s, 0.01)


def await_listener(server: Process, port: int, pid: Union[int, str] = "self") -> None:
    """Waits until the port has a listener in the network namespace of process `pid`."""
    await_condition(lambda: is_listening(port, pid), server, f"listen on port {port}")


def run_pair(commands: tuple[list[str], list[str]], cpus: tuple[int, int], port: int,
             server_pid: Union[int, str] = "self") -> str:
    """Runs a server and then its client, each on its CPU, and returns what the client printed."""
    with started(commands[0], cpus[0]) as server:
        await_listener(server, port, server_pid)
        with started(commands[1], cpus[1]) as client:
            output = client.finish()
        server.finish()
        return output
