"""Runs rdma-core's own rstream, or riostream with the same flags, unmodified, under `shunt run`."""
from running import ORDINARY_USER, WAIT_LIMIT, wait_until

ENDLESS = ["-S", "64", "-C", "1", "-I", "2000000000", "-T", "b"]
LADDER = ["64", "4k", "64k", "1m"]


def custom(size, count=1, iterations=1):
    """Flags for a single test, in which each end sends size x count x iterations bytes."""
    return ["-S", str(size), "-C", str(count), "-I", str(iterations)]


class Rstream:
    """Starts a server and a client of the tool."""

    def __init__(self, tool, shunt, programs, free_port):
        self.tool, self.shunt, self.programs, self.free_port = tool, shunt, programs, free_port

    def start(self, flags, *, path=None, address="127.0.0.1", settings=None,
              server_under=ORDINARY_USER, client_under=ORDINARY_USER):
        """Gives the server and the client. Each runs under a command that execs its arguments."""
        port = self.free_port()
        command = [self.shunt, "run", *(["--path", path] if path else []), self.tool, "-p", str(port), *flags]
        server = self.programs.start_server([*server_under, *command, "-b", address], settings)
        wait_until(lambda: server.listens_on(port), "the server listens")
        return server, self.programs.start_client([*client_under, *command, "-s", address], settings)

    def start_connected(self, flags, **how):
        ends = self.start(flags, **how)
        wait_until(lambda: all(end.outcome().paths for end in ends), "both ends are connected")
        return ends

    def run(self, flags, **how):
        """Gives the outcomes of the server and the client."""
        server, client = self.start(flags, **how)
        outcome = client.finish()
        assert outcome.status == 0, (outcome, server.outcome())
        return server.finish(WAIT_LIMIT), outcome

    def expect_success(self, flags, expected_path, **how):
        for outcome in self.run(flags, **how):
            outcome.expect_success(expected_path)

    def climb(self, flags, path, sizes=LADDER):
        rows = [f"{size}_{test}" for test in ("lat", "bw") for size in sizes]
        for outcome in self.run(flags, path=path):
            outcome.expect_success(path, rows, connections=2)
