"""tools/compare: its arithmetic, and one tiny run."""
import json
import pathlib
import re
import shutil
import subprocess
import sys

import pytest

from driving import run

TOOL = pathlib.Path(__file__).resolve().parents[2] / "tools" / "compare"
UCX_HEADER = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"


@pytest.fixture
def contenders(monkeypatch):
    monkeypatch.syspath_prepend(TOOL)
    return __import__("contenders")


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


def test_bench_is_read_as_a_mean(contenders):
    row = dict(seconds=0.5, messages=2_000_000, half_round_trip_ns=dict(p50=100))
    output = "a warning\n" + json.dumps(dict(results=[row]))
    assert contenders.Bench("put-latency", 64).seconds_per_message(output, 1) == pytest.approx(250e-9)


def test_each_bench_contender_runs_its_one_test(contenders, build_dir):
    machine = contenders.Machine(build_dir)
    benches = [each.ours for each in __import__("comparisons").COMPARISONS if isinstance(each.ours, contenders.Bench)]
    assert benches
    for bench in benches:
        output = bench.run(machine, machine.cpus, 1e-9)
        row, = json.loads(output)["results"]
        assert (f"{row['variant']}-{row['test']}", row["size"], row["path"]) == (bench.test, bench.size, "shm")
        assert bench.seconds_per_message(output, 1e-9) == pytest.approx(1 / row["messages_per_second"])


@pytest.mark.parametrize("output", ["", UCX_HEADER, "custom 64 1 1 128 0.00s inf 0.00"])
def test_unreadable_output_is_an_error(contenders, output):
    for contender in contenders.Rstream(size=64), contenders.Ucx("stream_lat", 64, 1), contenders.Bench("put", 64):
        with pytest.raises(contenders.CompareError):
            contender.seconds_per_message(output, 1)


def test_wrong_comparison_is_named(build_dir):
    done = compare(build_dir, "--only", "speed")
    assert done.returncode == 2
    assert "'speed'" in done.stderr and "one-core" in done.stderr


@pytest.mark.skipif(not shutil.which("rstream"), reason="needs rstream")
def test_exit_status_follows_the_verdict(build_dir):
    done = compare(build_dir, "--only", "one-core", "--rounds", 2, "--scale", 0.002)
    assert "kernel TCP" in done.stdout, done.stderr
    assert (done.returncode, "MISSED" in done.stdout) in [(0, False), (1, True)]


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


@pytest.mark.full
def test_every_program_can_be_measured(build_dir):
    done = subprocess.run([sys.executable, "-B", TOOL, "--build", build_dir, "--only", "programs", "--rounds", "1",
                           "--scale", "0.2"], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    assert "Redis GET, 50 clients" in done.stdout and "Open MPI" in done.stdout and "UCX" not in done.stdout
