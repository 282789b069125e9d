"""The oldest kernel that shunt supports, and one that is older still."""
import json
import os
import pathlib
import subprocess
import sys

import pytest

AS_OLDEST = [sys.executable, pathlib.Path(__file__).with_name("old_kernel.py")]
AS_TOO_OLD = ["setarch", "--uname-2.6"]

WITHDRAWN_EVENT = """
import ctypes, select, socket, struct, sys
verbs = ctypes.CDLL(sys.argv[1])
verbs.rdma_create_event_channel.restype = ctypes.POINTER(ctypes.c_int)
channel, cm_id, port_space = verbs.rdma_create_event_channel(), ctypes.c_void_p(), 0x106
assert verbs.rdma_create_id(channel, ctypes.byref(cm_id), None, port_space) == 0
loopback = struct.pack("HH4s8x", socket.AF_INET, 1, socket.inet_aton("127.0.0.1"))
assert verbs.rdma_resolve_addr(cm_id, None, loopback, 1000) == 0
assert select.select([channel[0]], [], [], 30)[0]
assert verbs.rdma_destroy_id(cm_id) == 0
assert not select.select([channel[0]], [], [], 0)[0], "readable with no event"
"""


def run(*command, **environment):
    return subprocess.run(command, capture_output=True, text=True, timeout=900, env={**os.environ, **environment})


def expect_success(*command, **environment):
    done = run(*command, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def findings(shunt, under):
    return {found["check"]: found for found in json.loads(run(*under, shunt, "doctor", "--json").stdout)["findings"]}


def test_filter_refuses_a_newer_call():
    assert "[Errno 38]" in run(*AS_OLDEST, sys.executable, "-c", "import os; os.pidfd_open(os.getpid())").stderr


def test_oldest_has_every_path_of_this_one(shunt):
    now, then = findings(shunt, []), findings(shunt, AS_OLDEST)
    for check in "kernel", "shm", "tcp", "preload":
        assert then[check]["verdict"] == "ok", then[check]
    assert then["one-sided"]["verdict"] == now["one-sided"]["verdict"]


def test_withdrawn_event_leaves_its_channel_quiet(build_dir):
    expect_success(*AS_OLDEST, sys.executable, "-c", WITHDRAWN_EVENT, build_dir / "lib" / "libshunt-verbs.so.0",
                   SHUNT_PATH="shm")


@pytest.mark.parametrize("program, path", [
    ("unit/test-unit-dead_tasks", "shm"),
    pytest.param("preload/test-preload-endings-preload", "preload", marks=pytest.mark.full),
    pytest.param("preload/test-preload-flow-preload", "preload", marks=pytest.mark.full),
    pytest.param("preload/test-preload-kills-preload", "preload", marks=pytest.mark.full),
    pytest.param("stream/test-stream-death", "shm", marks=pytest.mark.full),
    pytest.param("endpoint/test-endpoint-regions", "shm", marks=pytest.mark.full),
])
def test_suite_on_oldest(build_dir, program, path):
    expect_success(*AS_OLDEST, build_dir / "tests" / program, SHUNT_TEST_PATH=path, SHUNT_EAGER="1",
                   SHUNT_TEST_FULL="0")


def test_too_old_runs_without_the_preload(shunt):
    done = expect_success(*AS_TOO_OLD, shunt, "run", "printenv", "LD_PRELOAD")
    assert "libshunt-rsocket" in done.stdout and "libshunt-preload" not in done.stdout
    assert done.stderr.startswith("shunt run: plain sockets stay on TCP: Linux 2.6.")
    assert done.stderr.endswith(" is older than 4.14\n")


def test_doctor_names_a_kernel_that_is_too_old(shunt):
    found = findings(shunt, AS_TOO_OLD)
    assert (found["kernel"]["verdict"], found["kernel"]["remedy"]) == ("warning", "use Linux 4.14 or later")
    assert (found["preload"]["verdict"], found["shm"]["verdict"]) == ("skipped", "ok")
