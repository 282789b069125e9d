"""The README's sh blocks run as they stand, in order and in one shell, and do what the README says."""
import os
import pathlib
import re
import subprocess

import pytest

ROOT = pathlib.Path(__file__).parents[2]
BLOCKS = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
COMMANDS = [line for block in BLOCKS for line in block.replace("\\\n", "").splitlines() if line.strip()]
# The README's ports are fixed, and whatever it leaves running ends with the namespace.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
MARK = "=== next command"
# What a command that has these words must print.
RESULTS = {
    "make bench": r"shunt-shm .*\n(.*\n)*.*kernel-tcp",
    "redis-benchmark": r"shm: [1-9]\d* connections?,",
    "-s localhost": r"path=shm(.*\n)+custom ",
    "ibv_devinfo": r"hca_id:\s+shunt0",
    "echo send": r"hello came back over shm",
}


@pytest.fixture(scope="module")
def outputs(build_dir, tmp_path_factory):
    """Each command, with what was printed while it ran."""
    if subprocess.run([*ISOLATED, "true"]).returncode != 0:
        pytest.skip("this host does not allow user and network namespaces")
    clone, home = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("home")
    (clone / "build").mkdir()
    for original, copy in (ROOT, clone), (build_dir, clone / "build"):
        for entry in original.iterdir():
            if not (copy / entry.name).exists():
                (copy / entry.name).symlink_to(entry)
    script = [f". {ROOT}/tests/manual/readme_shell.sh", "ip link set lo up",
              *(f"echo '{MARK}'\n{command}" for command in COMMANDS)]
    shell = subprocess.run([*ISOLATED, "bash", "-e", "-o", "pipefail", "-c", "\n".join(script)], cwd=clone, text=True,
                           env={"HOME": str(home), "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}, timeout=120,
                           stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    ran = list(zip(COMMANDS, shell.stdout.split(MARK + "\n")[1:]))
    assert shell.returncode == 0 and len(ran) == len(COMMANDS), ran[-1:] or shell.stdout
    return ran


@pytest.mark.parametrize("words", RESULTS)
def test_a_command_gives_its_result(outputs, words):
    printed = [output for command, output in outputs if words in command]
    assert printed, "the README no longer has this command"
    assert re.search(RESULTS[words], printed[0]), printed[0]


def test_every_server_gets_time_to_start():
    for command, following in zip(COMMANDS, COMMANDS[1:]):
        assert not command.endswith("&") or following.startswith("sleep "), command
