"""The tests of shunt bench beyond streams: messages, puts, gets, riowrite and the integrity sweep."""
import json
import os
import signal

import pytest

from driving import BRIEF, LIMIT_S, bench, cpu_ticks, living_in_session, run, started, wait_until

PATHS = ["shm", "tcp"]
MESSAGES = ["message", "message-unordered", "message-unreliable"]
PUTS = ["put", "put-notify", "put-malloc", "put-malloc-notify"]
GETS = [variant.replace("put", "get") for variant in PUTS]
OFFSET_PAIRS = 25


def rows_of(shunt, tests, *arguments, path="shm,tcp"):
    return bench(shunt, "--test", tests, "--path", path, "--blocking", *arguments)["results"]


def name_of(row):
    return f"{row['variant']}-{row['test']}"


@pytest.mark.parametrize("tests, names", [
    ("put-latency", ["put-latency"]),
    ("Latency-Put", [f"{variant}-latency" for variant in PUTS]),
    ("unreliable", ["message-unreliable-latency", "message-unreliable-bandwidth"]),
    ("malloc-integrity,riowrite", ["riowrite-latency", "riowrite-bandwidth", "put-malloc-integrity",
                                   "get-malloc-integrity"]),
])
def test_choosing_tests(shunt, tests, names):
    assert [name_of(row) for row in rows_of(shunt, tests, "-S", 1, "-C", 1, path="shm")] == names


@pytest.mark.parametrize("size", [1, 65536])
@pytest.mark.parametrize("mode", [[], ["--async"], ["--nonblocking", "--cpus", "none"]])
def test_every_variant_carries_verified_data(shunt, size, mode):
    for test, count in ("latency", 1), ("bandwidth", 3):
        variants = ["riowrite", *MESSAGES, *PUTS, *GETS]
        tests = ",".join(f"{variant}-{test}" for variant in variants)
        rows = rows_of(shunt, tests, "-S", size, "-C", count, "-I", 2, "--verify", *mode)
        assert [(row["variant"], row["path"]) for row in rows] == [(each, path) for each in variants for path in PATHS]
        for row in rows:
            directions = 1 if test == "latency" and row["variant"] in GETS else 2
            assert (row["messages"], row["bytes"]) == (directions * count * 2, directions * count * 2 * size)


def test_rows_show_the_way(shunt):
    for row in rows_of(shunt, "put,get,message", "-S", 4, "-C", 1):
        if row["variant"] in MESSAGES:
            assert row["way"] is None
        elif row["path"] == "tcp":
            assert row["way"] == "served"
        else:
            assert row["way"] in (["kernel", "served"] if "malloc" in row["variant"] else ["mapped"])


def test_a_put_is_timed_by_half_and_a_get_whole(shunt):
    put, get = rows_of(shunt, "put-latency,get-latency", "-C", 1, "-I", 1, path="shm")
    assert put["half_round_trip_ns"]["p50"] == pytest.approx(put["seconds"] * 1e9 / 2)
    assert get["round_trip_ns"]["p50"] == pytest.approx(get["seconds"] * 1e9)
    assert put["round_trip_ns"] is get["half_round_trip_ns"] is None


@pytest.mark.parametrize("size, count", [(0, 20000), (65536, 300)])
def test_bursts_longer_than_the_queues(shunt, size, count):
    tests = "message-bandwidth,message-unreliable-bandwidth"
    assert [row["messages"] for row in rows_of(shunt, tests, "-S", size, "-C", count, "--verify")] == [2 * count] * 4
    tests = "put-notify-bandwidth,get-malloc-notify-bandwidth,riowrite-bandwidth"
    assert [row["messages"] for row in rows_of(shunt, tests, "-S", size + 1, "-C", count, "-T", "v")] == [2 * count] * 6


def test_ladders(shunt):
    rows = rows_of(shunt, "riowrite-latency,message-latency,put-latency", "-S", "all", "-C", 1, "-T", "v", path="shm")
    ladder = [64] + [size for bits in range(7, 23) for size in (2 ** bits, 3 * 2 ** bits // 2)]
    messages = [0, 1, 2, 4, 8, 16, 32] + [size for size in ladder if size <= 65536]
    assert [row["size"] for row in rows] == ladder + messages + ladder


def test_riowrite_from_a_forked_server(shunt):
    assert [row["variant"] for row in rows_of(shunt, "riowrite,put", "-C", 2, "--fork", "-T", "v")] == ["riowrite"] * 2


@pytest.mark.parametrize("limit, paths, sizes", [
    (3, PATHS, [1, 2, 3]),
    (600, ["shm"], [*range(1, 130), 255, 256, 257, 511, 512, 513, 600]),
])
def test_sweep_covers_its_sizes_once(shunt, limit, paths, sizes):
    rows = rows_of(shunt, "integrity", "-S", limit, path=",".join(paths))
    assert len(rows) == 4 * len(paths)
    for row in rows:
        assert (row["messages"], row["bytes"]) == (2 * OFFSET_PAIRS * len(sizes), 2 * OFFSET_PAIRS * sum(sizes))


@pytest.mark.full
def test_whole_sweep(shunt):
    assert {row["size"] for row in rows_of(shunt, "integrity")} == {1 << 20}


def test_table(shunt):
    done = run(shunt, "bench", *BRIEF, "--test", "stream-latency,get-latency", "--path", "shm,tcp")
    lines = done.stdout.splitlines()
    heading = lines.index("get latency (a whole round trip)")
    assert "shm/mapped" in lines[heading + 1] and "tcp/served" in lines[heading + 2]
    assert lines[heading + 1].split()[-4].endswith("x"), "a ratio to kernel TCP"
    assert max(map(len, lines[2:heading + 3])) <= 100


@pytest.mark.parametrize("test", ["riowrite-latency", "message-latency", "put-latency", "get-latency"])
def test_killed_server_fails_the_run(shunt, test):
    with started(shunt, "bench", "--json", "--test", test, "--path", "shm", "-I", "1000g",
                 start_new_session=True) as client:
        server, = wait_until(lambda: set(living_in_session(client.pid)) - {client.pid})
        wait_until(lambda: cpu_ticks(client.pid) > 10)
        os.kill(server, signal.SIGKILL)
        output, _ = client.communicate(timeout=LIMIT_S)
    assert client.returncode == 1
    assert "has not answered" not in json.loads(output)["error"]


def test_a_burst_that_never_waits_can_be_interrupted(shunt):
    with started(shunt, "bench", "--json", "--test", "put-bandwidth", "--path", "shm", "-C", "1000g") as client:
        wait_until(lambda: cpu_ticks(client.pid) > 10)
        client.terminate()
        output, _ = client.communicate(timeout=LIMIT_S)
    assert json.loads(output)["error"] == "interrupted"
