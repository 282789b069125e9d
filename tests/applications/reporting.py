"""What `shunt run --report` says of the bytes that took each path."""
import contextlib
import dataclasses
import re

from workloads.host import Runner


@dataclasses.dataclass
class Counts:
    sent: int = 0
    received: int = 0

    @property
    def total(self):
        return self.sent + self.received

    def add_reports(self, path, output):
        for sent, received in re.findall(rf"\]: {path}: .*, (\d+) bytes sent, (\d+) received", output):
            self.sent += int(sent)
            self.received += int(received)


@dataclasses.dataclass(frozen=True)
class ReportingRunner(Runner):
    """Adds up the reports of the programs that it has run to their end, and of their children."""
    on_shm: Counts = dataclasses.field(default_factory=Counts)
    on_tcp: Counts = dataclasses.field(default_factory=Counts)

    @contextlib.contextmanager
    def start(self, *words, stop_with=None):
        with super().start(*words, stop_with=stop_with) as process:
            yield process
            process.stop(stop_with)
            self.on_shm.add_reports("shm", process.output())
            self.on_tcp.add_reports("tcp", process.output())


def reporting(runner):
    return ReportingRunner(runner.host, (*runner.launcher, "--report") if runner.launcher else ())
