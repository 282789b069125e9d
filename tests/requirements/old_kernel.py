"""Runs a command on this kernel as if it were Linux 4.14: a seccomp filter refuses what came later, as that one did."""
import ctypes
import errno
import os
import platform
import struct
import sys

CALLS = {"x86_64": dict(first_new=333, madvise=28, preadv2=327, setsockopt=54, getsockopt=55),
         "aarch64": dict(first_new=292, madvise=233, preadv2=286, setsockopt=208, getsockopt=209)}
LOAD, IF_EQUAL, IF_AT_LEAST, GIVE = 0x20, 0x15, 0x35, 0x06
ERRNO, ALLOW = 0x50000, 0x7fff0000
NUMBER, THIRD_ARGUMENT = 0, 32
FIRST_NEW_ADVICE, FIRST_NEW_OPTION = 20, 61  # MADV_COLD, SO_TXTIME


def refusal(error, *conditions):
    steps = []
    for done, (offset, test, value) in enumerate(conditions):
        steps += [(LOAD, 0, 0, offset), (test, 0, 2 * (len(conditions) - done) - 1, value)]
    return [*steps, (GIVE, 0, 0, ERRNO | error)]


def age_kernel():
    calls = CALLS[platform.machine()]
    steps = refusal(errno.ENOSYS, (NUMBER, IF_AT_LEAST, calls["first_new"]))
    steps += refusal(errno.EOPNOTSUPP, (NUMBER, IF_EQUAL, calls["preadv2"]))
    for call, error, first in (("madvise", errno.EINVAL, FIRST_NEW_ADVICE),
                               ("setsockopt", errno.ENOPROTOOPT, FIRST_NEW_OPTION),
                               ("getsockopt", errno.ENOPROTOOPT, FIRST_NEW_OPTION)):
        steps += refusal(error, (NUMBER, IF_EQUAL, calls[call]), (THIRD_ARGUMENT, IF_AT_LEAST, first))
    steps.append((GIVE, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl
    no_new_privileges, set_seccomp, by_filter = 38, 22, 2
    assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(set_seccomp, ctypes.c_ulong(by_filter), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


if __name__ == "__main__":
    age_kernel()
    os.execvp(sys.argv[1], sys.argv[1:])
