"""Unmodified programs under `shunt run --rdma-peers`. Counters of the device and of TCP show what carried the bytes."""
import pathlib
import re

import pytest

from machines import in_lab
from pairs import lab_only, ports, two_hosts

pytestmark = two_hosts

CALLS = ["/usr/bin/python3", "-S", pathlib.Path(__file__).with_name("plain_calls.py")]
CASES = "Reads Options Duplicates Files HalfClose BrokenPipe Reset Edges Waiter Masks Cancelled Exit".split()
NOBODY = "198.51.100.0/24"
MTU_MAX = 4096
NGINX = """daemon off; master_process {master}; worker_processes 2; user root; error_log stderr; pid {folder}/pid;
events {{}}
http {{
    access_log off; sendfile on; tcp_nopush on; root {folder};
    client_body_temp_path {folder}; proxy_temp_path {folder};
    fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{ listen {address}:{port}; location / {{ {location} }} }}
}}"""


def run_prefix(pair, peers):
    """The `shunt run` words that go before a command for these subnets; none if `peers` is None."""
    return [pair.build / "bin" / "shunt", "run", "--report", "--rdma-peers", peers] if peers else []


def both(pair):
    return f"{pair.server_host.address},{pair.client_host.address}/32"


def tcp_segments(host):
    names, values = (line.split() for line in host.run("grep ^Tcp: /proc/net/snmp").splitlines())
    return int(values[names.index("InSegs")])


def observations(program):
    return re.findall(r"(?m)^> (.*)$", program.finish().output)


def run_calls(pair, cases, server_peers, client_peers, address=None):
    arguments = [address or pair.address, next(ports), *cases]
    server = pair.server_host.start([*run_prefix(pair, server_peers), *CALLS, "serve", *arguments])
    server.await_output("listening\n")
    client = pair.client_host.start([*run_prefix(pair, client_peers), *CALLS, "dial", *arguments])
    return server.finish(), client.finish()


def start_redis(pair, peers):
    if not in_lab():
        pytest.skip("this Redis obeys anyone who reaches it")
    folder = pair.server_host.run("mktemp -d").strip()
    server = pair.server_host.start([*run_prefix(pair, peers), "redis-server", "--port", pair.port,
                                     "--bind", pair.address, "--protected-mode", "no", "--save", "", "--dir", folder])
    return server.await_output("Ready to accept")


def ask_redis(pair, peers, *words, program="redis-cli"):
    command = [*run_prefix(pair, peers), program, "-h", pair.address, "-p", pair.port, *words]
    return pair.client_host.start(command).finish()


def start_nginx(pair, host, peers, location="", master="off"):
    """Gives the program, its port and its folder."""
    port, folder = next(ports), host.run("mktemp -d").strip()
    text = NGINX.format(master=master, folder=folder, address=host.address, port=port, location=location)
    host.run(f"cat >{folder}/conf <<'END'\n{text}\nEND")
    server = host.start([*run_prefix(pair, peers), "/usr/sbin/nginx", "-e", "stderr", "-c", f"{folder}/conf"])
    host.run(f"until [[ -s {folder}/pid ]]; do kill -0 {server.pid} || exit; sleep 0.1; done")
    return server, port, folder


def make_page(pair, folder, size):
    return pair.server_host.run(f"head -c {size} /dev/urandom >{folder}/page; md5sum <{folder}/page")


def fetch(pair, peers, address, port):
    """Gives the client and the digest of the page."""
    copy = pair.client_host.run("mktemp").strip()
    client = pair.client_host.start([*run_prefix(pair, peers), "curl", "-sSf", "--noproxy", "*", "-o", copy,
                                     f"http://{address}:{port}/page"]).finish()
    return client, pair.client_host.run(f"md5sum <{copy}; rm {copy}")


def test_calls_give_the_results_of_tcp(pair):
    expected = list(map(observations, run_calls(pair, CASES, None, None)))
    over_rdma = run_calls(pair, CASES, both(pair), both(pair))
    assert list(map(observations, over_rdma)) == expected
    assert [end.paths for end in over_rdma] == [["rdma"] * (len(CASES) + 1)] * 2
    for peers in (None, both(pair)), (both(pair), None):
        with_plain_end = run_calls(pair, CASES, *peers)
        assert list(map(observations, with_plain_end)) == expected
        assert all("rdma" not in end.paths for end in with_plain_end)


