"""The software device without its connection manager: Debian's programs, and what it promises beyond a real device."""
import os
import re

import pytest

from commands import HERE, LIMIT, run, succeed
from running import spins

PORT, QPERF_PORT = 18515, 19765


@pytest.fixture
def run_pair(with_device, lone_host, programs):
    """A function that runs a server and its client, and gives the client's output."""
    def run_both(*command, path="shm"):
        server = programs.start_server([*with_device, *command], {"SHUNT_PATH": path})
        lone_host.await_listener(server, PORT)
        client = programs.start_client([*with_device, *command, HERE], {"SHUNT_PATH": path})
        outcomes = client.finish(LIMIT), server.finish(LIMIT)
        assert [outcome.status for outcome in outcomes] == [0, 0], outcomes
        assert path in outcomes[0].paths, outcomes
        return outcomes[0].output
    return run_both


def test_devinfo(with_device):
    output = succeed(*with_device, "ibv_devinfo", "-v").stdout
    assert re.findall(r"hca_id:\s+(\S+)", output) == ["shunt0"]
    assert "PORT_ACTIVE" in output and "GID[  0]" in output


def test_no_device_unless_asked_for(prefix, lone_host):
    plain = run(*lone_host.enter, "ibv_devices")
    under_shunt = run(*lone_host.enter, prefix / "bin" / "shunt", "run", "ibv_devices")
    assert (under_shunt.returncode, under_shunt.stdout) == (plain.returncode, plain.stdout)
    assert "shunt0" not in under_shunt.stdout


@pytest.mark.parametrize("path, flags", [("shm", []), ("shm", ["-e", "-g", "0"]), ("tcp", ["-e"])],
                         ids=["polling", "events-by-gid", "tcp"])
@pytest.mark.parametrize("kind", ["rc", "uc", "ud", "srq"])
def test_pingpong(run_pair, kind, path, flags):
    assert "50 iters in" in run_pair(f"ibv_{kind}_pingpong", "-n", "50", "-c", *flags, path=path)


@spins
@pytest.mark.parametrize("path", ["shm", "tcp"])
@pytest.mark.parametrize("figure", ["lat", "bw"])
@pytest.mark.parametrize("operation", ["send", "write", "read", "atomic"])
def test_perftest(run_pair, operation, figure, path):
    assert re.search(r"^ *\d+ +50 +[\d.]+", run_pair(f"ib_{operation}_{figure}", "-F", "-n", "50", path=path), re.M)


# Each takes a second, so the short form has one for each transport and operation.
@pytest.mark.parametrize("name", [
    "rc_bi_bw", "rc_rdma_read_bw", "rc_rdma_write_poll_lat", "ver_rc_compare_swap", "ver_rc_fetch_add", "uc_lat",
    "uc_rdma_write_bw", "ud_bw",
    *(pytest.param(name, marks=pytest.mark.full) for name in (
        "rc_lat", "rc_bw", "rc_rdma_read_lat", "rc_rdma_write_lat", "rc_rdma_write_bw", "rc_compare_swap_mr",
        "rc_fetch_add_mr", "uc_bw", "uc_bi_bw", "uc_rdma_write_lat", "uc_rdma_write_poll_lat", "ud_lat", "ud_bi_bw"))])
def test_qperf(with_device, lone_host, programs, name):
    server = programs.start_server([*with_device, "qperf"])
    lone_host.await_listener(server, QPERF_PORT)
    outcome = programs.start_client([*with_device, "qperf", HERE, "-t", "1", name, "quit"]).finish(LIMIT)
    assert outcome.status == 0 and re.search(r"(latency|bw|msg_rate) += +[1-9]", outcome.output), outcome


@pytest.mark.parametrize("path", ["shm", "tcp"])
def test_idle_queue_pairs_are_small(probe, capsys, path):
    resident, mapped = (int(size) / 1024 for size in re.findall(r"\d+", probe("idle", SHUNT_PATH=path).stdout))
    with capsys.disabled():
        print(f"\nan idle queue pair on {path}: {resident:.1f} KiB resident, {mapped:.1f} KiB allocated")
    assert 0 < resident < 64 and mapped < 64


@spins
@pytest.mark.parametrize("name", ["ping-pong-death", "ping-pong-silence"])
def test_the_last_message_of_a_ping_pong_is_acknowledged(probe, name):
    assert probe(name).stdout == " acknowledged"


