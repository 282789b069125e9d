"""What crosses a seam is what docs/internals/architecture.md says may cross it."""
import re
import subprocess

from test_layers import ARCHITECTURE, ROOT, objection, place_of

SRC = ROOT / "src"
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
BEYOND_THE_TABLE = {user: re.findall(r"`(paths/\w+/\w+\.h)`", headers) for user, headers in re.findall(
    r"^\| `(setup|core/\w+)/\*` \|([^|]*)\|", ARCHITECTURE, re.MULTILINE)}


def code_of(path):
    return COMMENT.sub("", path.read_text())


def names_in(headers):
    return {name for header in headers for name in re.findall(r"\w+", code_of(SRC / header))}


def uses_of_paths(build_dir):
    """(user, symbol) for each symbol that one path defines and that setup or a core uses."""
    objects = build_dir / "src/CMakeFiles/shunt-core.dir"
    names = [f"{path.relative_to(SRC)}.o" for path in SRC.rglob("*.c")]
    listing = subprocess.run(["nm", "--portability", "--print-file-name", "--extern-only",
                              *(name for name in names if (objects / name).exists())],
                             cwd=objects, check=True, stdout=subprocess.PIPE, text=True).stdout
    symbols = re.findall(r"^(\S+)\.o: (\w+) (\w)", listing, re.MULTILINE)
    of_paths = {symbol for source, symbol, kind in symbols if kind in "TDBR" and re.match(r"paths/\w+/", source)}
    return {("/".join(filter(None, place_of(source))), symbol) for source, symbol, kind in symbols
            if kind == "U" and symbol in of_paths and not source.startswith("paths/")}


def test_a_path_is_reached_only_through_the_headers_that_the_page_lists(build_dir):
    common = names_in(path.relative_to(SRC) for path in (SRC / "paths").glob("*.h"))
    uses = uses_of_paths(build_dir)
    assert {(user, symbol) for user, symbol in uses
            if symbol not in common | names_in(BEYOND_THE_TABLE.get(user, []))} == set()
    assert [(user, header) for user, headers in BEYOND_THE_TABLE.items() for header in headers
            if not any(by == user and symbol in names_in([header]) for by, symbol in uses)] == []


def structures_from_above(src):
    """A pointer to a structure needs no include, so only its name shows that a file knows of a part above it."""
    code = {path.relative_to(src).as_posix(): code_of(path) for path in sorted(src.rglob("*.[ch]"))}
    homes = {}
    for source, text in code.items():
        for tag in re.findall(r"\bstruct (\w+) \{", text):
            homes.setdefault(tag, []).append(source)
    return [f"{source} names struct {tag}, of {homes[tag][0]}" for source, text in code.items()
            if place_of(source)[0] not in ("faces", "cli")
            for tag in sorted(set(re.findall(r"\bstruct (\w+)", text)) & homes.keys())
            if all(objection(source, home) for home in homes[tag])]


def test_no_file_names_a_structure_of_a_part_above_it():
    assert structures_from_above(SRC) == []


def test_such_a_name_is_found(tmp_path):
    for name, text in (("core/stream/a.h", "struct b *b;"), ("core/datagram/b.h", "struct b { int x; };")):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert len(structures_from_above(tmp_path)) == 1


def test_a_name_in_the_library_is_defined_once():
    """The faces and the command are libraries and a program of their own."""
    homes = {}
    for layer in "base", "paths", "setup", "core":
        for path in sorted((SRC / layer).rglob("*.[ch]")):
            text = code_of(path)
            names = re.findall(r"\b(?:struct|enum|union) (\w+) \{", text)
            for body in re.findall(r"\benum (?:\w+ )?\{([^}]*)\}", text) if path.suffix == ".h" else []:
                names += re.findall(r"(?:^|,)\s*([A-Z]\w*)", body)
            for name in names:
                homes.setdefault(name, set()).add(path.relative_to(SRC).as_posix())
    assert [f"{name}: {sorted(where)}" for name, where in homes.items() if len(where) > 1] == []
