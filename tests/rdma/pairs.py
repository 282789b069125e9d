"""Starts a server on one host and its client on the other."""
import itertools
import os
import random
import re

import pytest

from machines import RUN_LIMIT, in_lab, on_one_host

SOL_RDMA, RDMA_SQSIZE, RDMA_RQSIZE, RDMA_INLINE, RDMA_IOMAPSIZE = 0x10000, 0, 1, 2, 3
ROW = re.compile(r"(?m)^custom .*\ds +\S+ +\S+$")
PAIRINGS = [pytest.param(server, client, id=name) for name, server, client in
            [("shunt", "shunt", "shunt"), ("stock-server", "stock", "shunt"), ("stock-client", "shunt", "stock")]]

lab_only = pytest.mark.skipif(not in_lab(), reason="changes its hosts as root, so it runs only in the lab")
two_hosts = pytest.mark.skipif(on_one_host(), reason="needs a second host: set SHUNT_TEST_PEER")

# Below the kernel's ephemeral ports, and new for each test, since a closed connection may still hold its own.
ports = itertools.count(random.randrange(20000, 30000))


def limit_locked_memory(size):
    """A command that runs another under that limit. Root must lose the capability to pin any amount."""
    is_root = os.getuid() == 0 or in_lab()
    return [*(["setpriv", "--bounding-set=-ipc_lock"] if is_root else []), "prlimit", f"--memlock={size}"]


class Pair:
    def __init__(self, build, server_host, client_host):
        self.build, self.server_host, self.client_host = build, server_host, client_host
        self.address, self.port = server_host.address, next(ports)

    def allow_every_path(self):
        """Allows every path that two separate hosts could take."""
        for host in self.server_host, self.client_host:
            host.settings["SHUNT_PATH"] = "rdma,tcp" if on_one_host() else "shm,rdma,tcp"

    def program(self, name):
        return self.build / "tests" / "rdma" / f"test-rdma-{name}"

    def actor(self, host, steps, library="shunt", under=(), settings=None):
        """`steps` are those of actor.c, with spaces between."""
        program = self.program("actor" if library == "shunt" else "stock-actor")
        return host.start([*under, program, *steps.split()], settings)

    def serve(self, steps, before="", **how):
        self.port = next(ports)
        server = self.actor(self.server_host, f"{before} listen,0.0.0.0,{self.port} {steps}", **how)
        assert server.step("listen").result == 0, server.output
        return server

    def dial(self, steps, before="", host=None, address=None, **how):
        connect = f"connect,{address or self.address},{self.port}"
        return self.actor(host or self.client_host, f"{before} {connect} {steps}", **how)

    def tool(self, library, name):
        return [self.build / "bin" / "shunt", "run", name] if library == "shunt" else [name]

    def run_tool(self, name, flags, server_library="shunt", client_library="shunt", limit=RUN_LIMIT):
        """Runs one test of rstream or riostream, which must pass over RDMA. Gives the client."""
        self.port = next(ports)
        flags = ["-p", self.port, *flags.split()]
        server = self.server_host.start([*self.tool(server_library, name), *flags, "-b", self.address])
        self.server_host.await_listener(server, self.port, "rdma")
        client = self.client_host.start([*self.tool(client_library, name), *flags, "-s", self.address])
        for end, library in (client, client_library), (server, server_library):
            assert ROW.search(end.finish(limit).output), end.output
            assert end.paths == (["rdma"] if library == "shunt" else []), end.output
        return client

    def bench(self, flags):
        self.allow_every_path()
        self.port = next(ports)
        command = [self.build / "bin" / "shunt", "bench", "-p", self.port]
        listener = self.server_host.start([*command, "--listen", "-b", self.address])
        self.server_host.await_listener(listener, self.port, "tcp")
        return self.client_host.start([*command, self.address, *flags.split()], {"SHUNT_LOG": "off"}).finish()