def test_accesses_need_nothing_of_a_stopped_target(probe):
    scope = "/proc/sys/kernel/yama/ptrace_scope"
    if os.path.exists(scope) and int(run("cat", scope).stdout) > 1:
        pytest.skip("this host lets no process copy to its child")
    assert probe("stopped").stdout == " target-has=200"


@pytest.mark.parametrize("name", ["refused", "refused-later"])
def test_accesses_work_where_copies_between_processes_are_refused(probe, name):
    assert probe(name).stdout == " target-has=200"


@pytest.mark.parametrize("case, words", [
    ("remote.write.key", "no region has that key"),
    ("remote.write.range", "the range is not within the key's region"),
    ("remote.read.right", "lacks the IBV_ACCESS_REMOTE_ right"),
    ("remote.read.domain", "another protection domain"),
    ("remote.write.qp-right", "qp_access_flags do not allow"),
    ("remote.atomic.misaligned", "8-byte aligned"),
    ("warm.write.deregistered", "it was deregistered"),
    ("local.send.key", "the send of 64 bytes with wr_id 0x1 .* no region has that key"),
    ("local.read.right", "lacks IBV_ACCESS_LOCAL_WRITE"),
    ("receive.too-small", "longer than its buffers"),
    ("receive.key", "the receive with wr_id 0x2 .* no region has that key"),
    ("rnr.finite.send", "no receive posted, and rnr_retry has run out"),
    ("peer.in-error", "not in RTR or RTS"),
    ("peer.destroyed", "has destroyed it"),
    ("peer.killed", "process has ended"),
    ("peer.expects-another-psn", "sq_psn is not the peer's rq_psn"),
    ("sq.full", "send queue .* is full"),
    ("sq.list-too-long", "5 scatter entries"),
    ("sq.inline-too-long", "4096 inline bytes"),
    ("rq.full", "receive queue .* is full"),
    ("cq.overflow", "overflowed"),
    ("state.early-send", "in INIT, before it reached RTS"),
    ("state.steps.rc", "cannot go from RESET to RTS"),
    ("state.attributes.rc", "needs IBV_QP_DEST_QPN to go from INIT to RTR"),
    ("object.in-use", "cannot be destroyed while a queue pair uses it"),
    ("object.regions", "needs IBV_ACCESS_LOCAL_WRITE too"),
    ("uc.no-receive", "no receive posted"),
    ("uc.has-no-read", "has no opcode"),
    ("ud.wrong-qkey", "has another qkey"),
    ("ud.wrong-number", "no such queue pair"),
    ("ud.send.over-mtu", "at most the MTU"),
    ("ud.receive-too-small", "40 bytes for the routing header"),
])
def test_log_names_the_misuse(with_device, conformance, case, words):
    log = "".join(succeed(*with_device, conformance, HERE, *flags, case, SHUNT_LOG="warn").stderr
                  for flags in ([], ["--departures"]))
    assert re.search(f"shunt0: .*{words}", log), log


def test_log_is_silent_about_a_right_program(with_device, conformance):
    assert succeed(*with_device, conformance, HERE, "rc.", SHUNT_LOG="warn").stderr == ""


def test_fault_delays_completions(probe):
    def delays(seed):
        result = probe("delay", SHUNT_VERBS_FAULTS=f"seed={seed},delay=30000", SHUNT_LOG="debug")
        chosen = [int(delay) for delay in re.findall(r"delays a completion by (\d+) us", result.stderr)]
        waited = [int(time) for time in result.stdout.split()]
        assert len(chosen) == len(waited) == 8 and max(chosen) <= 30000
        assert all(time >= delay for time, delay in zip(waited, chosen)), "a completion came before its time"
        return chosen
    assert delays(1) == delays(1) != delays(2)


def test_fault_drops_datagrams(probe):
    def arrivals(faults):
        return probe("drop", SHUNT_VERBS_FAULTS=faults).stdout.split()
    some = arrivals("seed=1,drop=30")
    assert 55 <= len(some) <= 85
    assert some == arrivals("drop=30,seed=1") != arrivals("seed=2,drop=30")
    assert (len(arrivals("drop=0")), len(arrivals("drop=100"))) == (100, 0)


@pytest.mark.parametrize("path", ["shm", "tcp"])
@pytest.mark.parametrize("count", [1, 60])
def test_fault_breaks_a_connection(probe, path, count):
    result = probe("break", SHUNT_VERBS_FAULTS=f"break={count}", SHUNT_LOG="error", SHUNT_PATH=path)
    assert result.stdout == f" a#{count}=RETRY_EXC_ERR a:ERR"
    assert "SHUNT_VERBS_FAULTS broke the connection" in result.stderr


