"""shunt doctor HOST, against listeners, other releases and other servers."""
import json
import signal
import threading

import pytest

from doctor_helpers import after, doctor
from driving import FAILED, LIMIT_S, LOOPBACK, HELLO_REPLY, frame, listening, read_frame, run, serve_once, started

VERSION = 11
GOOD_HELLO_REPLY = frame(HELLO_REPLY, dict(server_cpu=-1, same_host=False))


def examine_peer(shunt, port, *arguments, **options):
    return doctor(shunt, LOOPBACK, "--port", port, *arguments, **options)


def answering(*replies):
    """A server that gives one reply to each frame."""
    def handle(connection):
        with connection.makefile("rb") as reader:
            for reply in replies:
                read_frame(reader)
                connection.sendall(reply)
            reader.read()
    return serve_once(handle)


def test_listener_gives_its_version_and_paths(shunt):
    with listening(shunt) as port:
        report = examine_peer(shunt, port, "--path", "shm,tcp", status=0)
    version = run(shunt, "--version").stdout.split()[1]
    assert report["listener"] == dict(host=LOOPBACK, port=port, answered=True, shunt=version, same_host=True)
    assert report["paths"] == ["shm", "tcp"]
    report.expect("preload", "ok")


def test_path_that_the_listener_does_not_allow(shunt):
    with listening(shunt, "--path", "tcp") as port:
        examine_peer(shunt, port).expect("shm", "absent", "does not allow it", "listener's --path")
        report = examine_peer(shunt, port, "--path", "shm", status=1)
        report.expect("shm", "failed", "does not allow it", "listener's --path")


def test_listener_with_options_of_its_own(shunt):
    with listening(shunt, "--size", 64) as port:
        examine_peer(shunt, port, status=1).expect("peer", "failed", "--size", "without options")


def test_name_that_does_not_resolve_stays_text(shunt):
    without_network = after(namespaces=["--net"])
    report = doctor(shunt, '\x1b[2J"\udcff', under=without_network, status=1)
    report.expect("peer", "failed", "cannot resolve", "an address")
    assert report["listener"]["host"] == '?[2J"?'


def test_nothing_listens(shunt, free_port):
    port = free_port()
    report = examine_peer(shunt, port, "--path", "tcp", status=1)
    report.expect("peer", "failed", "refused", f"shunt bench --listen --port {port}")
    report.expect("tcp", "skipped")
    assert report["paths"] == [] and not report["listener"]["answered"]


@pytest.mark.parametrize("reply, summary, cause, remedy", [
    (b"HTTP/1.1 400 Bad Request\r\n\r\n", "foreign server", "not shunt bench", "--port"),
    (frame(FAILED, b"no", version=200), "protocol does not match", "version 200", "same release"),
    (frame(FAILED, b'\x1b[2J"\xff'), "refused", 'says: ?[2J"?', None),
    (frame(HELLO_REPLY, b"{"), "did not answer as", "malformed", None)])
def test_other_server_is_named(shunt, reply, summary, cause, remedy):
    report = examine_peer(shunt, answering(reply), status=1)
    report.expect("peer", "failed", cause, remedy)
    assert summary in report["peer"]["summary"]


@pytest.mark.parametrize("reply, version", [(frame(VERSION, b"9.9\x1b\xff"), "9.9??"), (frame(FAILED, b"what?"), None)])
def test_another_release(shunt, reply, version):
    report = examine_peer(shunt, answering(GOOD_HELLO_REPLY, reply), status=1, env={"SHUNT_PATH": "tcp"})
    report.expect("peer", "ok")
    assert report["listener"]["shunt"] == version and "this end has" in report["peer"]["summary"]


def test_silent_server_is_a_finding(shunt):
    report = examine_peer(shunt, answering(), "--timeout", 1, status=1)
    report.expect("peer", "failed", "nothing")


def test_interrupted_run_still_gives_json(shunt):
    visited = threading.Event()

    def hold(connection):
        visited.set()
        with connection.makefile("rb") as reader:
            reader.read()

    with started(shunt, "doctor", "--json", LOOPBACK, "--port", serve_once(hold), "--timeout", 3600) as process:
        assert visited.wait(LIMIT_S)
        process.terminate()
        report = json.loads(process.communicate(timeout=LIMIT_S)[0])
    assert process.returncode == -signal.SIGTERM
    assert (report["ok"], report["error"]) == (False, "interrupted")
