"""rdma-core's own tests pass on shunt0 wherever they pass on Soft-RoCE."""
from commands import succeed
from pyverbs_suite import ON_SOFT_ROCE, passed, unpack

PASSES_MIN = 115
NEEDS_ETHERNET = {"test_addr.AHTest.test_create_ah_roce"}


def test_suite(prefix, hosts, tmp_path, capsys):
    own_sysfs = ["unshare", "--mount", "sh", "-c", 'mount -t sysfs sysfs /sys && exec "$@"', "-"]
    command = [prefix / "bin" / "shunt", "run", "--verbs", *unpack(tmp_path), "shunt0"]
    output = succeed(*hosts[0].enter, *own_sysfs, *command).stderr
    passes = passed(output)
    with capsys.disabled():
        print(f"\n{len(passes)} of rdma-core's tests pass")
    assert set(ON_SOFT_ROCE.read_text().split()) - passes == NEEDS_ETHERNET
    assert len(passes) >= PASSES_MIN
