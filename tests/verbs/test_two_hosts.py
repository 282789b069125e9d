"""Debian's RDMA programs between two hosts, with their default flags, under the checker."""
import re

import pytest

from commands import HERE, PERFTEST_PORT, succeed
from running import spins

PORT_OFFSET, LIBFABRIC_PORT = 10000, 47592
pytestmark = spins


@pytest.mark.parametrize("flags", [[], ["-g", "0"]], ids=["lid", "gid-0"])
@pytest.mark.parametrize("kind", ["rc", "uc", "ud", "srq", "xsrq"])
def test_pingpong(between_hosts, kind, flags):
    between_hosts.run([f"ibv_{kind}_pingpong", *flags], PERFTEST_PORT)


@pytest.mark.parametrize("command", [
    "ib_send_lat", "ib_send_bw", "ib_write_lat", "ib_write_bw", "ib_read_lat", "ib_read_bw", "ib_atomic_bw",
    "ib_send_lat -c UD", "ib_write_bw -c UC", "ib_send_bw -c XRC", "ib_write_bw -c XRC", "ib_write_bw --odp",
    "ib_send_lat -R"])
def test_perftest(between_hosts, command):
    output = between_hosts.run([*command.split(), "-n", "50"], PERFTEST_PORT + PORT_OFFSET * ("-R" in command))
    assert re.search(r"^ *\d+ +50 +[\d.]+", output, re.M), output


def test_perftest_whose_server_frees_nothing(between_hosts):
    client, server = between_hosts.outcomes(["ib_atomic_lat", "-n", "50"], PERFTEST_PORT)
    assert "shunt[" not in client.errors
    assert re.findall(r"shunt0: (\w+: \w+)", server.errors) == ["check: exit"], server


@pytest.mark.parametrize("endpoint", ["msg", "rdm"])
def test_libfabric(between_hosts, endpoint):
    output = between_hosts.run(["fi_pingpong", "-p", "verbs", "-e", endpoint, "-c", "-I", "5"], LIBFABRIC_PORT)
    assert re.search(r"^1m +5 +=5", output, re.M), output


@pytest.mark.parametrize("transport", ["rc_v", "ud_v"])
@pytest.mark.parametrize("test", ["tag_lat", "tag_bw -s 100000", "ucp_put_bw -s 4096", "ucp_get -s 4096", "ucp_fadd"])
def test_ucx(between_hosts, transport, test):
    between_hosts.run_ucx("ucx_perftest", transport, *test.split())


@pytest.mark.parametrize("transport", ["rc_v", "ud_v"])
@pytest.mark.parametrize("run", [*range(2), *(pytest.param(run, marks=pytest.mark.full) for run in range(2, 20))])
def test_ucx_asleep(between_hosts, transport, run):
    between_hosts.run_ucx("ucx_perftest", transport, "tag_lat", "-E", "sleep")


def test_a_bind_to_loopback_finds_the_device_only_where_there_is_no_other_address(prefix, hosts, probe, probe_program):
    def bind(address):
        under_shunt = [*hosts[0].enter, prefix / "bin" / "shunt", "run", "--verbs"]
        return succeed(*under_shunt, probe_program, address, "bind").stdout
    assert (bind(HERE), bind(hosts[0].addresses["ipv4"])) == (" attached=no", " attached=yes")
    assert probe("bind").stdout == " attached=yes"
