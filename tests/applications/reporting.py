"""What `shunt run --report` says of the bytes that took shared memory."""
import contextlib
import dataclasses
import re

from workloads.host import Runner


@dataclasses.dataclass
class Counts:
    sent: int = 0
    received: int = 0


@dataclasses.dataclass(frozen=True)
class ReportingRunner(Runner):
    """Adds up the reports of the programs that it has run to their end."""
    on_shm: Counts = dataclasses.field(default_factory=Counts)

    @contextlib.contextmanager
    def start(self, *words, stop_with=None):
        with super().start(*words, stop_with=stop_with) as process:
            yield process
            process.stop(stop_with)
            for sent, received in re.findall(r"\]: shm: .*, (\d+) bytes sent, (\d+) received", process.output()):
                self.on_shm.sent += int(sent)
                self.on_shm.received += int(received)


def reporting(runner):
    return ReportingRunner(runner.host, (*runner.launcher, "--report") if runner.launcher else ())
