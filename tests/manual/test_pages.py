"""The man pages render cleanly and leave nothing out, and the links and source names in docs/ lead somewhere."""
import os
import pathlib
import re
import shutil
import subprocess

import pytest

ROOT = pathlib.Path(__file__).parents[2]
PAGES = sorted(source.stem for source in ROOT.glob("man/*.scd"))
GUIDES = sorted(ROOT.glob("docs/**/*.md"))
DOCUMENTS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *GUIDES]
SOURCES = [f"/{path.relative_to(ROOT)}" for top in ("src", "include", "examples", "man", "tests", "tools")
           for path in (ROOT / top).rglob("*")]
NOT_OUR_FILES = {"asm-generic/socket.h", "fs/eventfd.c", "NAME.SECTION.scd"}
FLAG = re.compile(r"(?<![\w-])(--[a-z][a-z0-9-]*|-[A-Za-z])(?![\w-])")
HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/shunt.h").read_text(), flags=re.DOTALL)
PROTOTYPES = {match[1]: match[0] for match in re.finditer(r"^\w[\w *]*\b(shunt_\w+)\([^;]*;", HEADER, re.MULTILINE)}


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def squeezed(text):
    return " ".join(text.split())


@pytest.fixture(scope="module")
def man(build_dir):
    """Looks a page up by name, as a user would, and fails on any warning."""
    if not shutil.which("scdoc"):
        pytest.skip("scdoc is missing, so the pages are left out")

    def show(*page):
        shown = subprocess.run(["man", "--warnings=w", "--no-hyphenation", "-M", build_dir / "share/man", *page],
                               env={"PATH": os.environ["PATH"], "LC_ALL": "C", "MANWIDTH": "80"},
                               capture_output=True, text=True)
        assert (shown.returncode, shown.stderr) == (0, "")
        return shown.stdout
    return show


@pytest.fixture(scope="module")
def commands(shunt):
    names = re.findall(r"^  (\w+)  ", output_of(shunt, "--help"), re.MULTILINE)
    assert {"run", "bench"} <= set(names)
    return names


@pytest.mark.parametrize("page", PAGES)
def test_a_page_renders(man, page):
    name, section = page.rsplit(".", 1)
    text = man(section, name)
    assert text.startswith(f"{name}({section})")
    assert [line for line in text.splitlines() if len(line) > 80] == []


def test_every_flag_is_in_its_page(man, shunt, commands, build_dir):
    programs = {"shunt": [shunt], "cci_info": [build_dir / "bin/cci_info"],
                **{f"shunt-{command}": [shunt, command] for command in commands}}
    for page, program in programs.items():
        usage = output_of(*program, "--help")
        if "--help-all" in usage:
            usage += output_of(*program, "--help-all")
        flags = set(FLAG.findall(re.sub(r"^Examples?:\n(  .*\n)*", "", usage, flags=re.MULTILINE)))
        options = re.search(r"^OPTIONS$(.*?)^[A-Z]", man(page), re.MULTILINE | re.DOTALL)[1]
        assert flags and flags - set(FLAG.findall(options)) == set(), page


def test_the_first_page_names_every_command(man, commands):
    text = man("shunt")
    assert [command for command in commands if f"shunt-{command}(1)" not in text] == []


def test_the_settings_are_those_of_the_source(man):
    text = man("shunt-settings")
    settings = set(re.findall(r'"(SHUNT_\w+)"', (ROOT / "src/base/settings.c").read_text()))
    files = re.findall(r'read_number\(folder, "(\w+)"', (ROOT / "src/base/rsocket_defaults.c").read_text())
    assert settings and set(re.findall(r"^ {1,7}(SHUNT_\w+)=", text, re.MULTILINE)) == settings
    assert files and set(files) <= set(re.findall(r"\w+", text))


def test_every_function_has_a_page_with_its_prototype(man):
    overview = man("shunt.h")
    assert set(PROTOTYPES) == set(re.findall(r"\b(shunt_\w+)\(", HEADER))
    for name, prototype in PROTOTYPES.items():
        assert squeezed(prototype) in squeezed(man(name))
        assert f"{name}(3)" in overview


def test_every_constant_and_option_is_described():
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in ROOT.glob("man/*.3.scd"))))
    options = re.findall(r"\bRDMA_OPTION_\w+", (ROOT / "src/core/cm/options.c").read_text())
    assert {*re.findall(r"\bSHUNT_\w+", HEADER), *options} - words == {"SHUNT_H"}


def test_the_example_builds(man, build_dir, tmp_path):
    source = re.search(r"^EXAMPLES$.*?(#include.*?)^SEE ALSO", man("shunt.h"), re.MULTILINE | re.DOTALL)[1]
    subprocess.run(["cc", "-Wall", "-Werror", "-xc", "-", f"-I{ROOT}/include", f"-L{build_dir}/lib", "-lshunt",
                    "-o", tmp_path / "example"], input=source, text=True, check=True)


def test_pages_refer_only_to_what_exists(man, build_dir):
    for page in PAGES:
        text = (ROOT / f"man/{page}.scd").read_text()
        for name, section in re.findall(r"\*(shunt[\w.-]*)\*\((\d)\)", text):
            assert (build_dir / f"share/man/man{section}/{name}.{section}").exists(), page


def name_of(guide):
    return str(guide.relative_to(ROOT))


def test_the_readme_lists_every_guide():
    table = (ROOT / "README.md").read_text().partition("\n## Manual\n")[2]
    assert [name for name in map(name_of, GUIDES) if f"({name})" not in table] == []


def test_the_index_lists_every_guide():
    index = ROOT / "docs/README.md"
    listed = {index.parent / file for file in re.findall(r"\]\(([^)#]+)\)", index.read_text())}
    assert set(GUIDES) - listed == {index}


@pytest.mark.parametrize("guide", DOCUMENTS, ids=name_of)
def test_source_files_exist(guide):
    """A file is named by its whole path, or by the end of it."""
    paths = set(re.findall(r"`(?:\.\./)*([\w./-]+\.(?:[ch]|py|pml|scd|map))`", guide.read_text())) - NOT_OUR_FILES
    assert [path for path in paths if not any(source.endswith(f"/{path}") for source in SOURCES)] == []


def test_where_to_find_it_names_what_the_files_define():
    """In each row, a name belongs to the first file after it."""
    text = (ROOT / "docs/internals/architecture.md").read_text()
    section = text.partition("\n## Where to find it\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\|[^|]*\|(.*`.*)\|$", section, re.MULTILINE)
    assert cells
    missing = []
    for cell in cells:
        names = []
        for word in re.findall(r"`([^`]+)`", cell):
            if "/" not in word:
                names.append(word)
                continue
            source = (ROOT / "src" / word).read_text()
            # A definition starts in the first column: a function, an array or an enum.
            missing += [f"{name} in {word}" for name in names
                        if not re.search(rf"^[\w}}].*\b{name}(\(|\[| {{)", source, re.MULTILINE)]
            names = []
        missing += [f"a file for {name}" for name in names]
    assert missing == []


@pytest.mark.parametrize("guide", DOCUMENTS, ids=name_of)
def test_links_lead_somewhere(guide):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", guide.read_text()):
        target = guide.parent / file if file else guide
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
