"""What a person sees of shunt stat, in a terminal that tmux provides."""
import contextlib
import re
import shlex

import pytest

from driving import run, wait_until
from stat_helpers import entry, exchange, forged, head, only, pair

COLOURED = re.compile(r"\x1b\[[0-9;]*3[1-7]m")
SLOTS = [head(), entry(port=1001, sent=5), entry(port=1002, sent=3 << 20), entry(port=1003, sent=2048, path=2)]


class Terminal:
    def __init__(self, folder):
        self.socket = folder / "tmux"

    def tmux(self, *arguments):
        done = run("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout

    def shows(self, pattern):
        return wait_until(lambda: re.search(pattern, self.tmux("capture-pane", "-p"), re.DOTALL))

    def is_coloured(self):
        return bool(COLOURED.search(self.tmux("capture-pane", "-p", "-e")))


@contextlib.contextmanager
def terminal(folder, *command, width=160):
    opened = Terminal(folder)
    script = shlex.join(["env", "-u", "NO_COLOR", "LC_ALL=C.UTF-8", *map(str, command)]) + "; echo status $?; read end"
    opened.tmux("new-session", "-d", "-x", width, "-y", 24, "sh", "-c", script)
    try:
        yield opened
    finally:
        opened.tmux("kill-server")


def test_the_table_is_aligned_sorted_and_plain_in_a_pipe(shunt):
    with forged(shunt, *SLOTS) as forger:
        titles, *lines = run(shunt, "stat", "--sort", "sent", *only(forger), env={"TERM": "xterm"}).stdout.splitlines()
    assert titles.split() == "PID PROCESS FACE LOCAL PEER PATH SENT RECEIVED MESSAGES SLEEPS REASON".split()
    assert [re.split("  +", line.strip())[5:10] for line in lines] == [
        ["shm", "3.00 MiB", "4 B", "7", "9"], ["tcp", "2.00 KiB", "4 B", "7", "9"], ["shm", "5 B", "4 B", "7", "9"]]
    assert {line.index("forged") for line in lines} == {titles.index("REASON")}


@pytest.mark.parametrize("view", [[], ["--watch"]], ids=["table", "watch"])
@pytest.mark.parametrize("setting, is_coloured", [("NO_COLOR=", True), ("NO_COLOR=1", False)])
def test_colour_obeys_no_color(shunt, tmp_path, view, setting, is_coloured):
    with forged(shunt, *SLOTS) as forger, terminal(tmp_path, setting, shunt, "stat", *view, *only(forger)) as screen:
        screen.shows(":1003")
        assert screen.is_coloured() == is_coloured


def test_watch_sorts_resizes_and_quits(shunt, tmp_path):
    with forged(shunt, *SLOTS) as forger, terminal(tmp_path, shunt, "stat", "--watch", *only(forger)) as screen:
        screen.shows(r"2 shm, 0 rdma, 1 tcp.*\*SENT/s.*REASON")
        screen.tmux("send-keys", "t")
        screen.shows("totals by sent.*3.00 MiB.*2.00 KiB.* 5 B")
        screen.tmux("send-keys", "r")
        screen.shows("reversed.* 5 B.*2.00 KiB.*3.00 MiB")
        screen.tmux("send-keys", "<", "Down")
        screen.shows(r"\*PATH.* tcp .* shm .* shm .*:1001 is on shm:\nforged")
        screen.tmux("resize-window", "-x", 5, "-y", 2)
        screen.tmux("resize-window", "-x", 60, "-y", 7)
        screen.tmux("send-keys", "End")
        screen.shows(r"SENT +RECEIVED\n[^\n]* 5 B[^\n]*\n[^\n]*3.00 MiB[^\n]*\n[^\n]*:1002 is on shm:\nforged\nq quit")
        screen.tmux("send-keys", "q")
        screen.shows("status 0")


def test_watch_shows_a_rate_only_while_bytes_move(shunt, tmp_path):
    with pair(shunt, "rsocket") as (client, server, _):
        with terminal(tmp_path, shunt, "stat", "--watch", "--interval", "0.1", *only(client)) as screen:
            def is_moving():
                exchange(client, server, 10)
                return re.search(r" shm +[1-9]", screen.tmux("capture-pane", "-p"))

            wait_until(is_moving)
            screen.shows(r" shm +0 B +0 B +0 ")


def test_watch_needs_a_terminal(shunt):
    done = run(shunt, "stat", "--watch")
    assert (done.returncode, done.stdout) == (1, "")
    assert "needs a terminal" in done.stderr


@pytest.mark.parametrize("kind", ["dumb", "no-such-terminal"])
def test_watch_names_a_terminal_that_it_cannot_draw_on(shunt, tmp_path, kind):
    with terminal(tmp_path, f"TERM={kind}", shunt, "stat", "--watch") as screen:
        assert screen.shows(f"terminal of type '{kind}'.*status 1")


def test_watch_shows_the_totals_of_processes(shunt, tmp_path):
    with pair(shunt, "rsocket") as (client, server, _):
        exchange(client, server, 3)
        with terminal(tmp_path, shunt, "stat", "--watch", "--totals", *only(client)) as screen:
            screen.shows(r"100.0% of their bytes.*shm +1 +0 +300 B +21 B 100.0%")
            screen.tmux("send-keys", "p")
            screen.shows("rsocket")
