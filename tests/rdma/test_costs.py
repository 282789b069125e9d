"""What a connection and a message cost, beside stock rsockets. Counts are compared; times are only printed."""
import re

import pytest

LIBRARIES = "shunt", "stock"
# Each is the steps of the end that is counted, those of its peer, and how many messages the first sends or receives.
# Where an end waits, its peer pauses for long enough that it sleeps, so that the count does not hang on a race.
WORK = {
    "round-trip": ("ping,64,100", "pong,64,100,15", 100),
    "send-64": ("send,64,400,3", "receive,64,400", 400),
    "receive-64": ("receive,64,200", "send,64,200,15", 200),
    "send-64k": ("send,65536,20,100", "receive,65536,20", 20),
}
# Credit, probes and batches of receives fall at other moments for the two, so a count may be higher by this much.
EDGE = 4
# The calls that the actor makes for its own pauses and timing.
NOT_COUNTED = "trace=!clock_nanosleep,clock_gettime"


def measure(pair, library, own_steps, peer_steps):
    pair.serve(f"accept pong,64,2 {peer_steps} drain", library=library)
    trace = f"/tmp/shunt-trace-{pair.port}"
    client = pair.dial(f"ping,64,2 counts {own_steps} counts close", library=library,
                       under=["strace", "-f", "-qq", "-e", NOT_COUNTED, "-o", trace]).finish()
    assert client.paths == (["rdma"] if library == "shunt" else [])
    assert client.steps(own_steps.split(",")[0])[-1].result > 0
    during = pair.client_host.run(f"cat {trace}; rm {trace}").split(r'\"counts\"')[1]
    calls = [call for call in re.findall(r"(?m)^\d+ +(\w+\(\w*)", during) if call != "write(1"]
    sends, receives, completions = map(int, client.steps("counts")[1].text.split())
    assert completions > 0, "the device's calls were not counted"
    return {"work requests": sends + receives, "completions": completions, "system calls": len(calls)}


@pytest.mark.parametrize("work", [pytest.param(name, marks=[pytest.mark.short] * (name == "round-trip"))
                                  for name in WORK])
def test_a_message_costs_no_more(pair, report, work):
    own_steps, peer_steps, messages = WORK[work]
    ours, stock = (measure(pair, library, own_steps, peer_steps) for library in LIBRARIES)
    for what in ours:
        report(f"{work}, {what} each: shunt {ours[what] / messages:.2f}, stock {stock[what] / messages:.2f}")
    assert all(ours[what] <= stock[what] + EDGE for what in ours), (ours, stock)


@pytest.mark.short
def test_a_connection_pins_no_more(pair, report):
    pinned = {}
    for library in LIBRARIES:
        server = pair.serve("accept pong,64,1 pinned drain", library=library)
        client = pair.dial("ping,64,1 pinned close", library=library)
        pinned[library] = [end.step("pinned").result for end in (client, server)]
    report(f"pinned KiB, client and server: shunt {pinned['shunt']}, stock {pinned['stock']}")
    assert all(0 < ours <= stock for ours, stock in zip(pinned["shunt"], pinned["stock"]))


@pytest.mark.parametrize("flags", ["-S 64 -C 1 -I 300", "-S 64 -C 1000", "-S 65536 -C 30"])
def test_times_side_by_side(pair, report, flags):
    times = {library: [] for library in LIBRARIES}
    for library in LIBRARIES * 2:
        times[library].append(float(pair.run_tool("rstream", f"-T b {flags}", library, library).output.split()[-1]))
    report(f"rstream -T b {flags}, best usec/xfer of 2: shunt {min(times['shunt'])}, stock {min(times['stock'])}")
