"""Runs the two ends of echo.c, whose traffic is known to the byte."""
import dataclasses
import pathlib

from processes import await_listener

SOURCE = pathlib.Path(__file__).with_name("echo.c")
PORT = 7000
MESSAGE_SIZE = 100


@dataclasses.dataclass
class End:
    pid: int
    output: str


def build(host, *flags):
    program = host.folder / "".join(["echo", *flags])
    if not program.exists():
        host.plain.run("cc", *flags, "-o", program, host.write(SOURCE.name, SOURCE.read_bytes()))
    return program


def echo(server, client, connections, exchanges):
    """Each end is a runner and a program. Gives the server and the client, once both have succeeded."""
    with server[0].start(server[1], "serve", PORT, connections, exchanges) as serving:
        await_listener(serving, PORT, server[0].host.namespace_pid)
        with client[0].start(client[1], "call", PORT, connections, exchanges) as calling:
            return [End(end.child.pid, end.finish()) for end in (serving, calling)]