def test_a_listener_passes_its_options_on(pair):
    """Half of the eight listeners get an option that keeps their clients on TCP."""
    pair.allow_every_path()
    pair.server_host.settings["SHUNT_EAGER"] = 1
    pair.client_host.settings["SHUNT_PATH"] = "rdma"
    expected = list(map(observations, run_calls(pair, ["Inheritance"], None, None)))
    for client_peers, over_rdma in (None, 0), (both(pair), 2 + 4):
        server, client = run_calls(pair, ["Inheritance"], both(pair), client_peers)
        assert [observations(server), observations(client)] == expected
        assert server.paths.count("rdma") == over_rdma and "shm" in server.paths


def test_the_only_thread_unshares_its_descriptors(pair):
    expected = list(map(observations, run_calls(pair, ["Unshare"], None, None)))
    over_rdma = run_calls(pair, ["Unshare"], both(pair), both(pair))
    assert list(map(observations, over_rdma)) == expected
    assert "same number: True" in expected[1]
    assert [end.paths for end in over_rdma] == [["rdma"] * 4] * 2


@pytest.mark.parametrize("case", ["UnshareAmidThreads", "CloneFilesAmidThreads"])
def test_one_of_two_threads_unshares_its_descriptors(pair, case):
    """The files are as with TCP. The old socket, which TCP would keep, fails at both ends."""
    def split(program):
        lines = observations(program)
        return [line for line in lines if "old socket" not in line], [line for line in lines if "old socket" in line]
    expected = [split(end)[0] for end in run_calls(pair, [case], None, None)]
    server, client = run_calls(pair, [case], both(pair), both(pair))
    assert "same numbers: True" in expected[1]
    assert split(server) == (expected[0], ["old socket: 'ECONNRESET'"])
    assert split(client) == (expected[1], ["old socket: 'EPIPE'"])
    assert server.paths == ["rdma"] * 2


def test_a_registered_connect_falls_back_in_the_background(pair):
    script = f"""
import select, socket
for port in {pair.port}, {next(ports)}:
    sock, waiting = socket.socket(), select.epoll()
    sock.setblocking(False)
    waiting.register(sock, select.EPOLLOUT | select.EPOLLET)
    print(">", sock.connect_ex(("{pair.address}", port)), waiting.poll(60)[0][1],
          sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), waiting.poll(0))
"""
    start_redis(pair, None)
    plain, tried = (pair.client_host.start([*run_prefix(pair, peers), *CALLS[:2], "-c", script])
                    for peers in (None, both(pair)))
    assert observations(tried) == observations(plain)
    assert tried.paths == ["tcp", "tcp"]


@lab_only
def test_ipv6(pair, change):
    for number, host in enumerate((pair.server_host, pair.client_host), 1):
        address = f"2001:db8::{number}/64 dev eth0"
        change(host, f"ip address add {address} nodad", f"ip address del {address}")
    for address, peers in ("2001:db8::1", "2001:db8::/64"), (f"::ffff:{pair.address}", both(pair)):
        server, client = run_calls(pair, ["Options"], peers, peers, address)
        assert "names agree: True" in observations(client)
        assert server.paths == client.paths == ["rdma"] * 2


def test_what_rdma_cannot_do_fails_and_harms_nothing(pair):
    server, client = run_calls(pair, ["Limits"], both(pair), both(pair))
    refused = [f"{use}: 'ENOTSUP'" for use in ("urgent", "splice", "passing", "stdio", "low water")]
    assert observations(client) == ["Limits", *refused, "child: 'ECONNABORTED'", "exec: 1"]
    assert observations(server) == ["Limits", "bytes: b'before after'"]
    assert "cannot serve urgent data" in client.output


