"""Debian's rcopy copies a file on both paths, as an ordinary user."""
import pathlib
import random
import tempfile

import pytest

PORT = 7427  # rcopy's own


@pytest.fixture
def folder():
    """A folder that the ordinary user can write to."""
    with tempfile.TemporaryDirectory(prefix="shunt-rcopy-") as name:
        pathlib.Path(name).chmod(0o777)
        yield pathlib.Path(name)


# The server listens on every address and writes any path that it is sent, so it gets a host that nothing can reach.
@pytest.mark.parametrize("path", ["shm", "tcp"])
def test_copies_arrive_whole(prefix, programs, lone_host, folder, path):
    command = [*lone_host.enter, prefix / "bin" / "shunt", "run", "--path", path, "rcopy"]
    lone_host.await_listener(programs.start_server(command), PORT)
    for size in 1, 4097, 20_000_001:
        source, copy = folder / f"source-{size}", folder / f"copy-{size}"
        source.write_bytes(random.Random(size).randbytes(size))
        source.chmod(0o644)
        outcome = programs.start_client([*command, source, f"127.0.0.1:{copy}"]).finish()
        assert (outcome.status, outcome.paths) == (0, [path]) and f"{size} bytes in" in outcome.output, outcome
        assert copy.read_bytes() == source.read_bytes()
