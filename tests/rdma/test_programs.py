"""Debian's programs, and shunt's own, over RDMA. The device's counters show that it carried the data."""
import json

import pytest

from machines import RUN_LIMIT, in_lab
from pairs import ROW, PAIRINGS, lab_only, two_hosts

MTU_MAX = 4096
PAST_THE_WRAP = 66500  # messages: the protocol counts them in 16 bits


@pytest.fixture
def long_limit(monkeypatch):
    """Seconds for a run past the wrap, which takes minutes in the lab."""
    monkeypatch.setenv("LAB_TIMEOUT", "900")
    return 900


@pytest.mark.short
@pytest.mark.parametrize("server, client", PAIRINGS)
@pytest.mark.parametrize("tool", ["rstream", "riostream"])
def test_data_verifies(pair, tool, server, client):
    size, count, iterations = 70001, 3, 3  # more than a ring, in pieces that do not divide it
    before = pair.server_host.packets_received()
    pair.run_tool(tool, f"-T v -T b -S {size} -C {count} -I {iterations} -B 65536", server, client)
    assert pair.server_host.packets_received() - before >= size * count * iterations // MTU_MAX


@pytest.mark.parametrize("server, client", PAIRINGS)
@pytest.mark.parametrize("flags", ["-T b -S 3 -C 1000", "-T n -S 64 -C 1 -I 20", "-T a -T b -S 4096 -C 20 -I 3",
                                   "-T r -T b -S 64 -C 1 -I 5"], ids=["credit", "nonblocking", "async", "resolve"])
def test_rstream_modes(pair, flags, server, client):
    if client == "stock" and "-T a" in flags:
        pytest.skip("a stock rstream that polls gives up if any server hangs up before it has read all")
    pair.run_tool("rstream", f"-T v {flags}", server, client)


@pytest.mark.parametrize("server, client", PAIRINGS)
@pytest.mark.parametrize("tool", ["rstream", "riostream"])
def test_counters_wrap(pair, long_limit, tool, server, client):
    """Each end sends and then receives. The size divides no buffer, so the offsets wrap in many places."""
    pair.run_tool(tool, f"-T v -T b -S 67 -C {PAST_THE_WRAP} -I 1 -B 32768", server, client, long_limit)


@pytest.mark.short
@two_hosts
def test_one_listener_serves_every_path_at_once(pair):
    server = pair.serve("accept pong,5000,3 " * 4, settings={"SHUNT_PATH": "shm,rdma,tcp"})
    stay = "ping,5000,3 sleep,100000"
    clients = [pair.dial(stay, host=pair.server_host, settings={"SHUNT_PATH": "shm"}), pair.dial(stay),
               pair.dial(stay, settings={"SHUNT_PATH": "tcp"}), pair.dial(stay, library="stock")]
    assert [client.step("ping").result for client in clients] == [3] * 4
    assert [client.paths for client in clients] == [["shm"], ["rdma"], ["tcp"], []]
    assert sorted(server.finish().paths) == ["rdma", "rdma", "shm", "tcp"]


def start_udpong(pair, host, library, *flags):
    settings = {"LD_PRELOAD": pair.build / "tests" / "rdma" / "libtest-rdma-stock-workarounds.so"}
    command = [*pair.tool(library, "udpong"), "-T", "b", "-p", pair.port, *flags]
    return host.start(command, settings if library == "stock" else None)


@pytest.mark.parametrize("server, client", PAIRINGS)
@pytest.mark.parametrize("flags, count", [("-T e", 40), ("", 2000)], ids=["echo", "past-the-wrap"])
def test_udpong(pair, flags, count, server, client):
    """Only one-way datagrams go round the queues: udpong repeats an echo each millisecond, which swamps the lab."""
    pair.allow_every_path()
    listener = start_udpong(pair, pair.server_host, server, "-b", pair.address)
    pair.server_host.await_listener(listener, pair.port, "udp")
    before = pair.server_host.packets_received()
    sender = start_udpong(pair, pair.client_host, client, "-s", pair.address, "-S", 512, "-C", count, *flags.split())
    assert ROW.search(sender.finish().output)
    assert " type UD " in pair.server_host.run("rdma resource show qp type UD")
    assert pair.server_host.packets_received() - before >= count // 2  # the first go by UDP


def copy_file(pair, server, client, size, limit=RUN_LIMIT):
    source, copy = f"/tmp/source-{pair.port}", f"/tmp/copy-{pair.port}"
    digest = pair.client_host.run(f"head -c {size} /dev/urandom >{source}; sha256sum <{source}")
    listener = pair.server_host.start([*pair.tool(server, "rcopy"), "-p", pair.port])
    pair.server_host.await_listener(listener, pair.port, "rdma")
    sender = pair.client_host.start([*pair.tool(client, "rcopy"), source, f"{pair.address}:{copy}", "-p", pair.port])
    assert set(sender.finish(limit).paths + listener.paths) == {"rdma"}
    assert pair.server_host.run(f"sha256sum <{copy}; rm {copy}") == digest
    pair.client_host.run(f"rm {source}")


@pytest.mark.skipif(not in_lab(), reason="rcopy's server writes any path that anyone sends it")
@pytest.mark.parametrize("server, client", PAIRINGS)
def test_rcopy(pair, server, client):
    copy_file(pair, server, client, 700001)


@lab_only
@pytest.mark.parametrize("server, client", PAIRINGS[1:])
def test_rcopy_past_the_wrap(pair, change, long_limit, server, client):
    """A message fills half of the server's ring at most, so the ring is made small. shunt's has 4 KiB at least."""
    ring, setting = 128 if server == "stock" else 4096, "/etc/rdma/rsocket/mem_default"
    change(pair.server_host, f"mkdir -p /etc/rdma/rsocket; echo {ring} >{setting}", f"rm {setting}")
    copy_file(pair, server, client, PAST_THE_WRAP * ring // 2, long_limit)


@pytest.mark.short
def test_bench_shows_rdma_beside_tcp(pair):
    tests = "stream-latency,message-latency,put-latency,get-latency"
    rows = json.loads(pair.bench(f"--json --blocking --verify -S 64 -C 1 -I 5 --test {tests}").output)["results"]
    over_rdma = {row["variant"]: row for row in rows if row["transport"] == "shunt-rdma" and row["path"] == "rdma"}
    assert set(over_rdma) == {"stream", "message", "put", "get"}
    assert over_rdma["put"]["way"] == over_rdma["get"]["way"] == "device"
    assert over_rdma["stream"]["ratio_to_kernel_tcp"] > 0
    assert {"shunt-tcp", "kernel-tcp"} <= {row["transport"] for row in rows}
