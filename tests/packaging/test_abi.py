"""tools/abi on a small library, changed in each way that must fail the check and each that must not."""
import pathlib
import subprocess
import sys

import pytest

TOOL = pathlib.Path(__file__).parents[2] / "tools" / "abi"
FILES = {
    "include/toy.h": """
#define TOY_LIMIT 64
enum { TOY_READ = 1 << 0, TOY_WRITE = 1 << 1 };
enum toy_state { TOY_IDLE, TOY_BUSY };
struct toy;
struct toy_event { enum toy_state state; int size; };
struct toy_option { short low, high; };
""",
    "toy.c": """
#include <toy.h>
struct toy { int inside; };
int toy_next(struct toy *toy, struct toy_event *event) { return toy->inside + event->size; }
int toy_set(void *option, int length) { return option ? length : 0; }
int toy_private(char hidden) { return hidden; }
""",
    "toy.map": "SHUNT_1.0 { toy_next; toy_set; toy_new*; }; SHUNT_PRIVATE { global: toy_private*; local: *; };",
    "flags": "-g -Wl,-soname,libtoy.so.0",
}


def run_tool(action, folder, old="", new=""):
    assert any(old in text for text in FILES.values())
    for name, text in FILES.items():
        (folder / name).write_text(text.replace(old, new))
    subprocess.run("cc @flags -shared -fPIC -Iinclude toy.c -Wl,--version-script=toy.map -o lib/libtoy.so.0".split(),
                   cwd=folder, check=True)
    return subprocess.run([sys.executable, "-B", TOOL, action, folder, "--source", folder], capture_output=True,
                          text=True, timeout=120)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    for name in "abi", "include", "lib":
        (folder / name).mkdir()
    run_tool("renew", folder).check_returncode()
    return folder


@pytest.mark.parametrize("old, new, named", [
    ("toy_set; ", "", "toy_set"),
    ("int length", "long length", "toy_set"),
    ("int length", "int length, int more", "toy_set"),
    ("int size;", "int first, size;", "toy_event"),
    ("short low, high", "short high, low", "toy_option"),
    ("TOY_IDLE, TOY_BUSY", "TOY_IDLE, TOY_NEW, TOY_BUSY", "TOY_BUSY was 1, and is 2"),
    ("1 << 1", "1 << 2", "TOY_WRITE was 2, and is 4"),
    ("TOY_LIMIT 64", "TOY_LIMIT 65", "TOY_LIMIT was 64, and is 65"),
    ("#define TOY_LIMIT 64", "", "TOY_LIMIT was 64, and is gone"),
    ("SHUNT_1.0", "SHUNT_2.0", "toy_next"),
    ("soname,libtoy.so.0", "soname,libtoy.so.1", "SONAME"),
    ("-g ", "", "no debug information"),
])
def test_a_break_fails_and_is_named(released, old, new, named):
    outcome = run_tool("check", released, old, new)
    assert outcome.returncode == 1 and named in outcome.stderr, outcome


@pytest.mark.parametrize("old, new", [
    ("int toy_private", "int toy_new(void) { return 1; } int toy_private"),
    ("TOY_BUSY }", "TOY_BUSY, TOY_NEW }"),
    ("struct toy;", "struct toy;\n#define TOY_MORE 1\nstruct toy_more { int more; };"),
    ("int inside;", "long more, inside;"),
    ("char hidden", "long more, char hidden"),
    ("toy_private(", "toy_private_renamed("),
    ("-g ", "-g -O2 -flto "),
])
def test_an_addition_or_a_private_change_passes(released, old, new):
    outcome = run_tool("check", released, old, new)
    assert outcome.returncode == 0, outcome


def test_a_description_names_no_file_and_nothing_private(released):
    text = (released / "abi" / "libtoy.abi").read_text()
    assert "toy_event" in text
    assert [word for word in (str(released), "toy.c", "toy.h", "inside", "toy_private") if word in text] == []
