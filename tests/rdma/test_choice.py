"""Each thing that stands in the way of RDMA gives TCP, and is named."""
import errno

import pytest

from pairs import lab_only, limit_locked_memory

SECOND_NETWORK = "198.51.100"  # exists only between the lab's hosts
NO_DEVICE = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev/infiniband && exec "$@"', "-"]
LITTLE_MEMORY = limit_locked_memory(65536)


@pytest.fixture(autouse=True)
def every_path(pair):
    pair.allow_every_path()


@pytest.fixture
def expect_tcp(pair, report, request):
    def check(reason, server=None, client=None):
        listener = pair.serve("accept pong,5000,2 drain", **(server or {}))
        dialer = pair.dial("path reason ping,5000,2 close", **(client or {})).finish()
        assert (dialer.step("path").text, dialer.step("ping").result) == ("tcp", 2)
        assert f"not rdma: {reason}" in dialer.step("reason").text
        assert listener.finish().paths == ["tcp"]
        report(f"connected over TCP in {dialer.step('connect').ms:.0f} ms: {request.node.name}")
    return check


@pytest.fixture
def add_interface(change):
    """A function that gives a host spare0, which leads nowhere, and perhaps the device rxe1 on it."""
    def add(host, address=None, is_up=True, has_device=True):
        script = ["ip link add spare0 type dummy"]
        script += [f"ip address add {address}/24 dev spare0"] if address else []
        script += ["ip link set spare0 up"] if is_up else []
        script += ["rdma link add rxe1 type rxe netdev spare0"] if has_device else []
        change(host, " && ".join(script), "rdma link delete rxe1; ip link delete spare0")
    return add


def at_either_end(test):
    return pytest.mark.parametrize("end, who", [("client", "this end"), ("server", "the peer")],
                                   ids=["client", "server"])(test)


def host_of(pair, end):
    return pair.client_host if end == "client" else pair.server_host


def test_rdma_comes_before_tcp(pair):
    pair.serve("accept drain")
    assert pair.dial("close").finish().paths == ["rdma"]


@pytest.mark.short
@lab_only
@at_either_end
def test_no_device(expect_tcp, end, who):
    expect_tcp(f"{who} has no RDMA device", **{end: dict(under=NO_DEVICE)})


@pytest.mark.parametrize("device", ["absent0", "rxe0:2"])
def test_forced_device_is_absent(expect_tcp, device):
    expect_tcp("this end has no RDMA device", client=dict(settings={"SHUNT_RDMA_DEVICE": device}))


@lab_only
@at_either_end
def test_missing_libraries(pair, change, expect_tcp, end, who):
    change(host_of(pair, end), "mkdir /tmp/empty && touch /tmp/empty/libibverbs.so.1", "rm -r /tmp/empty")
    expect_tcp(f"{who} has an RDMA device, but not libibverbs",
               **{end: dict(settings={"LD_LIBRARY_PATH": "/tmp/empty"})})


@lab_only
@at_either_end
def test_port_down(pair, add_interface, expect_tcp, end, who):
    add_interface(host_of(pair, end), is_up=False)
    expect_tcp(f"{who} has its RDMA port down", **{end: dict(settings={"SHUNT_RDMA_DEVICE": "rxe1"})})


@lab_only
def test_no_route(pair, add_interface, expect_tcp):
    address = f"{SECOND_NETWORK}.1"
    add_interface(pair.server_host, address, has_device=False)
    expect_tcp("this end has no route over RDMA",
               client=dict(host=pair.server_host, address=address, settings={"SHUNT_PATH": "rdma,tcp"}))


@lab_only
def test_forced_device_has_no_route(pair, add_interface, expect_tcp):
    add_interface(pair.client_host)
    expect_tcp("this end has no route over RDMA", client=dict(settings={"SHUNT_RDMA_DEVICE": "rxe1"}))


@lab_only
def test_network_drops_rdma(pair, change, expect_tcp):
    change(pair.client_host, "tc qdisc add dev eth0 root handle 1: prio"
           " && tc qdisc add dev eth0 parent 1:3 netem loss 100%"
           " && tc filter add dev eth0 parent 1: protocol ip u32 match ip dport 4791 0xffff flowid 1:3",
           "tc qdisc delete dev eth0 root")
    expect_tcp("the peer's RDMA device did not answer in time")


@at_either_end
def test_locked_memory(expect_tcp, end, who):
    expect_tcp(f"{who} reached its locked-memory limit", **{end: dict(under=LITTLE_MEMORY)})


@pytest.mark.short
@pytest.mark.parametrize("server_library", ["shunt", "stock"])
def test_locked_memory_when_rdma_is_demanded(pair, server_library):
    pair.serve("accept", library=server_library)
    client = pair.dial("", under=LITTLE_MEMORY, settings={"SHUNT_PATH": "rdma", "SHUNT_LOG": "off"}).finish()
    assert client.step("connect").error == errno.ENOMEM
    assert "locked-memory limit of 64 KiB" in client.output and "ulimit -l" in client.output


@lab_only
@pytest.mark.parametrize("device", ["rxe0", "rxe0:1"])
def test_forced_device_is_used_whichever_address_is_dialed(pair, add_interface, change, device):
    address, forced = f"{SECOND_NETWORK}.1", {"SHUNT_RDMA_DEVICE": device}
    add_interface(pair.server_host, address)
    change(pair.client_host, f"ip route add {address} via {pair.address}", f"ip route delete {address}")
    pair.serve("accept pong,64,1 drain", settings=forced)
    client = pair.dial("ping,64,1 sleep,100000", address=address, settings=forced)
    assert (client.step("ping").result, client.paths) == (1, ["rdma"])
    queue_pairs = pair.server_host.run("rdma resource show qp type RC")
    assert "rxe0" in queue_pairs and "rxe1" not in queue_pairs


@lab_only
def test_wildcard_listener_leaves_out_iwarp_devices(pair):
    """The lab has no iWARP, so the server is shown such a device in sysfs, beside the real one."""
    script = ('real=$(realpath /sys/class/infiniband/rxe0) && mount -t tmpfs none /sys/class/infiniband && cd "$_"'
              ' && ln -s "$real" . && mkdir iwarp0 && echo "4: RNIC" >iwarp0/node_type && exec "$@"')
    server = pair.serve("accept pong,64,1 drain close " * 2, under=["unshare", "--mount", "bash", "-c", script, "-"])
    ids = pair.server_host.run("rdma resource show cm_id")
    assert f"{pair.address}:{pair.port} " in ids and f"0.0.0.0:{pair.port} " not in ids
    for library in "stock", "shunt":
        assert pair.dial("ping,64,1 close", library=library).finish().step("ping").result == 1
    assert server.finish().paths == ["rdma", "rdma"]
