"""Plain sockets between network namespaces and through NAT: where they move, and what must keep them on TCP."""
import contextlib
import dataclasses
import filecmp
import json
import os
import pathlib
import re
import signal
import socket
import subprocess
import time

import pytest

from processes import await_listener
from workloads import containers, redis
from workloads.containers import CLIENT, GATEWAY, SERVER, SERVICE, add_rules, configure
from workloads.host import NOBODY, SEARCH_PATH, Host, Runner
from workloads.pages import page

PORT, PROXY_PORT, ROUNDS, SIZE = 7000, 7001, 3000, 64
TALK = pathlib.Path(__file__).with_name("talk.py")
RUNS_MAX = 3  # a busy machine can keep the ends' challenges from overlapping


@pytest.fixture(scope="module", autouse=True)
def talk_is_installed(host):
    host.write(TALK.name, TALK.read_bytes())


@pytest.fixture
def gateway(host):
    with containers.router(host) as made:
        yield made


@pytest.fixture
def server(gateway):
    with containers.container(gateway, SERVER) as made:
        yield made


@pytest.fixture
def client(gateway):
    with containers.container(gateway, CLIENT) as made:
        yield made


@pytest.fixture
def folder(host):
    return containers.new_folder(host)


def under_shunt(host, folder=None):
    runner = host.under_shunt("--report")
    return containers.sharing(runner, folder) if folder else runner


@dataclasses.dataclass
class Talk:
    """What the two ends printed."""
    server: str
    client: str

    def segments(self):
        return [int(re.search(r"segments=(\d+)", output)[1]) for output in (self.server, self.client)]

    @property
    def has_moved(self):
        return all(not re.search(r"shm: 0 connections", output) for output in (self.server, self.client))

    def assert_stayed(self):
        assert min(self.segments()) >= ROUNDS
        assert not re.search(r"shm: [1-9]", self.server + self.client)


@contextlib.contextmanager
def talking(server, client, address, tag="one", sizes=(SIZE, SIZE), own_port=0, port=PORT):
    """Gives a function that waits for both ends."""
    with server.start("python3", TALK.name, "serve", PORT, tag) as serving:
        await_listener(serving, PORT, server.host.namespace_pid)
        with client.start("python3", TALK.name, "call", address, port, tag, ROUNDS, *sizes, own_port) as calling:
            yield lambda: Talk(client=calling.finish(), server=serving.finish())


def talk(*arguments, **options):
    with talking(*arguments, **options) as finish:
        return finish()


def assert_moves(*arguments, **options):
    """The ends' own reports may be wrong, so the kernel's count must agree."""
    for _ in range(RUNS_MAX):
        result = talk(*arguments, **options)
        if result.has_moved and min(result.segments()) < ROUNDS / 2:
            return
    pytest.fail(f"it stayed on TCP:\n{result.server}{result.client}")


@pytest.mark.parametrize("sizes", [(1, 1), (1000, 1000), (100, 20_000), (20_000, 100)], ids=str)
def test_container_to_container(server, client, folder, sizes):
    assert_moves(under_shunt(server, folder), under_shunt(client, folder), SERVER, sizes=sizes)
    assert list(folder.iterdir()) == []


def test_host_to_container(gateway, server, folder):
    assert_moves(under_shunt(server, folder), under_shunt(gateway, folder), SERVER)


def test_through_a_service_address_that_changes_the_clients_port(gateway, server, client, folder):
    containers.publish(gateway)
    assert_moves(under_shunt(server, folder), under_shunt(client, folder), SERVICE)


def redirect_to_sidecar(client):
    add_rules(client, f"""table ip mesh {{ chain out {{
        type nat hook output priority -100; ip daddr {SERVICE} tcp dport 80 redirect to :{PORT};
    }}; }}""")


@pytest.mark.parametrize("has_folder", [False, True], ids=["no-folder", "folder"])
def test_to_a_sidecar(client, folder, has_folder):
    redirect_to_sidecar(client)
    runner = under_shunt(client, folder if has_folder else None)
    assert_moves(runner, runner, SERVICE, port=80)


def test_it_moves_again_after_a_child_has_outlasted_the_peers_attempts(client):
    """Without a folder, an end that has never met its peer makes two attempts, 8 seconds apart at most."""
    redirect_to_sidecar(client)
    with under_shunt(client).start("python3", TALK.name, "fork", PORT, 10) as serving:
        await_listener(serving, PORT, client.namespace_pid)
        with under_shunt(client).start("python3", TALK.name, "ping", SERVICE, 80):
            serving.finish()


def test_redis_with_many_clients_behind_one_address(gateway, server, client, folder):
    clients, requests = 20, 100_000
    containers.publish(gateway)
    with redis.server(containers.sharing(server.under_shunt(), folder)):
        before = client.tcp_bytes()
        traffic = redis.benchmark(containers.sharing(client.under_shunt(), folder), clients, requests, "-h", SERVICE,
                                  "incr", "counter:0123456789")
        assert traffic.left_tcp(client.tcp_bytes() - before)
        assert int(client.plain.run("redis-cli", "-h", SERVER, "get", "counter:0123456789")) == requests


