"""confined.py FAMILIES COMMAND...: runs a command under the seccomp filters of Debian's redis-server.service.

FAMILIES is RestrictAddressFamilies=, with commas. This script is one file, so that a test can copy it to its host."""
import ctypes
import errno
import os
import socket
import subprocess
import sys

KILL_PROCESS, ERRNO, ALLOW = 0x80000000, 0x50000, 0x7FFF0000
EQUAL, FAMILY_COUNT = 4, 46
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p


class Comparison(ctypes.Structure):
    _fields_ = [("argument", ctypes.c_uint), ("operator", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64)]


def calls_in(group):
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", group], text=True)
    names = [line.strip() for line in listing.splitlines()[1:] if line.strip() and "#" not in line]
    return set().union(*(calls_in(name) if name.startswith("@") else {name} for name in names))


def load(default, rules):
    context = ctypes.c_void_p(seccomp.seccomp_init(ctypes.c_uint32(default)))
    for action, name, *comparisons in rules:
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        if number >= 0:  # the others belong to other processors
            assert seccomp.seccomp_rule_add_array(context, ctypes.c_uint32(action), number, len(comparisons),
                                                  (Comparison * len(comparisons))(*comparisons)) == 0
    assert seccomp.seccomp_load(context) == 0


def main(families, *command):
    allowed = calls_in("@system-service") - calls_in("@privileged") - calls_in("@resources")
    assert "read" in allowed and "sched_setattr" not in allowed
    refused = set(range(FAMILY_COUNT)) - {getattr(socket, name) for name in families.split(",")}
    load(ALLOW, [(ERRNO | errno.EAFNOSUPPORT, "socket", Comparison(0, EQUAL, family)) for family in refused])
    load(ALLOW, [(ERRNO | errno.ENOSYS, "clone3")])  # as RestrictNamespaces= does
    load(KILL_PROCESS, [(ALLOW, name) for name in allowed])
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
