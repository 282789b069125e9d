"""Starts the peers of stat_peer.py, and reads what shunt stat says of them."""
import contextlib
import json
import pathlib
import select
import socket
import struct
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families  # type: ignore

from driving import LIMIT_S, run, started

# Given as text, since another user may be unable to read the file.
PROGRAM = pathlib.Path(__file__).with_name("stat_peer.py").read_text()
UNSHARE = ["unshare", "--map-root-user"]
SLOT = 512
RSOCKET = 2


class Peer:
    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def begin(self, *call):
        print(json.dumps(call), file=self.process.stdin, flush=True)

    def finish(self):
        assert select.select([self.process.stdout], [], [], 5 * LIMIT_S)[0]
        line = self.process.stdout.readline()
        assert line, "the peer has ended"
        return json.loads(line)

    def __call__(self, *call):
        self.begin(*call)
        return self.finish()


@contextlib.contextmanager
def peer(shunt, face="socket", under=(), env=None):
    prefix = pathlib.Path(shunt).parent.parent
    with started(*under, sys.executable, "-S", "-c", PROGRAM, prefix, face, env=env, stdin=subprocess.PIPE,
                 stderr=None) as process:
        yield Peer(process)


def together(*jobs):
    for who, *call in jobs:
        who.begin(*call)
    for who, *_ in jobs:
        who.finish()


@contextlib.contextmanager
def pair(shunt, face, env=None, under=()):
    """Gives a connected client and server, and the server's port."""
    under = [*under, shunt, "run"] if face == "socket" else under
    with peer(shunt, face, under, env) as client, peer(shunt, face, under, env) as server:
        port = server("listen")
        together((client, "connect", port), (server, "accept"))
        yield client, server, port


def exchange(client, server, times, request=100, reply=7):
    together((client, "repeat", times, ["send", request], ["receive", reply]),
             (server, "repeat", times, ["receive", request], ["send", reply]))


def only(*peers):
    return [word for who in peers for word in ("--process", str(who.pid))]


def report(shunt, *arguments, under=(), env=None):
    done = run(*under, shunt, "stat", "--json", *arguments, env=env, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (found["format"], found["version"]) == ("shunt-stat", 1)
    return found


def rows(shunt, *arguments, **options):
    found = report(shunt, *arguments, **options)
    assert found["warnings"] == []
    return found["connections"]


def row_of(shunt, who):
    row, = rows(shunt, *only(who))
    return row


def counts(row):
    return [row[way][what] for way in ("sent", "received") for what in ("bytes", "messages")]


def samples(shunt, *arguments):
    """The samples of --prometheus, read by Prometheus's own parser. Checks that no series repeats."""
    done = run(shunt, "stat", "--prometheus", *arguments, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    families = list(text_string_to_metric_families(done.stdout))
    found = [sample for family in families for sample in family.samples]
    assert all(family.type in ("gauge", "counter") for family in families)
    assert len({(sample.name, *sorted(sample.labels.items())) for sample in found}) == len(found)
    return found


def head(version=1, tag=0x72676465746e6873, slot=SLOT):
    """A stats page's header. This and `entry` repeat stats_layout.h, so that a change without a new version fails."""
    return struct.pack("=QII", tag, version, slot).ljust(SLOT, b"\0")


def entry(port=1, sent=0, face=RSOCKET, path=0, revision=2, reason=b"forged", family=socket.AF_INET, way=0):
    address = struct.pack("=H", family) + struct.pack("!H4s", port, socket.inet_aton("127.0.0.1"))
    return struct.pack("=3QB39x3Q40xIIBB6xQ28s28s304s", sent, 2, 3, way, 4, 5, 6, revision, port, face, path, 0,
                       address, address, reason)


@contextlib.contextmanager
def forged(shunt, *slots, size=0, copies=1):
    with peer(shunt) as forger:
        forger("forge", b"".join(slots).hex(), size, copies)
        yield forger
