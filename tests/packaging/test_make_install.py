"""What `make install` puts on a machine, and what `make uninstall` takes off it."""
import os
import pathlib
import re
import subprocess

import pytest

CHECKOUT = pathlib.Path(__file__).parents[2]


@pytest.fixture
def make(build_dir):
    def run(target, check=True, **variables):
        # Other tests are running from this build, so nothing may build it again. Uninstalling must need no build.
        build = build_dir if target == "install" else "no-such-build"
        words = [f"{name}={value}" for name, value in {"BUILD": build, "DESTDIR": "", **variables}.items()]
        return subprocess.run(["make", "-C", CHECKOUT, "--old-file=all", target, *words], check=check, umask=0o077,
                              capture_output=True, text=True, timeout=120, env={**os.environ, "MAKEFLAGS": ""})
    return run


def contents(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


@pytest.mark.parametrize("prefix", ["", "new/deeper", "with a space/", "linked"])
def test_uninstall_leaves_what_was_there(make, tmp_path, prefix):
    for folder in "bin", "lib/pkgconfig", "share/zsh", "elsewhere":
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "lib" / "libshunt-of-another.so").touch()
    (tmp_path / "linked").symlink_to("elsewhere")
    before = contents(tmp_path)
    for _ in "install", "upgrade":
        make("install", PREFIX=f"{tmp_path}/{prefix}")
    assert subprocess.check_output([tmp_path / prefix / "bin" / "shunt", "--version"]).startswith(b"shunt ")
    make("uninstall", PREFIX=f"{tmp_path}/{prefix}")
    assert contents(tmp_path) == before


def test_a_file_added_later_stays_with_its_folders(make, tmp_path):
    make("install", PREFIX=tmp_path)
    (tmp_path / "include" / "shunt" / "mine.h").touch()
    make("uninstall", PREFIX=tmp_path)
    assert contents(tmp_path) == {"include", "include/shunt", "include/shunt/mine.h"}


def test_destdir_takes_everything_and_is_named_nowhere(make, tmp_path):
    stage, prefix = tmp_path / "stage", tmp_path / "prefix"
    stage.mkdir()
    make("install", DESTDIR=stage, PREFIX=prefix)
    assert pathlib.Path(f"{stage}{prefix}/bin/shunt").exists() and not prefix.exists()
    assert [path for path in stage.rglob("*") if path.is_file() and bytes(stage) in path.read_bytes()] == []
    make("uninstall", DESTDIR=stage, PREFIX=prefix)
    assert contents(stage) == set()


def test_everyone_can_read_an_install_whatever_the_umask(make, tmp_path):
    make("install", PREFIX=tmp_path / "new")
    assert [path for path in tmp_path.rglob("*") if not path.stat().st_mode & 0o004] == []


def test_uninstall_says_when_nothing_is_installed(make, tmp_path):
    outcome = make("uninstall", check=False, PREFIX=tmp_path)
    assert outcome.returncode != 0 and f"nothing in {tmp_path}" in outcome.stderr


def test_the_manual_is_installed_whole_and_its_links_work_there(make, tmp_path):
    make("install", PREFIX=tmp_path)
    manual = tmp_path / "share/doc/shunt"
    assert contents(manual / "docs") == contents(CHECKOUT / "docs")
    links = [page.parent / file for page in manual.rglob("*.md")
             for file in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text())]
    assert manual / "CHANGELOG.md" in links
    assert [link for link in links if not link.exists()] == []


def test_the_man_pages_name_installed_files(make, tmp_path):
    make("install", PREFIX=tmp_path)
    text = "".join(page.read_text() for page in CHECKOUT.glob("man/*.scd"))
    named = re.findall(r"_([\w/-]+\.md)_", text)
    assert named and [name for name in named if not (tmp_path / name.removeprefix("PREFIX/")).is_file()] == []


def claims(path):
    """A header or a document is known by its path. Any other file could hide one of its name on a search path."""
    return path if path.startswith(("/usr/include/", "/usr/share/doc/")) else os.path.basename(path).removesuffix(".gz")


@pytest.mark.skipif(not os.path.exists("/etc/debian_version"), reason="dpkg lists rdma-core's files")
def test_nothing_replaces_or_hides_a_file_of_rdma_core(make, tmp_path):
    listing = subprocess.check_output(
        ["dpkg-query", "--show", "--showformat=${source:Package} ${db:Status-Status} ${binary:Package}\n"], text=True)
    packages = [line.split()[2] for line in listing.splitlines() if line.startswith("rdma-core installed ")]
    files = subprocess.check_output(["dpkg-query", "--listfiles", *packages], text=True).splitlines()
    theirs = {claims(file) for file in files if not os.path.isdir(file)}
    assert {"/usr/include/rdma/rsocket.h", "librdmacm.so.1", "rdma_set_option.3", "libibverbs.pc"} <= theirs
    make("install", DESTDIR=tmp_path, PREFIX="/usr")
    ours = {claims(f"/{name}") for name in contents(tmp_path) if not (tmp_path / name).is_dir()}
    assert "libshunt-rsocket.so.0" in ours and ours & theirs == set()
