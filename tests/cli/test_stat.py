"""shunt stat tells the truth about real connections."""
import os
import pathlib
import resource
import shutil
import socket
import tempfile

import pytest

from driving import LOOPBACK, run, started, wait_until
from stat_helpers import UNSHARE, counts, exchange, only, pair, peer, row_of, rows, samples, together

QUIET = "it has not been busy enough to repay the move"
needs_namespaces = pytest.mark.skipif(run(*UNSHARE, "--net", "true").returncode != 0, reason="needs namespaces")


def assert_ends(shunt, client, server, port, face, path, times):
    near, far = row_of(shunt, client), row_of(shunt, server)
    assert [(row["face"], row["path"]) for row in (near, far)] == [(face, path)] * 2
    assert (near["peer"], near["local"]) == (far["local"], far["peer"])
    assert near["peer"] == f"{LOOPBACK}:{port}"
    assert counts(near) == [100 * times, times, 7 * times, times]
    assert counts(far) == [7 * times, times, 100 * times, times]
    return near


@pytest.mark.parametrize("face", ["rsocket", "endpoint"])
@pytest.mark.parametrize("path, reason", [("shm", "host"), ("tcp", "SHUNT_PATH")])
def test_a_connection_is_counted_exactly_until_it_closes(shunt, face, path, reason):
    with pair(shunt, face, {"SHUNT_PATH": path}) as (client, server, port):
        exchange(client, server, 25)
        assert reason in assert_ends(shunt, client, server, port, face, path, 25)["reason"]
        client("close")
        wait_until(lambda: rows(shunt, *only(client)) == [])


@pytest.mark.parametrize("path, way", [("shm", "mapped"), ("tcp", "served")])
def test_puts_and_gets_count_at_the_initiator(shunt, path, way):
    with pair(shunt, "endpoint", {"SHUNT_PATH": path}) as (client, server, _):
        client("allocate", 1 << 20)
        handle = server("allocate", 1 << 20)
        client("repeat", 3, ["access", "put", handle, 8], ["access", "put", handle, 500000],
               ["access", "get", handle, 9])
        assert counts(row_of(shunt, client)) == [3 * 500008, 6, 27, 3]
        assert counts(row_of(shunt, server)) == [0] * 4
        assert [row_of(shunt, end)["way"] for end in (client, server)] == [way, None]
        titles, line = run(shunt, "stat", *only(client)).stdout.splitlines()
        assert line.index(way) == titles.index("WAY")


@pytest.mark.parametrize("allowed, path", [("shm,tcp", "shm"), ("tcp", "udp")])
def test_datagrams_are_counted_exactly(shunt, allowed, path):
    with pair(shunt, "datagram", {"SHUNT_PATH": allowed}) as (client, server, port):
        times = 0

        def has_settled():
            nonlocal times
            exchange(client, server, 70)
            times += 70
            return [row["path"] for row in rows(shunt, *only(client, server))] == [path, path]

        wait_until(has_settled)
        assert_ends(shunt, client, server, port, "datagram", path, times)


@pytest.mark.parametrize("path", ["shm", "tcp"])
def test_the_software_device_is_listed(shunt, free_port, path):
    ping = [shunt, "run", "--verbs", "--path", path, "rping", "-a", LOOPBACK, "-p", free_port(), "-C", 10**7]

    def busy_row_of_a_client():
        with started(*ping, "-c") as client:  # which ends at once if the server is not yet listening
            while client.poll() is None:
                for row in rows(shunt, "--process", client.pid):
                    if row["face"] == "verbs" and min(counts(row)) > 10:
                        return row

    with started(*ping, "-s"):
        row = wait_until(busy_row_of_a_client)
    assert (row["process"], row["face"], row["path"]) == ("rping", "verbs", path)


def test_a_plain_socket_is_counted_across_its_moves(shunt):
    with pair(shunt, "socket") as (client, server, port):
        exchange(client, server, 3)
        row = row_of(shunt, client)
        assert (row["face"], row["path"], row["reason"], row["peer"]) == ("socket", "tcp", QUIET, f"{LOOPBACK}:{port}")
        assert counts(row) == [300, None, 21, None]
        times = 3

        def is_on_shm():
            nonlocal times
            exchange(client, server, 400)
            times += 400
            row = row_of(shunt, client)
            assert counts(row) == [100 * times, times, 7 * times, times]
            return row["path"] == "shm"

        wait_until(is_on_shm)
        wait_until(lambda: all(row["path"] == "tcp" for row in rows(shunt, *only(client, server))))
        reason = assert_ends(shunt, client, server, port, "socket", "tcp", times)["reason"]
        assert "resting" in reason or "unread" in reason  # the second if this machine held an end up


def test_a_socket_that_a_vfork_child_sent_back_is_shown_on_tcp(shunt):
    with pair(shunt, "socket") as (client, server, _):
        def is_on_shm():
            exchange(client, server, 400)
            return row_of(shunt, client)["path"] == "shm"

        wait_until(is_on_shm)
        client("lend")
        wait_until(lambda: row_of(shunt, client)["path"] == "tcp")


def test_a_setting_is_the_reason_for_quiet_and_busy_sockets(shunt):
    with pair(shunt, "socket", {"SHUNT_PATH": "tcp"}) as (client, server, port):
        assert "SHUNT_PATH" in row_of(shunt, client)["reason"]
        exchange(client, server, 400)
        assert "SHUNT_PATH" in assert_ends(shunt, client, server, port, "socket", "tcp", 400)["reason"]


