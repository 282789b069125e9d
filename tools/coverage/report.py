"""Line coverage by folder, and the list of untested lines."""
import json
import os
import subprocess
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

from measure import ROOT

# Code that needs an RDMA device. `make test-rdma` runs it on other hosts, which cannot share our counters.
NEEDS_DEVICE = ("src/paths/rdma/*", "src/core/plain_rdma/*", "src/core/datagram/by_device.c", "src/setup/*_rdma.c",
                "src/setup/accept_handoff.c", "src/cli/doctor/fabric.c")

Lines = dict[int, bool]  # by number: whether it ran


def run_gcovr(folder: Path, out: Path) -> dict[str, Lines]:
    out.mkdir(exist_ok=True)
    # A process that is killed between two counters can leave a derived count of -1, which gcovr cannot parse.
    subprocess.run(["gcovr", "--root", ROOT, "--filter", f"{ROOT}/src/", "-j", str(os.cpu_count()),
                    "--gcov-ignore-parse-errors", "--json", out / "lines.json", "--html-details", out / "index.html",
                    "--no-html-details-syntax-highlighting", folder / "src"], check=True, cwd=folder)
    files = json.loads((out / "lines.json").read_text())["files"]
    return {file["file"]: {line["line_number"]: line["count"] > 0 for line in file["lines"]
                           if not line.get("gcovr/noncode")} for file in files}


def needs_device(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in NEEDS_DEVICE)


def row(title: str, lines: list[bool]) -> str:
    return f"{title:<28}{len(lines):>7}{lines.count(False):>10}{sum(lines) / max(len(lines), 1):>9.1%}"


def table(title: str, files: dict[str, Lines]) -> list[str]:
    folders: dict[str, list[bool]] = defaultdict(list)
    for name, lines in files.items():
        folders["/".join(Path(name).parent.parts[:3])] += lines.values()
    return [f"{title:<28}{'lines':>7}{'untested':>10}{'covered':>9}",
            *(row(folder, lines) for folder, lines in sorted(folders.items())),
            row("total", [ran for lines in folders.values() for ran in lines]), ""]


def summary(files: dict[str, Lines]) -> str:
    return "\n".join([*table("with no device", {name: files[name] for name in files if not needs_device(name)}),
                      *table("needs an RDMA device", {name: files[name] for name in files if needs_device(name)}),
                      row("all of src/", [ran for lines in files.values() for ran in lines.values()])])


def untested(files: dict[str, Lines]) -> str:
    """In the form of a compiler's messages, which editors can follow."""
    found = []
    for name in sorted(files, key=lambda name: (needs_device(name), name)):
        text = (ROOT / name).read_text().splitlines()
        found += [f"{name}:{number}: {text[number - 1].strip()}\n"
                  for number, ran in sorted(files[name].items()) if not ran]
    return "".join(found)
