"""What an install offers to programs that link with it or have it loaded into them."""
import pathlib
import re

import pytest

from building import build, output_of

EXAMPLE = pathlib.Path(__file__).with_name("linked_example.c")
CORE, FACE = "libshunt.so.0", "libshunt-rsocket.so.0"
INTERFACE = set("""
    rsocket rbind rlisten raccept rconnect rshutdown rclose rrecv rrecvfrom rrecvmsg rread rreadv rsend rsendto rsendmsg
    rwrite rwritev rpoll rselect rgetpeername rgetsockname rsetsockopt rgetsockopt rfcntl
    riomap riounmap riowrite repoll_create repoll_ctl repoll_wait rdma_getaddrinfo rdma_freeaddrinfo""".split())


def exports(library):
    """Each name, with its version."""
    symbols = (line.split() for line in output_of("nm", "--dynamic", "--defined-only", library).splitlines())
    return dict(name.partition("@@")[::2] for _, kind, name in symbols if kind != "A")  # an "A" is a version's name


def needs(binary):
    names = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", binary))
    return {name for name in names if not name.startswith("ld-linux")}


@pytest.mark.parametrize("compiler", [["cc", "-xc"], ["c++", "-xc++"]], ids=["c", "c++"])
def test_a_program_builds_with_pkg_config(prefix, tmp_path, compiler):
    program = build(EXAMPLE, "shunt-rsocket", prefix, tmp_path, compiler)
    assert not any("rdmacm" in name for name in needs(program))
    for path in "shm", "tcp":
        assert output_of(program, SHUNT_PATH=path, LD_LIBRARY_PATH=f"{prefix}/lib") == f"hello over {path}\n"


def test_the_endpoint_interface_works_from_cplusplus(prefix, tmp_path):
    source = EXAMPLE.with_name("linked_endpoint.cc")
    program = build(source, "shunt", prefix, tmp_path, ["c++", "-std=c++11", "-pedantic"])
    assert output_of(program).startswith("shunt://127.0.0.1:")


def test_the_libraries_need_libc_alone(prefix):
    assert needs(prefix / "lib" / CORE) == {"libc.so.6"}
    assert needs(prefix / "lib" / FACE) - {"libc.so.6"} == {CORE}


def test_the_core_exports_its_header_and_otherwise_only_private_names(prefix):
    declared = set(re.findall(r"\b(shunt_\w+)\(", (prefix / "include" / "shunt.h").read_text()))
    versions = exports(prefix / "lib" / CORE)
    assert declared and {name for name, version in versions.items() if version == "SHUNT_1.0"} == declared
    assert set(versions.values()) == {"SHUNT_1.0", "SHUNT_PRIVATE"}
    assert {name for name in versions if not name.startswith("shunt_")} == set()


def test_the_face_exports_only_its_interface(prefix):
    names = set(exports(prefix / "lib" / FACE))
    assert INTERFACE - names == set()
    assert {name for name in names - INTERFACE if not name.startswith("rdma_")} == set()


def test_a_program_without_sockets_pays_nothing(prefix):
    def holdings(**environment):
        return [len(output_of("ls", f"/proc/self/{what}", **environment).split()) for what in ("task", "fd")]

    assert holdings(LD_PRELOAD=str(prefix / "lib" / FACE)) == holdings()
