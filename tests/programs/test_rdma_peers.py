"""--rdma-peers where no RDMA device reaches the peer. tests/rdma has the rest."""
import os
import pathlib
import subprocess

import pytest

from hosts import two_hosts

CALLS = ["/usr/bin/python3", pathlib.Path(__file__).parents[1] / "rdma" / "plain_calls.py"]
CASES = "Reads Options Duplicates Files HalfClose BrokenPipe Reset Edges Waiter Masks Exit".split()
PEERS = "192.0.2.0/24,2001:db8::/32"
PIPES = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
LIMIT = 120


def run(*command, **settings):
    return subprocess.run(command, env={**os.environ, **settings}, timeout=LIMIT, **PIPES)


def run_calls(hosts, family, port, under):
    arguments = [hosts[0].addresses[family], str(port), *CASES]
    with subprocess.Popen([*hosts[0].enter, *under, *CALLS, "serve", *arguments], **PIPES) as server:
        try:
            assert server.stdout.readline() == "listening\n"
            client = run(*hosts[1].enter, *under, *CALLS, "dial", *arguments)
            assert client.returncode == 0, client.stderr
            return server.communicate(timeout=LIMIT)[0], client.stdout, client.stderr
        finally:
            server.kill()


def test_the_flag_sets_the_setting(shunt):
    assert run(shunt, "run", "--rdma-peers", PEERS, "printenv", "SHUNT_RDMA_PEERS").stdout == PEERS + "\n"


@pytest.mark.parametrize("wrong", ["", "node2", "192.0.2.0/33", "2001:db8::/129"])
def test_a_wrong_entry_is_named(shunt, wrong):
    done = run(shunt, "run", "--rdma-peers", f"192.0.2.1,{wrong},192.0.2.2", "true")
    assert done.returncode == 2 and f"at '{wrong}'" in done.stderr and "192.0.2.0/24" in done.stderr
    done = run(shunt, "run", "true", SHUNT_RDMA_PEERS=f"192.0.2.1,{wrong}")
    assert done.returncode == 2 and "SHUNT_RDMA_PEERS=" in done.stderr


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_without_a_device_it_is_tcp(shunt, monkeypatch, family):
    monkeypatch.setenv("SHUNT_RDMA_DEVICE", "none")  # in case this host has one
    with two_hosts() as hosts:
        *expected, _ = run_calls(hosts, family, 7000, [])
        *found, report = run_calls(hosts, family, 7001, [shunt, "run", "--report", "--rdma-peers", PEERS])
    assert found == expected
    assert "no RDMA device" in report
