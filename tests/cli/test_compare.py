"""tools/compare: its arithmetic, and some tiny runs."""
import contextlib
import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
import time

import pytest

from driving import run, started, wait_until

TOOL = pathlib.Path(__file__).resolve().parents[2] / "tools" / "compare"
UCX_HEADER = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
LIBFABRIC_HEADER = "bytes   #sent   #ack     total       time     MB/sec    usec/xfer   Mxfers/sec\n"


@pytest.fixture
def contenders(monkeypatch):
    monkeypatch.syspath_prepend(TOOL)
    return __import__("contenders")


@pytest.fixture
def comparisons(contenders):
    return __import__("comparisons")


@pytest.fixture
def bare_machine(contenders, build_dir):
    """It makes no private host, and so installs nothing."""
    with contextlib.closing(contenders.Machine(build_dir)) as made:
        yield made


@pytest.fixture(scope="module")
def machine(build_dir):
    """Its private host, and the programs built there, serve every test of the file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(TOOL)
        from machine import Machine
        from workloads.host import NoNamespaces
    with contextlib.closing(Machine(build_dir)) as made:
        try:
            made.host
        except NoNamespaces as error:
            pytest.skip(str(error))
        yield made


def judged(comparison, ours, theirs):
    results = __import__("results")
    return results.judge(comparison, {results.Turn(comparison.ours): ours, results.Turn(comparison.theirs): theirs})


def named(comparisons, name):
    return next(each for each in comparisons.COMPARISONS if each.name == name)


def compare(build_dir, *arguments, **options):
    return run(sys.executable, "-B", TOOL, "--build", build_dir, *arguments, **options)


@pytest.mark.parametrize("columns, seconds", [
    ("0.21s      4.88       0.10", 512 / 4.88e9),
    ("1.13s      0.09       5.65", 5.65e-6),
    ("11.31s     0.09       5.65", 11.31 / 2e6),
])
def test_rstream_is_read_from_its_most_precise_column(contenders, columns, seconds):
    output = f"name bytes xfers iters total time Gb/sec usec/xfer\ncustom 64 1 1m 122m {columns}\n"
    rstream = contenders.Rstream(size=64, iterations=1_000_000)
    assert rstream.seconds_per_message(output, 1) == pytest.approx(seconds, rel=1e-9)


def test_ucx_is_read_from_its_overall_rate(contenders):
    output = "a warning\n" + UCX_HEADER + "2000,0.516,0.700,0.748,81.63,81.63,1400000,1337363\n"
    assert contenders.Ucx("stream_lat", 64, 2000).seconds_per_message(output, 1) == pytest.approx(1 / 1337363)


@pytest.mark.parametrize("program, row, seconds", [
    ("ib_send_lat", " 64  1000  0.18  9.10  0.20  0.25  0.05  0.31  9.10", 250e-9),
    ("ib_write_bw", " 64  1000  0.00  5.12  10.0", 100e-9),
])
def test_perftest_is_read_as_a_mean(contenders, program, row, seconds):
    output = f" #bytes #iterations ...\n{row}\n-----\n"
    assert contenders.Perftest(program, 64, 1000).seconds_per_message(output, 1) == pytest.approx(seconds)


def test_bench_is_read_as_a_mean_from_its_shm_row(contenders):
    row = dict(path="shm", seconds=0.5, messages=2_000_000, half_round_trip_ns=dict(p50=100, p99=180),
               cpu=dict(ns_per_message=490))
    output = "a warning\n" + json.dumps(dict(results=[dict(row, path=None, seconds=9), row]))
    read = contenders.Bench("stream-latency", 64).read(output)
    assert (read.seconds, read.cpu_seconds, read.p50, read.p99) == pytest.approx((250e-9, 490e-9, 100e-9, 180e-9))


def test_each_bench_contender_runs_its_one_test(contenders, comparisons, build_dir):
    machine = contenders.Machine(build_dir)
    benches = {each.ours for each in comparisons.COMPARISONS if isinstance(each.ours, contenders.Bench)}
    assert benches
    for bench in benches:
        output = bench.run(machine, machine.cpus, 1e-9)
        row = bench.row(output)
        assert (f"{row['variant']}-{row['test']}", row["size"]) == (bench.test, bench.size)
        assert bench.read(output).seconds == pytest.approx(1 / row["messages_per_second"])


@pytest.mark.parametrize("columns, seconds", [
    ("0.13s    148.84       0.43       2.33", 64 / 148.84e6),
    ("9.00s      0.01    4500.25       0.00", 4500.25e-6),
])
def test_libfabric_is_read_from_its_more_precise_column(contenders, columns, seconds):
    output = f"{LIBFABRIC_HEADER}64      150k    =150k    18m         {columns}\n"
    assert contenders.Libfabric(64, 150_000).seconds_per_message(output, 1) == pytest.approx(seconds, rel=1e-9)


def test_cci_is_read_only_from_shm(contenders):
    figures = "messages=2000 seconds=0.000200 cpu_seconds=0.000390\n"
    read = contenders.Cci(64).read("path=shm " + figures)
    assert (read.seconds, read.cpu_seconds) == pytest.approx((100e-9, 195e-9))
    with pytest.raises(contenders.CompareError, match="not on shm"):
        contenders.Cci(64).read("path=tcp " + figures)


def test_cci_program_runs_on_shm_or_not_at_all(contenders, build_dir, monkeypatch):
    machine, cci = contenders.Machine(build_dir), contenders.Cci(64, count=100, iterations=2)
    assert cci.measure(machine, machine.cpus, 1).seconds > 0
    monkeypatch.setenv("SHUNT_PATH", "tcp")
    with pytest.raises(contenders.CompareError, match="cci_exchange: "):
        cci.measure(machine, machine.cpus, 1)


def test_a_tcp_row_is_read_only_from_the_tcp_path(contenders):
    def output(path):
        row = dict(variant="put", transport="shunt-tcp", path=path, seconds=1, messages=4, half_round_trip_ns=None,
                   cpu=dict(ns_per_message=1))
        return json.dumps(dict(results=[dict(row, variant="stream", seconds=9), row]))

    put = contenders.TcpBench(contenders.TcpBenchRun(("stream", "put"), "bandwidth", 64), "put")
    assert put.read(output("tcp")).seconds == 0.25
    with pytest.raises(contenders.CompareError):
        put.read(output("shm"))
    for log in "", "connected path=shm", "path=tcp\npath=shm":
        with pytest.raises(contenders.CompareError, match="not on tcp"):
            contenders.require_path("tcp", log, "the")


def test_the_rows_of_a_round_share_one_run_of_bench(contenders, comparisons, build_dir, monkeypatch):
    outputs, machine = iter(range(9)), contenders.Machine(build_dir)
    monkeypatch.setattr(contenders.TcpBenchRun, "run", lambda *_: next(outputs))
    monkeypatch.setattr(contenders.TcpBench, "read", lambda _, output: output)
    put, get = named(comparisons, "tcp-put-bandwidth"), named(comparisons, "tcp-get-bandwidth")
    turns = [put.ours, put.theirs, get.ours]
    assert [each.measure(machine, (0, 1), 1) for each in turns + turns[::-1] + turns] == [0, 0, 0, 1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize("name", ["tcp-bandwidth", "tcp-aligned-latency-64-blocking", "tcp-cci-rate"])
@pytest.mark.parametrize("veth", [False, True])
def test_the_tcp_path_is_measured_on_its_own_network(comparisons, bare_machine, name, veth):
    machine = bare_machine

    def packets_on_veth():
        devices = pathlib.Path(f"/proc/{machine.veth.server_pid}/net/dev").read_text()
        return int(devices.partition("veth0:")[2].split()[1])

    if name == "tcp-bandwidth" and not shutil.which("rstream"):
        pytest.skip("needs rstream")
    try:
        before = veth and packets_on_veth()
    except __import__("networks").NoNamespaces as error:
        pytest.skip(str(error))
    assert named(comparisons, name + "-veth" * veth).ours.measure(machine, machine.cpus, 0.01).seconds > 0
    assert not veth or packets_on_veth() > before + 5


def test_mpi_time_is_not_taken_for_its_cpu_time(contenders):
    traffic = contenders.mpi.read("cpu_seconds=0.390000\nseconds=0.200000000\n", 1000, 64)
    assert (traffic.operations, traffic.seconds, traffic.cpu_seconds) == (1000, 0.2, 0.39)


@pytest.mark.parametrize("output", ["", UCX_HEADER, "custom 64 1 1 128 0.00s inf 0.00", LIBFABRIC_HEADER,
                                    LIBFABRIC_HEADER + "64 2 =2 256 0.00s inf 0.00 inf", "path=shm messages=2"])
def test_unreadable_output_is_an_error(contenders, output):
    for contender in contenders.Rstream(size=64), contenders.Ucx("stream_lat", 64, 1), contenders.Libfabric(64, 1):
        with pytest.raises(contenders.CompareError):
            contender.seconds_per_message(output, 1)
    for contender in contenders.Bench("put", 64), contenders.Cci(64):
        with pytest.raises(contenders.CompareError):
            contender.read(output)


def test_cpu_time_leaves_out_the_start_and_counts_the_warm_up(contenders, build_dir, monkeypatch):
    output = UCX_HEADER + "490000,0.1,0.1,0.1,1,1,10000000,10000000\n"
    monkeypatch.setattr(contenders.Ucx, "run_for_cpu", lambda self, machine, cpus, scale: (output, 0.3 + 0.2 * scale))
    ucx, machine = contenders.Ucx("stream_lat", 64, 490_000), contenders.Machine(build_dir)
    assert ucx.measure(machine, (0, 1), 1).cpu_seconds == pytest.approx(200e-9)
    assert ucx.measure(machine, (0, 1), 0.01).cpu_seconds is None


def test_unused_time_is_that_of_the_named_cpus(contenders):
    statistics = ("cpu  9 9 9 9000 9 9 9 9 0 0\ncpu1 5 5 5 100 20 5 5 3 0 0\n"
                  "cpu10 5 5 5 7000 0 5 5 0 0 0\ncpu2 5 5 5 400 0 5 5 0 0 0\nctxt 12\n")
    assert __import__("programs").unused_seconds(statistics, {1, 2}) == 523 / os.sysconf("SC_CLK_TCK")


def test_a_shared_contender_has_one_turn(comparisons):
    names = ["message-latency", "message-tail", "cci-latency", "latency", "latency-64", "bandwidth", "bandwidth-1m"]
    turns = __import__("results").turns_of([named(comparisons, name) for name in names])
    assert [turn.contender.label for turn in turns] == ["shunt", "UCX", "shunt, CCI", "shunt", "UCX", "shunt", "UCX"]


@pytest.mark.parametrize("name, ours, theirs, median, best, met", [
    ("latency", [900, 70, 70], [70, 140, 400], 2, 1, True),
    ("latency", [10, 71, 71], [140, 140, 400], 140 / 71, 14, False),
    ("latency-line", [400, 90, 90], [30, 60, 300], 1.5, 3, True),
    ("latency-line", [60, 91, 91], [60, 60, 300], 91 / 60, 1, False),
    ("put-malloc-latency", [2000], [100], 0.05, 0.05, True),
])
def test_the_median_of_each_side_is_judged(contenders, comparisons, name, ours, theirs, median, best, met):
    result = judged(named(comparisons, name), *(list(map(contenders.Measurement, times)) for times in (ours, theirs)))
    assert (result.median, result.best, result.met) == (pytest.approx(median), pytest.approx(best), met)


def test_the_report_leads_with_the_medians(contenders, comparisons, capsys):
    report = __import__("report")
    sides = ([contenders.Measurement(each * 1e-9) for each in times] for times in ([10, 50, 90], [100, 200, 900]))
    outcome = report.Report([], 3, 1, (0, 1), [], [judged(named(comparisons, "latency"), *sides)])
    report.show(outcome)
    assert re.search(r"median +best.*\n +shunt +50.0 +10.0\n +UCX +200.0 +100.0\n.* 4.00 +10.00\n",
                     capsys.readouterr().out)
    assert report.document(outcome)["medians"]["latency"] == pytest.approx(
        dict(value=4, figure="times as fast", ours=50, theirs=200, unit="ns", beside="UCX"))


@pytest.mark.parametrize("name, ours_ms, theirs_ms, met", [
    ("big-write", [1.4], [0.5], True),
    ("big-write", [1.6], [0.5], False),
    ("big-write", [21.9], [20], True),
    ("big-write", [22.1], [20], False),
    ("big-write", [0.5, 100, 100], [0.5, 0.5, 0.5], False),
    ("big-write", [0.5, 0.5, 100], [0.5, 0.5, 0.5], True),
    ("batch-reader", [1.09e-5], [1e-5], True),
    ("batch-reader", [1.11e-5], [1e-5], False),
    ("fork-exec", [21], [2], True),
    ("posix-spawn", [23], [2], False),
])
def test_a_cliff_is_judged_by_a_ratio_or_a_delay(contenders, comparisons, name, ours_ms, theirs_ms, met):
    sides = ([contenders.Measurement(each * 1e-3) for each in times] for times in (ours_ms, theirs_ms))
    assert judged(named(comparisons, name), *sides).met == met


@pytest.mark.parametrize("cpu, latency, interval, verdict", [
    (10.9, 40, 1, "target within 1.1: met"),
    (11.1, 21, 1, "target within 1.1: MISSED"),
    (14.9, 20, 1, "target within 1.5: met"),
    (15.1, 1, 1, "target within 1.5: MISSED"),
    (5, 40, 1.2, "target within 1.1: MISSED, fell behind"),
])
def test_more_cpu_is_allowed_only_for_half_the_latency(contenders, comparisons, cpu, latency, interval, verdict):
    result = judged(named(comparisons, "cpu-pool-80pc"), [contenders.Measurement(interval, cpu, p50=latency)],
                    [contenders.Measurement(1, 10, p50=40)])
    assert (result.median, __import__("report").verdict(result)) == (pytest.approx(cpu / 10), verdict)


@pytest.mark.parametrize("ours, theirs, met", [(0, 0, True), (1, 0, False), (1, 1, False)])
def test_no_wakeup_is_allowed_at_rest(contenders, comparisons, ours, theirs, met):
    assert judged(comparisons.REST, *([contenders.Measurement(1, wakeups=each)] for each in (ours, theirs))).met == met


def test_usage_counts_every_thread(contenders):
    usage = __import__("usage")
    script = ("import os, threading, time\n"
              "def work():\n"
              "    while os.read(0, 1):\n"
              "        for _ in range(20): time.sleep(0.001)\n"
              "        end = time.thread_time() + 0.02\n"
              "        while time.thread_time() < end: pass\n"
              "        print(flush=True)\n"
              "threading.Thread(target=work).start()\n")
    with started(sys.executable, "-c", script, stdin=subprocess.PIPE) as child:
        def work():
            print(file=child.stdin, flush=True)
            assert child.stdout.readline()

        def activity_once_asleep():
            before = usage.activity_of(child.pid)
            time.sleep(0.01)
            return usage.activity_of(child.pid).wakeups_since(before) == 0 and before

        work()
        assert child.pid in usage.with_children(os.getpid())
        before, cpu_times = wait_until(activity_once_asleep), usage.cpu_times([child.pid])
        work()
        wait_until(lambda: usage.cpu_seconds_since(cpu_times) >= 0.02)
        assert usage.activity_of(child.pid).wakeups_since(before) > 1


def test_a_thread_that_ends_or_spins_is_not_at_rest(contenders):
    activity = __import__("usage").Activity
    before = activity({"1": 5, "2": 9}, 1.0)
    assert activity({"1": 5}, 1.0).wakeups_since(before) == 1
    assert activity(before.switches, 2.0).wakeups_since(before) == 1
    assert activity({"1": 6, "2": 9, "3": 2}, 2.0).wakeups_since(before) == 3


def test_a_tail_is_judged_within_one_run(contenders, comparisons):
    results, comparison = __import__("results"), named(comparisons, "latency-tail")
    runs = [contenders.Measurement(1, p50=p50, p99=p99) for p50, p99 in [(60, 300), (80, 120), (200, 220)]]
    result = results.judge(comparison, {results.Turn(comparison.ours): runs})
    assert (result.best, result.median, result.met) == (1.5, 1.5, True)


def test_the_manual_names_every_comparison(comparisons):
    manual = (TOOL.parents[1] / "docs/reference/bench.md").read_text()
    in_series = comparisons.GROUPS["sizes"] + comparisons.CPU_SWEEP + comparisons.TCP + comparisons.TCP_VETH
    names = [*comparisons.GROUPS, *(each.name for each in comparisons.COMPARISONS if each not in in_series),
             *(re.sub(r"-(64|4k|64k|1m)\b", "-SIZE", each.name).removesuffix("-blocking") for each in comparisons.TCP)]
    assert [each.name for each in comparisons.TCP_VETH] == [f"{each.name}-veth" for each in comparisons.TCP]
    assert [name for name in names if f"`{name}`" not in manual] == []
    assert len({each.name for each in comparisons.COMPARISONS}) == len(comparisons.COMPARISONS)


def test_wrong_comparison_is_named(build_dir):
    done = compare(build_dir, "--only", "speed")
    assert done.returncode == 2
    assert "'speed'" in done.stderr and "one-core" in done.stderr


@pytest.mark.skipif(not shutil.which("rstream"), reason="needs rstream")
def test_exit_status_follows_the_verdict(build_dir, tmp_path):
    done = compare(build_dir, "--only", "one-core", "--rounds", 2, "--scale", 0.002, "--json", tmp_path / "runs")
    assert "kernel TCP" in done.stdout, done.stderr
    assert (done.returncode, "MISSED" in done.stdout) in [(0, False), (1, True)]
    result, = json.loads((tmp_path / "runs").read_text())["results"]
    assert (result["name"], result["met"], len(result["ours"]["by_round"])) == ("one-core", done.returncode == 0, 2)


def test_a_delay_is_judged_as_a_difference(build_dir):
    done = compare(build_dir, "--only", "start-up", "--rounds", 1, "--scale", 0.02)
    verdict = re.search(r"ms later \(target under 1: (met|MISSED)\) +(\S+)", done.stdout)
    assert verdict, done.stderr
    delay = float(verdict[2])
    assert (done.returncode, verdict[1]) in [(0, "met")] * (delay <= 1) + [(1, "MISSED")] * (delay >= 1)


@pytest.mark.parametrize("paths, is_measured", [("shm,tcp", True), ("tcp", False)])
def test_a_program_is_measured_only_if_its_bytes_left_tcp(build_dir, paths, is_measured):
    done = compare(build_dir, "--only", "redis-one-core", "--rounds", 1, "--scale", 0.2, env={"SHUNT_PATH": paths})
    if "does not allow user and network namespaces" in done.stderr:
        pytest.skip("this host does not allow user and network namespaces")
    assert ("times as fast" in done.stdout) == is_measured, done.stderr
    assert (done.returncode == 2 and "TCP still carried" in done.stderr) != is_measured


@pytest.mark.parametrize("name", ["batch-reader", "big-write", "fork-exec", "posix-spawn", "redis-1-unix",
                                  "application-unix"])
def test_a_rival_can_be_timed(comparisons, machine, name):
    assert named(comparisons, name).theirs.measure(machine, machine.cpus, 0.01).seconds > 0


@pytest.mark.parametrize("shape", ["BLOCKING", "EPOLL", "POOL"])
def test_requests_are_never_early_and_tcp_is_seen_to_carry_them(comparisons, machine, shape):
    loads, ends = comparisons.loads, comparisons.programs.ends_on(machine, machine.cpus, 1, kernel=True)
    measured = loads.paced(ends, getattr(loads, shape), rate=2000, unmeasured=10, measured=200)
    assert measured.seconds >= 1 / 2000 and measured.p50 > 0 and measured.cpu_seconds > 0
    assert measured.share_on_tcp > 0.9


def test_a_busy_spell_ends_once_its_connection_has_moved(comparisons, machine):
    assert named(comparisons, "batch-reader").ours.measure(machine, machine.cpus, 0.01).seconds > 0


@pytest.mark.parametrize("name", ["batch-reader", "big-write", "fork-exec", "cpu-epoll-1000", "rest",
                                  pytest.param("cpu-pgbench", marks=pytest.mark.full)])
def test_connections_that_never_moved_are_not_measured(contenders, comparisons, machine, monkeypatch, name):
    monkeypatch.setenv("SHUNT_PATH", "tcp")
    monkeypatch.setattr(comparisons.loads.echo, "MOVE_TIMEOUT_S", 0.01)
    with pytest.raises(contenders.CompareError, match="TCP still carried"):
        named(comparisons, name).ours.measure(machine, machine.cpus, 0.01)
