"""What a 64-byte message costs in the steady state, as callgrind counts it. No figure depends on the host's load."""
import collections
import json
import os
import platform
import re
import subprocess

import pytest

Cost = collections.namedtuple("Cost", "instructions atomics system_calls")

# For one call, with the test's own loop of about 16 instructions. A loop is a send, an epoll_wait, a receive and an
# epoll_ctl. A short-lived connection is both ends' calls from socket to close, all on TCP.
# The instructions are a twentieth above what they were when set: lower them with each gain.
BUDGETS = {
    "rsocket": {"send": Cost(184, 0.1, 0), "receive": Cost(155, 0.1, 0), "empty": Cost(138, 0.1, 0),
                "loop": Cost(1008, 11.1, 0)},
    "endpoint": {"send": Cost(185, 0.1, 0), "receive": Cost(196, 0.1, 0), "empty": Cost(101, 0.1, 0)},
    "cci": {"send": Cost(208, 0.1, 0), "receive": Cost(251, 0.1, 0), "empty": Cost(123, 0.1, 0)},
    "preload": {"send": Cost(375, 4.1, 0), "receive": Cost(843, 8.1, 0), "empty": Cost(605, 6.1, 0),
                "loop": Cost(1467, 15.1, 0.02)},
    "short_lived": {"connection": Cost(3824, 71.1, 11)},
}


def read_dump(text):
    """The step's name and the cost of one call, or None for a dump that no step asked for."""
    step = re.search(r"Client Request: (\w+) x(\d+)", text)
    if not step:
        return None
    names, totals = (re.search(rf"^{line}: (.*)", text, re.M)[1].split() for line in ("events", "totals"))
    counts = dict(zip(names, map(int, totals)))
    return step[1], Cost(*(counts.get(name, 0) / int(step[2]) for name in ("Ir", "Ge", "sysCount")))


@pytest.fixture(scope="module", params=BUDGETS)
def measured(request, build_dir, tmp_path_factory):
    """A face, and the least of each cost for each step: the service thread may disturb a batch."""
    face, folder = request.param, tmp_path_factory.mktemp("dumps")
    environment = {**os.environ, "SHUNT_EAGER": "0" if face == "short_lived" else "1", "SHUNT_TEST_PATIENCE": "5",
                   "SHUNT_TEST_PATH": "preload" if face in ("preload", "short_lived") else "shm"}
    subprocess.run(["valgrind", "--quiet", "--tool=callgrind", "--collect-atstart=no", "--collect-bus=yes",
                    "--collect-systime=yes", f"--callgrind-out-file={folder}/%p",
                    build_dir / "tests" / "costs" / f"test-costs-{face}"], env=environment, check=True, timeout=280)
    batches = collections.defaultdict(list)
    for step, cost in filter(None, (read_dump(dump.read_text()) for dump in folder.iterdir())):
        batches[step].append(cost)
    assert batches.keys() == BUDGETS[face].keys()
    costs = {step: Cost(*map(min, zip(*costs))) for step, costs in batches.items()}
    print(face, costs)
    return face, costs


def over_budget(measured, kind):
    face, costs = measured
    return {step: getattr(cost, kind) for step, cost in costs.items()
            if getattr(cost, kind) > getattr(BUDGETS[face][step], kind)}


def is_the_reference_build(build_dir):
    commands = json.loads((build_dir / "compile_commands.json").read_text())
    words = next(entry["command"] for entry in commands if entry["file"].endswith("shm/fast_path.c")).split()
    compiler = "".join(path.read_text() for path in build_dir.glob("CMakeFiles/*/CMakeCCompiler.cmake"))
    return (platform.machine() == "x86_64" and 'COMPILER_VERSION "12.' in compiler
            and {"-O2", "-flto"} <= set(words) and "--coverage" not in words)


def test_system_calls(measured):
    assert over_budget(measured, "system_calls") == {}


@pytest.mark.parametrize("kind", ["instructions", "atomics"])
def test_instructions(measured, build_dir, kind):
    if not is_the_reference_build(build_dir):
        pytest.skip("the budgets are for GCC 12 on x86-64, with the default flags")
    assert all(cost.instructions > 20 for cost in measured[1].values())
    assert over_budget(measured, kind) == {}
