"""Configuring refuses, in words, the headers of a release that is too old."""
import pathlib
import subprocess

import pytest

CHECKS = pathlib.Path(__file__).resolve().parents[2] / "cmake" / "requirements.cmake"


def glibc(minor):
    return "features.h", f"#include_next <features.h>\n#undef __GLIBC_MINOR__\n#define __GLIBC_MINOR__ {minor}\n"


@pytest.mark.parametrize("header, text, complaint", [
    (*glibc(28), None),
    (*glibc(27), "shunt needs glibc 2.28 or later"),
    ("infiniband/verbs.h", "", "shunt needs the headers of rdma-core 35 or later"),
], ids=["glibc 2.28", "glibc 2.27", "rdma-core"])
def test_old_headers(tmp_path, header, text, complaint):
    (tmp_path / "infiniband").mkdir()
    (tmp_path / header).write_text(text)
    (tmp_path / "CMakeLists.txt").write_text(
        f'cmake_minimum_required(VERSION 3.20)\nproject(old C)\ninclude("{CHECKS}")\n')
    done = subprocess.run(["cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "build",
                           f"-DCMAKE_C_FLAGS=-I{tmp_path}"], capture_output=True, text=True, timeout=600)
    assert (done.returncode != 0) == bool(complaint) and (complaint or "") in done.stderr, done.stderr
