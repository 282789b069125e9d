"""shunt bench with both ends on this host. Nothing here depends on how fast anything is."""
import contextlib
import json
import os
import pty
import signal

import pytest

from driving import BRIEF, LIMIT_S, bench, living_in_session, run, started, transports_of, wait_until

TRANSPORTS = ["shunt-shm", "shunt-tcp", "kernel-tcp", "kernel-unix"]
ENDLESS = ["--size", "64", "--count", "1", "--iterations", "1000g"]
CPUS = sorted(os.sched_getaffinity(0))


def confine_to_one_cpu():
    os.sched_setaffinity(0, {CPUS[-1]})


def test_every_row_of_a_timed_run_adds_up(shunt):
    report = bench(shunt, "--size", "4k", "--repeats", 2, "--path", "shm,tcp")
    rows = {(row["test"], row["transport"]): row for row in report["results"]}
    assert list(rows) == [(test, transport) for test in ("latency", "bandwidth") for transport in TRANSPORTS]
    for (test, transport), row in rows.items():
        tcp, rates = rows[test, "kernel-tcp"], row["messages_per_second_by_repeat"]
        assert row["path"] == {"shunt-shm": "shm", "shunt-tcp": "tcp"}.get(transport)
        assert bool(row["reason"]) == bool(row["path"])
        assert row["bytes"] == row["messages"] * 4096 > 0
        assert len(rates) == 2 and row["messages_per_second"] == pytest.approx(sum(rates) / 2)
        assert min(rates) * 0.999 <= row["messages"] / row["seconds"] <= max(rates) * 1.001
        assert row["gigabits_per_second"] == pytest.approx(row["messages_per_second"] * 4096 * 8e-9)
        assert row["cpu"]["client"] > 0 and row["cpu"]["server"] > 0
        if test == "latency":
            times = row["half_round_trip_ns"]
            assert 0 < times["p50"] <= times["p99"] <= times["p99.9"] <= times["max"]
            assert times["samples"] * 2 == row["messages"]
            assert row["ratio_to_kernel_tcp"] == pytest.approx(tcp["half_round_trip_ns"]["p50"] / times["p50"])
        else:
            assert row["half_round_trip_ns"] is None
            assert row["ratio_to_kernel_tcp"] == pytest.approx(row["messages_per_second"] / tcp["messages_per_second"])


def test_a_time_is_half_a_round_trip(shunt):
    for row in bench(shunt, "-C", 1, "-I", 1)["results"]:
        assert row["half_round_trip_ns"]["p50"] == pytest.approx(row["seconds"] * 1e9 / 2)


def test_percentiles_are_by_rank(shunt):
    """Of two round trips, the median is the shorter: the whole time less the longer."""
    for row in bench(shunt, "-C", 1, "-I", 2)["results"]:
        times = row["half_round_trip_ns"]
        assert times["p99"] == times["max"]
        assert times["p50"] == pytest.approx(row["seconds"] * 1e9 / 2 - times["max"], rel=0.003)


@pytest.mark.parametrize("arguments, test, size, messages", [
    (["-S", 100, "-C", 7, "-I", 3], "bandwidth", 100, 42),
    (["--size", 100, "--count", 1, "--iterations", 9], "latency", 100, 18),
    (["-C", "0.1k"], "bandwidth", 1000, 200),
    (["-I", 2], "bandwidth", 1000, 4000),
    (["-I", 2, "--test", "stream-latency"], "latency", 1000, 4),
])
def test_counts_mean_what_they_do_in_rstream(shunt, arguments, test, size, messages):
    rows = bench(shunt, "-T", "b", "--path", "shm,tcp", *arguments)["results"]
    assert [(row["test"], row["size"], row["messages"]) for row in rows] == [(test, size, messages)] * len(TRANSPORTS)


@pytest.mark.parametrize("text, size", [("1", 1), ("64B", 64), ("64k", 65536), ("64K", 65536), ("1MiB", 1 << 20),
                                        ("1.5kb", 1536), ("2 KiB", 2048)])
def test_sizes_read_as_people_type_them(shunt, text, size):
    assert {row["size"] for row in bench(shunt, *BRIEF, "-T", "s", "-S", text)["results"]} == {size}


