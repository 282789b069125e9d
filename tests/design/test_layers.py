"""Includes and calls point only downward, as docs/internals/architecture.md allows among layers and cores."""
import pathlib
import re
import subprocess

import pytest

ROOT = pathlib.Path(__file__).parents[2]
ARCHITECTURE = (ROOT / "docs/internals/architecture.md").read_text()
LAYERS = ["base", "paths", "setup", "core", "faces", "cli"]
LAYERS_OF_SEPARATE_PARTS = {"paths", "core", "faces"}
PUBLIC_HEADERS = {"shunt.h": "core/endpoint/api.h", "shunt/rsocket.h": "faces/rsocket/api.h",
                  "cci.h": "faces/cci/api.h", "cci/shunt.h": "faces/cci/api.h",
                  "cci/public_config.h": "faces/cci/api.h"}
CORE_RESTS_ON = {core: re.findall(r"`core/(\w+)`", others) for core, others in re.findall(
    r"^\| `core/(\w+)` \|([^|]*)\|", ARCHITECTURE, re.MULTILINE)}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def place_of(name):
    """The layer and the part. A file directly in a layer's folder has no part, and lies below them all."""
    layer, *rest = name.split("/")
    return layer, rest[0] if len(rest) > 1 and layer in LAYERS_OF_SEPARATE_PARTS else None


def objection(source, header):
    (layer, part), (its_layer, its_part) = place_of(source), place_of(header)
    if LAYERS.index(its_layer) > LAYERS.index(layer):
        return f"{its_layer} is above {layer}"
    if its_layer == layer and its_part not in (None, part):
        is_drawn = layer == "core" and its_part in CORE_RESTS_ON.get(part, [])
        return None if is_drawn else f"it may not rest on {layer}/{its_part}"
    if layer in ("faces", "cli") and its_layer not in (layer, "base") and not header.endswith("/api.h"):
        return f"{layer} may include only base and an api.h"
    return None


def includes(src):
    for path in sorted(src.rglob("*.[ch]")):
        for written in INCLUDE.findall(path.read_text()):
            found = [each.resolve() for each in (path.parent / written, src / written) if each.is_file()]
            header = found[0].relative_to(src).as_posix() if found else PUBLIC_HEADERS.get(written)
            if header:
                yield path.relative_to(src).as_posix(), header


def faults(src):
    return [f"{source} includes {header}: {why}" for source, header in includes(src.resolve())
            if (why := objection(source, header))]


def test_includes_point_downward():
    assert faults(ROOT / "src") == []


def test_calls_point_downward(build_dir):
    """A header can declare what a higher layer defines, which no include would show."""
    objects = build_dir / "src/CMakeFiles/shunt-core.dir"
    sources = [path.relative_to(ROOT / "src").as_posix() for path in (ROOT / "src").rglob("*.c")]
    listing = subprocess.run(["nm", "--portability", "--print-file-name", "--extern-only",
                              *(f"{name}.o" for name in sources if (objects / f"{name}.o").exists())],
                             cwd=objects, check=True, stdout=subprocess.PIPE, text=True).stdout
    symbols = re.findall(r"^(\S+)\.o: (\w+) (\w)", listing, re.MULTILINE)
    homes = {symbol: source for source, symbol, kind in symbols if kind in "TDBR"}
    uses = [(source, symbol) for source, symbol, kind in symbols if kind == "U" and symbol in homes]
    assert uses
    assert [f"{source} uses {symbol}: {why}" for source, symbol in uses
            if (why := objection(source, homes[symbol]))] == []


def test_the_page_lists_just_the_cores_and_what_they_rest_on():
    used = {folder.name: set() for folder in (ROOT / "src/core").iterdir() if folder.is_dir()}
    for source, header in includes((ROOT / "src").resolve()):
        (layer, part), (its_layer, its_part) = place_of(source), place_of(header)
        if layer == its_layer == "core" and its_part not in (None, part):
            used[part].add(its_part)
    assert used == {core: set(others) for core, others in CORE_RESTS_ON.items()}


def test_a_core_rests_only_on_those_listed_before_it():
    order = list(CORE_RESTS_ON)
    assert all(order.index(other) < order.index(core) for core, others in CORE_RESTS_ON.items() for other in others)


def test_one_file_knows_the_plain_rings_layout():
    """The peer can write those words at any time, so every check of them is kept in one place."""
    users = [source for source, header in includes((ROOT / "src").resolve())
             if header == "paths/shm/plain_ring_layout.h"]
    assert users == ["paths/shm/plain_ring.c"]


def test_each_public_header_has_a_layer():
    headers = {path.relative_to(ROOT / "include").as_posix() for path in (ROOT / "include").rglob("*.h")}
    assert headers == set(PUBLIC_HEADERS)


@pytest.mark.parametrize("source, written, header", [
    ("base/a.c", '"paths/link.h"', "paths/link.h"),
    ("base/a.h", '"../setup/hello.h"', "setup/hello.h"),
    ("setup/a.c", "<core/stream/sock.h>", "core/stream/sock.h"),
    ("setup/a.c", "<shunt.h>", None),
    ("paths/a.c", '"paths/shm/shm.h"', "paths/shm/shm.h"),
    ("paths/tcp/a.c", '"paths/shm/ring.h"', "paths/shm/ring.h"),
    ("core/stream/a.c", '"core/datagram/datagram.h"', "core/datagram/datagram.h"),
    ("core/plain/a.c", '"core/endpoint/wire.h"', "core/endpoint/wire.h"),
    ("core/cm/a.c", '"faces/verbs/face.h"', "faces/verbs/face.h"),
    ("faces/verbs/a.c", '"faces/rsocket/face.h"', "faces/rsocket/face.h"),
    ("faces/verbs/a.c", "<cci.h>", None),
    ("faces/rsocket/a.c", '"core/stream/sock.h"', "core/stream/sock.h"),
    ("faces/cci/a.c", '"cli/flags.h"', "cli/flags.h"),
])
def test_a_wrong_include_is_found(tmp_path, source, written, header):
    for name, text in ((source, f"#include {written}\n"), (header or "unused.h", "")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert len(faults(tmp_path)) == 1
