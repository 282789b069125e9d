"""shunt off and shunt on. Each command names its processes, or has a PID namespace, since other tests run meanwhile."""
import json
import os
import pathlib
import shlex
import signal
import subprocess
import sys
import tempfile

import pytest

from driving import run, started, wait_until
from loads import await_row, client, command, finish, moved_pair, server
from stat_helpers import UNSHARE, pair, report, rows

IN_OWN_PIDS = *UNSHARE, "--pid", "--fork", "--kill-child", "--mount-proc"


def switch(shunt, *words, status=0):
    done = run(shunt, *words)
    assert done.returncode == status, done
    return done.stdout


def paths(shunt, process):
    return {row["path"] for row in rows(shunt, "--pid", process.pid)}


def totals(shunt, process):
    return report(shunt, "--pid", process.pid)["totals"][0]


def stays_on_tcp(shunt, process):
    """Whether it moves no byte by shm, while it makes many times the calls that a move takes."""
    before = totals(shunt, process)["paths"]
    wait_until(lambda: totals(shunt, process)["paths"]["tcp"]["sent"] > before["tcp"]["sent"] + 20_000_000)
    return totals(shunt, process)["paths"]["shm"]["sent"] <= before["shm"]["sent"] and paths(shunt, process) == {"tcp"}


@pytest.mark.parametrize("turns", [12, pytest.param(1000, marks=pytest.mark.full)])
def test_turns_of_off_and_on_lose_nothing(shunt, free_port, turns):
    port = free_port()
    with moved_pair(shunt, port) as ends:
        for turn in range(turns):
            end = ends[turn % 2]
            choice = ["--pid", end.pid, *(["--port", port] if turn % 4 > 1 else [])]
            await_row(shunt, end, path="shm")
            assert "until 'shunt on'" in switch(shunt, "off", *choice)
            assert paths(shunt, end) == {"tcp"}
            assert switch(shunt, "on", *choice).endswith(": on\n")
        # A loaded machine may send the connection back for a reason of its own just before a turn.
        assert sum(totals(shunt, end)["fallbacks"].get("switched-off", 0) for end in ends) > turns
        assert finish(ends[1])[0] > 0 and ends[0].poll() is None
        ends[0].kill()
        assert ends[0].stderr.read() == ""


def test_off_holds_for_new_connections_and_says_why(shunt, free_port):
    port = free_port()
    with server(port, [shunt, "run"]) as serving:
        assert switch(shunt, "off", "--pid", serving.pid).endswith("): off until 'shunt on'\n")
        with client(port, [shunt, "run"]) as calling:
            assert await_row(shunt, serving, code="switched-off", at_peer=False)["remedy"] == "run 'shunt on'"
            await_row(shunt, calling, code="switched-off", at_peer=True)
            wait_until(lambda: report(shunt, "--pid", calling.pid)["totals"])
            assert stays_on_tcp(shunt, calling)
            switch(shunt, "on", "--pid", serving.pid)
            await_row(shunt, calling, path="shm")


def test_a_port_leaves_the_other_connections_alone(shunt, free_port):
    ports = free_port(), free_port()
    with moved_pair(shunt, ports[0]) as (first, _), moved_pair(shunt, ports[1]) as (second, _):
        assert f"{first.pid} (" in (said := switch(shunt, "off", "--port", ports[0])) and f"{second.pid} (" not in said
        switch(shunt, "off", "--pid", second.pid, "--port", ports[0], status=1)
        assert paths(shunt, first) == {"tcp"}
        await_row(shunt, second, path="shm")
        switch(shunt, "on", "--port", ports[0])
        await_row(shunt, first, path="shm")


def test_off_for_a_time_ends_by_itself(shunt, free_port):
    with moved_pair(shunt, free_port()) as (serving, _):
        assert "off for 1 s" in switch(shunt, "off", "--pid", serving.pid, "--for", "1s")
        await_row(shunt, serving, path="shm")
        assert switch(shunt, "on", "--pid", serving.pid).endswith("on already\n")