def test_a_killed_servers_last_reply_arrives(server, client, folder):
    dying = [Runner(end, ("env", f"DIE_IN_ROUND={ROUNDS - 1}", *under_shunt(end, folder).launcher))
             for end in (server, client)]
    with dying[0].start("python3", TALK.name, "serve", PORT, "one") as serving:
        await_listener(serving, PORT, server.namespace_pid)
        report = dying[1].run("python3", TALK.name, "call", SERVER, PORT, "one", ROUNDS, SIZE, SIZE)
        assert "shm: 1 connection" in report
        assert serving.wait(60) == -signal.SIGKILL


def test_a_one_way_stream(server, client, folder):
    original = page(client, 8 << 20)
    with under_shunt(server, folder).start("socat", "-u", f"TCP-LISTEN:{PORT}", "CREATE:copy") as receiver:
        await_listener(receiver, PORT, server.namespace_pid)
        report = under_shunt(client, folder).run("socat", "-u", f"OPEN:{original}", f"TCP:{SERVER}:{PORT}")
        receiver.finish()
    assert filecmp.cmp(original, server.folder / "copy", shallow=False)
    assert "take no turns" in report


def test_without_a_folder(server, client):
    result = talk(under_shunt(server), under_shunt(client), SERVER)
    result.assert_stayed()
    assert "SHUNT_DIR is not set" in result.server and "SHUNT_DIR is not set" in result.client


def test_with_different_folders(host, server, client, folder):
    result = talk(under_shunt(server, folder), under_shunt(client, containers.new_folder(host)), SERVER)
    result.assert_stayed()
    assert "not found in SHUNT_DIR" in result.server and "not found in SHUNT_DIR" in result.client
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("mount", ["rmdir $0", "mount -t tmpfs -o ro none $0", "mount -t tmpfs -o nr_inodes=1 none $0"],
                         ids=["missing", "read-only", "full"])
def test_a_folder_that_cannot_be_used(server, client, folder, mount):
    spoilt = Runner(server, ("unshare", "--mount", "sh", "-ec", f'{mount}; exec "$@"', str(folder),
                             *under_shunt(server, folder).launcher))
    result = talk(spoilt, under_shunt(client, folder), SERVER)
    result.assert_stayed()
    assert "SHUNT_DIR is missing, full or read-only" in result.server


def test_the_files_of_killed_ends_are_removed(server, client, folder):
    left = folder / f"shunt-{'0' * 32}"
    with socket.socket(socket.AF_UNIX) as killed:
        killed.bind(str(left))
    left.chmod(0o666)
    os.utime(left, (time.time() - 120,) * 2)
    talk(under_shunt(server, folder), under_shunt(client, folder), SERVER)
    assert list(folder.iterdir()) == []


def test_the_doctor_tries_plain_sockets(server, client, folder):
    settings = "env", f"SHUNT_DIR={folder}"
    with server.plain.serve(PORT, *settings, server.shunt, "bench", "--listen", "--port", PORT), \
            client.plain.start(*settings, client.shunt, "doctor", "--json", SERVER, "--port", PORT) as doctor:
        doctor.wait(60)
        verdicts = {finding["check"]: finding["verdict"] for finding in json.loads(doctor.output())["findings"]}
    assert verdicts["preload"] == "ok"


@pytest.mark.parametrize("has_data_port", [False, True], ids=["one-port", "two-ports"])
def test_the_doctor_through_published_ports(gateway, server, client, folder, has_data_port):
    add_rules(gateway, f"""table ip published {{
        chain before {{
            type nat hook prerouting priority dstnat; ip daddr {GATEWAY} tcp dport {PORT}-{PORT + 1} dnat to {SERVER};
        }}
        chain after {{ type nat hook postrouting priority srcnat; ct status dnat masquerade; }}
    }}""")
    settings, flags = ("env", f"SHUNT_DIR={folder}"), ("--data-port", PORT + 1) if has_data_port else ()
    with server.plain.serve(PORT, *settings, server.shunt, "bench", "--listen", "--port", PORT, *flags), \
            client.plain.start(*settings, client.shunt, "doctor", "--json", GATEWAY, "--port", PORT) as doctor:
        doctor.wait(60)
        findings = {finding["check"]: finding for finding in json.loads(doctor.output())["findings"]}
    if has_data_port:
        assert findings["preload"]["verdict"] == "ok"
    else:
        assert "--data-port" in (findings["tcp"]["remedy"] or "")


