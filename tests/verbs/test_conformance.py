"""shunt0 gives the results that Soft-RoCE gives, except where that departs from the specification or from hardware."""
import os
import subprocess

import pytest

from conforming import DEPARTURES, SOFT_ROCE, differences
from running import RUN_LIMIT


@pytest.mark.parametrize("path", ["shm", "tcp"])
@pytest.mark.parametrize("flags, expected", [([], SOFT_ROCE), (["--departures"], DEPARTURES)],
                         ids=["soft-roce", "departures"])
def test_conformance(with_device, conformance, path, flags, expected):
    result = subprocess.run([*with_device, conformance, "127.0.0.1", *flags], capture_output=True, text=True, cwd="/",
                            timeout=RUN_LIMIT, env={**os.environ, "SHUNT_PATH": path})
    difference = differences(result.stdout, expected)
    assert not difference, difference
    assert (result.returncode, result.stderr) == (0, "")