def test_a_request_never_shortens_an_earlier_one(shunt, free_port):
    port = free_port()
    with server(port, [shunt, "run"]) as serving:
        only = "--pid", serving.pid
        switch(shunt, "off", *only, "--port", port)
        assert "one time for all" in switch(shunt, "off", *only, "--for", "1s", status=1)
        switch(shunt, "off", *only)
        assert switch(shunt, "off", *only, "--port", port, "--for", "1s").endswith("): off until 'shunt on'\n")
        assert "off for every port" in switch(shunt, "on", *only, "--port", port, status=1)


def test_two_requests_never_add_up_to_far_more_than_either(shunt, free_port):
    port = free_port()
    with server(port, [shunt, "run"]) as serving:
        switch(shunt, "off", "--pid", serving.pid, "--for", "1h")
        assert "one time for all" in switch(shunt, "off", "--pid", serving.pid, "--port", port, status=1)
        switch(shunt, "on", "--pid", serving.pid)
        switch(shunt, "off", "--port", port, "--for", "1h")
        assert "one time for all" in switch(shunt, "off", "--pid", serving.pid, "--for", "2s", status=1)


def test_a_child_that_is_being_forked_is_switched_too(shunt):
    """The parent has many pages, so that it is nearly always in the middle of a fork."""
    script = f"""
import mmap, os, resource, subprocess, time
memory = mmap.mmap(-1, 1 << 29, flags=mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_NOHUGEPAGE)
memory[::4096] = bytes(1 << 17)
for _ in range(4):
    children, off = [], subprocess.Popen(["sh", "-c", "sleep 0.1; exec {shunt} off"], stdout=subprocess.DEVNULL)
    while off.poll() is None and len(children) < 50:
        children.append(os.fork() or time.sleep(600))
    off.wait()
    print(sum(resource.prlimit(child, 10)[0] == resource.RLIM_INFINITY for child in children))
    for child in children:
        os.kill(child, 9), os.waitpid(child, 0)
    resource.setrlimit(10, [resource.RLIM_INFINITY] * 2)"""
    done = run(*IN_OWN_PIDS, shunt, "run", sys.executable, "-c", script)
    assert done.stdout.split() == ["0"] * 4, done


def test_a_process_whose_first_thread_has_exited(shunt):
    script = "import ctypes, threading; threading.Thread(target=input).start(); ctypes.CDLL(None).pthread_exit(0)"
    with started(shunt, "run", sys.executable, "-c", script, stdin=subprocess.PIPE) as program:
        wait_until(lambda: "zombie" in pathlib.Path(f"/proc/{program.pid}/status").read_text())
        assert switch(shunt, "off", "--pid", program.pid).endswith("off until 'shunt on'\n")


def test_a_stopped_process_obeys_when_it_continues(shunt, free_port):
    with moved_pair(shunt, free_port()) as (serving, calling):
        serving.send_signal(signal.SIGSTOP)
        os.waitpid(serving.pid, os.WUNTRACED)
        assert "not yet switched: it is stopped" in switch(shunt, "off", "--pid", serving.pid, status=3)
        serving.send_signal(signal.SIGCONT)
        await_row(shunt, serving, code="switched-off")
        assert stays_on_tcp(shunt, serving) and finish(calling)[0] > 0


def test_children_inherit_the_switch(shunt, free_port):
    port = free_port()
    script = f"echo; read line; {shlex.join(map(str, command('call', port)))}"
    with server(port, [shunt, "run"]) as serving, \
            started(shunt, "run", "sh", "-c", script, stdin=subprocess.PIPE) as shell:
        shell.stdout.readline()
        switch(shunt, "off", "--pid", shell.pid)
        print(file=shell.stdin, flush=True)
        await_row(shunt, serving, code="switched-off", at_peer=True)
        finish(shell)


