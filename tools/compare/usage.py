"""What running processes have used, by the scheduler's own counts, which are exact where those in ticks are sampled."""
import contextlib
import pathlib
import re
import time
from dataclasses import dataclass

PROC = pathlib.Path("/proc")


def with_children(parent: int) -> list[int]:
    pids = [parent]
    for stat in PROC.glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == parent:
                pids.append(int(stat.parent.name))
    return pids


def cpu_clock(pid: int) -> int:
    """The id of a process's CPU clock, as from clock_getcpuclockid, which Python lacks. Ended threads count too."""
    scheduler_time = 2
    return ~pid << 3 | scheduler_time


def cpu_times(pids: list[int]) -> dict[int, float]:
    """The CPU seconds used by each of the processes that still exist."""
    times = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            times[pid] = time.clock_gettime(cpu_clock(pid))
    return times


def cpu_seconds_since(before: dict[int, float]) -> float:
    return sum(seconds - before[pid] for pid, seconds in cpu_times(list(before)).items())


@dataclass(frozen=True)
class Activity:
    """How much one process has run so far."""
    switches: dict[str, int]  # how often each thread has left a CPU
    cpu_seconds: float

    def wakeups_since(self, before: "Activity") -> int:
        """A thread that has ended was woken to do so. One that spins may never switch, but shows on the clock."""
        ended = len(before.switches.keys() - self.switches.keys())
        switches = sum(count - before.switches.get(thread, 0) for thread, count in self.switches.items())
        return max(ended + switches, int(self.cpu_seconds != before.cpu_seconds))


def activity_of(pid: int) -> Activity:
    switches = {}
    for status in PROC.glob(f"{pid}/task/*/status"):
        with contextlib.suppress(OSError):
            switches[status.parent.name] = sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", status.read_text())))
    return Activity(switches, cpu_times([pid]).get(pid, 0))
