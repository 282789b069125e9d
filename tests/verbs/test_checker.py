"""--verbs-check finds each misuse, names it, and is silent about the program that does the same rightly."""
import re

import pytest

from commands import HERE, run, succeed

FINDINGS = {
    "buffer": "ibv_post_send: the buffer of the request with wr_id 0x7 on queue pair 0x\\w+ changed before its compl",
    "dereg": "ibv_dereg_mr: the region with lkey 0x\\w+ is withdrawn before the completion of the request",
    "remap": "ibv_reg_mr: the region with rkey 0x\\w+ is used after .* were unmapped and mapped again",
    "unmap": "ibv_reg_mr: the region with rkey 0x\\w+ is used after .* were unmapped;",
    "key": "ibv_post_send at a peer: the lkey of the region at 0x\\w+ .* is used as an rkey",
    "mtu": "ibv_modify_qp: queue pair 0x\\w+ has a path_mtu of 4096 bytes, and its peer 0x\\w+ of 1024",
    "sleep": "ibv_get_cq_event: the program slept on completion queue 0x\\w+, .* poll again",
    "exit": "exit: 1 queue pairs, 0 shared receive queues, 1 completion queues, 1 regions and 1 protection domains",
}


@pytest.mark.parametrize("path", ["shm", "tcp"])
@pytest.mark.parametrize("rule", FINDINGS)
def test_a_finding_is_named_and_can_fail_the_run(with_device, probe_program, rule, path):
    warned, failed = (run(*with_device, flag, probe_program, HERE, f"{rule}.wrong", SHUNT_PATH=path)
                      for flag in ("--verbs-check", "--verbs-check=fail"))
    assert (warned.returncode, warned.stdout, failed.returncode) == (0, " finished", 97), (warned, failed)
    for result in warned, failed:
        assert re.search(f"shunt0: check: {FINDINGS[rule]}", result.stderr), result


@pytest.mark.parametrize("path", ["shm", "tcp"])
@pytest.mark.parametrize("rule", FINDINGS)
def test_the_right_program_passes(probe, rule, path):
    result = probe(f"{rule}.right", SHUNT_VERBS_CHECK="fail", SHUNT_PATH=path)
    assert (result.stdout, result.stderr) == (" finished", "")


@pytest.mark.parametrize("rule", FINDINGS)
def test_nothing_is_found_unless_asked_for(probe, rule):
    assert probe(f"{rule}.wrong").stderr == ""


def test_no_pages_are_shared_in_place(probe):
    assert [probe("shared", SHUNT_VERBS_CHECK=mode).stdout for mode in ("off", "fail")] == [" shared=yes", " shared=no"]


def test_right_transfers_are_the_same(with_device, conformance):
    plain, checked = (succeed(*with_device, conformance, HERE, "rc.", SHUNT_VERBS_CHECK=mode)
                      for mode in ("off", "fail"))
    assert (checked.stdout, checked.stderr) == (plain.stdout, "")


@pytest.mark.parametrize("name", ["advised", "event-thread"])
def test_a_right_program_that_looks_wrong_passes(probe, name):
    result = probe(name, SHUNT_VERBS_CHECK="fail")
    assert (result.stdout, result.stderr) == (" finished", "")


@pytest.mark.parametrize("flag, words", [("--verbs-check=strict", "'strict' is not valid: it must be off, warn or"),
                                         ("--verbs-check=", "needs a value"), ("--path=rdma", "needs the path shm")])
def test_a_wrong_flag_is_named(with_device, flag, words):
    result = run(*with_device, flag, "true")
    assert result.returncode == 2 and words in result.stderr, result
