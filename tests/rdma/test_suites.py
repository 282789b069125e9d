"""The suites that every path shares, each program on one host."""
import os
import pathlib

import pytest

from machines import in_lab

TESTS = pathlib.Path(__file__).parent.parent
SUBJECTS = [f"{suite}.{source.stem}" for suite in ("stream", "endpoint", "cci")
            for source in sorted((TESTS / suite).glob("*.c"))]
LIMIT = 1800  # a backstop: every case has a deadline of its own
SLOW_HOST = {"SHUNT_TEST_DIVISOR": 50, "SHUNT_TEST_PATIENCE": 10}


@pytest.mark.parametrize("subject", SUBJECTS)
def test_suite(pair, monkeypatch, subject):
    monkeypatch.setenv("LAB_TIMEOUT", str(LIMIT))
    suite, name = subject.split(".")
    settings = {**(SLOW_HOST if in_lab() else {}), "SHUNT_TEST_PATH": "rdma", "SHUNT_TEST_ADDRESS": pair.address}
    for word in "DIVISOR", "PATIENCE", "SEED", "FULL":
        if f"SHUNT_TEST_{word}" in os.environ:
            settings[f"SHUNT_TEST_{word}"] = os.environ[f"SHUNT_TEST_{word}"]
    pair.server_host.settings = {}
    pair.server_host.start([pair.build / "tests" / suite / f"test-{suite}-{name}"], settings).finish(LIMIT)
