"""iperf3, for bulk transfer."""
import json
from typing import ContextManager

from processes import CompareError, Process
from workloads.host import LOOPBACK, Runner, Word
from workloads.traffic import Traffic

PORT = 5201


def server(runner: Runner) -> ContextManager[Process]:
    return runner.serve(PORT, "iperf3", "--server", "--bind", LOOPBACK, "--port", PORT)


def transfer(runner: Runner, size: int, *options: Word) -> Traffic:
    """An operation is a byte received. The receiver stops counting when the sender is done, a little early."""
    output = runner.run("iperf3", "--client", LOOPBACK, "--port", PORT, "--bytes", size, "--json", *options)
    try:
        received = json.JSONDecoder().raw_decode(output, output.index("{"))[0]["end"]["sum_received"]
        return Traffic(received["bytes"], received["seconds"], received["bytes"])
    except (ValueError, LookupError):
        raise CompareError(f"cannot read iperf3's output: {output!r}") from None
