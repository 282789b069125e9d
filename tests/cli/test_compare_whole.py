"""tools/compare: whole groups, once each. It refuses a run whose bytes stay on TCP, and on a busy host they rightly do,
since a reader that cannot keep up returns there. So no other test runs beside these."""
import json
import pathlib
import re
import subprocess
import sys

import pytest

pytestmark = [pytest.mark.full, pytest.mark.alone]

TOOL = pathlib.Path(__file__).resolve().parents[2] / "tools" / "compare"


def report_of(build_dir, groups, *arguments):
    done = subprocess.run([sys.executable, "-B", TOOL, "--build", build_dir, "--only", groups, "--rounds", "1",
                           *arguments], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def test_every_cliff_and_load_can_be_measured(build_dir, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(TOOL)
    comparisons = __import__("comparisons")
    report = report_of(build_dir, "cliffs,cpu", "--scale", "0.1", "--json", tmp_path / "runs")
    results = json.loads((tmp_path / "runs").read_text())["results"]
    assert [each["name"] for each in results] == [each.name for each in comparisons.CLIFFS + comparisons.CPU]
    assert len(re.findall(r"target .*: (met|MISSED)", report)) == len(results)


def test_every_program_can_be_measured(build_dir):
    report = report_of(build_dir, "programs", "--scale", "0.2")
    assert "Redis GET, 50 clients" in report and "Open MPI" in report and "UCX" not in report
