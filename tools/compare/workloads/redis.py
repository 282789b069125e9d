"""Redis and its own clients."""
from typing import ContextManager

from processes import Process
from workloads.host import LOOPBACK, Runner, Word
from workloads.traffic import Traffic, figure

PORT = 6379
SHORTEST_EXCHANGE = len("*2\r\n$3\r\nGET\r\n$16\r\nkey:__rand_int__\r\n" "$-1\r\n")


def server(runner: Runner, *options: Word) -> ContextManager[Process]:
    return runner.serve(PORT, "redis-server", "--bind", LOOPBACK, "--port", PORT, "--save", "", *options)


def cli(runner: Runner, *words: Word) -> str:
    return runner.run("redis-cli", "-h", LOOPBACK, "-p", PORT, *words).strip()


def benchmark_command(clients: int, requests: int, *test: Word) -> list[Word]:
    return ["redis-benchmark", "-h", LOOPBACK, "-p", PORT, "--csv", "-c", clients, "-n", requests, *test]


def benchmark(runner: Runner, clients: int, requests: int, *test: Word) -> Traffic:
    output = runner.run(*benchmark_command(clients, requests, *test))
    return Traffic(requests, requests / figure(r'^"[^"]*","([\d.]+)"', output), requests * SHORTEST_EXCHANGE)
