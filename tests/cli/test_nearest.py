"""A mistyped word gets the nearest right one, and the list when none is near."""
import os
import subprocess

import pytest

from driving import BRIEF, LIMIT_S, run


def refusal(shunt, typed):
    done = run(shunt, *typed.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    return done.stderr


@pytest.mark.parametrize("typed, meant", [
    ("bnech", "bench"), ("BENCH", "bench"), ("benchmark", "bench"), ("rn", "run"), ("--bench", "bench"),
    ("help", "--help"), ("--verison", "--version"),
    ("run --egaer true", "--eager"), ("run --rdma_peers=127.0.0.0/8 true", "--rdma-peers"),
    ("run -report true", "--report"), ("run --path smh true", "shm"),
    ("bench --conections 2", "--connections"), ("bench --sizes=1", "--size"), ("bench -verify", "--verify"),
    ("bench -t b", "-T"), ("bench -t -test", "-T"), ("bench --path shm,tpc,rdma", "shm,tcp,rdma"),
    ("bench --test latncy", "latency"), ("bench --test get,put-maloc-latency", "get,put-malloc-latency"),
    ("bench --test put_latency", "put-latency"), ("bench --test lat", "latency"), ("bench --test al", "all"),
    ("bench -T blokcing", "blocking"), ("bench -T non-blocking", "nonblocking"),
    ("bench -S al", "all"), ("bench --cpus non", "none"), ("stat --sort procses", "process"),
    ("doctor --path smh", "shm"),
])
def test_the_nearest_is_offered(shunt, typed, meant):
    assert refusal(shunt, typed).endswith(f": did you mean '{meant}'?\n")


@pytest.mark.parametrize("typed, listed", [
    ("frobnicate", "run, "), ("-", "--version"), pytest.param("bench" * 2000, "unknown command", id="long"),
    ("run --nonsense true", "--path, --eager"), ("run -Z true", "--path, --eager"), ("run --=1 true", "--path"),
    ("run --r true", "ambiguous flag '--r': choose from --rdma-peers, --report\n"),
    ("run --path udp true", "shm, rdma, tcp"), ("run --path shm, true", "shm, rdma, tcp"),
    ("bench --test speed", "stream-bandwidth"), ("bench -T x", "sockets, async"),
])
def test_nothing_far_is_guessed(shunt, typed, listed):
    said = refusal(shunt, typed)
    assert listed in said and "did you mean" not in said


@pytest.mark.parametrize("command", [["run", "true"], ["bench", *BRIEF, "--sockets"]])
@pytest.mark.parametrize("name, hint", [
    ("SHUNT_PATHS", "SHUNT_PATHS: did you mean 'SHUNT_PATH'?"),
    ("SHUNT_eager", "SHUNT_eager: did you mean 'SHUNT_EAGER'?"),
    ("SHUNT_\x1b[2J", "SHUNT_?[2J: choose from SHUNT_PATH, "),
])
def test_unknown_setting_gets_one_line_and_the_command_runs(shunt, command, name, hint):
    done = run(shunt, *command, env={name: "1"})
    assert (done.returncode, done.stderr.count("\n")) == (0, 1)
    assert hint in done.stderr


def test_settings_and_the_tests_own_variables_get_no_hint(shunt):
    done = run(shunt, "run", "true", env=dict(SHUNT_PATH="shm", SHUNT_TEST_ANY="1", SHUNT_BUILD="b", SHUNTED="1"))
    assert (done.returncode, done.stderr) == (0, "")


def test_a_hint_that_nobody_reads_does_not_stop_the_program(shunt):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as unread:
        assert subprocess.run([shunt, "run", "true"], env={**os.environ, "SHUNT_PATHS": "shm"}, stderr=unread,
                              timeout=LIMIT_S).returncode == 0
