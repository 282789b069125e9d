"""rdma-core's own tests, which Debian ships with python3-pyverbs.

pyverbs-on-soft-roce.txt names those that pass on Soft-RoCE (Linux 6.12, rdma-core 44).
"""
import gzip
import pathlib
import re

SHIPPED = pathlib.Path("/usr/share/doc/rdma-core/tests")
ON_SOFT_ROCE = pathlib.Path(__file__).with_name("pyverbs-on-soft-roce.txt")


def unpack(folder):
    """Gives the command that runs the suite, less the name of the device."""
    tests = folder / "tests"
    tests.mkdir(parents=True, exist_ok=True)
    for file in SHIPPED.glob("*.py*"):
        text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        (tests / file.name.removesuffix(".gz")).write_bytes(text)
    return ["/usr/bin/python3", "-B", tests / "run_tests.py", "-v", "--dev"]


def passed(output):
    reports = re.split(r"(?m)^test_\w+ \(tests\.([\w.]+)\)", output.split("\n" + "=" * 70)[0])
    return {name for name, report in zip(reports[1::2], reports[2::2]) if re.search(r"(?m)(\.\.\. |^)ok$", report)}
