"""Servers of one page over HTTP, each written with its language's standard library."""
import pathlib
from typing import ContextManager

from processes import Process
from workloads.host import LOOPBACK, Runner

PORT = 8000
URL = f"http://{LOOPBACK}:{PORT}/"
PROGRAMS = {
    "python-threads": ("python3", "threads_server.py"),
    "python-asyncio": ("python3", "asyncio_server.py"),
    "node": ("node", "server.js"),
    "java": ("java", "Server.java"),
}


def server(runner: Runner, name: str, page: pathlib.Path) -> ContextManager[Process]:
    interpreter, source = PROGRAMS[name]
    return runner.serve(PORT, interpreter, runner.host.source(source), LOOPBACK, PORT, page)
