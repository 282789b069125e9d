"""Options that reach the device or the wire."""
import re
import socket

import pytest

from pairs import RDMA_INLINE, RDMA_IOMAPSIZE, RDMA_RQSIZE, RDMA_SQSIZE, SOL_RDMA, lab_only

DSCP = 26
SET_TOS = f"set,{socket.IPPROTO_IP},{socket.IP_TOS},{DSCP << 2}"
QUEUES = RDMA_SQSIZE, RDMA_RQSIZE, RDMA_INLINE
READ_QUEUES = " ".join(f"get,{SOL_RDMA},{option}" for option in QUEUES)


def values(actor):
    return [step.result for step in actor.finish().steps("get")]


def start_capture(pair):
    """Captures RoCE v2's reliable connections (opcodes below 32). The connection manager's datagrams have no DSCP."""
    command = ["tcpdump", "-Z", "root", "-i", "eth0", "-lnvt", "--immediate-mode", "udp port 4791 and udp[8] < 32"]
    return pair.server_host.start(command).await_output("listening on")


def marks(capture):
    """Each sender, with each DSCP that it used."""
    capture.await_output("IP (tos", 10).kill("INT")
    packets = re.findall(r"IP \(tos (0x\w+).*\n\s+([\d.]+)\.\d+ >", capture.output)
    return {(sender, int(tos, 16) >> 2) for tos, sender in packets}


@pytest.mark.short
@lab_only
@pytest.mark.parametrize("before, dscp", [("", 0), (SET_TOS, DSCP)], ids=["unset", "set"])
def test_ip_tos_marks_the_packets(pair, before, dscp):
    capture = start_capture(pair)
    pair.serve("accept pong,64,5 drain")
    assert pair.dial("ping,64,5 close", before).finish().step("ping").result == 5
    assert marks(capture) == {(pair.address, dscp), (pair.client_host.address, dscp)}


@lab_only
@pytest.mark.parametrize("test", ["stream-latency", "message-latency"])
def test_bench_marks_streams_and_endpoints(pair, test):
    capture = start_capture(pair)
    pair.bench(f"--path rdma --blocking -S 64 -C 1 -I 5 --test {test} --tos {DSCP << 2}")
    assert marks(capture) == {(pair.address, DSCP), (pair.client_host.address, DSCP)}


@pytest.mark.parametrize("asked", [None, (32, 48, 128), (1, 1, 0)], ids=["default", "small", "least"])
def test_queues_read_back_as_stock_does(pair, asked):
    before = " ".join(f"set,{SOL_RDMA},{option},{value}" for option, value in zip(QUEUES, asked or ()))
    granted = {}
    for library in "shunt", "stock":
        server = pair.serve(f"accept {READ_QUEUES} pong,100,40 drain", before, library=library)
        client = pair.dial(f"{READ_QUEUES} ping,100,40 close", before, library=library)
        granted[library] = values(client), values(server)
        assert client.step("ping").result == 40
    for ours, stock in zip(granted["shunt"], granted["stock"]):
        assert ours[:2] == stock[:2]
        assert ours[2] >= (asked[2] if asked else 64)  # a device may round it up


def test_too_much_inline_reads_back_the_grant(pair):
    pair.serve("accept pong,5000,2 drain")
    client = pair.dial(f"get,{SOL_RDMA},{RDMA_INLINE} ping,5000,2 close", f"set,{SOL_RDMA},{RDMA_INLINE},60000")
    assert 0 < values(client)[0] < 60000
    assert (client.paths, client.step("ping").result) == (["rdma"], 2)


def test_route_reads_back_as_stock_does(pair):
    pair.serve("accept drain close " * 2)
    routes = [pair.dial("route close", library=library).finish().step("route") for library in ("shunt", "stock")]
    assert routes[0].result > 0
    assert (routes[0].result, routes[0].text) == (routes[1].result, routes[1].text)


@pytest.mark.parametrize("server_library", ["shunt", "stock"])
def test_keepalive_probes_and_the_peer_sees_no_data(pair, server_library):
    keep_alive = f"set,{socket.SOL_SOCKET},{socket.SO_KEEPALIVE},1 set,{socket.IPPROTO_TCP},{socket.TCP_KEEPIDLE},1"
    server = pair.serve("accept drain", library=server_library)
    client = pair.dial("sleep,500 counts sleep,5000 counts send,1,1 close", keep_alive).finish()
    assert int(client.steps("counts")[1].text.split()[0]) > 0
    assert server.step("drain").result == 1


@lab_only
def test_defaults_come_from_etc(pair, change):
    defaults = dict(sqsize_default=40, rqsize_default=56, inline_default=32, iomap_size=4, mem_default=16384,
                    wmem_default=8192)
    files = "; ".join(f"echo {value} >{name}" for name, value in defaults.items())
    change(pair.client_host, f"mkdir -p /etc/rdma/rsocket; cd /etc/rdma/rsocket; {files}", "rm -r /etc/rdma/rsocket")
    pair.serve("accept pong,50000,1 drain close " * 2)
    steps = f"{READ_QUEUES} get,{SOL_RDMA},{RDMA_IOMAPSIZE} ping,50000,1 pinned close"
    ours, stock = (pair.dial(steps, library=library).finish() for library in ("shunt", "stock"))
    assert values(ours) == values(stock) and values(ours)[:2] == [40, 56]
    assert ours.step("ping").result == 1
    assert 24 <= ours.step("pinned").result <= stock.step("pinned").result
