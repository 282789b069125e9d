"""Completion in bash and zsh, typed at a terminal, from the files that an install holds."""
import os
import pathlib
import pty
import re
import select
import shlex
import subprocess

import pytest

CLI = pathlib.Path(__file__).parents[2] / "src" / "cli"
PATIENCE = 120
# Ctrl-T puts every match on the line, and Ctrl-G prints the line and empties it.
ALL, SHOW = "\x14", "\x07"
SHELLS = {
    "bash": (["bash", "--norc", "--noprofile", "-i"], r"""
        XDG_DATA_DIRS=$PREFIX_FOLDER/share
        . /usr/share/bash-completion/bash_completion
        __load_completion shunt
        bind '"\C-t": insert-completions'
        bind -x '"\C-g": printf "<%s>%s<%s>" line "$READLINE_LINE" end; READLINE_LINE='
    """),
    "zsh": (["zsh", "-f", "-i"], r"""
        fpath=($PREFIX_FOLDER/share/zsh/site-functions $fpath)
        autoload -U compinit && compinit -u -D
        bindkey -e
        zle -C all complete-word _generic
        zstyle ':completion:all:*' completer _all_matches _complete
        zstyle ':completion:all:*' insert true
        bindkey '^T' all
        show() { printf '<%s>%s<%s>' line "$BUFFER" end; BUFFER= }
        zle -N show
        bindkey '^G' show
    """),
}


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", build_dir, "--prefix", folder], check=True, stdout=subprocess.DEVNULL)
    return folder


@pytest.fixture(scope="module", params=SHELLS)
def after_typing(request, prefix, tmp_path_factory):
    """A function that types keys, and gives the words that are then on the line."""
    command, setup = SHELLS[request.param]
    home = tmp_path_factory.mktemp("home")
    (home / "setup").write_text(setup + "PS1='<ready>'\n")
    (home / "saved-run.json").touch()
    terminal, shell_side = pty.openpty()
    environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": home, "TERM": "xterm", "PREFIX_FOLDER": prefix}

    def answer(keys, pattern):
        os.write(terminal, keys.encode())
        seen = ""
        while not (match := re.search(pattern, seen, re.DOTALL)):
            assert select.select([terminal], [], [], PATIENCE)[0], seen
            seen += os.read(terminal, 65536).decode(errors="replace")
        return match

    # Each key is bound to a function of the line editor, so the terminal never leaves the mode that it has at a prompt.
    def type_keys(keys):
        return shlex.split(answer(keys + SHOW, "<line>(.*)<end>")[1])

    with subprocess.Popen(["setsid", "--ctty", *command], stdin=shell_side, stdout=shell_side, stderr=shell_side,
                          cwd=home, env=environment) as shell:
        try:
            answer(". ./setup\n", "<ready>")
            yield type_keys
        finally:
            shell.kill()
            os.close(terminal)
            os.close(shell_side)


def commands_in_the_source():
    return set(re.findall(r'^\t\{ "([a-z-]+)", ', (CLI / "main.c").read_text(), re.MULTILINE))


def test_every_command_is_offered(after_typing):
    assert {"run", "bench"} <= commands_in_the_source()
    assert set(after_typing(f"shunt {ALL}")[1:]) == commands_in_the_source() | {"--help", "--version"}


def test_every_flag_is_offered_and_no_other(after_typing):
    """Completion reads the help, so the oracle is the tables that getopt is given."""
    def flags_in(files):
        return {f"--{name}" for file in files for name in re.findall(r'\{ "([\w-]+)", \w+_argument', file.read_text())}

    for command in commands_in_the_source():
        part = "switch" if command in ("off", "on") else command
        accepted = flags_in([*CLI.glob(f"{part}.c"), *CLI.glob(f"{part}/**/*.c")])
        accepted -= {"--for"} if command == "on" else set()
        assert accepted and set(after_typing(f"shunt {command} --{ALL}")[2:]) == accepted, command


@pytest.mark.parametrize("typed, completed", [
    ("shunt be", "bench"),
    ("shunt --ver", "--version"),
    ("shunt bench --verify --rep", "--repeats"),
    ("shunt bench --path sh", "shm"),
    ("shunt bench --path shm,t", "shm,tcp"),
    ("shunt bench -S a", "all"),
    ("shunt bench --open saved", "saved-run.json"),
    ("shunt bench --compare old saved", "saved-run.json"),
    ("shunt run --path shm --eag", "--eager"),
    ("shunt run --path shm cci_inf", "cci_info"),
    ("shunt run --path=shm -- cci_inf", "cci_info"),
    ("shunt run --eager cat saved", "saved-run.json"),
    ("shunt run cat --eag", "--eag"),
    ("shunt mistyped --hel", "--hel"),
])
def test_tab(after_typing, typed, completed):
    assert after_typing(f"{typed}\t") == [*typed.split()[:-1], completed]
