"""What a load generator did."""
import re
from dataclasses import dataclass
from typing import Optional

from processes import CompareError

# A connection starts on TCP and moves once it is busy, so some bytes always stay. On a loaded machine more do,
# since it goes back for a while whenever a reader stalls.
LARGEST_SHARE_ON_TCP = 0.5


@dataclass(frozen=True)
class Traffic:
    operations: int
    seconds: float
    payload: int  # the bytes of both directions, or a little fewer
    cpu_seconds: Optional[float] = None  # of all the ends in that time, if they report their CPU time
    p99: Optional[float] = None  # of a request's latency, if the generator reports it

    def left_tcp(self, tcp_bytes: int) -> bool:
        """Whether most of the payload avoided TCP, given the bytes that the kernel carried during the load."""
        return tcp_bytes < LARGEST_SHARE_ON_TCP * self.payload


def figure(pattern: str, output: str) -> float:
    """Finds the pattern in a program's output, and gives the number in its one group."""
    found = re.search(pattern, output, re.MULTILINE)
    if not found:
        raise CompareError(f"cannot find {pattern!r} in: {output!r}")
    return float(found[1])
