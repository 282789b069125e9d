"""The small C servers in sources/, and their clients, each of which begins with a busy spell (busy_spell.h)."""
import pathlib
from dataclasses import dataclass
from typing import ContextManager

from processes import Process
from workloads.host import Host, Runner, Word

PORT = 7000
HEADERS = ("loopback.h", "busy_spell.h")
MOVE_TIMEOUT_S = 10.0  # how long a busy spell may go on before its connections have moved


@dataclass(frozen=True)
class Shape:
    """How echo_server.c waits, and how many connections it is given."""
    server: str
    connections: int


def program(host: Host, name: str) -> pathlib.Path:
    path = host.folder / name
    if not path.exists():
        for header in HEADERS:
            host.source(header)
        host.plain.run("cc", "-O2", "-o", path, host.source(f"{name}.c"))
    return path


def server(runner: Runner, kind: str, port: int = PORT) -> ContextManager[Process]:
    return runner.serve(port, program(runner.host, "echo_server"), port, kind)


def steady_writer(runner: Runner, bytes_a_second: int) -> ContextManager[Process]:
    return runner.serve(PORT, program(runner.host, "steady_writer"), PORT, bytes_a_second)


def client(runner: Runner, name: str, *arguments: Word, port: int = PORT) -> list[Word]:
    """A client's command. Under shunt the client fails unless its connections leave TCP in the busy spell."""
    return [program(runner.host, name), port, str(MOVE_TIMEOUT_S if runner.launcher else 0), *arguments]
