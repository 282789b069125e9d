"""Stock socat is killed or stopped ahead of its reader, which must still get all that TCP would deliver."""
import contextlib
import fcntl
import os
import select
import shutil
import signal
import termios

import pytest

from processes import RUN_LIMIT_S, await_condition, await_listener
from workloads.host import LOOPBACK, SEARCH_PATH

pytestmark = pytest.mark.skipif(not shutil.which("socat", path=SEARCH_PATH), reason="socat is missing")

PORT = 7000
RUNS_MAX, BATCHES_MAX, BATCH = 10, 500, 100
TAIL = b"".join(b"tail %025d\n" % number for number in range(1000))
SOCAT = ["socat", "-d", "-u", f"TCP:{LOOPBACK}:{PORT}", "-"]  # -d makes it tell of a reset
NODE = ["node", "-e", f"require('net').connect({PORT}, '{LOOPBACK}').pipe(process.stdout)"]
# bash reads the tail's first line itself, and leaves the rest to a program that cannot see shared memory.
BASH_THEN_CAT = ["bash", "-c", f"""exec 3</dev/tcp/{LOOPBACK}/{PORT}
                 while read -r -u 3 line; do echo "$line"; [[ $line = tail* ]] && exec cat <&3; done"""]


def fifo(host, name):
    path = host.folder / name
    path.unlink(missing_ok=True)
    os.mkfifo(path)
    path.chmod(0o666)
    return open(path, "r+b", buffering=0)


def take(pipe, size):
    taken = b""
    while len(taken) < size and select.select([pipe], [], [], RUN_LIMIT_S)[0]:
        taken += pipe.read(size - len(taken))
    return taken


def is_empty(pipe):
    return not any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))


def send_and_await(process, number):
    process.child.send_signal(number)
    os.waitid(os.P_PID, process.child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def make_busy(runner, source, sink):
    """Passes lines one at a time, under shunt until a whole batch has left TCP."""
    for _ in range(BATCHES_MAX):
        before = runner.host.tcp_bytes()
        for number in range(BATCH):
            line = b"%d\n" % number
            source.write(line)
            assert take(sink, len(line)) == line
        if not runner.launcher or runner.host.tcp_bytes() == before:
            return
    pytest.fail("the connection did not leave TCP")


def read_after(runner, sender_signal, reading):
    """Gives how many bytes of the tail the kernel had carried when the sender got the signal."""
    host = runner.host
    with contextlib.ExitStack() as stack:
        source, sink = (stack.enter_context(fifo(host, name)) for name in ("source", "sink"))
        sender = stack.enter_context(
            runner.start("socat", "-u", "OPEN:source", f"TCP-LISTEN:{PORT},bind={LOOPBACK},reuseaddr,nodelay"))
        await_listener(sender, PORT, host.namespace_pid)
        reader = stack.enter_context(runner.start("sh", "-c", 'exec "$@" >sink', "sh", *reading))
        make_busy(runner, source, sink)

        send_and_await(reader, signal.SIGSTOP)
        before = host.tcp_bytes()
        # socat takes the last byte only once it has sent the tail. That byte itself may or may not be sent.
        for piece in TAIL, b"\n":
            source.write(piece)
            await_condition(lambda: is_empty(source), sender, "take its input")
        send_and_await(sender, sender_signal)
        on_tcp = host.tcp_bytes() - before

        reader.child.send_signal(signal.SIGCONT)
        is_same = take(sink, len(TAIL)) == TAIL
        assert is_same, reader.output()
        sender.child.kill()
        assert reader.finish() == ""
        assert is_empty(sink) or sink.read(len(TAIL)) == b"\n"
        return on_tcp


@pytest.mark.parametrize("sender_signal, reading", [
    pytest.param(signal.SIGKILL, SOCAT, id="killed-socat"),
    pytest.param(signal.SIGKILL, NODE, id="killed-node"),
    pytest.param(signal.SIGKILL, BASH_THEN_CAT, id="killed-bash-then-cat"),
    pytest.param(signal.SIGSTOP, SOCAT, id="stopped-socat"),
    pytest.param(signal.SIGSTOP, NODE, id="stopped-node"),
])
def test_the_reader_gets_every_byte_and_a_clean_end(runner, sender_signal, reading):
    if not runner.launcher:
        assert read_after(runner, sender_signal, reading) >= len(TAIL)
        return
    # A sender that is left running for 100 ms puts unread bytes back on TCP. Such a run is in doubt, and is repeated.
    assert any(read_after(runner, sender_signal, reading) < len(TAIL) // 2 for _ in range(RUNS_MAX))
