"""Builds programs against an install, as a user would."""
import os
import subprocess


def output_of(*command, **environment):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120,
                          env={**os.environ, **environment}).stdout


def build(source, package, prefix, folder, compiler):
    program = folder / source.stem
    flags = output_of("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    output_of(*compiler, "-Wall", "-Wextra", "-Werror", source, "-o", program, *flags.split())
    return program
