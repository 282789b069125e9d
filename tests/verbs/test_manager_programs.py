"""Stock programs that need the connection manager, unmodified, on the software device."""
import contextlib
import os
import pathlib
import re
import subprocess
import sys
import tempfile

import pytest

sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "programs"))
from hosts import LINK, host_of_an_ordinary_user, two_hosts  # noqa: E402
from running import WAIT_LIMIT, Programs, has_listener, wait_until  # noqa: E402

LOOPBACK = "127.0.0.1"
RPING_PORT, UCMATOSE_PORT, QPERF_PORT, PORT_OFFSET = 7174, 7471, 19765, 10000
# Prints the type of service of each IPv4 TCP packet with a payload that has crossed the link, once its input ends.
SNIFFER = f"""
import select, socket, sys
link = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(3))
link.bind(("{LINK}", 3))
print(flush=True)
while link in select.select([link, sys.stdin], [], [])[0]:
    packet = link.recv(65536)
    if packet[0] == 0x45 and packet[9] == socket.IPPROTO_TCP and len(packet) > 20 + (packet[32] >> 4) * 4:
        print(socket.inet_ntoa(packet[12:16]), packet[1], len(packet))
"""
# For what no stock program does.
SCRIPT_PRELUDE = """
import ctypes, errno, socket, struct, time
cm = ctypes.CDLL(None, use_errno=True)
PS_TCP, TOS, REUSEADDR = 0x106, 0, 1
def bound(address, port, *options):
    made = ctypes.c_void_p()
    assert cm.rdma_create_id(None, ctypes.byref(made), None, PS_TCP) == 0
    for name, value in options:
        assert cm.rdma_set_option(made, 0, name, ctypes.byref(value), ctypes.c_size_t(ctypes.sizeof(value))) == 0
    where = struct.pack("HH4s8x", socket.AF_INET, socket.htons(port), socket.inet_aton(address))
    return made if cm.rdma_bind_addr(made, where) == 0 else None
"""


@pytest.fixture(scope="module")
def installed_shunt(build_dir):
    """In a folder that every user can read."""
    with tempfile.TemporaryDirectory(prefix="shunt-install-") as name:
        subprocess.run(["cmake", "--install", build_dir, "--prefix", name], check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["chmod", "-R", "a+rX", name], check=True)
        yield f"{name}/bin/shunt"


class Network:
    """Runs servers on one host, and clients on the same or another."""

    def __init__(self, shunt, programs, server_host, client_host):
        self.under_shunt = [shunt, "run", "--verbs", "stdbuf", "-oL"]
        self.programs, self.server_host, self.client_host = programs, server_host, client_host

    def start_server(self, command, settings=None):
        return self.programs.start_server([*self.server_host.enter, *self.under_shunt, *command.split()], settings)

    def start_client(self, command, settings=None):
        return self.programs.start_client([*self.client_host.enter, *self.under_shunt, *command.split()], settings)

    def start_script(self, script):
        return self.programs.start_server(
            [*self.server_host.enter, *self.under_shunt, sys.executable, "-c", SCRIPT_PRELUDE + script])

    def listen(self, command, settings=None):
        server = self.start_server(command, settings)
        await_words(server, "shunt0: listening on")
        return server

    def run(self, server_command, client_command, settings=None):
        server = self.listen(server_command, settings)
        client = succeed(self.start_client(client_command, settings))
        return succeed(server), client


def await_words(end, words):
    def has_said():
        outcome = end.outcome()
        assert words in outcome.output + outcome.errors or outcome.status is None, outcome
        return words in outcome.output + outcome.errors
    wait_until(has_said, f"the program says '{words}'")


def finish(end):
    with contextlib.suppress(subprocess.TimeoutExpired):
        end.finish(WAIT_LIMIT)
    return end.outcome()


def succeed(end):
    outcome = finish(end)
    assert outcome.status == 0, outcome
    return outcome


@pytest.fixture
def alone(installed_shunt):
    with host_of_an_ordinary_user() as host, contextlib.closing(Programs()) as programs:
        yield Network(installed_shunt, programs, host, host)


@pytest.fixture
def apart(installed_shunt):
    with two_hosts() as hosts, contextlib.closing(Programs()) as programs:
        yield Network(installed_shunt, programs, *hosts)


def rping(network, bound, called, flags="", settings=None):
    server, client = network.run(f"rping -s -V -C 5 -a {bound} {flags}", f"rping -c -V -v -C 5 -a {called} {flags}",
                                 settings)
    assert client.output.count("ping data: rdma-ping-") == 5, client
    return server, client


@pytest.mark.parametrize("flags", ["", "-q", "-S 65535"])
def test_rping(alone, flags):
    _, client = rping(alone, LOOPBACK, LOOPBACK, flags)
    assert set(client.paths) == {"shm"}, client


