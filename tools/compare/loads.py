"""What connections that have been busy cost both their ends at a fixed rate of requests, and at rest."""
import contextlib
import statistics
import time
from dataclasses import dataclass

import usage
from contenders import Cpus, Measurement, scaled
from machine import Machine
from processes import CompareError, await_condition
from programs import FEWEST_REQUESTS, Ends, ends_on, side_label
from workloads import echo, postgresql
from workloads.echo import Shape
from workloads.traffic import LARGEST_SHARE_ON_TCP, figure

BLOCKING, EPOLL, POOL = Shape("blocking", 1), Shape("epoll", 1), Shape("forking", 90)
HIGHEST_SHARE_OF_PEAK = 0.8
PEAK_RUNS, PEAK_REQUESTS, ALL_AT_ONCE = 3, 20_000, 1e9
MEASURED_S, FEWEST_MEASURED = 0.5, 20
# The time after a busy spell that is not measured: that of some requests on each connection, within these bounds.
UNMEASURED_REQUESTS, SHORTEST_UNMEASURED_S, LONGEST_UNMEASURED_S = 30, 0.2, 3
PGBENCH_RATE, PGBENCH_S = 200, 3
COMING_TO_REST_S, AT_REST_S = 4, 3


def paced(ends: Ends, shape: Shape, rate: float, unmeasured: int, measured: int) -> Measurement:
    with echo.server(ends.server, shape.server):
        output = ends.client.run(*echo.client(ends.client, "paced_client", shape.connections, str(rate), unmeasured,
                                              measured))
    seconds, cpu_seconds, latency, share_on_tcp = (
        figure(rf"^{name}=(-?[\d.]+)", output) for name in ("seconds", "cpu_seconds", "latency", "share_on_tcp"))
    return Measurement(seconds / measured, cpu_seconds / measured, p50=latency, share_on_tcp=share_on_tcp)


def tcp_peak(machine: Machine, cpus: Cpus, scale: float, shape: Shape) -> float:
    """The requests a second that kernel TCP serves when all are due at once. It is measured once, for every turn."""
    if shape not in machine.tcp_peaks:
        ends, requests = ends_on(machine, cpus, scale, kernel=True), max(FEWEST_REQUESTS, scaled(PEAK_REQUESTS, scale))
        machine.tcp_peaks[shape] = 1 / statistics.median(
            paced(ends, shape, ALL_AT_ONCE, 0, requests).seconds for _ in range(PEAK_RUNS))
    return machine.tcp_peaks[shape]


@dataclass(frozen=True)
class FixedRate:
    """A load of `rate` requests a second, or of a share of TCP's peak rate if that is less."""
    shape: Shape
    rate: float = float("inf")
    share_of_peak: float = HIGHEST_SHARE_OF_PEAK
    kernel: bool = False

    @property
    def label(self) -> str:
        return side_label(self.kernel)

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        rate = min(self.rate, self.share_of_peak * tcp_peak(machine, cpus, scale, self.shape))
        unmeasured_s = max(SHORTEST_UNMEASURED_S, min(UNMEASURED_REQUESTS * self.shape.connections / rate,
                                                      LONGEST_UNMEASURED_S))
        return paced(ends_on(machine, cpus, scale, self.kernel), self.shape, rate, round(rate * unmeasured_s * scale),
                     scaled(max(FEWEST_MEASURED, round(rate * MEASURED_S)), scale))


def pgbench_pool(ends: Ends) -> Measurement:
    host = ends.client.host
    with postgresql.server(ends.server) as server:
        before = host.tcp_bytes()
        with postgresql.once_busy_pool(ends.client, server, POOL.connections, PGBENCH_RATE) as pool:
            on_tcp = host.tcp_bytes() - before
            if not ends.kernel and on_tcp >= LARGEST_SHARE_ON_TCP * pool.busy_payload:
                raise CompareError(f"under shunt, TCP still carried {on_tcp} bytes of {pool.busy_payload}")
            time.sleep(LONGEST_UNMEASURED_S * ends.scale)
            pids = [pool.pgbench.child.pid, *usage.with_children(server.child.pid)]
            before, start, cpu_times = host.tcp_bytes(), time.time(), usage.cpu_times(pids)
            time.sleep(max(PGBENCH_S * ends.scale, FEWEST_MEASURED / PGBENCH_RATE))
            cpu_seconds, end, on_tcp = usage.cpu_seconds_since(cpu_times), time.time(), host.tcp_bytes() - before
            latencies = pool.finish(start, end)
    count = len(latencies)
    return Measurement((end - start) / count, cpu_seconds / count, p50=statistics.median(latencies),
                       share_on_tcp=on_tcp / (count * postgresql.SHORTEST_SELECT))


def rest(ends: Ends) -> Measurement:
    """Each shape has its busy spell in turn, and then all rest together."""
    with contextlib.ExitStack() as running:
        clients, pids = [], []
        for port, shape in enumerate((POOL, EPOLL, BLOCKING), echo.PORT):
            server = running.enter_context(echo.server(ends.server, shape.server, port))
            client = running.enter_context(
                ends.client.start(*echo.client(ends.client, "resting_client", shape.connections, port=port)))
            await_condition(lambda: "resting\n" in client.output(), client, "come to rest")
            clients.append(client)
            pids += [client.child.pid, *usage.with_children(server.child.pid)]
        time.sleep(COMING_TO_REST_S * ends.scale)
        before = {pid: usage.activity_of(pid) for pid in pids}
        time.sleep(AT_REST_S * ends.scale)
        wakeups = sum(usage.activity_of(pid).wakeups_since(before[pid]) for pid in pids)
        for client in clients:
            if client.child.poll() is not None:
                raise CompareError(f"{client.name} ended while at rest:\n{client.output()}")
    return Measurement(AT_REST_S * ends.scale, wakeups=wakeups)
