"""iWARP shares TCP's ports, so it is used only after a hello, and nothing waits for it under a lock."""
import errno
import json
import os
import re
import subprocess

import pytest

ADDRESS, PORT = "192.0.2.1", 7000
CONNECT = f"connect,{ADDRESS},{PORT}"
# The actor's steps are those of tests/rdma/actor.c.
PRELUDE = """set -e
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
await() { until grep -qs "$1" "$2"; do ((SECONDS < 30)); sleep 0.01; done; }
"""


@pytest.fixture
def run(build_dir, tmp_path):
    """A function that runs a script on a host with the mock device, and gives the text of each file that it wrote."""
    actor = build_dir / "tests" / "rdma" / "test-rdma-actor"

    def run_script(script, paths="rdma"):
        settings = {"SHUNT_LOG": "info", "SHUNT_PATH": paths, "ACTOR": str(actor),
                    "SHUNT": str(build_dir / "bin" / "shunt")}
        command = [build_dir / "tests" / "mock_device" / "test-mock-device", "--iwarp", "bash", "-c", PRELUDE + script]
        status = subprocess.run(command, cwd=tmp_path, env={**os.environ, **settings}, timeout=60).returncode
        if status == 77:
            pytest.skip("needs mount and network namespaces")
        files = {path.name: path.read_text() for path in tmp_path.iterdir()}
        assert status == 0, files
        return files
    return run_script


def step(output, name):
    return next(found for found in map(json.loads, re.findall(r"(?m)^\{.*\}$", output)) if found["name"] == name)


@pytest.mark.parametrize("bound", ["0.0.0.0", ADDRESS])
def test_hello_leads_to_a_reserved_port(run, bound):
    files = run(f"""$ACTOR listen,{bound},{PORT} accept pong,64,1 sleep,60000 &>server & await listen server
        $ACTOR {CONNECT} path ping,64,1 &>client
        ss -Htln >listeners""")
    assert (step(files["client"], "path")["text"], step(files["client"], "ping")["result"]) == ("rdma", 1)
    assert "stock rsockets cannot reach this listener" in files["server"]
    # The mock device takes a TCP port as a real one does. Its own choices are below the kernel's.
    ports = sorted(map(int, re.findall(rf"{re.escape(bound)}:(\d+)", files["listeners"])))
    assert len(ports) == 2 and ports[0] == PORT and ports[1] >= 32768


def test_no_request_without_a_hello(run):
    """The gate never opens, so a request would end only by its time-out."""
    client = run(f"MOCK_DEVICE_CONNECT_GATE=never $ACTOR {CONNECT} &>client")["client"]
    assert step(client, "connect")["error"] == errno.ECONNREFUSED
    assert "a stock rsocket is not tried over iWARP" in client


@pytest.mark.parametrize("bound", ["0.0.0.0", ADDRESS])
def test_plain_sockets_stay_on_tcp(run, bound):
    program = (f"import socket; listener = socket.create_server(('{bound}', {PORT}));"
               f"socket.create_connection(('{ADDRESS}', {PORT})).send(b'x'); print(listener.accept()[0].recv(99))")
    output = run(f'$SHUNT run --rdma-peers 192.0.2.0/24 /usr/bin/python3 -S -c "{program}" &>out', "rdma,tcp")["out"]
    assert re.search("by TCP alone .*would use iWARP", output) and "b'x'" in output


def test_blocked_connect_holds_up_nothing(run):
    """The try is given up while rdma_connect blocks. The mock aborts if the id is destroyed before its answer."""
    files = run(f"""$ACTOR listen,0.0.0.0,{PORT} accept pong,64,1 sleep,60000 &>server & await listen server
        MOCK_DEVICE_CONNECT_GATE=gate $ACTOR {CONNECT} reason ping,64,1 sleep,60000 &>client & await ping client
        count() {{ ls /proc/$!/fd | wc -l; }}
        before=$(count)
        touch gate
        until (($(count) < before)); do ((SECONDS < 30)); sleep 0.01; done
        kill -0 $!; grep State /proc/$!/status >state""", "rdma,tcp")
    assert "did not answer in time" in step(files["client"], "reason")["text"]
    assert step(files["client"], "ping")["result"] == 1
    assert "zombie" not in files["state"] and "mock device" not in files["client"]