@pytest.mark.parametrize("bound, called", [("0.0.0.0", LOOPBACK), ("::1", "::1"), ("::", "::1"), ("::", LOOPBACK)])
def test_rping_reaches_a_listener_by(alone, bound, called):
    rping(alone, bound, called)


@pytest.mark.parametrize("bound, called", [(None, LOOPBACK), ("0.0.0.0", "::1"), ("127.0.0.2", LOOPBACK)])
def test_no_listener_rejects(alone, bound, called):
    if bound:
        alone.listen(f"rping -s -a {bound}")
    assert "RDMA_CM_EVENT_REJECTED, error 8" in finish(alone.start_client(f"rping -c -C 1 -a {called}")).errors


@pytest.mark.parametrize("first, second, error", [(LOOPBACK, LOOPBACK, "Address already in use"),
                                                  (LOOPBACK, "0.0.0.0", "Cannot assign requested address"),
                                                  ("::", LOOPBACK, "Cannot assign requested address")])
def test_a_port_is_taken_until_its_owner_dies(alone, first, second, error):
    owner = alone.listen(f"rping -s -a {first}")
    assert f"rdma_bind_addr: {error}" in finish(alone.start_server(f"rping -s -a {second}")).errors
    owner.kill()
    rping(alone, second, LOOPBACK)


def test_two_addresses_share_a_port(alone):
    alone.listen("rping -s -a ::1")
    rping(alone, LOOPBACK, LOOPBACK)


@pytest.mark.parametrize("flags", ["", "-t 32", "-a 14", "-m", "-c 20", "-P ib"])
def test_ucmatose(alone, flags):
    for outcome in alone.run(f"ucmatose {flags}", f"ucmatose -s {LOOPBACK} {flags}"):
        assert "data transfers complete" in outcome.output or "sending replies" in outcome.output, outcome


@pytest.mark.parametrize("flags", ["", "-t 32", "-c 4"])
def test_udaddy(alone, flags):
    for outcome in alone.run(f"udaddy {flags}", f"udaddy -s {LOOPBACK} {flags}"):
        assert "data transfers complete" in outcome.output, outcome


@pytest.mark.parametrize("flags", ["", "-o"])
def test_mckey(alone, flags):
    receiver = alone.start_server(f"mckey -m 239.1.2.3 -b {LOOPBACK}")
    await_words(receiver, "mckey: joined")
    succeed(alone.start_client(f"mckey -m 239.1.2.3 -b {LOOPBACK} -s {flags}"))
    assert "data transfers complete" in succeed(receiver).output


def test_cmtime(alone):
    alone.listen("cmtime -c 200")
    client = succeed(alone.start_client(f"cmtime -s {LOOPBACK} -c 200"))
    assert re.search(r"^connect +:", client.output, re.MULTILINE) and "error" not in client.output, client


@pytest.mark.parametrize("server, client", [("rdma_server", "rdma_client"), ("rdma_xserver", "rdma_xclient")])
def test_synchronous_endpoints(alone, server, client):
    for outcome in alone.run(server, f"{client} -s {LOOPBACK}"):
        assert "end 0" in outcome.output, outcome


@pytest.mark.parametrize("test", ["rc_lat", "rc_bw", "rc_rdma_read_lat", "rc_rdma_write_lat"])
def test_qperf(alone, test):
    alone.server_host.await_listener(alone.start_server("qperf"), QPERF_PORT)
    client = succeed(alone.start_client(f"qperf {LOOPBACK} -cm 1 -t 1 {test}"))
    assert re.search(r"(latency|bw) += ", client.output), client


@pytest.mark.parametrize("measure", ["lat", "bw"])
@pytest.mark.parametrize("operation", ["send", "write", "read", "atomic"])
def test_perftest(alone, operation, measure):
    command = f"ib_{operation}_{measure} -R -F -n 20"
    _, client = alone.run(command, f"{command} {LOOPBACK}")
    assert re.search(r"^ *\d+ +20 ", client.output, re.MULTILINE), client


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_rping_between_hosts(apart, family):
    address = apart.server_host.addresses[family]
    for outcome in rping(apart, address, address):
        assert set(outcome.paths) == {"tcp"}, outcome


def test_datagrams_between_hosts(apart):
    apart.run("udaddy", f"udaddy -s {apart.server_host.addresses['ipv4']}")


def test_no_listener_on_another_host_rejects(apart):
    client = apart.start_client(f"rping -c -C 1 -a {apart.server_host.addresses['ipv4']}")
    assert "RDMA_CM_EVENT_REJECTED, error 8" in finish(client).errors


