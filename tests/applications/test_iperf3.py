"""iperf3: bulk transfer under select, beside a control connection that stays quiet."""
import pytest

from workloads import iperf3

SIZE = 1 << 30


@pytest.mark.parametrize("options", [[], ["--reverse"], ["--parallel", "4"], ["--zerocopy"]], ids=" ".join)
def test_transfer(runner, on_its_path, options):
    with iperf3.server(runner):
        assert on_its_path(iperf3.transfer, runner, SIZE, *options).payload == pytest.approx(SIZE, rel=0.05)
