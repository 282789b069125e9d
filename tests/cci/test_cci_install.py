"""What an install offers to CCI programs."""
import os
import pathlib
import re
import subprocess

import pytest

HELLO = pathlib.Path(__file__).parent / "programs" / "hello.c"
INTERFACE = {f"cci_{name}" for name in """
    init finalize get_devices create_endpoint create_endpoint_at destroy_endpoint connect accept reject disconnect
    get_event return_event arm_os_handle set_opt get_opt send sendv rma_register rma_deregister rma strerror
    shunt_path shunt_reason shunt_event_reason""".split()}


def output_of(*command, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CCI_")}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120,
                          env={**inherited, **environment}).stdout


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", build_dir, "--prefix", folder)
    return folder


@pytest.fixture
def config(tmp_path):
    file = tmp_path / "cci.ini"
    file.write_text("[loop]\ntransport = tcp\nip = 127.0.0.1\n")
    return str(file)


@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c99"], ["c++", "-xc++"]], ids=["c", "c++"])
def test_a_program_builds_with_pkg_config(prefix, tmp_path, config, compiler):
    program = tmp_path / "hello"
    flags = output_of("pkg-config", "--cflags", "--libs", "cci", PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    output_of(*compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", HELLO, "-o", program, *flags.split())
    assert output_of(program, CCI_CONFIG=config) == "hello over shm\n"
    assert output_of(program, CCI_CONFIG=config, SHUNT_PATH="tcp") == "hello over tcp\n"


def test_the_library_stands_in_for_ccis(prefix):
    library = prefix / "lib" / "libcci.so.2"
    assert re.search(r"SONAME.*\[libcci\.so\.2\]", output_of("readelf", "--dynamic", library))
    # A versioned name would end in @@VERSION.
    assert {line.split()[-1] for line in output_of("nm", "-D", "--defined-only", library).splitlines()} == INTERFACE


def test_cci_info_runs_from_the_install(prefix, config):
    assert output_of(prefix / "bin" / "cci_info", CCI_CONFIG=config) == (
        "Found 1 CCI devices:\n 0: loop (tcp) MSS=65536 (default)\n")
