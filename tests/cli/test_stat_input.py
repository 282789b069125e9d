"""Whatever a process or a user gives shunt stat, it stays up and prints only text."""
import random
import socket
import struct

import pytest

from driving import run
from stat_helpers import SLOT, UNSHARE, entry, forged, head, only, peer, report, row_of, rows, samples

FOREIGN = "does not hold shunt's counters"


@pytest.mark.parametrize("slots, listed, warning", [
    ([], 0, None),
    ([head()[:5]], 0, FOREIGN),
    ([b"#!/bin/sh\n" * 200], 0, FOREIGN),
    ([head(slot=8), entry()], 0, FOREIGN),
    ([head(version=3), entry()], 0, "of version 3, and this shunt reads version 2"),
    ([head(), entry(), entry()[:300]], 1, None),
    ([head(), entry(revision=3), entry()], 1, None),
    ([head(), entry(face=8), entry(path=4), entry(sent=2**63), entry(way=5), entry()], 1, "4 damaged entries"),
    ([head(), entry(family=socket.AF_UNIX, reason=b"x" * SLOT)], 1, None),
], ids=["empty", "cut head", "foreign", "slot size", "newer", "cut entry", "odd revision", "bad values", "endless"])
def test_corrupt_pages_are_named_and_the_rest_is_listed(shunt, slots, listed, warning):
    with forged(shunt, *slots) as forger:
        found, table = report(shunt, *only(forger)), run(shunt, "stat", *only(forger))
        assert len(found["connections"]) == listed
        assert [warning in each["text"] for each in found["warnings"]] == [True] * bool(warning)
        assert table.returncode == 0
        assert not warning or (f"process {forger.pid} " in table.stderr and warning in table.stderr)
        totals = {sample.name: sample.value for sample in samples(shunt, *only(forger))}
        assert totals["shunt_unreadable_processes"] == bool(warning)


def test_random_entries_are_survived(shunt):
    chance = random.Random(1)
    slots = [bytearray(chance.randbytes(SLOT)) for _ in range(300)]
    for slot in slots[:100]:  # sound in all but their addresses and reasons
        slot[:138] = entry()[:138]
        slot[152:154] = chance.choice([socket.AF_INET, socket.AF_INET6]).to_bytes(2, "little")
    with forged(shunt, head(), *slots) as forger:
        assert len(report(shunt, *only(forger))["connections"]) == 100
        assert sum(sample.name == "shunt_connection_info" for sample in samples(shunt, *only(forger))) == 100
        table = run(shunt, "stat", *only(forger), env={"LC_ALL": "C.UTF-8"}, encoding="utf-8").stdout
        assert len(table.splitlines()) == 101


@pytest.mark.parametrize("slots", [[], [entry()]], ids=["bare", "one entry"])
def test_vast_and_repeated_pages_are_read_within_bounds(shunt, slots):
    with forged(shunt, head(), *slots, size=2**50, copies=500) as forger:
        assert len(rows(shunt, *only(forger))) == len(slots)


@pytest.mark.skipif(run(*UNSHARE, "--mount", "true").returncode != 0, reason="needs namespaces")
def test_a_fifo_under_the_name_is_not_opened(shunt, tmp_path):
    with peer(shunt, under=[*UNSHARE, "--mount"]) as forger:
        assert forger("forge_fifo", str(tmp_path)) == "/memfd:shunt-ledger (deleted)"
        warning, = report(shunt, *only(forger))["warnings"]
        assert FOREIGN in warning["text"]


