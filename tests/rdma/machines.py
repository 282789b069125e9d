"""The two hosts of a test, which are the lab's or real ones, and the programs that run on them."""
import collections
import json
import os
import re
import shlex
import subprocess
import tempfile
import time

WAIT_LIMIT = 60  # seconds, for what should happen at once
RUN_LIMIT = 120

Step = collections.namedtuple("Step", "name result error ms text")


def wait_until(condition, what):
    deadline = time.monotonic() + WAIT_LIMIT
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)


class Program:
    """A program that runs on a host. Its output includes its standard error."""

    def __init__(self, host, script):
        self.host, self.script = host, script
        self.log = tempfile.NamedTemporaryFile("a", prefix="shunt-rdma-")
        self.process = subprocess.Popen([*host.shell, f"echo pid=$$; {script}"], stdin=subprocess.DEVNULL,
                                        stdout=self.log, stderr=self.log, cwd="/")

    def __repr__(self):
        return f"<{self.script} on {self.host.address}>"

    def _log(self):
        with open(self.log.name, errors="replace") as log:
            return log.read()

    @property
    def output(self):
        return re.sub(r"(?m)^pid=\d+\n", "", self._log())

    @property
    def pid(self):
        wait_until(lambda: re.search(r"(?m)^pid=\d+\n", self._log()), f"{self} starts")
        return re.search(r"(?m)^pid=(\d+)", self._log())[1]

    @property
    def paths(self):
        """The path of each connection, as shunt's log gives it."""
        return re.findall(r"\bpath=(shm|rdma|tcp)\b", self.output)

    def is_running(self):
        return self.process.poll() is None

    def await_output(self, text, count=1):
        wait_until(lambda: not self.is_running() or self.output.count(text) >= count, f"{self} says {text}")
        assert self.output.count(text) >= count, self.output
        return self

    def finish(self, limit=RUN_LIMIT):
        assert self.process.wait(limit) == 0, self.output
        return self

    def kill(self, signal="KILL"):
        if self.is_running():
            self.host.start_script(f"kill -{signal} {self.pid}").process.wait(WAIT_LIMIT)
            self.process.wait(WAIT_LIMIT)

    def steps(self, name):
        """The results that an actor (actor.c) has printed for its steps of that name."""
        every = (Step(**json.loads(line)) for line in re.findall(r"(?m)^\{.*\}$", self.output))
        return [step for step in every if step.name == name]

    def step(self, name):
        """Waits for the first step of that name to end, and returns its result."""
        return self.await_output(f'"name": "{name}"').steps(name)[0]


class Host:
    def __init__(self, shell, address, settings):
        """`shell` is a command that runs its last argument, a script, on the host."""
        self.shell, self.address, self.settings, self.programs = shell, address, dict(settings), []

    def start_script(self, script):
        self.programs.append(Program(self, script))
        return self.programs[-1]

    def start(self, command, settings=None):
        assignments = [f"{name}={value}" for name, value in {**self.settings, **(settings or {})}.items()]
        return self.start_script(shlex.join(map(str, ["exec", "env", *assignments, *command])))

    def run(self, script):
        return self.start_script(script).finish().output

    def await_listener(self, server, port, kind):
        look = {"tcp": f"ss -Hltn sport = {port} | grep -q .", "udp": f"ss -Hlun sport = {port} | grep -q .",
                "rdma": f"rdma resource show cm_id | grep -q 'LISTEN.*:{port} '"}[kind]
        self.run(f"until {look}; do kill -0 {server.pid} && ((SECONDS < {WAIT_LIMIT})) || exit; sleep 0.1; done")

    def packets_received(self):
        """The total over all of the host's RDMA devices. Soft-RoCE has counters of its own."""
        ports = "/sys/class/infiniband/*/ports/*"
        counts = self.run(f"cat {ports}/hw_counters/rcvd_pkts {ports}/counters/port_rcv_packets 2>/dev/null; true")
        return sum(map(int, counts.split()))

    def clean_up(self):
        for program in list(self.programs):
            program.kill()
        for program in self.programs:
            print(f"{program}\n{program.output}")
            program.log.close()


def in_lab():
    return "SHUNT_TEST_LAB" in os.environ


def on_one_host():
    return not in_lab() and "SHUNT_TEST_PEER" not in os.environ


def make_hosts():
    """Returns the server's host and the client's. tools/test-rdma describes the settings."""
    # Where TCP is allowed, a busy machine can make a try over RDMA run out of time.
    settings = {"SHUNT_LOG": "info", "SHUNT_PATH": "rdma"}
    if in_lab():
        return [Host([os.environ["SHUNT_TEST_LAB"], name], address, settings)
                for name, address in (("a", "192.0.2.1"), ("b", "192.0.2.2"))]
    here = ["bash", "-c"], os.environ["SHUNT_TEST_ADDRESS"]
    if on_one_host():
        return [Host(*here, settings) for _ in range(2)]
    there = shlex.split(os.environ["SHUNT_TEST_PEER"]), os.environ["SHUNT_TEST_PEER_ADDRESS"]
    return [Host(*here, settings), Host(*there, settings)]
