"""The crash campaign over RDMA, with both ends on one host."""
import os
import re

import pytest

from machines import in_lab
from pairs import lab_only

LIMIT = 1800  # a backstop: every round has a deadline of its own
# Each divides its campaign's long count, to make 100 rounds or so in all.
DIVISORS = {"stream": 36, "riowrite": 36, "endpoint": 50, "cci": 50, "datagram": 80}
SHORT_DIVISOR = 500
SECOND_ADDRESS = "192.0.2.101"


def run_campaign(pair, monkeypatch, report, face, divisor, **other_settings):
    monkeypatch.setenv("LAB_TIMEOUT", str(LIMIT))
    settings = {"SHUNT_TEST_PATH": "rdma", "SHUNT_TEST_ADDRESS": pair.address, "SHUNT_TEST_FULL": 1,
                "SHUNT_TEST_DIVISOR": divisor, "SHUNT_TEST_PATIENCE": 5 if in_lab() else 1,
                "SHUNT_TEST_SEED": os.environ.get("SHUNT_TEST_SEED", 1), **other_settings}
    pair.server_host.settings = {}
    program = pair.server_host.start([pair.build / "tests" / "crashes" / f"test-crashes-{face}"], settings)
    output = program.finish(LIMIT).output
    assert f"on {settings['SHUNT_TEST_PATH']}, seed" in output
    assert re.search(r"and [1-9]\d* were shown to be on the path", output), output
    report("\n".join(line for line in output.splitlines() if not line.startswith("[")))


@pytest.mark.short
@pytest.mark.parametrize("face", ["stream", "riowrite"])
def test_a_few_rounds(pair, monkeypatch, report, face):
    run_campaign(pair, monkeypatch, report, face, SHORT_DIVISOR)


@pytest.mark.parametrize("face", DIVISORS)
def test_campaign(pair, monkeypatch, report, face):
    run_campaign(pair, monkeypatch, report, face, DIVISORS[face])


@lab_only
@pytest.mark.parametrize("divisor", [pytest.param(SHORT_DIVISOR, marks=pytest.mark.short, id="few"),
                                     pytest.param(DIVISORS["stream"], id="many")])
def test_plain_sockets(pair, monkeypatch, report, change, divisor):
    """The kernel reaches a subnet's second address from its first, so shunt takes the two ends for two hosts."""
    address = f"{SECOND_ADDRESS}/24 dev eth0"
    change(pair.server_host, f"ip address add {address}", f"ip address del {address}")
    run_campaign(pair, monkeypatch, report, "plain_rdma", divisor, SHUNT_TEST_PATH="preload", SHUNT_PATH="rdma",
                 SHUNT_TEST_ADDRESS=SECOND_ADDRESS, SHUNT_RDMA_PEERS=f"{pair.address},{SECOND_ADDRESS}")