@pytest.mark.parametrize("given, shown, in_ascii", [
    (b"\x1b[2J\a\x7f\n\r\t", "?[2J?????", "?[2J?????"),
    (b'a"b\\n} %s%n', 'a"b\\n} %s%n', 'a"b\\n} %s%n'),
    (b"\xff\xc0\xaf\xed\xa0\x80z\xe6\x97", "??????z??", "??????z??"),
    ("\u009b\u202e\u2028z".encode(), "???z", "????????z"),
    ("é日本".encode(), "é日本", "????????"),
], ids=["controls", "quotes", "invalid", "invisible", "wide"])
def test_names_and_reasons_stay_text(shunt, given, shown, in_ascii):
    with forged(shunt, head(), entry(reason=given)) as forger:
        forger("rename", given.hex())
        row, = rows(shunt, *only(forger), env={"LC_ALL": "C"})
        assert (row["process"], row["reason"]) == (shown, shown)
        info, = (sample for sample in samples(shunt, *only(forger)) if sample.name == "shunt_connection_info")
        assert (info.labels["process"], info.labels["reason"]) == (shown, shown)
        for locale, expected in ("C.UTF-8", shown), ("C", in_ascii):
            _, line = run(shunt, "stat", *only(forger), env={"LC_ALL": locale}, encoding="utf-8").stdout.splitlines()
            assert line.startswith(f"{forger.pid:3}  {expected} ") and line.endswith(f"  {expected}")


def test_every_field_of_the_layout_reaches_json(shunt):
    with forged(shunt, head(), entry(port=80, sent=2**63 - 1, path=1)) as forger:
        forger("rename", b"forger".hex())
        assert row_of(shunt, forger) == dict(
            pid=forger.pid, process="forger", face="rsocket", local="127.0.0.1:80", peer="127.0.0.1:80", path="rdma",
            way=None, reason="forged", code=None, at_peer=False, remedy=None,
            sent=dict(bytes=2**63 - 1, messages=2, sleeps=3), received=dict(bytes=4, messages=5, sleeps=6))


def test_totals_are_read_from_the_header_and_never_overflow(shunt):
    switched_off, no_reason = 18, 31
    paths = [1, 2, 3, *[0] * 3, 4, 5, 2**64 - 1, *[0] * 3]
    fallbacks = [{switched_off: 9, no_reason: 10}.get(why, 0) for why in range(80)]
    header = head(version=2)[:16] + struct.pack("=95Q", *paths, 6, 7, 8, *fallbacks)
    with forged(shunt, header.ljust(2 * SLOT, b"\0"), entry(sent=100)) as forger:
        totals, = report(shunt, *only(forger))["totals"]
    assert totals["paths"]["shm"] == dict(open=1, ended=1, sent=102, received=7)
    assert totals["paths"]["tcp"] == dict(open=0, ended=10, sent=12, received=2**63 - 1)
    assert totals["fallbacks"] == {"switched-off": 9, "unknown": 10, "short-lived": 6}


def test_connections_with_equal_labels_are_one_series(shunt):
    with forged(shunt, head(), entry(sent=10), entry(port=2, sent=1), entry(sent=20), entry(sent=40, path=2)) as forger:
        found = samples(shunt, *only(forger))
    assert {sample.labels["local"]: sample.value for sample in found if sample.name == "shunt_connection_bytes_total"
            and sample.labels["direction"] == "sent"} == {"127.0.0.1:1": 70, "127.0.0.1:2": 1}
    assert {sample.labels["path"]: sample.value for sample in found
            if sample.name == "shunt_connections"} == dict(shm=3, rdma=0, tcp=1, udp=0)


@pytest.mark.parametrize("arguments, said", [
    (["--port", "65536"], "from 1 to 65535"),
    (["--port", "http"], "'http'"),
    (["--process", ""], "id or name"),
    (["--sort", "size"], "sent, received"),
    (["--watch", "--interval", "nan"], "from 0.1 to 3600"),
    (["--interval", "2"], "needs --watch"),
    (["--json", "--prometheus"], "only one of"),
    (["redis"], "--process"),
    (["--port=1"] * 65, "at most 64"),
])
def test_wrong_arguments_are_explained(shunt, arguments, said):
    done = run(shunt, "stat", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
