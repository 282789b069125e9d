"""The top level of the command: help, version and unknown commands."""
import re
import subprocess

import pytest

from driving import LIMIT_S, run


def test_version(shunt):
    done = run(shunt, "--version")
    assert done.returncode == 0
    assert re.fullmatch(r"shunt \d+\.\d+\.\d+\n", done.stdout)


@pytest.fixture(scope="module")
def commands(shunt):
    """The commands that --help lists, so that a new command is held to the same rules."""
    names = re.findall(r"^  (\S+)", run(shunt, "--help").stdout.split("Commands:\n")[1].split("\n\n")[0], re.M)
    assert {"run", "bench"} <= set(names)
    return names


def test_every_help_fits_a_screen_and_has_an_example_but_no_colour(shunt, commands, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for command in [[], *([name] for name in commands)]:
        done = run(shunt, *command, "--help", env={"TERM": "xterm-256color"})
        lines = done.stdout.splitlines()
        assert (done.returncode, done.stderr) == (0, ""), command
        assert len(lines) <= 24 and max(len(line.expandtabs()) for line in lines) <= 80, command
        assert re.search(r"^Examples?:\n  " + " ".join(["shunt", *command]), done.stdout, re.M), command
        assert "\x1b" not in done.stdout, command


def test_every_command_and_its_flags_get_the_nearest(shunt, commands):
    for name in commands:
        advice = f"did you mean '{name}'?" if len(name) > 2 else "choose from"  # too short to guess at
        assert advice in run(shunt, name[1] + name[0] + name[2:]).stderr
        assert "did you mean '--help'?" in run(shunt, name, "--hlep").stderr


@pytest.mark.parametrize("command", ["run", "bench", "stat"])
def test_help_names_every_flag(shunt, command):
    flags = set(run(shunt, command, "--nonsense").stderr.split("choose from ")[1].strip().split(", "))
    fullest = "--help-all" if "--help-all" in flags else "--help"
    assert flags - {"--help"} <= set(re.findall(r"--[a-z-]+", run(shunt, command, fullest).stdout))


def test_no_command_shows_the_usage(shunt):
    done = run(shunt)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Usage:" in done.stderr


def test_wrong_command_is_named_as_plain_text(shunt):
    done = run(shunt, "bnech\x1b[2J")
    assert done.returncode == 2
    assert "'bnech?[2J'" in done.stderr and "run, bench" in done.stderr


@pytest.mark.parametrize("command", [["run", "true"], ["bench"]])
@pytest.mark.parametrize("name, value, allowed", [("SHUNT_PATH", "udp", "shm, rdma, tcp"),
                                                  ("SHUNT_SPIN", "-1", "0 to")])
def test_wrong_setting_is_named(shunt, command, name, value, allowed):
    done = run(shunt, *command, env={name: value})
    assert done.returncode == 2
    assert f"{name}='{value}'" in done.stderr and allowed in done.stderr


def test_lost_output_is_a_failure(shunt):
    with open("/dev/full", "w") as full:
        assert subprocess.run([shunt, "--version"], stdout=full, timeout=LIMIT_S).returncode == 1
