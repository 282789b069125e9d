"""wrk, the load for every HTTP server here."""
import pathlib
from typing import Optional

from processes import RUN_LIMIT_S, CompareError
from workloads.host import Runner, Word
from workloads.traffic import Traffic, figure


def command(runner: Runner, url: str, connections: int, seconds: int) -> list[Word]:
    return ["wrk", "--threads", 1, "--connections", connections, "--duration", seconds, "--timeout", RUN_LIMIT_S,
            "--script", runner.host.source("wrk.lua"), url]


def checking_command(runner: Runner, url: str, connections: int, page: pathlib.Path,
                     requests: Optional[int] = None) -> list[Word]:
    """A wrk command that compares each answer with the page. It stops after `requests`, or when interrupted."""
    return [*command(runner, url, connections, RUN_LIMIT_S), page, *([requests] if requests else [])]


def read(output: str, may_lose_connections: bool = False) -> Traffic:
    requests, microseconds, size, wrong, lost = (
        int(figure(rf"\b{name}=(\d+)", output)) for name in ("requests", "microseconds", "bytes", "wrong", "lost"))
    if not requests or wrong or (lost and not may_lose_connections):
        raise CompareError(f"wrk met errors:\n{output}")
    return Traffic(requests, microseconds * 1e-6, size, p99=figure(r"\bp99=(\d+)", output) * 1e-6)


def load(runner: Runner, url: str, connections: int, seconds: int, rate: Optional[float] = None) -> Traffic:
    """With `rate`, sends that many requests a second, and else as many as the server answers."""
    pacing = ["env", f"REQUESTS_A_SECOND={rate}"] if rate else []
    return read(runner.run(*pacing, *command(runner, url, connections, seconds)))


def check(runner: Runner, url: str, connections: int, page: pathlib.Path, requests: int) -> Traffic:
    traffic = read(runner.run(*checking_command(runner, url, connections, page, requests)))
    if traffic.operations < requests:
        raise CompareError(f"wrk had only {traffic.operations} answers of {requests}")
    return traffic
