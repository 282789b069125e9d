"""Runs programs in the background, and reads their output."""
import dataclasses
import os
import pathlib
import re
import subprocess
import tempfile
import time

import pytest

WAIT_LIMIT = 30  # seconds, for what should happen at once
RUN_LIMIT = 900
ORDINARY_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.getuid() == 0 else []
ROW = re.compile(r"^(custom|\S+_lat|\S+_bw) .*\ds +\S+ +\S+$", re.MULTILINE)
LISTENING = {"tcp": "0A", "udp": "07"}  # the state, as /proc/net gives it


def wait_until(condition, what):
    deadline = time.monotonic() + WAIT_LIMIT
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


def has_listener(pid, port, protocol):
    """Whether a socket listens on the port in that process's network namespace."""
    tables = pathlib.Path(f"/proc/{pid}/net").glob(f"{protocol}*")
    sockets = (line.split() for table in tables for line in table.read_text().splitlines())
    return any(fields[1].endswith(f":{port:04X}") and fields[3] == LISTENING[protocol] for fields in sockets)


@dataclasses.dataclass
class Outcome:
    status: int
    output: str
    errors: str

    @property
    def rows(self):
        return ROW.findall(self.output)

    @property
    def paths(self):
        """The path of each connection, as the log gives it."""
        return re.findall(r"\bpath=(shm|rdma|tcp)\b", self.errors)

    def expect_success(self, path, rows=("custom",), connections=1):
        # A run of several sizes exits with 0 after failed tests, but a failed test prints no row.
        assert (self.status, self.rows) == (0, list(rows)), self
        assert self.paths == [path] * connections, self


class End:
    """One running program."""

    def __init__(self, command, settings, core):
        self.folder = tempfile.TemporaryDirectory(prefix="shunt-program-")
        self.output, self.errors = (pathlib.Path(self.folder.name, name) for name in ("output", "errors"))
        with self.output.open("w") as output, self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                command, stdout=output, stderr=errors, cwd="/", env={**os.environ, "SHUNT_LOG": "info", **settings},
                preexec_fn=lambda: os.sched_setaffinity(0, {core}))

    def outcome(self):
        return Outcome(self.process.poll(), self.output.read_text(), self.errors.read_text())

    def finish(self, limit=RUN_LIMIT):
        self.process.wait(limit)
        return self.outcome()

    def listens_on(self, port):
        assert self.process.poll() is None, self.outcome()
        return has_listener(self.process.pid, port, "tcp")

    def kill(self):
        self.process.kill()
        self.process.wait()


class Programs:
    """Starts programs, and kills any that are left when closed."""

    def __init__(self):
        self.ends = []
        # The tools spin by default, and two spinners on one core would trade one message a time slice.
        self.cores = sorted(os.sched_getaffinity(0))

    def start_server(self, command, settings=None):
        return self._start(command, settings, self.cores[0])

    def start_client(self, command, settings=None):
        return self._start(command, settings, self.cores[-1])

    def _start(self, command, settings, core):
        self.ends.append(End(command, settings or {}, core))
        return self.ends[-1]

    def close(self):
        for end in self.ends:
            end.kill()
            end.folder.cleanup()


def can_spin():
    return len(os.sched_getaffinity(0)) > 1


spins = pytest.mark.skipif(not can_spin(), reason="two spinning ends need two cores")
