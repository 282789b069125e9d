"""The fixtures of tests/programs, and our own programs built where every user can run them."""
import pathlib
import runpy
import sys

import pytest

PROGRAMS = pathlib.Path(__file__).resolve().parent.parent / "programs"
sys.path.append(str(PROGRAMS))
shared = runpy.run_path(str(PROGRAMS / "conftest.py"))
prefix, programs, lone_host, hosts = (shared[name] for name in ("prefix", "programs", "lone_host", "hosts"))


@pytest.fixture(scope="session")
def conformance(prefix):
    from conforming import build_conformance
    return build_conformance(prefix)


@pytest.fixture(scope="session")
def probe_program(prefix):
    from conforming import build_probe
    return build_probe(prefix / "probe")


@pytest.fixture
def with_device(prefix, lone_host):
    """The start of a command that has shunt0, as an ordinary user on a host of its own."""
    return [*lone_host.enter, prefix / "bin" / "shunt", "run", "--verbs"]


@pytest.fixture
def probe(with_device, probe_program):
    from commands import HERE, succeed
    return lambda name, **settings: succeed(*with_device, probe_program, HERE, name, **settings)


@pytest.fixture
def between_hosts(prefix, hosts, programs, tmp_path):
    from commands import TwoHosts
    return TwoHosts(prefix / "bin" / "shunt", hosts, programs, tmp_path / "used")
