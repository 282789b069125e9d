"""What lies between a benchmark's server and its client: loopback, or a veth pair between two network namespaces."""
import contextlib
import os
import signal
import subprocess
from dataclasses import dataclass
from typing import Iterator, Union

from processes import CompareError, await_listener, run, run_pair, started
from workloads.host import LOOPBACK, SEARCH_PATH, NoNamespaces

VETH, SERVER_ADDRESS, CLIENT_ADDRESS = "veth0", "192.0.2.1", "192.0.2.2"


@dataclass(frozen=True)
class Network:
    address: str = LOOPBACK  # the server's
    interface: str = "lo"  # its name is the same at both ends
    server_pid: Union[int, str] = "self"  # of a process in the server's network namespace
    at_server: tuple[str, ...] = ()  # the words that make a command run at that end
    at_client: tuple[str, ...] = ()

    def run_pair(self, server: list[str], client: list[str], cpus: tuple[int, int], port: int) -> str:
        return run_pair(([*self.at_server, *server], [*self.at_client, *client]), cpus, port, self.server_pid)

    def run_against_listener(self, listener: list[str], client: list[str], port: int) -> str:
        """As run_pair, for programs that choose their own CPUs, and a server that runs until it is interrupted."""
        with started([*self.at_server, *listener], stop_with=signal.SIGINT) as server:
            await_listener(server, port, self.server_pid)
            return run([*self.at_client, *client])


def entering(pid: int) -> tuple[str, ...]:
    return "nsenter", f"--target={pid}", "--user", "--net", "--mount", "--preserve-credentials", f"--wd={os.getcwd()}"


@contextlib.contextmanager
def namespace(*unshare: str) -> Iterator[int]:
    """Gives the id of a `cat` that keeps a new network alive. It has its own /sys, where UCX looks for interfaces."""
    hold = ["sh", "-c", "mount -t sysfs sysfs /sys && ip link set lo up && echo && exec cat"]
    with subprocess.Popen([*unshare, "--net", "--mount", *hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env={"PATH": SEARCH_PATH}) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise NoNamespaces("this machine does not allow user and network namespaces with a /sys of their own")
        yield holder.pid


@contextlib.contextmanager
def veth_pair() -> Iterator[Network]:
    """Both networks belong to one new user namespace, so joining them needs no root."""
    def ip(pid: int, words: str) -> None:
        run([*entering(pid), "env", f"PATH={SEARCH_PATH}", "ip", *words.split()])

    with namespace("unshare", "--map-root-user") as server, namespace(*entering(server), "unshare") as client:
        try:
            ip(server, f"link add name {VETH} type veth peer name {VETH} netns {client}")
        except CompareError as error:
            raise NoNamespaces(f"this machine does not allow a veth pair: {error}") from None
        for pid, address in (server, SERVER_ADDRESS), (client, CLIENT_ADDRESS):
            ip(pid, f"address add {address}/24 dev {VETH}")
            ip(pid, f"link set {VETH} up")
        yield Network(SERVER_ADDRESS, VETH, server, entering(server), entering(client))
