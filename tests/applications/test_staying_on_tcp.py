"""Programs that shunt cannot speed up. Under `shunt run` they give the right answers, over kernel TCP."""
import contextlib
import os
import pathlib

import pytest

from echoing import MESSAGE_SIZE, SOURCE, build, echo
from reporting import reporting
from workloads import redis, runtimes, wrk
from workloads.host import LOOPBACK, Runner
from workloads.pages import page
from workloads.traffic import Traffic

COUNTER = "counter:0123456789"
REQUESTS, PAGE_SIZE = 5000, 1000  # many more requests than a connection needs to move
RSYNC_PORT = 8873
# This script runs as root in namespaces of its own. $1 is shunt, and $2 the number of requests.
TWO_NETWORKS = f"""set -e
mount -t tmpfs tmpfs /run
ip netns add client
ip link add name link0 type veth peer name link0 netns client
ip address add 192.0.2.1/24 dev link0
ip -n client address add 192.0.2.2/24 dev link0
ip link set link0 up
ip -n client link set link0 up
"$1" run redis-server --bind 192.0.2.1 --protected-mode no --save '' >/dev/null &
trap "kill $!; wait" EXIT
client() {{ ip netns exec client "$@"; }}
for _ in $(seq 600); do client redis-cli -h 192.0.2.1 ping >/dev/null 2>&1 && break; sleep 0.1; done
client "$1" run --report redis-benchmark -h 192.0.2.1 --csv -c 1 -n "$2" incr {COUNTER}
echo "count=$(client redis-cli -h 192.0.2.1 get {COUNTER})"
"""


@pytest.fixture
def under_shunt(host):
    return host.under_shunt()


def test_a_go_server(host, under_shunt, stays_on_tcp):
    source = host.write("server.go", pathlib.Path(__file__).with_name("server.go").read_bytes())
    program, path = host.folder / "go-server", page(host, PAGE_SIZE)
    host.plain.run("go", "build", "-o", program, source)
    with under_shunt.serve(runtimes.PORT, program, LOOPBACK, runtimes.PORT, path) as server:
        stays_on_tcp(wrk.check, under_shunt, runtimes.URL, 1, path, REQUESTS)
        assert "runs without shunt" in server.output()


def test_a_server_linked_with_musl(host, under_shunt):
    program = host.folder / "echo-musl"
    host.plain.run("musl-gcc", "-o", program, host.write(SOURCE.name, SOURCE.read_bytes()))
    before = host.tcp_bytes()
    server, _ = echo((under_shunt, program), (under_shunt, build(host)), connections=1, exchanges=REQUESTS)
    assert host.tcp_bytes() - before >= 2 * REQUESTS * MESSAGE_SIZE
    assert "runs without shunt" in server.output


def test_a_connection_for_each_request(host, under_shunt, stays_on_tcp):
    client, requests = reporting(under_shunt), 1000
    with redis.server(under_shunt):
        stays_on_tcp(redis.benchmark, client, 1, requests, "-k", 0, "incr", COUNTER)
        assert int(redis.cli(host.plain, "get", COUNTER)) == requests
    assert client.on_shm.total == 0 < client.on_tcp.total


def test_a_unix_socket_is_left_alone(host, under_shunt):
    with redis.unix_server(under_shunt):
        output = host.under_shunt("--report").run(
            *redis.benchmark_command(1, REQUESTS, "-s", redis.UNIX_SOCKET, "incr", COUNTER))
        assert int(redis.cli(host.plain, "get", COUNTER)) == REQUESTS
    assert "shm: 0 connections, 0 bytes sent" in output


def test_two_network_namespaces(host):
    output = host.plain.run("unshare", "--map-root-user", "--net", "--mount", "sh", "-c", TWO_NETWORKS, "sh",
                            host.shunt, REQUESTS)
    assert f"count={REQUESTS}\n" in output
    assert "shm: 0 connections, 0 bytes sent" in output
    assert "in another network namespace" in output


def uses_io_uring(process):
    targets = []
    for descriptor in pathlib.Path(f"/proc/{process.child.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(descriptor))
    return "anon_inode:[io_uring]" in targets


@pytest.mark.parametrize("setting", [0, 1])
def test_node_moves_unless_it_uses_io_uring(host, under_shunt, stays_on_tcp, setting):
    """Asking for io_uring has no effect before libuv 1.45, or on a kernel that refuses it."""
    path = page(host, PAGE_SIZE)
    load = under_shunt, runtimes.URL, 1, path, REQUESTS
    with under_shunt.serve(runtimes.PORT, "env", f"UV_USE_IO_URING={setting}", "node", host.source("server.js"),
                           LOOPBACK, runtimes.PORT, path) as server:
        if setting and uses_io_uring(server):
            stays_on_tcp(wrk.check, *load)
        else:
            before = host.tcp_bytes()
            assert wrk.check(*load).left_tcp(host.tcp_bytes() - before)


def test_rsync_whose_receiver_forks(host, under_shunt, stays_on_tcp):
    """The receiving rsync is two processes, which both hold the socket."""
    client, original = reporting(under_shunt), page(host, 32 << 20)
    settings = host.write("rsyncd.conf", f"use chroot = no\nlog file = rsyncd.log\n[files]\npath = {host.folder}\n")

    def download():
        client.run("rsync", f"rsync://{LOOPBACK}:{RSYNC_PORT}/files/{original.name}", "copy")
        return Traffic(1, 0, original.stat().st_size)

    with under_shunt.serve(RSYNC_PORT, "rsync", "--daemon", "--no-detach", f"--config={settings}",
                           f"--address={LOOPBACK}", f"--port={RSYNC_PORT}"):
        stays_on_tcp(download)
    is_same = (host.folder / "copy").read_bytes() == original.read_bytes()
    assert is_same
    assert client.on_shm.total == 0 < client.on_tcp.total


@pytest.mark.parametrize("is_shunt_last", [False, True], ids=["shunt-then-env", "env-then-shunt"])
def test_a_cleared_environment_loses_shunt_unless_shunt_comes_after(host, under_shunt, is_shunt_last):
    clear = "env", "--ignore-environment"
    launcher = (*clear, *under_shunt.launcher) if is_shunt_last else (*under_shunt.launcher, *clear)
    before, traffic = host.tcp_bytes(), Traffic(REQUESTS, 0, 2 * REQUESTS * MESSAGE_SIZE)
    echo((Runner(host, launcher), build(host)), (under_shunt, build(host)), connections=1, exchanges=REQUESTS)
    on_tcp = host.tcp_bytes() - before
    assert traffic.left_tcp(on_tcp) if is_shunt_last else on_tcp >= traffic.payload