@contextlib.contextmanager
def transparent_proxy_and_server(gateway):
    """The server is on a network of its own behind the gateway, which diverts its traffic in both directions."""
    address = "203.0.113.2"
    with containers.network_within(gateway) as server:
        configure(gateway, f"ip link add behind type veth peer name eth0 netns {server.namespace_pid}",
                  "ip address add 203.0.113.1/24 dev behind", "ip link set behind up",
                  "ip rule add fwmark 1 table 100", "ip route add local default dev lo table 100",
                  "sysctl -qew net.bridge.bridge-nf-call-iptables=0")  # or the bridge would undo TPROXY's choice
        configure(server, f"ip address add {address}/24 dev eth0", "ip link set eth0 up",
                  "ip route add default via 203.0.113.1")
        # The proxy's two sockets have the same four numbers, the other way round, so each gets only its own packets.
        add_rules(gateway, f"""table ip proxy {{ chain before {{
            type filter hook prerouting priority mangle;
            iifname bridge0 tcp dport {PORT} tproxy to :{PROXY_PORT} meta mark set 1
            iifname behind tcp sport {PORT} meta mark set 1
        }}; }}""")
        with gateway.plain.start("python3", TALK.name, "relay", PROXY_PORT, address) as proxy:
            await_listener(proxy, PROXY_PORT, gateway.namespace_pid)
            yield proxy, server, address


@pytest.mark.parametrize("cpus", [(), (min(os.sched_getaffinity(0)),)], ids=["any-core", "one-core"])
def test_a_transparent_proxy_is_never_skipped(gateway, client, folder, cpus):
    with transparent_proxy_and_server(gateway) as (proxy, server, address):
        if cpus:
            os.sched_setaffinity(proxy.child.pid, cpus)
        talk(under_shunt(server, folder).on(*cpus), under_shunt(client, folder).on(*cpus), address).assert_stayed()
        assert int(re.search(r"relayed=(\d+)", proxy.finish())[1]) > 2 * ROUNDS * SIZE


@pytest.mark.parametrize("under", ["sc sc", "s- -c", "sc -c", "sc s-"])
def test_twin_networks_are_never_crossed(host, folder, under):
    """Each word says which of a network's server and client run under shunt. Crossed bytes would fail an end."""
    with contextlib.ExitStack() as stack:
        ends = []
        for letters in under.split():
            gateway = stack.enter_context(containers.router(host))
            hosts = [stack.enter_context(containers.container(gateway, address)) for address in (SERVER, CLIENT)]
            ends.append([end.plain if letter == "-" else under_shunt(end, folder)
                         for end, letter in zip(hosts, letters)])
        talks = [stack.enter_context(talking(*pair, SERVER, tag, own_port=5555)) for pair, tag in zip(ends, "AB")]
        for finish, letters in zip(talks, under.split()):
            result = finish()
            if "-" in letters:
                result.assert_stayed()


@dataclasses.dataclass(frozen=True)
class UserRunner(Runner):
    """Runs programs in a network that real root has made, as any user."""
    user: int = NOBODY

    def command(self, *words):
        return ["nsenter", f"--target={self.host.namespace_pid}", "--net", "setpriv", f"--reuid={self.user}",
                f"--regid={self.user}", f"--groups={NOBODY}", "env", "--ignore-environment",
                f"--chdir={self.host.folder}", f"PATH={SEARCH_PATH}", *self.launcher, *map(str, words)]


@pytest.fixture
def two_users(host):
    """A server's and a client's network, for users who have only the group NOBODY in common."""
    if os.getuid() != 0:
        pytest.skip("only root can act as two users")
    host.folder.chmod(0o755)
    with contextlib.ExitStack() as stack:
        holders = [stack.enter_context(subprocess.Popen(["unshare", "--net", "sh", "-c", "echo && exec cat"],
                                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE))
                   for _ in range(2)]
        assert all(holder.stdout.readline() for holder in holders)
        subprocess.run(["nsenter", f"--target={holders[0].pid}", "--net", "ip", "link", "add", "eth0", "type", "veth",
                        "peer", "name", "eth0", "netns", str(holders[1].pid)], check=True)
        for holder, address in zip(holders, (SERVER, GATEWAY)):
            subprocess.run(["nsenter", f"--target={holder.pid}", "--net", "sh", "-ec",
                            f"ip address add {address}/24 dev eth0; ip link set eth0 up"], check=True)
        yield [Host(holder.pid, host.folder) for holder in holders]


@pytest.mark.parametrize("mode, owner, moves", [(0o770, 0, True), (0o777, 0, False), (0o1777, 0, False),
                                                (0o1770, 0, False), (0o755, 1, False)],
                         ids=["group", "everyone", "sticky", "sticky-group", "client-cannot-write"])
def test_different_users_need_a_folder_that_singles_them_out(two_users, folder, mode, owner, moves):
    os.chown(folder, owner, NOBODY)
    folder.chmod(mode)
    ends = [UserRunner(end, under_shunt(end, folder).launcher, user=user) for end, user in zip(two_users, (1, 2))]
    if moves:
        assert_moves(*ends, SERVER)
    else:
        result = talk(*ends, SERVER)
        result.assert_stayed()
        assert "the peer is another user's" in result.client and "sticky" in result.client