@pytest.mark.parametrize("settings, bound, port", [({}, "0.0.0.0", RPING_PORT + PORT_OFFSET),
                                                   ({"SHUNT_VERBS_PORTS": "30000,5"}, "0.0.0.0", RPING_PORT + 5),
                                                   ({"SHUNT_PATH": "shm"}, "0.0.0.0", None),
                                                   ({}, LOOPBACK, None)])
def test_the_tcp_port_for_other_hosts(alone, settings, bound, port):
    alone.listen(f"rping -s -a {bound}", settings)
    assert has_listener(alone.server_host.pid, port or RPING_PORT + PORT_OFFSET, "tcp") == bool(port)


def test_a_listener_without_its_tcp_port_serves_this_host(alone):
    alone.server_host.await_listener(alone.start_server(f"qperf -lp {RPING_PORT + PORT_OFFSET}"),
                                     RPING_PORT + PORT_OFFSET)
    server, _ = rping(alone, "0.0.0.0", LOOPBACK)
    assert "only this host can reach" in server.errors


@contextlib.contextmanager
def marks_of_packets(host, longer_than):
    """Afterwards the set has each sender's address, with each type of service that it used."""
    marks = set()
    with subprocess.Popen([*host.enter, sys.executable, "-c", SNIFFER], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as sniffer:
        os.read(sniffer.stdout.fileno(), 1)
        yield marks
        packets = [line.split() for line in sniffer.communicate(timeout=WAIT_LIMIT)[0].splitlines() if line]
    marks.update((source, int(mark)) for source, mark, length in packets if int(length) > longer_than)


def test_type_of_service_marks_the_packets_both_ways(apart):
    size = 1000  # more than any packet of the set-up
    server, client = (host.addresses["ipv4"] for host in (apart.server_host, apart.client_host))
    with marks_of_packets(apart.server_host, size) as marks:
        apart.run(f"ucmatose -S {size}", f"ucmatose -S {size} -t 32 -s {server}")
    assert marks == {(client, 32), (server, 32)}


def test_a_listener_passes_on_its_type_of_service(apart):
    address = apart.server_host.addresses["ipv4"]
    with marks_of_packets(apart.server_host, 300) as marks:  # the reply is longer, and hellos are shorter
        server = apart.start_script(f"""
listener = bound("{address}", {UCMATOSE_PORT}, (TOS, ctypes.c_uint8(72)))
assert cm.rdma_listen(listener, 0) == 0
request = ctypes.c_void_p()
assert cm.rdma_get_request(listener, ctypes.byref(request)) == 0 and cm.rdma_accept(request, bytes(24)) == 0""")
        await_words(server, "shunt0: listening on")
        apart.start_client(f"ucmatose -t 32 -s {address}")
        succeed(server)
    assert {mark for source, mark in marks if source == address} == {72}


def test_ids_that_reuse_an_address_share_it_until_one_listens(alone):
    succeed(alone.start_script(f"""
reuse = REUSEADDR, ctypes.c_int(1)
first, second = bound("{LOOPBACK}", 5000, reuse), bound("{LOOPBACK}", 5000, reuse)
assert first and second and not bound("{LOOPBACK}", 5000) and ctypes.get_errno() == errno.EADDRINUSE
assert cm.rdma_listen(second, 0) == -1 and ctypes.get_errno() == errno.EADDRINUSE
assert cm.rdma_destroy_id(first) == 0 and cm.rdma_listen(second, 0) == 0
assert not bound("{LOOPBACK}", 5000, reuse)"""))


def test_a_full_backlog_delays_requests(alone):
    server = alone.start_script(f"""
listener = bound("{LOOPBACK}", {UCMATOSE_PORT})
assert cm.rdma_listen(listener, 1) == 0
for request in (ctypes.c_void_p() for _ in range(8)):
    assert cm.rdma_get_request(listener, ctypes.byref(request)) == 0 and cm.rdma_accept(request, bytes(24)) == 0
    time.sleep(0.03)""")
    await_words(server, "shunt0: listening on")
    alone.start_client(f"ucmatose -c 8 -s {LOOPBACK}")
    succeed(server)


@pytest.mark.parametrize("victim", ["server", "client"])
@pytest.mark.parametrize("where", ["alone", "apart"])
def test_a_killed_peer_disconnects(request, where, victim):
    network = request.getfixturevalue(where)
    address = LOOPBACK if where == "alone" else network.server_host.addresses["ipv4"]
    ends = {"server": network.listen(f"rping -s -a {address} -C 1000000"),
            "client": network.start_client(f"rping -c -v -a {address} -C 1000000")}
    await_words(ends["client"], "ping data")
    ends.pop(victim).kill()
    await_words(*ends.values(), "DISCONNECT EVENT")
