"""An installed copy of shunt, and the means to run programs under it."""
import contextlib
import pathlib
import subprocess
import tempfile

import pytest

from hosts import two_hosts
from rstream import Rstream


@pytest.fixture(scope="session")
def prefix(build_dir):
    """An install that every user can read, which the checkout and pytest's own folders may not be."""
    with tempfile.TemporaryDirectory(prefix="shunt-install-") as name:
        subprocess.run(["cmake", "--install", build_dir, "--prefix", name], check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["chmod", "-R", "a+rX", name], check=True)
        yield pathlib.Path(name)


@pytest.fixture
def rstream(prefix, free_port):
    with contextlib.closing(Rstream(prefix / "bin" / "shunt", free_port)) as runner:
        yield runner


@pytest.fixture
def hosts():
    """A server host and a client host, joined by a link and by nothing else."""
    with two_hosts() as pair:
        yield pair