@pytest.mark.parametrize("text", ["64k", "64K", "0.0625MiB"])
def test_the_other_sizes_read_the_same_way(shunt, text):
    options = bench(shunt, *BRIEF, "-T", "s", "-B", text, "-i", text)["conditions"]["options"]
    assert options["buffer_size"] == options["inline_size"] == 65536


def test_the_whole_ladder(shunt):
    rows = bench(shunt, "-S", "all", "-C", 1, "-T", "v", "-T", "b", "--path", "shm")["results"]
    ladder = [64] + [size for bits in range(7, 23) for size in (2 ** bits, 3 * 2 ** bits // 2)]
    assert [row["size"] for row in rows if row["transport"] == "shunt-shm"] == ladder


@pytest.mark.parametrize("arguments, wait", [
    (["-T", "n"], "spinning"),
    (["-T", "n", "-T", "block"], "blocking"),
    (["--blocking", "--nonblocking", "--async"], "spinning on poll"),
    (["-T", "a", "-T", "b"], "blocking in poll"),
    (["-T", "b", "-T", "f"], "blocking"),
    (["-T", "b", "-T", "resolve"], "blocking"),
    (["-T", "b", "-k", 5, "-i", 0, "-B", "16k"], "blocking"),
])
def test_modes_carry_verified_data(shunt, arguments, wait):
    report = bench(shunt, "-S", 70001, "-C", 3, "-I", 2, "-T", "v", "--path", "shm,tcp", *arguments)
    assert report["conditions"]["wait"] == wait
    assert [row["bytes"] for row in report["results"]] == [70001 * 12] * len(TRANSPORTS)


@pytest.mark.parametrize("arguments, env, transports", [
    (["-T", "sockets"], {}, TRANSPORTS[2:]),
    ([], {"SHUNT_PATH": "tcp"}, TRANSPORTS[1:]),
    (["--path", "tcp"], {"SHUNT_PATH": "shm"}, TRANSPORTS[1:]),
])
def test_choosing_transports(shunt, arguments, env, transports):
    assert transports_of(bench(shunt, *BRIEF, *arguments, env=env)) == transports


def test_table(shunt):
    done = run(shunt, "bench", *BRIEF, "--path", "shm,tcp")
    lines = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert "client on CPU" in lines[0] and "blocking" in lines[0]
    assert lines[2].split()[:6] == ["size", "transport", "p50", "p99", "p99.9", "max"]
    assert all(transport in line for transport, line in zip(TRANSPORTS, lines[4:8]))
    assert "1.00x" in lines[6]
    assert "half a round trip" in done.stdout and "ran on the shm path" in done.stdout
    assert max(map(len, lines[:8])) <= 100


def test_progress_goes_to_a_terminal_and_is_erased(shunt):
    screen, terminal = pty.openpty()
    shown = b""
    with started(shunt, "bench", "--json", *BRIEF, stderr=terminal, env={"TERM": "xterm"}) as process:
        os.close(terminal)
        with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as reader:
            while more := reader.read(4096):
                shown += more
        assert json.load(process.stdout)["ok"]
    assert b"stream latency, 64 B, kernel-tcp" in shown and shown.endswith(b"\r\x1b[K")


@pytest.mark.parametrize("arguments, wait", [([], "blocking"), (["-T", "n"], "spinning")])
def test_one_cpu(shunt, arguments, wait):
    conditions = bench(shunt, "-C", 1, "-I", 200, *arguments, preexec_fn=confine_to_one_cpu)["conditions"]
    assert conditions["wait"] == wait
    assert conditions["placement"] == dict(client_cpu=CPUS[-1], server_cpu=CPUS[-1], same_host=True, relation="one CPU")


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_placement(shunt):
    def cpus(*arguments):
        placement = bench(shunt, *BRIEF, "-T", "s", *arguments)["conditions"]["placement"]
        return placement["client_cpu"], placement["server_cpu"]

    assert len(set(cpus()) & set(CPUS)) == 2
    assert cpus("--cpus", "none") == (None, None)
    with started(shunt, "bench", *ENDLESS, "--cpus", f"{CPUS[1]},{CPUS[0]}", start_new_session=True) as client:
        server, = wait_until(lambda: set(living_in_session(client.pid)) - {client.pid})
        wait_until(lambda: (os.sched_getaffinity(client.pid), os.sched_getaffinity(server)) == ({CPUS[1]}, {CPUS[0]}))


def test_cpu_that_is_not_allowed_is_named(shunt):
    report = bench(shunt, "--cpus", f"{CPUS[-1]},1023", status=1, preexec_fn=confine_to_one_cpu)
    assert f"CPU 1023: choose from {CPUS[-1]}" in report["error"]


@pytest.mark.parametrize("arguments, words", [
    *((["-S", text], [f"--size '{text}'", "'all'", "1MiB"])
      for text in ["-1", "", "4x", "1.5", "1g", "4kk", "18446744073709551617", "17179869185g"]),
    (["-C", "1KiB"], ["--count '1KiB'", "from 1 to"]),
    (["--repeats", "101"], ["--repeats '101'", "1 to 100"]),
    (["-p", "65536"], ["--port '65536'", "65535"]),
    (["-T", "x"], ["'x'", "sockets, async, blocking"]),
    (["--test", "latency,speed"], ["'latency,speed'", "stream-bandwidth"]),
    (["--test", "latency", "-C", "2"], ["--count"]),
    (["--test", "put-stream"], ["'put-stream'", "get-malloc", "integrity"]),
    (["--test", "put,"], ["'put,'"]),
    (["-S", "0"], ["--size of 0", "--test message"]),
    (["--test", "message", "-S", "65537"], ["--size above 64 KiB"]),
    (["--test", "put", "--fork"], ["put-latency", "--fork"]),
    (["--test", "get", "--sockets"], ["get-latency", "--sockets"]),
    (["--tos", "256"], ["'256'", "0 to 255"]),
    (["--path", "udp"], ["'udp'", "shm, rdma, tcp"]),
    (["--cpus", "0"], ["--cpus '0'", "0,1"]),
    (["--sizes", "1"], ["'--sizes'", "'--size'"]),
    (["-Z"], ["'-Z'"]),
    (["--verify=yes"], ["--verify takes no value"]),
    (["--listen", "127.0.0.1"], ["--bind"]),
    (["--listen", "--cpus", "0,1"], ["for the client"]),
    (["127.0.0.1", "--data-port", "9"], ["--data-port is for --listen"]),
    (["--sockets", "--path", "shm"], ["--sockets", "--path"]),
    (["127.0.0.1", "127.0.0.2"], ["one host"]),
    (["-T", "\udcff\"\x1b"], ["'?\"?'"]),
])
def test_wrong_usage_is_named_and_still_json(shunt, arguments, words):
    done = run(shunt, "bench", *arguments, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"], report["results"]) == (2, False, [])
    assert all(word in report["error"] for word in words), report["error"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("mode", ["--blocking", "--nonblocking"])
def test_interrupted_run_leaves_no_process(shunt, number, mode):
    with started(shunt, "bench", "--json", "--fork", mode, *ENDLESS, start_new_session=True,
                 preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as client:
        wait_until(lambda: len(living_in_session(client.pid)) == 3)
        client.send_signal(number)
        output, _ = client.communicate(timeout=LIMIT_S)
    assert client.returncode == -number
    assert number == signal.SIGKILL or json.loads(output)["error"] == "interrupted"
    wait_until(lambda: not living_in_session(client.pid))


def test_killed_server_fails_the_run(shunt):
    with started(shunt, "bench", "--json", "--fork", *ENDLESS, start_new_session=True) as client:
        wait_until(lambda: len(living_in_session(client.pid)) == 3)
        os.kill(max(set(living_in_session(client.pid)) - {client.pid}), signal.SIGKILL)
        output, _ = client.communicate(timeout=LIMIT_S)
    assert (client.returncode, json.loads(output)["ok"]) == (1, False)


@pytest.mark.full
def test_default_run(shunt):
    rows = [row for row in bench(shunt)["results"] if row["transport"] in TRANSPORTS]
    streams = [("stream", test, size, transport) for test in ("latency", "bandwidth")
               for size in (64, 4096, 65536, 1 << 20) for transport in TRANSPORTS]
    headlines = [("message", "latency", 64), ("message", "bandwidth", 64), ("put", "latency", 64),
                 ("get", "latency", 64), ("put", "bandwidth", 1 << 20), ("get", "bandwidth", 1 << 20)]
    assert [(row["variant"], row["test"], row["size"], row["transport"]) for row in rows] == streams + [
        (*headline, transport) for headline in headlines for transport in TRANSPORTS[:2]]
