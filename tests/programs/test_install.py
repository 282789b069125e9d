"""What an install offers to programs that link with it or have it loaded into them."""
import os
import pathlib
import re
import subprocess

import pytest

EXAMPLE = pathlib.Path(__file__).with_name("linked_example.c")
CORE, FACE = "libshunt.so.0", "libshunt-rsocket.so.0"
INTERFACE = set("""
    rsocket rbind rlisten raccept rconnect rshutdown rclose rrecv rrecvfrom rrecvmsg rread rreadv rsend rsendto rsendmsg
    rwrite rwritev rpoll rselect rgetpeername rgetsockname rsetsockopt rgetsockopt rfcntl
    repoll_create repoll_ctl repoll_wait rdma_getaddrinfo rdma_freeaddrinfo""".split())


def output_of(*command, **environment):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120,
                          env={**os.environ, **environment}).stdout


def exports(library):
    symbols = (line.split() for line in output_of("nm", "--dynamic", "--defined-only", library).splitlines())
    return {name.split("@")[0] for _, kind, name in symbols if kind != "A"}  # an "A" is a version's name


def needs(binary):
    names = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", binary))
    return {name for name in names if not name.startswith("ld-linux")}


@pytest.mark.parametrize("compiler", [["cc", "-xc"], ["c++", "-xc++"]], ids=["c", "c++"])
def test_a_program_builds_with_pkg_config(prefix, tmp_path, compiler):
    program = tmp_path / "example"
    flags = output_of("pkg-config", "--cflags", "--libs", "shunt-rsocket", PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    output_of(*compiler, "-Wall", "-Wextra", "-Werror", EXAMPLE, "-o", program, *flags.split())
    assert not any("rdmacm" in name for name in needs(program))
    for path in "shm", "tcp":
        assert output_of(program, SHUNT_PATH=path, LD_LIBRARY_PATH=f"{prefix}/lib") == f"hello over {path}\n"


def test_the_libraries_need_libc_alone(prefix):
    assert needs(prefix / "lib" / CORE) == {"libc.so.6"}
    assert needs(prefix / "lib" / FACE) - {"libc.so.6"} == {CORE}


def test_the_core_exports_only_its_own_names(prefix):
    names = exports(prefix / "lib" / CORE)
    assert names and {name for name in names if not name.startswith("shunt_")} == set()


def test_the_face_exports_only_its_interface(prefix):
    names = exports(prefix / "lib" / FACE)
    assert INTERFACE - names == set()
    assert {name for name in names - INTERFACE if not name.startswith(("rio", "rdma_"))} == set()


def test_a_program_without_sockets_pays_nothing(prefix):
    def holdings(**environment):
        return [len(output_of("ls", f"/proc/self/{what}", **environment).split()) for what in ("task", "fd")]

    assert holdings(LD_PRELOAD=str(prefix / "lib" / FACE)) == holdings()
