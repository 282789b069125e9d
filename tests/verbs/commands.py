"""Runs commands to their end, alone or as a server and its client on two hosts."""
import os
import subprocess

LIMIT = 120
HERE = "127.0.0.1"
PERFTEST_PORT, UCX_PORT = 18515, 13337


def run(*command, **settings):
    return subprocess.run(command, capture_output=True, text=True, cwd="/", timeout=LIMIT,
                          env={**os.environ, **settings})


def succeed(*command, **settings):
    result = run(*command, **settings)
    assert result.returncode == 0, result
    return result


def users_in(file):
    """The names of the processes that --verbs-used has listed."""
    return [line.split()[1] for line in file.read_text().splitlines()]


class TwoHosts:
    """Each run proves that both ends used the device, and that neither the checker nor the log had anything to say."""

    def __init__(self, shunt, hosts, programs, used):
        self.server, self.client = hosts
        self.programs, self.used = programs, used
        self.under_shunt = [shunt, "run", "--verbs-check"]
        self.settings = {"SHUNT_LOG": "warn", "SHUNT_VERBS_USED": str(used)}
        self.address = self.server.addresses["ipv4"]

    def outcomes(self, command, port, client_flags=(), **settings):
        settings.update(self.settings)
        server = self.programs.start_server([*self.server.enter, *self.under_shunt, *command], settings)
        self.server.await_listener(server, port)
        client = self.programs.start_client(
            [*self.client.enter, *self.under_shunt, *command, self.address, *client_flags], settings)
        outcomes = client.finish(LIMIT), server.finish(LIMIT)
        assert [outcome.status for outcome in outcomes] == [0, 0], outcomes
        assert len(users_in(self.used)) == 2, outcomes
        return outcomes

    def run(self, command, port, client_flags=(), **settings):
        """Gives the client's output."""
        outcomes = self.outcomes(command, port, client_flags, **settings)
        assert not any("shunt[" in outcome.errors for outcome in outcomes), outcomes
        return outcomes[0].output

    def run_ucx(self, program, transport, test, *flags):
        """rc_v is rc_verbs, with ud_verbs for its set-up."""
        output = self.run([program], UCX_PORT, ["-t", test, "-n", "200", "-w", "10", *flags], UCX_TLS=transport)
        assert output.split("Final:")[1].split()[0] == "200", output
