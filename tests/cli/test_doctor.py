"""shunt doctor's flags, output and exit status, and what it says of the settings."""
import contextlib
import os
import pty
import re
import shutil
import subprocess

import pytest

from doctor_helpers import after, doctor, replaced
from driving import LIMIT_S, run

NO_DEVICE = replaced("/sys/class", {})


def test_host_without_a_device_is_healthy(shunt):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    plain = after(NO_DEVICE, replaced("/sys/fs/cgroup", {}), replaced("/sys/devices/system/cpu", {}))
    report = doctor(shunt, under=plain, status=0)
    report.expect("rdma", "absent", "no RDMA device")
    assert report["paths"] == ["shm", "tcp"] and report["listener"] is None
    assert {found["check"] for found in report["findings"] if found["verdict"] != "ok"} == {"rdma"}
    assert "the kernel counted no segment" in report["preload"]["summary"]


def test_demanded_paths_alone_decide_the_status(shunt):
    report = doctor(shunt, "--path", "shm,rdma", under=after(NO_DEVICE), status=1)
    report.expect("rdma", "failed", "no RDMA device")
    report = doctor(shunt, "--path", "tcp", env={"SHUNT_PAHT": "shm"}, status=0)
    assert report["settings"]["verdict"] == "warning" and report["demanded"] == ["tcp"]


def test_path_that_is_turned_off_is_a_fault_only_if_demanded(shunt):
    report = doctor(shunt, env={"SHUNT_PATH": "tcp"})
    report.expect("shm", "absent", "SHUNT_PATH", "add shm")
    report.expect("preload", "skipped")
    assert report["paths"] == ["tcp"]
    doctor(shunt, "--path", "shm", env={"SHUNT_PATH": "tcp"}, status=1).expect("shm", "failed", "SHUNT_PATH", "add shm")


def test_having_no_path_is_a_fault(shunt):
    assert doctor(shunt, under=after(NO_DEVICE), env={"SHUNT_PATH": "rdma"}, status=1)["paths"] == []


def test_every_wrong_setting_is_named_and_the_rest_is_examined(shunt):
    report = doctor(shunt, "--path", "shm", env={"SHUNT_PATH": "udp", "SHUNT_SPIN": "\x1b[2J\udcff"}, status=1)
    report.expect("settings", "failed", "SHUNT_PATH='udp'", "SHUNT_PATH, SHUNT_SPIN")
    assert "SHUNT_SPIN='?[2J?'" in report["settings"]["cause"]
    report.expect("shm", "ok")


def test_mistyped_setting(shunt):
    report = doctor(shunt, env={"SHUNT_PAT\x1b": "shm"})
    report.expect("settings", "warning", "SHUNT_PAT?", "mean 'SHUNT_PATH'")


def test_places_that_cannot_be_written(shunt, tmp_path):
    report = doctor(shunt, under=after(f"mount -t tmpfs -o ro none {tmp_path}"), env={"SHUNT_DIR": str(tmp_path)})
    report.expect("settings", "warning", "SHUNT_DIR", "can write")
    report = doctor(shunt, env={"SHUNT_LOG": f"info:{tmp_path}/missing/log"})
    report.expect("settings", "warning", "SHUNT_LOG", "can write")


def test_missing_preload_library(build_dir, tmp_path):
    for part in "bin", "libexec", "lib":
        shutil.copytree(build_dir / part, tmp_path / part, symlinks=True, ignore=shutil.ignore_patterns("*preload*"))
    doctor(tmp_path / "bin" / "shunt", status=1).expect("preload", "failed", "libshunt-preload", "install")


@pytest.mark.parametrize("words, named", [(["--pth", "shm"], "--path"), (["--path", "rmda"], "'rdma'"),
                                          (["--port", "7"], "host"), (["127.0.0.1", "-p", "65536"], "65535"),
                                          (["--timeout", "0"], "--timeout"), (["::1", "\udcff\""], "'?\"'")])
def test_wrong_flag_still_gives_json(shunt, words, named):
    report = doctor(shunt, *words, status=2)
    assert named in report["error"] and report["findings"] == []


def test_text_has_the_cause_and_the_remedy(shunt):
    done = run(shunt, "doctor", env={"SHUNT_SPIN": "\x1b[2J", "TERM": "xterm"})
    assert done.returncode == 1 and "\x1b" not in done.stdout
    assert re.search(r"(?s)^failed +settings .* cause: +SHUNT_SPIN='\?\[2J'.* remedy: correct or unset", done.stdout)
    assert done.stdout.splitlines()[-1].startswith("Not healthy. Paths that work: shm,")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_on_a_terminal(shunt, no_color):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([shunt, "doctor"], stdout=theirs,
                          env={**os.environ, "TERM": "xterm", "NO_COLOR": no_color}) as process:
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):
                shown += piece
        process.wait(LIMIT_S)
    assert b"settings" in shown and (b"\x1b[" in shown) == (not no_color)
