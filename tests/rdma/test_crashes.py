"""The crash campaign over RDMA, with both ends on one host."""
import os

import pytest

from machines import in_lab

LIMIT = 1800  # a backstop: every round has a deadline of its own
# Each divides its campaign's long count, to make 100 rounds or so in all.
DIVISORS = {"stream": 36, "endpoint": 50, "cci": 50, "datagram": 80}
SHORT_DIVISOR = 500


def run_campaign(pair, monkeypatch, report, face, divisor):
    monkeypatch.setenv("LAB_TIMEOUT", str(LIMIT))
    settings = {"SHUNT_TEST_PATH": "rdma", "SHUNT_TEST_ADDRESS": pair.address, "SHUNT_TEST_FULL": 1,
                "SHUNT_TEST_DIVISOR": divisor, "SHUNT_TEST_PATIENCE": 5 if in_lab() else 1,
                "SHUNT_TEST_SEED": os.environ.get("SHUNT_TEST_SEED", 1)}
    pair.server_host.settings = {}
    program = pair.server_host.start([pair.build / "tests" / "crashes" / f"test-crashes-{face}"], settings)
    output = program.finish(LIMIT).output
    assert "on rdma, seed" in output
    report("\n".join(line for line in output.splitlines() if not line.startswith("[")))


@pytest.mark.short
def test_a_few_rounds(pair, monkeypatch, report):
    run_campaign(pair, monkeypatch, report, "stream", SHORT_DIVISOR)


@pytest.mark.parametrize("face", DIVISORS)
def test_campaign(pair, monkeypatch, report, face):
    run_campaign(pair, monkeypatch, report, face, DIVISORS[face])
