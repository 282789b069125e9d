"""An installed copy of shunt, and the means to run programs under it."""
import contextlib
import pathlib
import subprocess
import tempfile

import pytest

from hosts import host_of_an_ordinary_user, two_hosts
from rstream import Rstream
from running import Programs


@pytest.fixture(scope="session")
def prefix(build_dir):
    """An install that every user can read, which the checkout and pytest's own folders may not be."""
    with tempfile.TemporaryDirectory(prefix="shunt-install-") as name:
        subprocess.run(["cmake", "--install", build_dir, "--prefix", name], check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["chmod", "-R", "a+rX", name], check=True)
        yield pathlib.Path(name)


@pytest.fixture
def programs():
    with contextlib.closing(Programs()) as started:
        yield started


@pytest.fixture
def rstream(prefix, programs, free_port):
    return Rstream("rstream", prefix / "bin" / "shunt", programs, free_port)


@pytest.fixture
def riostream(prefix, programs, free_port):
    return Rstream("riostream", prefix / "bin" / "shunt", programs, free_port)


@pytest.fixture
def lone_host():
    """An ordinary user's host, which nothing else can reach."""
    with host_of_an_ordinary_user() as host:
        yield host


@pytest.fixture
def hosts():
    """A server host and a client host, joined by a link and by nothing else."""
    with two_hosts() as pair:
        yield pair