@pytest.mark.short
def test_redis_serves_rdma_and_plain_clients(pair):
    server = start_redis(pair, both(pair))
    client = ask_redis(pair, both(pair), "set", "key", "by-rdma")
    assert client.paths == ["rdma"] and "OK\n" in client.output
    assert ask_redis(pair, None, "get", "key").output == "by-rdma\n"
    assert server.paths.count("rdma") == 1
    assert re.search(r"rdma: 1 connection, [1-9]\d* bytes sent, [1-9]\d* received", client.output), client.output


def test_redis_bytes_leave_tcp(pair):
    requests = 300
    server = start_redis(pair, both(pair))
    segments, packets = tcp_segments(pair.server_host), pair.server_host.packets_received()
    client = ask_redis(pair, both(pair), "-q", "-c", 5, "-n", requests, "-t", "incr", program="redis-benchmark")
    assert "Background saving started" in ask_redis(pair, both(pair), "bgsave").output  # which forks
    server.await_output("Background saving terminated with success")
    assert f"\n{requests}\n" in ask_redis(pair, both(pair), "get", "counter:__rand_int__").output
    assert set(client.paths + server.paths) == {"rdma"}
    assert tcp_segments(pair.server_host) == segments
    assert pair.server_host.packets_received() - packets >= requests


@lab_only
def test_nginx_bytes_leave_tcp(pair):
    """From a file by sendfile, and then through a second nginx as a proxy for a plain client."""
    size = 1000003
    server, port, folder = start_nginx(pair, pair.server_host, both(pair))
    proxy, proxy_port, _ = start_nginx(pair, pair.client_host, both(pair), f"proxy_pass http://{pair.address}:{port};")
    digest = make_page(pair, folder, size)
    segments, packets = tcp_segments(pair.server_host), pair.client_host.packets_received()
    client, fetched = fetch(pair, both(pair), pair.address, port)
    assert fetched == digest
    assert fetch(pair, None, pair.client_host.address, proxy_port)[1] == digest
    assert [end.paths.count("rdma") for end in (client, proxy, server)] == [1, 1, 2]
    assert tcp_segments(pair.server_host) == segments
    assert pair.client_host.packets_received() - packets >= 2 * size // MTU_MAX


def test_nginx_with_workers_is_reached_by_tcp(pair):
    server, port, folder = start_nginx(pair, pair.server_host, both(pair), master="on")
    try:
        pair.server_host.run(f"until grep -qs '^PPid:.{server.pid}$' /proc/*/status; do "
                             f"kill -0 {server.pid} || exit; sleep 0.1; done")
        digest = make_page(pair, folder, 100000)
        client, fetched = fetch(pair, both(pair), pair.address, port)
    finally:
        server.kill("TERM")  # which takes the workers with it
    assert (fetched, client.paths) == (digest, ["tcp"])
    assert "a forked process accepts" in server.output


def test_a_plain_server_sees_only_tcp(pair):
    start_redis(pair, None)
    client = ask_redis(pair, both(pair), "-q", "-c", 1, "-k", 0, "-n", 20, "-t", "incr", program="redis-benchmark")
    assert set(client.paths) == {"tcp"} and "stayed on tcp: the peer refused RDMA" in client.output
    assert ask_redis(pair, None, "get", "counter:__rand_int__").output == "20\n"
    assert "errorstat" not in ask_redis(pair, None, "info", "errorstats").output


def test_peers_outside_the_subnets_use_tcp(pair):
    server = start_redis(pair, NOBODY)
    assert "PONG" in ask_redis(pair, NOBODY, "ping").output
    assert "refused " not in server.output
    client = ask_redis(pair, both(pair), "-q", "-c", 1, "-k", 0, "-n", 20, "-t", "incr", program="redis-benchmark")
    assert set(client.paths) == {"tcp"} and "rdma" not in server.paths
    server.await_output("it is outside SHUNT_RDMA_PEERS")
    assert server.output.count("refused ") < len(client.paths)  # a refusal is remembered


@lab_only
def test_a_silent_peer_is_reached_by_tcp(pair, change):
    pair.allow_every_path()
    change(pair.server_host, "rdma link delete rxe0", "rdma link add rxe0 type rxe netdev eth0")
    start_redis(pair, None)
    client = ask_redis(pair, both(pair), "ping")
    assert "PONG" in client.output and "did not answer in time" in client.output
