"""Runs the shunt command, and speaks the control protocol of its bench."""
import contextlib
import json
import os
import pathlib
import socket
import struct
import subprocess
import threading
import time

LIMIT_S = 60  # for what should happen at once
# Only a backstop: a busy machine stretches a run many times over, and bench gives up on a silent peer by itself.
RUN_LIMIT_S = 900
LOOPBACK = "127.0.0.1"
# Blocking, because spinning ends crawl when other tests hold the CPUs.
BRIEF = ["--size", "64", "--count", "1", "--iterations", "20", "--blocking"]
FAILED, HELLO, HELLO_REPLY, OPEN, SETUP, OPENED, UNAVAILABLE, RUN, RAN, CLOSE, GOODBYE = range(11)
HEADER = struct.Struct("!4sBBH")


def run(*command, env=None, **options):
    return subprocess.run([str(word) for word in command], env={**os.environ, **(env or {})}, timeout=RUN_LIMIT_S,
                          capture_output=True, text=True, **options)


def bench(shunt, *arguments, status=0, **options):
    """Returns the JSON report, having checked that it agrees with the exit status."""
    done = run(shunt, "bench", "--json", *arguments, **options)
    assert done.returncode == status, done.stderr
    report = json.loads(done.stdout)
    assert (report["format"], report["version"], report["ok"]) == ("shunt-bench", 1, status == 0)
    assert done.stderr == (f"shunt bench: {report['error']}\n" if status else "")
    return report


def transports_of(report):
    return [row["transport"] for row in report["results"]]


@contextlib.contextmanager
def started(*command, env=None, **options):
    with subprocess.Popen([str(word) for word in command], env={**os.environ, **(env or {})}, text=True,
                          **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def listening(shunt, *arguments, address=LOOPBACK, env=None):
    """Gives the port of a listener, which must still be serving at the end and then stop cleanly."""
    with started(shunt, "bench", "--listen", "--bind", address, "--port", 0, *arguments, env=env) as listener:
        yield int(listener.stdout.readline().split()[-1])
        assert listener.poll() is None
        listener.terminate()
        assert listener.wait(LIMIT_S) == 0


def wait_until(condition):
    deadline = time.monotonic() + LIMIT_S
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def living_in_session(session):
    pids = []
    for stat in pathlib.Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, its_session = stat.read_text().rpartition(")")[2].split()[:4]
            if int(its_session) == session and state != "Z":
                pids.append(int(stat.parent.name))
    return pids


def cpu_ticks(pid):
    """A process's CPU time. It grows only during a measurement, which nothing else shows from outside."""
    user, system = pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return int(user) + int(system)


def connect(port):
    return socket.create_connection((LOOPBACK, port), LIMIT_S)


def frame(kind, payload=b"", version=1):
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return HEADER.pack(b"SHNB", version, kind, len(payload)) + payload


def read_frame(reader):
    """Gives (type, payload), or None at the end."""
    header = reader.read(HEADER.size)
    if not header:
        return None
    _, _, kind, length = HEADER.unpack(header)
    return kind, reader.read(length)


def hello(server_cpu=-1, **changes):
    options = dict(size=None, count=None, iterations=None, repeats=1, buffer_size=None, inline_size=64, keepalive=None,
                   tos=0, rate=None, connections=1)
    options.update(dict.fromkeys("all_sizes sockets async blocking nonblocking fork resolve verify".split(), False))
    return frame(HELLO, dict(options={**options, **changes}, host_id="", client_cpu=-1, server_cpu=server_cpu))


def serve_once(handle):
    """Hands the first connection to a new loopback port to `handle`, in a thread. Returns the port."""
    listener = socket.create_server((LOOPBACK, 0))
    listener.settimeout(LIMIT_S)

    def serve():
        with contextlib.suppress(OSError), listener, listener.accept()[0] as connection:
            handle(connection)

    port = listener.getsockname()[1]
    threading.Thread(target=serve, daemon=True).start()
    return port
