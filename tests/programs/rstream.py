"""Runs rdma-core's own rstream, unmodified, under `shunt run`."""
import dataclasses
import os
import pathlib
import re
import subprocess
import tempfile
import time

PATIENCE = 30  # seconds, for what should happen at once
RUN_LIMIT = 900
ORDINARY_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.getuid() == 0 else []
ENDLESS = ["-S", "64", "-C", "1", "-I", "2000000000", "-T", "b"]
ROW = re.compile(r"^(custom|\S+_lat|\S+_bw) .*\ds +\S+ +\S+$", re.MULTILINE)
TCP_LISTEN = "0A"


def custom(size, count=1, iterations=1):
    """Flags for a single test, in which each end sends size x count x iterations bytes."""
    return ["-S", str(size), "-C", str(count), "-I", str(iterations)]


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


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
        # A ladder exits with 0 after failed tests, but a failed test prints no row.
        assert (self.status, self.rows) == (0, list(rows)), self
        assert self.paths == [path] * connections, self


class End:
    """One running rstream."""

    def __init__(self, command, settings, core):
        self.folder = tempfile.TemporaryDirectory(prefix="shunt-rstream-")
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
        tables = pathlib.Path(f"/proc/{self.process.pid}/net").glob("tcp*")
        sockets = (line.split() for table in tables for line in table.read_text().splitlines())
        return any(fields[1].endswith(f":{port:04X}") and fields[3] == TCP_LISTEN for fields in sockets)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Rstream:
    """Starts pairs of ends, and kills any that are left when closed."""

    def __init__(self, shunt, free_port):
        self.shunt, self.free_port, self.ends = shunt, free_port, []

    def start(self, flags, *, path=None, address="127.0.0.1", settings=None,
              server_under=ORDINARY_USER, client_under=ORDINARY_USER):
        """Gives the server and the client. Each runs under a command that execs its arguments."""
        port = self.free_port()
        command = [self.shunt, "run", *(["--path", path] if path else []), "rstream", "-p", str(port), *flags]
        # rstream spins by default, and two spinners on one core would trade one message a time slice.
        cores = sorted(os.sched_getaffinity(0))
        server = self._start_end([*server_under, *command, "-b", address], settings, cores[0])
        wait_until(lambda: server.listens_on(port), "the server listens")
        return server, self._start_end([*client_under, *command, "-s", address], settings, cores[-1])

    def start_connected(self, flags, **how):
        ends = self.start(flags, **how)
        wait_until(lambda: all(end.outcome().paths for end in ends), "both ends are connected")
        return ends

    def run(self, flags, **how):
        """Gives the outcomes of the server and the client."""
        server, client = self.start(flags, **how)
        outcome = client.finish()
        assert outcome.status == 0, (outcome, server.outcome())
        return server.finish(PATIENCE), outcome

    def expect_success(self, flags, expected_path, **how):
        for outcome in self.run(flags, **how):
            outcome.expect_success(expected_path)

    def _start_end(self, command, settings, core):
        self.ends.append(End(command, settings or {}, core))
        return self.ends[-1]

    def close(self):
        for end in self.ends:
            end.kill()
            end.folder.cleanup()


def can_spin():
    return len(os.sched_getaffinity(0)) > 1
