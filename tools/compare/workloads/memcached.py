"""memcached, with libmemcached's load generator."""
import shutil
from typing import ContextManager

from processes import CompareError, Process
from workloads.host import LOOPBACK, SEARCH_PATH, Runner, Word
from workloads.traffic import Traffic, figure

PORT = 11211


def server(runner: Runner, threads: int) -> ContextManager[Process]:
    return runner.serve(PORT, "memcached", "--listen", LOOPBACK, "--port", PORT, "--threads", threads,
                        "--memory-limit", 512)


def load(runner: Runner, connections: int, operations: int, value_size: int, *options: Word) -> Traffic:
    """Nine gets to a set, with every value checked. The program binds its first thread to CPU 0."""
    name = "memcaslap" if shutil.which("memcaslap", path=SEARCH_PATH) else "memaslap"  # Debian renames it
    # Without a configuration file, the program tries to write one in the account's home folder.
    mix = runner.host.write("memaslap.cnf", f"key\n64 64 1\nvalue\n{value_size} {value_size} 1\ncmd\n0 0.1\n1 0.9\n")
    output = runner.run(name, "-s", f"{LOOPBACK}:{PORT}", "-T", 1, "-c", connections, "-x", operations, "-F", mix,
                        "-w", "1k", "-v", 1, *options)
    gets, sets, written, read, *faults = (int(figure(rf"^{count}: (\d+)", output)) for count in (
        "cmd_get", "cmd_set", "written_bytes", "read_bytes", "get_misses", "verify_misses", "verify_failed"))
    if any(faults) or gets + sets < operations:
        raise CompareError(f"{name} met errors:\n{output}")
    return Traffic(gets + sets, (gets + sets) / figure(r"TPS: (\d+)", output), written + read)
