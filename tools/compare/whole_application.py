"""The whole application as a contender, at saturation or at a third of it. All its programs share both CPUs."""
import contextlib
import math
from dataclasses import dataclass, replace

from contenders import Cpus, Measurement
from machine import Machine
from programs import HTTP_CONNECTIONS, busy_clock, ends_on, side_label
from workloads import application

WARM_UP_S, MEASURED_S = 4, 5


@dataclass(frozen=True)
class WholeApplication:
    """Python sets the pace, and on a slow machine a hop may be too quiet to move. That is a result and not an error, so
    the share of the bytes that TCP carried is reported."""
    is_saturated: bool = True
    kernel: bool = False
    unix_sockets: bool = False  # on one host; else each program is in a container of its own

    @property
    def label(self) -> str:
        return "Unix sockets on the inner hops" if self.unix_sockets else side_label(self.kernel)

    def third_of_tcp_peak(self, machine: Machine, cpus: Cpus, scale: float) -> float:
        """It is measured once, so that every side gets the same rate."""
        on_tcp = replace(self, is_saturated=True, kernel=True, unix_sockets=False)
        if on_tcp not in machine.tcp_peaks:
            machine.tcp_peaks[on_tcp] = 1 / on_tcp.measure(machine, cpus, scale).seconds
        return machine.tcp_peaks[on_tcp] / 3

    def measure(self, machine: Machine, cpus: Cpus, scale: float) -> Measurement:
        rate = None if self.is_saturated else self.third_of_tcp_peak(machine, cpus, scale)
        runner = ends_on(machine, cpus, scale, self.kernel).on_both_cpus()
        with (contextlib.nullcontext(application.on_one_host(runner)) if self.unix_sockets
              else application.in_containers(runner)) as stack, application.servers(stack, self.unix_sockets):
            stack.load(HTTP_CONNECTIONS, math.ceil(WARM_UP_S * scale), rate)
            tcp_bytes, busy = stack.tcp_bytes(), busy_clock(set(cpus))
            traffic = stack.load(HTTP_CONNECTIONS, math.ceil(MEASURED_S * scale), rate)
            cpu_seconds, tcp_bytes = busy_clock(set(cpus)) - busy, stack.tcp_bytes() - tcp_bytes
        return Measurement(traffic.seconds / traffic.operations, cpu_seconds / traffic.operations, p99=traffic.p99,
                           share_on_tcp=tcp_bytes / traffic.payload)
