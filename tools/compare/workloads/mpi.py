"""An Open MPI job over its TCP transport, started as `mpirun shunt run JOB`, or over its own shared memory."""
import signal
from typing import Mapping

from workloads.host import Runner
from workloads.traffic import Traffic, figure

ONE_HOST = {"pml": "ob1", "oob_tcp_if_include": "lo", "plm": "isolated"}
TCP_ON_LOOPBACK = {**ONE_HOST, "btl": "tcp,self", "btl_tcp_if_include": "lo"}
# Version 5 calls the transport sm, and still takes the old name. The ranks poll, as their rivals do.
SHARED_MEMORY = {**ONE_HOST, "btl": "vader,self", "mpi_yield_when_idle": "0"}


def job(runner: Runner, ranks: int, size: int, laps: int, transport: Mapping[str, str] = TCP_ON_LOOPBACK,
        flood: bool = False) -> Traffic:
    """Passes a message round the ranks `laps` times. A flood sends as many messages from rank 0 to rank 1.

    If the runner has a CPU for each rank, each rank is pinned to its own.
    """
    host = runner.host
    program = host.folder / "mpi_job"
    if not program.exists():
        host.plain.run("mpicc", "-O2", "-o", program, host.source("mpi_job.c"))
    settings = [word for name, value in transport.items() for word in ("--mca", name, value)]
    places = [["taskset", "--cpu-list", str(cpu)] for cpu in runner.cpus] if len(runner.cpus) == ranks else [[]] * ranks
    command = [*runner.launcher, str(program), str(size), str(laps), *(["flood"] if flood else [])]
    programs = [word for place in places for word in (":", "-n", "1", *place, *command)]
    with runner.without_shunt().start("mpirun", "--oversubscribe", "--bind-to", "none", *settings, *programs[1:],
                                      stop_with=signal.SIGTERM) as mpirun:
        output = mpirun.finish()
    return read(output, ranks * laps, size)


def read(output: str, messages: int, size: int) -> Traffic:
    return Traffic(messages, figure(r"^seconds=([\d.]+)", output), messages * size,
                   cpu_seconds=figure(r"^cpu_seconds=([\d.]+)", output))
