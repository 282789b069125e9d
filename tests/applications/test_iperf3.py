"""iperf3: bulk transfer under select, beside a control connection that stays quiet."""
import pytest

from workloads import iperf3

SIZE = 1 << 30


@pytest.mark.parametrize("options", [[], ["--reverse"], ["--parallel", "4"], ["--zerocopy"]], ids=" ".join)
def test_transfer(runner, partly_on_shm, options):
    def transfer(client):
        with iperf3.server(runner):
            traffic = iperf3.transfer(client, SIZE, *options)
        assert traffic.payload == pytest.approx(SIZE, rel=0.05)
        return traffic

    partly_on_shm(transfer, "received" if "--reverse" in options else "sent")