@pytest.mark.parametrize("host, shown", [(LOOPBACK, LOOPBACK), ("::1", "[::1]")])
def test_only_the_end_under_shunt_is_listed_with_what_it_has_read(shunt, host, shown):
    try:
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError:
        pytest.skip(f"needs {host}")
    with listener, peer(shunt, under=[shunt, "run"]) as client:
        port = listener.getsockname()[1]
        client("connect", port, host)
        with listener.accept()[0] as plain:
            plain.sendall(bytes(50))
            client("receive", 20)
            row, = rows(shunt, "--process", os.getpid(), *only(client), "--port", port)
            assert (row["pid"], row["peer"], counts(row)) == (client.pid, f"{shown}:{port}", [0, None, 20, None])
        client("receive", 30)
        assert counts(row_of(shunt, client)) == [0, None, 50, None]


@needs_namespaces
def test_a_socket_in_another_network_namespace_has_addresses(shunt):
    inside = [*UNSHARE, "--net", "sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "-", shunt, "run"]
    with peer(shunt, under=inside) as both:
        port = both("listen")
        both("connect", port)
        row = row_of(shunt, both)
        assert (row["peer"], row["reason"]) == (f"{LOOPBACK}:{port}", QUIET)
        may_enter = run("nsenter", "--net=/proc/self/ns/net", "true").returncode == 0
        assert counts(row) == ([0, None, 0, None] if may_enter else [None] * 4)


@needs_namespaces
def test_a_process_that_leaves_its_namespace_gives_that_reason(shunt):
    with peer(shunt, under=[*UNSHARE, shunt, "run"]) as both:
        both("connect", both("listen"))
        both("leave_network")
        assert row_of(shunt, both)["reason"] == "the process changed its namespaces"


def test_a_blocked_reader_has_slept(shunt):
    with pair(shunt, "rsocket") as (client, server, _):
        assert row_of(shunt, server)["received"]["sleeps"] == 0
        server.begin("receive", 1)
        wait_until(lambda: row_of(shunt, server)["received"]["sleeps"] > 0)
        assert row_of(shunt, server)["sent"]["sleeps"] == 0


def test_a_forked_child_counts_for_itself(shunt):
    with pair(shunt, "rsocket") as (client, server, _):
        exchange(client, server, 2)
        child = server("fork")
        exchange(client, server, 3)
        row, = rows(shunt, "--process", child)
        assert (row["path"], counts(row)) == ("shm", [21, 3, 300, 3])
        assert server("leave") == 0
        assert counts(row_of(shunt, server)) == [14, 2, 200, 2]


def test_a_quiet_socket_of_two_processes_is_listed_once(shunt):
    with pair(shunt, "socket") as (client, server, _):
        child = server("fork")
        assert len(rows(shunt, "--process", child, *only(server))) == 1
        assert [row["pid"] for row in rows(shunt, "--process", child)] == [child]


def test_nothing_is_left_after_sigkill(shunt):
    with pair(shunt, "rsocket") as (client, server, _):
        files = [fd.stat() for fd in pathlib.Path(f"/proc/{server.pid}/fd").iterdir()
                 if "shunt-ledger" in os.readlink(fd)]
        assert [file.st_nlink for file in files] == [0]
        server.process.kill()
        server.process.wait()
        assert [row["pid"] for row in rows(shunt, *only(client, server))] == [client.pid]


@pytest.mark.skipif(os.getuid() != 0, reason="needs root, to be two users")
@pytest.mark.parametrize("face", ["rsocket", "socket"])
def test_one_user_cannot_read_anothers(build_dir, face):
    owner, other = (["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"] for user in (65534, 65533))
    with tempfile.TemporaryDirectory() as prefix:
        os.chmod(prefix, 0o755)
        for folder in "bin", "lib", "libexec":
            shutil.copytree(build_dir / folder, f"{prefix}/{folder}", symlinks=True)
        shunt = f"{prefix}/bin/shunt"
        with pair(shunt, face, under=owner) as (client, server, _):
            assert [len(rows(shunt, *only(client, server), under=user)) for user in (owner, other, [])] == [2, 0, 2]
            assert "only root sees" in run(*other, shunt, "stat", *only(client)).stderr


def test_filters_choose_by_id_name_and_port(shunt):
    name = f"{os.getpid()}-has-a-name-that-the-kernel-cuts"
    with pair(shunt, "rsocket") as (client, server, port), pair(shunt, "rsocket") as (stranger, _, other_port):
        server("rename", name.encode().hex())

        def pids(*arguments):
            return {row["pid"] for row in rows(shunt, *arguments)}

        assert pids("--process", name) == {server.pid}
        assert pids("--process", name, "-P", stranger.pid) == {server.pid, stranger.pid}
        assert pids(*only(client, server, stranger), "--port", port) == {client.pid, server.pid}
        assert pids(*only(client, stranger), "-p", port, "-p", other_port) == {client.pid, stranger.pid}
        assert pids("--process", name, "--port", other_port) == set()


@pytest.mark.full
@pytest.mark.parametrize("face", ["socket", "rsocket"])
def test_ten_thousand_connections_are_all_listed(shunt, face):
    many = 10000
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < many + 2000:
        pytest.skip("needs a higher 'ulimit -n'")
    with pair(shunt, face) as (client, server, port):
        for batch in [99] + [100] * (many // 100 - 1):
            together((client, "repeat", batch, ["connect", port]), (server, "repeat", batch, ["accept"]))
        both = only(client, server)
        assert len({(row["local"], row["peer"]) for row in rows(shunt, *both)}) == 2 * many
        assert len(run(shunt, "stat", *both).stdout.splitlines()) == 2 * many + 1
        assert sum(sample.name == "shunt_connection_info" for sample in samples(shunt, *both)) == 2 * many