@pytest.mark.parametrize("value", ["drop=101", "delay=-1", "break", "seed=x", "lose=1", "drop=1,"])
def test_wrong_fault_is_named(with_device, value):
    result = run(*with_device, "ibv_devinfo", SHUNT_VERBS_FAULTS=value)
    assert result.returncode == 2 and "SHUNT_VERBS_FAULTS" in result.stderr and value in result.stderr, result


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
@pytest.mark.parametrize("path", ["shm", "tcp"])
def test_another_user_reaches_only_what_is_connected_to_it(prefix, probe_program, path):
    result = succeed("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-",
                     prefix / "bin" / "shunt", "run", "--verbs", probe_program, HERE, "another-user", SHUNT_PATH=path)
    assert result.stdout.split() == [*["a#1=RETRY_EXC_ERR"] * 3, "learnt-nothing=yes", "unchanged=yes", "b:quiet",
                                     "b:RTS", "a#1=REM_ACCESS_ERR"]


def test_what_the_device_lacks_is_refused(probe):
    answers = dict(word.split("=") for word in probe("lacking").stdout.split())
    assert answers.pop("claimed") == "no"
    assert set(answers.values()) == {"EOPNOTSUPP"}, answers


@pytest.mark.parametrize("path", ["shm", "tcp"])
@pytest.mark.parametrize("name, words", [
    ("rereg.range", "rereg=ok a#1=RDMA_WRITE a#1=REM_ACCESS_ERR unchanged=yes"),
    ("rereg.domain", "rereg=ok a#1=REM_ACCESS_ERR unchanged=yes"),
    ("rereg.rights", "rereg=ok a#1=REM_ACCESS_ERR unchanged=yes"),
    ("parent-domain", "a#1=RDMA_WRITE in-use=EBUSY"),
    ("stamp", "between=yes"),
    ("paging", "written=yes a#1=REM_ACCESS_ERR"),
    ("paging.implicit", "written=yes a#1=REM_ACCESS_ERR"),
    ("atomic-write", "written=yes"),
    ("atomic-write.misaligned", "a#1=REM_INV_REQ_ERR written=no"),
    ("late-arm", "event=yes event=no"),
    ("window.key-after-free", "a#1=REM_ACCESS_ERR"),
    ("window.freed-under-bind", "b#1=SEND b#2=MW_BIND_ERR"),
    ("xrc.file", "second=ok"),
    ("stuck-lookups", "heard"),
    ("unmapped.write", "alive"),
    ("unmapped.read", "alive"),
    ("unmapped.atomic", "alive"),
])
def test_verbs_that_have_no_oracle(probe, name, words, path):
    assert probe(name, SHUNT_PATH=path).stdout.strip() == words


def test_more_ids_than_descriptors(with_device, probe_program):
    result = succeed(*with_device, "prlimit", "--nofile=1024", probe_program, HERE, "many-ids")
    assert result.stdout == " connected=1026"


@pytest.mark.parametrize("name, words", [("xrc.waiting", "a#1=RNR_RETRY_EXC_ERR receive=EINVAL"),
                                         ("xrc.owing", "b:ERR")])
def test_xrc_uses_nothing_that_was_destroyed(with_device, probe_program, name, words):
    result = succeed(*with_device, "valgrind", "-q", probe_program, HERE, name)
    assert (result.stdout.strip(), result.stderr) == (words, "")


def test_opening_a_file_takes_little_stack(probe):
    assert probe("stack").stdout == " little=yes"


def test_no_warning_while_another_thread_is_about_to_acknowledge(probe):
    assert probe("late-acknowledgement", SHUNT_LOG="warn").stderr == ""


def test_no_warning_when_an_empty_write_finds_the_peer_gone(probe):
    result = probe("keepalive", SHUNT_LOG="warn")
    assert (result.stdout, result.stderr) == (" a#1=RETRY_EXC_ERR", "")


@pytest.mark.parametrize("mode", ["off", "fail"])
def test_a_message_for_a_freed_buffer_harms_no_program_that_has_stopped_polling(probe, mode):
    assert probe("freed-receive", SHUNT_LOG="warn", SHUNT_VERBS_CHECK=mode).stderr == ""