def test_with_no_option_every_process_under_shunt_is_switched(shunt):
    script = f"""mkfifo ready; {shunt} off; echo $?
        for under in "{shunt} run" "{shunt} run" ""; do
            $under sh -c 'echo >ready; read x <>ready2' & read x <ready
        done
        {shunt} off; {shunt} on --process sh"""
    done = run(*IN_OWN_PIDS, "sh", "-c", f"mount -t tmpfs none /mnt; cd /mnt; mkfifo ready2; {script}")
    assert [line.partition("): ")[2] or line for line in done.stdout.splitlines()] == [
        "1", *["off until 'shunt on'"] * 2, *["on"] * 2], done
    assert "no process that you may control runs under shunt" in done.stderr


def test_what_cannot_be_switched_is_counted(shunt):
    with pair(shunt, "rsocket", under=[shunt, "run"]) as (calling, serving, _):
        calling("send", 1)
        assert "1 connection cannot be switched" in switch(shunt, "off", "--pid", calling.pid)


def test_a_hard_limit_that_leaves_no_room(shunt, free_port):
    with server(free_port(), ["prlimit", "--locks=100", shunt, "run"]) as serving:
        assert "hard limit on file locks" in switch(shunt, "off", "--pid", serving.pid, status=1)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
def test_another_user_can_neither_switch_nor_examine(shunt, free_port):
    as_nobody = "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"
    with moved_pair(shunt, free_port()) as (serving, _), tempfile.TemporaryDirectory() as prefix:
        run("cmake", "--install", pathlib.Path(shunt).parents[1], "--prefix", prefix)
        run("chmod", "-R", "a+rX", prefix)
        for verb in "off", "doctor":
            done = run(*as_nobody, f"{prefix}/bin/shunt", verb, "--pid", serving.pid)
            assert done.returncode == 1 and "another user's" in done.stdout + done.stderr, done
        assert switch(shunt, "on", "--pid", serving.pid).endswith("on already\n")


@pytest.mark.parametrize("verb", ["off", "on"])
def test_a_filter_that_matches_nothing(shunt, free_port, verb):
    with started(sys.executable, "-c", "input()", stdin=subprocess.PIPE) as plain:
        for words in ["--pid", plain.pid], ["--process", "no-such-name"], ["--port", free_port()]:
            done = run(shunt, verb, *words)
            assert (done.returncode, done.stdout) == (1, "") and f"shunt {verb}: no process" in done.stderr, done


@pytest.mark.parametrize("words, said", [
    ("off --for 0", "from 1s to 7d"), ("off --for 8d", "from 1s to 7d"), ("off --for 1.5s", "whole number"),
    ("off --for=", "--for ''"), ("on --for 1s", "unknown flag"), ("off --pid redis", "process's id"),
    ("off --port 1 --port 2 --port 3", "at most twice"), ("off redis", "unexpected 'redis'")])
def test_a_wrong_flag_is_named(shunt, words, said):
    done = run(shunt, *words.split(), "--process", "no-such-name")
    assert done.returncode == 2 and said in done.stderr, done


def test_the_service_thread_takes_the_cores_that_it_is_given(shunt, free_port):
    first, last, port = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0)), free_port()
    pinned = ["taskset", "-c", first, shunt, "run"]
    with server(port, [shunt, "run"]), client(port, pinned, env={"SHUNT_SERVICE_CORES": f"{last}-{last}"}) as calling:
        def cores():
            return sorted(list(os.sched_getaffinity(int(task))) for task in os.listdir(f"/proc/{calling.pid}/task"))
        wait_until(lambda: await_row(shunt, calling, path="shm") and cores() == [[first], [last]])


@pytest.mark.parametrize("value", ["1,", "2-1", "1024", "-1", "0x1", "1-"])
def test_a_wrong_list_of_cores_is_named(shunt, value):
    done = run(shunt, "run", "true", env={"SHUNT_SERVICE_CORES": value})
    assert done.returncode == 2 and "SHUNT_SERVICE_CORES" in done.stderr, done


def test_the_doctor_warns_of_cores_that_cannot_be_used(shunt):
    findings = json.loads(run(shunt, "doctor", "--json", env={"SHUNT_SERVICE_CORES": "1023"}).stdout)["findings"]
    assert findings[0]["verdict"] == "warning" and "SHUNT_SERVICE_CORES" in findings[0]["cause"]
