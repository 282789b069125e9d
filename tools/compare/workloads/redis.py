"""Redis and its own clients."""
import contextlib
import signal
from typing import ContextManager, Iterator, Optional

from processes import Process, await_condition
from workloads.host import LOOPBACK, Runner, Word
from workloads.traffic import Traffic, figure

PORT = 6379
UNIX_SOCKET = "redis.sock"  # in the host's folder, where every program starts
SHORTEST_EXCHANGE = len("*2\r\n$3\r\nGET\r\n$16\r\nkey:__rand_int__\r\n" "$-1\r\n")


def server(runner: Runner, *options: Word, stop_with: Optional[signal.Signals] = None) -> ContextManager[Process]:
    return runner.serve(PORT, "redis-server", "--bind", runner.host.address, "--protected-mode", "no", "--port", PORT,
                        "--save", "", *options, stop_with=stop_with)


@contextlib.contextmanager
def unix_server(runner: Runner) -> Iterator[Process]:
    """Starts a Redis that listens on UNIX_SOCKET as well as on PORT."""
    with server(runner, "--unixsocket", UNIX_SOCKET, stop_with=signal.SIGTERM) as process:
        await_condition(lambda: "ready to accept connections" in process.output().lower(), process, "become ready")
        yield process


def cli(runner: Runner, *words: Word) -> str:
    return runner.run("redis-cli", "-h", runner.host.address, "-p", PORT, *words).strip()


def benchmark_command(clients: int, requests: int, *test: Word) -> list[Word]:
    return ["redis-benchmark", "-h", LOOPBACK, "-p", PORT, "--csv", "-c", clients, "-n", requests, *test]


def benchmark(runner: Runner, clients: int, requests: int, *test: Word) -> Traffic:
    output = runner.run(*benchmark_command(clients, requests, *test))
    return Traffic(requests, requests / figure(r'^"[^"]*","([\d.]+)"', output), requests * SHORTEST_EXCHANGE)
