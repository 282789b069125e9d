"""Programs that shunt cannot speed up. Under `shunt run` they give the right answers, over kernel TCP."""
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
