"""An Open MPI job over its TCP transport, started as `mpirun shunt run JOB`."""
import signal

from workloads.host import Runner
from workloads.traffic import Traffic, figure

TCP_ON_LOOPBACK = {"pml": "ob1", "btl": "tcp,self", "btl_tcp_if_include": "lo", "oob_tcp_if_include": "lo",
                   "plm": "isolated"}


def job(runner: Runner, ranks: int, size: int, laps: int) -> Traffic:
    """A message goes round the ranks. If the runner has a CPU for each, each rank keeps to its own."""
    host = runner.host
    program = host.folder / "mpi_job"
    if not program.exists():
        host.plain.run("mpicc", "-O2", "-o", program, host.source("mpi_job.c"))
    settings = [word for name, value in TCP_ON_LOOPBACK.items() for word in ("--mca", name, value)]
    places = [["taskset", "--cpu-list", str(cpu)] for cpu in runner.cpus] if len(runner.cpus) == ranks else [[]] * ranks
    programs = [word for place in places for word in (":", "-n", "1", *place, *runner.launcher, str(program),
                                                      str(size), str(laps))]
    with runner.without_shunt().start("mpirun", "--oversubscribe", "--bind-to", "none", *settings, *programs[1:],
                                      stop_with=signal.SIGTERM) as mpirun:
        output = mpirun.finish()
    return Traffic(ranks * laps, figure(r"^seconds=([\d.]+)", output), ranks * laps * size)
