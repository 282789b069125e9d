"""Which path two network namespaces get, by the log and by the kernel's byte counters."""
import signal

import pytest

from hosts import LINK
from rstream import ENDLESS, custom
from running import WAIT_LIMIT

PAYLOAD = 8 << 20
TRANSFER = ["-T", "v", "-T", "b", *custom(PAYLOAD // 128, 128)]
both_families = pytest.mark.parametrize("family", ["ipv4", "ipv6"])


def between(server, client, family="ipv4"):
    return {"address": server.addresses[family], "server_under": server.enter, "client_under": client.enter}


def expect_carried_by(path, server):
    if path == "tcp":
        assert server.bytes_received() > PAYLOAD
    else:
        assert server.bytes_received() < PAYLOAD // 100


@pytest.mark.parametrize("allowed, path", [(None, "shm"), ("tcp,shm", "shm"), ("tcp", "tcp")])
def test_one_host_takes_the_best_path_allowed(rstream, hosts, allowed, path):
    server, _ = hosts
    rstream.expect_success(TRANSFER, path, path=allowed, **between(server, server))
    expect_carried_by(path, server)


@both_families
def test_a_shared_folder_gives_shm(rstream, hosts, tmp_path, family):
    rstream.expect_success(TRANSFER, "shm", settings={"SHUNT_DIR": str(tmp_path)}, **between(*hosts, family))
    expect_carried_by("shm", hosts[0])
    assert list(tmp_path.iterdir()) == []


@both_families
def test_no_shared_folder_gives_tcp(rstream, hosts, family):
    rstream.expect_success(TRANSFER, "tcp", **between(*hosts, family))
    expect_carried_by("tcp", hosts[0])


def test_a_folder_that_is_not_shared_gives_tcp(rstream, hosts, tmp_path_factory):
    how = between(*hosts)
    for end in "server_under", "client_under":
        how[end] = [*how[end], "env", f"SHUNT_DIR={tmp_path_factory.mktemp('own')}"]
    rstream.expect_success(TRANSFER, "tcp", **how)


def test_demanding_shm_without_a_folder_fails_clearly(rstream, hosts):
    server, client = rstream.start(TRANSFER, path="shm", **between(*hosts))
    outcome = client.finish(WAIT_LIMIT)
    assert outcome.status != 0 and outcome.rows == [], outcome
    assert "Connection refused" in outcome.errors and "SHUNT_DIR" in outcome.errors, outcome
    assert server.outcome().status is None, "the listener must carry on"


def test_sigkill_leaves_nothing_in_the_folder(rstream, hosts, tmp_path):
    ends = rstream.start_connected(ENDLESS, settings={"SHUNT_DIR": str(tmp_path)}, **between(*hosts))
    assert [end.outcome().paths for end in ends] == [["shm"], ["shm"]]
    # Stopped first, so that neither can clean up after the other.
    for end in ends:
        end.process.send_signal(signal.SIGSTOP)
    for end in ends:
        end.kill()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("path", ["shm", "tcp"])
def test_keepalive_finds_a_vanished_host(rstream, hosts, tmp_path, path):
    server_host, client_host = hosts
    # A message caught in flight is timed out by retransmission instead of by keepalive, so shorten both.
    client_host.tune_tcp(keepalive_intvl=1, keepalive_probes=2, retries2=3)
    server, client = rstream.start_connected([*ENDLESS, "-k", "1"], path=path, settings={"SHUNT_DIR": str(tmp_path)},
                                             **between(*hosts))
    server.process.send_signal(signal.SIGSTOP)
    server_host.run("ip", "address", "flush", "dev", LINK)
    outcome = client.finish(WAIT_LIMIT)
    assert outcome.status != 0 and "rrecv:" in outcome.errors, outcome
