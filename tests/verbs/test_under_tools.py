"""What a CI job needs of the device: proof that it was used, and no noise from the tools that check programs."""
import json
import re

import pytest

from commands import HERE, PERFTEST_PORT, run, succeed, users_in
from conforming import SOURCES, build_probe, build_program
from running import wait_until


def test_the_file_of_users_lists_only_those_whose_traffic_was_carried(prefix, hosts, probe_program, tmp_path):
    used = tmp_path / "used"
    under_shunt = [*hosts[0].enter, prefix / "bin" / "shunt", "run", "--verbs-used", used]
    succeed(*under_shunt, probe_program, HERE, "stamp")
    assert users_in(used) == ["probe"]
    succeed(*under_shunt, "sh", "-c", f"ibv_devinfo && {probe_program} {HERE} spin")
    assert users_in(used) == []


def test_a_file_of_users_that_cannot_be_written(with_device):
    result = run(*with_device, "--verbs-used", "/no/such/folder/used", "true")
    assert result.returncode == 2 and "/no/such/folder/used" in result.stderr, result


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_thread_sanitizer_reports_only_the_programs_race(prefix, with_device, compiler):
    command = [compiler, "-fsanitize=thread"]
    at_once = {"TSAN_OPTIONS": "atexit_sleep_ms=0"}
    probe = build_probe(prefix / f"probe-{compiler}", command)
    conformance = build_program(prefix / f"conformance-{compiler}", sorted(SOURCES.glob("*.c")), command)
    for path in "shm", "tcp":
        for arguments in (probe, HERE, "threads"), (conformance, HERE, "rc."), (conformance, HERE, "cm.client"):
            assert succeed(*with_device, *arguments, SHUNT_PATH=path, **at_once).stderr == ""
    errors = run(*with_device, probe, HERE, "threads.racing", **at_once).stderr
    assert errors.count("WARNING: ThreadSanitizer: data race") == 1 and "'raced_for'" in errors, errors


@pytest.mark.parametrize("path", ["shm", "tcp"])
@pytest.mark.parametrize("program, case", [("probe_program", "unset.send"), ("probe_program", "unset.write"),
                                           ("conformance", "cm.client-disconnects")])
def test_valgrind_is_silent(request, with_device, program, case, path):
    command = [request.getfixturevalue(program), HERE, case]
    assert succeed(*with_device, "valgrind", "-q", "--leak-check=full", *command, SHUNT_PATH=path).stderr == ""


def test_valgrind_is_silent_under_the_checker(with_device, probe_program):
    assert succeed(*with_device, "--verbs-check", "valgrind", "-q", probe_program, HERE, "unset.send").stderr == ""


def test_a_race_detector_without_annotations(prefix, with_device):
    """As Go's is."""
    source = prefix / "partial.c"
    source.write_text("void __tsan_acquire(void *address) { (void)address; }")
    probe = build_probe(prefix / "probe-partial", ["cc", "-rdynamic", source])
    assert succeed(*with_device, probe, HERE, "stamp").stdout == " between=yes"


def test_stat_lists_queue_pairs(prefix, lone_host, with_device, programs):
    def queue_pairs():
        listing = succeed(*lone_host.enter, prefix / "bin" / "shunt", "stat", "--json")
        return [row for row in json.loads(listing.stdout)["connections"]
                if (row["pid"], row["face"]) == (client.process.pid, "qp") and row["sent"]["bytes"]]
    command = [*with_device, "ibv_rc_pingpong", "-e", "-n", "10000000"]
    lone_host.await_listener(programs.start_server(command), PERFTEST_PORT)
    client = programs.start_client([*command, HERE])
    wait_until(queue_pairs, "the queue pair is listed")
    (row,) = queue_pairs()
    assert row["path"] == "shm" and re.fullmatch(r"queue pair 0x\w+, RC, in RTS, connected to 0x\w+", row["reason"])


def test_a_thread_that_spins_on_its_queue_lets_others_run(with_device, probe_program):
    calls = succeed(*with_device, "strace", "-e", "trace=sched_yield", probe_program, HERE, "spin").stderr
    assert calls.count("sched_yield()") > 100
