"""Soft-RoCE still gives the results that shunt's software device is tested against."""
import pathlib
import sys

from pairs import lab_only

sys.path.append(str(pathlib.Path(__file__).resolve().parents[1] / "verbs"))
from conforming import build_conformance, differences  # noqa: E402
from pyverbs_suite import ON_SOFT_ROCE, passed, unpack  # noqa: E402

LIMIT, SUITE_LIMIT = 600, 1800


@lab_only
def test_soft_roce_gives_the_expected_results(pair, monkeypatch):
    monkeypatch.setenv("LAB_TIMEOUT", str(LIMIT))
    program = build_conformance(pair.build / "tests" / "rdma")
    output = pair.server_host.start([program, pair.address]).finish(LIMIT).output
    assert differences(output) == ""


@lab_only
def test_soft_roce_passes_the_listed_tests_of_rdma_core(pair, monkeypatch, report):
    monkeypatch.setenv("LAB_TIMEOUT", str(SUITE_LIMIT))
    suite = pair.server_host.start([*unpack(pair.build / "tests" / "rdma" / "pyverbs"), "rxe0"])
    suite.process.wait(SUITE_LIMIT)
    report(f"{len(passed(suite.output))} of rdma-core's tests pass on Soft-RoCE")
    assert passed(suite.output) == set(ON_SOFT_ROCE.read_text().split())
