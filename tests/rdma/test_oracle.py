"""Soft-RoCE still gives the results that shunt's software device is tested against."""
import pathlib
import sys

from pairs import lab_only

sys.path.append(str(pathlib.Path(__file__).resolve().parents[1] / "verbs"))
from conforming import build_conformance, differences  # noqa: E402

LIMIT = 600


@lab_only
def test_soft_roce_gives_the_expected_results(pair, monkeypatch):
    monkeypatch.setenv("LAB_TIMEOUT", str(LIMIT))
    program = build_conformance(pair.build / "tests" / "rdma")
    output = pair.server_host.start([program, pair.address]).finish(LIMIT).output
    assert differences(output) == ""
