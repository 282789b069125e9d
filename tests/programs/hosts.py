"""Network namespaces that stand for containers. They need no root, and vanish with the test."""
import contextlib
import pathlib
import subprocess

import pytest

from running import ORDINARY_USER, has_listener, wait_until

LINK = "link0"


class Host:
    """A namespace, kept alive by a process that waits for its input to close."""

    def __init__(self, holder, number):
        self.pid = holder.pid
        self.addresses = {"ipv4": f"192.0.2.{number}", "ipv6": f"2001:db8::{number}"}
        self.enter = ["nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]

    def run(self, *command):
        subprocess.run([*self.enter, *command], check=True)

    def configure(self):
        self.run("ip", "address", "add", self.addresses["ipv4"] + "/24", "dev", LINK)
        self.run("ip", "address", "add", self.addresses["ipv6"] + "/64", "dev", LINK, "nodad")
        for device in "lo", LINK:
            self.run("ip", "link", "set", device, "up")

    def tune_tcp(self, **settings):
        for name, value in settings.items():
            self.run("sh", "-c", f"echo {value} > /proc/sys/net/ipv4/tcp_{name}")

    def await_listener(self, server, port, protocol="tcp"):
        def listens():
            assert server.outcome().status is None, server.outcome()
            return has_listener(self.pid, port, protocol)
        wait_until(listens, "the server listens")

    def bytes_received(self):
        """The kernel's count of the bytes received on all of the host's devices."""
        devices = pathlib.Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()[2:]
        return sum(int(line.split(":")[1].split()[0]) for line in devices)

    def udp_packets_sent(self):
        lines = pathlib.Path(f"/proc/{self.pid}/net/snmp").read_text().splitlines()
        names, counts = (line.split() for line in lines if line.startswith("Udp:"))
        return int(counts[names.index("OutDatagrams")])


@contextlib.contextmanager
def new_host(unshare, number):
    with subprocess.Popen([*unshare, "sh", "-c", "echo; exec cat"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this host does not allow user and network namespaces")
        yield Host(holder, number)


@contextlib.contextmanager
def two_hosts():
    with new_host(["unshare", "--map-root-user", "--net"], 1) as server, \
            new_host([*server.enter, "unshare", "--net"], 2) as client:
        server.run("ip", "link", "add", "name", LINK, "type", "veth", "peer", "name", LINK, "netns", str(client.pid))
        server.configure()
        client.configure()
        yield server, client


@contextlib.contextmanager
def host_of_an_ordinary_user():
    """A host with only a loopback device. A program that enters it has no privilege, even inside it."""
    with new_host([*ORDINARY_USER, "unshare", "--map-root-user", "--net"], 1) as host:
        host.enter = [*ORDINARY_USER, *host.enter]
        host.run("ip", "link", "set", "lo", "up")
        host.enter += ["setpriv", "--bounding-set=-all"]
        yield host
