"""The files that the HTTP servers serve from the host's folder."""
import pathlib
import random

from workloads.host import Host


def page(host: Host, size: int) -> pathlib.Path:
    """Random bytes, so that any that are lost, repeated or out of order show."""
    path = host.folder / f"page-{size}"
    return path if path.exists() else host.write(path.name, random.Random(size).randbytes(size))
