"""What `shunt run --report` prints at exit, for traffic that is known to the byte."""
import re

import pytest

from echoing import MESSAGE_SIZE, PORT, build, echo
from workloads.host import LOOPBACK
from workloads.traffic import Traffic

BUSY = 10_000


class Report:
    def __init__(self, pid, output):
        prefix = f"shunt[{pid}]: "
        assert all(line.startswith(prefix) for line in output.splitlines()), output
        rows = re.findall(r"\]: (\w+): (\d+) connections?, (\d+) bytes sent, (\d+) received$", output, re.MULTILINE)
        self.paths = {path: tuple(map(int, counts)) for path, *counts in rows}
        self.stayed = re.findall(r"\]: (\S+) to (\S+) stayed on tcp: (.*)", output)


def reports(host, connections, exchanges, server_flags=(), client_flags=()):
    ends = [(host.under_shunt("--report", *flags), build(host)) for flags in (server_flags, client_flags)]
    return [Report(end.pid, end.output) for end in echo(*ends, connections, exchanges)]


def test_every_byte_is_counted_on_the_path_that_it_took(host):
    before = host.tcp_bytes()
    server, client = reports(host, connections=2, exchanges=BUSY)
    on_tcp, one_way = host.tcp_bytes() - before, 2 * BUSY * MESSAGE_SIZE
    for report in server, client:
        assert [shm + tcp for shm, tcp in zip(report.paths["shm"], report.paths["tcp"])] == [2, one_way, one_way]
        assert (report.paths["shm"][0], report.stayed) == (2, [])
    assert server.paths["shm"][1:] == client.paths["shm"][:0:-1]
    assert Traffic(1, 0, 2 * one_way).left_tcp(on_tcp)
    # The kernel's count also holds any segment that it sent twice.
    assert on_tcp >= sum(client.paths["tcp"][1:])


def test_each_connection_that_stayed_is_named_with_its_reason(host):
    server, client = reports(host, connections=3, exchanges=5)
    for report in server, client:
        assert report.paths == {"shm": (0, 0, 0), "tcp": (3, 15 * MESSAGE_SIZE, 15 * MESSAGE_SIZE)}
        assert ["busy enough" in reason for _, _, reason in report.stayed] == [True] * 3
    assert [(local, peer) for local, peer, _ in server.stayed] == [(peer, local) for local, peer, _ in client.stayed]
    assert {local for local, _, _ in server.stayed} == {f"{LOOPBACK}:{PORT}"}


def test_a_path_that_is_not_allowed_is_the_reason(host):
    server, client = reports(host, connections=1, exchanges=2000, server_flags=["--path", "tcp"])
    assert server.paths["shm"] == client.paths["shm"] == (0, 0, 0)
    assert ["SHUNT_PATH" in reason for _, _, reason in server.stayed] == [True]
    assert ["the peer did not answer" in reason for _, _, reason in client.stayed] == [True]


def test_a_plain_peer_is_the_reason(host):
    _, client = echo((host.plain, build(host)), (host.under_shunt("--report"), build(host)), 1, 2000)
    (_, _, reason), = Report(client.pid, client.output).stayed
    assert "did not answer, and whether it runs under shunt is not known" in reason


@pytest.mark.parametrize("script", ["true", "env true; env true; exit 0"])
def test_without_connections_only_the_program_itself_reports_and_on_standard_error(host, script):
    command = f"exec {host.shunt} run --report sh -c '{script}' 2>errors"
    with host.plain.start("sh", "-c", command) as process:
        assert process.finish() == ""
    report = Report(process.child.pid, (host.folder / "errors").read_text())
    assert (report.paths, report.stayed) == ({"shm": (0, 0, 0), "tcp": (0, 0, 0)}, [])


def test_nothing_is_printed_unasked(host):
    ends = [(host.under_shunt(), build(host))] * 2
    assert [end.output for end in echo(*ends, 1, 2000)] == ["", ""]
