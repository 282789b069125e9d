"""Debian's programs, and shunt's own, over RDMA. The device's counters show that it carried the data."""
import json

import pytest

from machines import in_lab
from pairs import ROW, PAIRINGS, two_hosts

MTU_MAX = 4096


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


def test_udpong(pair):
    echoes = 40
    pair.allow_every_path()
    command = [*pair.tool("shunt", "udpong"), "-T", "b", "-p", pair.port]
    server = pair.server_host.start([*command, "-b", pair.address])
    pair.server_host.await_listener(server, pair.port, "udp")
    before = pair.server_host.packets_received()
    client = pair.client_host.start([*command, "-s", pair.address, "-T", "e", "-S", 512, "-C", echoes])
    assert ROW.search(client.finish().output)
    assert " type UD " in pair.server_host.run("rdma resource show qp type UD")
    assert pair.server_host.packets_received() - before >= echoes // 2  # the first go by UDP


@pytest.mark.skipif(not in_lab(), reason="rcopy's server writes any path that anyone sends it")
@pytest.mark.parametrize("server, client", PAIRINGS)
def test_rcopy(pair, server, client):
    source, copy = f"/tmp/source-{pair.port}", f"/tmp/copy-{pair.port}"
    digest = pair.client_host.run(f"head -c 700001 /dev/urandom >{source}; sha256sum <{source}")
    listener = pair.server_host.start([*pair.tool(server, "rcopy"), "-p", pair.port])
    pair.server_host.await_listener(listener, pair.port, "rdma")
    sender = pair.client_host.start([*pair.tool(client, "rcopy"), source, f"{pair.address}:{copy}", "-p", pair.port])
    assert set(sender.finish().paths + listener.paths) == {"rdma"}
    assert pair.server_host.run(f"sha256sum <{copy}") == digest


@pytest.mark.short
def test_bench_shows_rdma_beside_tcp(pair):
    tests = "stream-latency,message-latency,put-latency,get-latency"
    rows = json.loads(pair.bench(f"--json --blocking --verify -S 64 -C 1 -I 5 --test {tests}").output)["results"]
    over_rdma = {row["variant"]: row for row in rows if row["transport"] == "shunt-rdma" and row["path"] == "rdma"}
    assert set(over_rdma) == {"stream", "message", "put", "get"}
    assert over_rdma["put"]["way"] == over_rdma["get"]["way"] == "device"
    assert over_rdma["stream"]["ratio_to_kernel_tcp"] > 0
    assert {"shunt-tcp", "kernel-tcp"} <= {row["transport"] for row in rows}
