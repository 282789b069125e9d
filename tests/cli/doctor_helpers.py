"""Runs shunt doctor under the conditions that it should find."""
import ctypes
import json
import platform
import resource
import shlex
import struct

import pytest

from driving import run

CALLS = {"x86_64": dict(socket=41, process_vm_readv=310, process_vm_writev=311, memfd_create=319, membarrier=324),
         "aarch64": dict(socket=198, process_vm_readv=270, process_vm_writev=271, memfd_create=279, membarrier=283)}
KILL, ERRNO, ALLOW = 0x80000000, 0x50000, 0x7fff0000
PRIVATE = ["unshare", "--user", "--map-root-user", "--mount"]


class Report(dict):
    """The doctor's JSON document, with each finding also under its check's name."""

    def expect(self, check, verdict, cause=None, remedy=None):
        """Each text given must be in the finding's. Where a text is left out, the finding must have none."""
        finding = self[check]
        assert finding["verdict"] == verdict, finding
        for part, whole in (cause, finding["cause"]), (remedy, finding["remedy"]):
            assert whole is None if part is None else part in (whole or ""), finding


def doctor(shunt, *arguments, under=(), status=None, **options):
    """Runs the doctor. Without `status`, the exit status need only match the findings: this host may add warnings."""
    done = run(*under, shunt, "doctor", "--json", *arguments, **options)
    assert done.stdout, done.stderr
    document = json.loads(done.stdout)
    verdicts = {finding["verdict"] for finding in document["findings"]}
    if status is None:
        status = 1 if "failed" in verdicts else 3 if "warning" in verdicts else 0
    assert done.returncode == document["exit_status"] == status, done.stdout
    assert (document["format"], document["version"], document["ok"]) == ("shunt-doctor", 1, status == 0)
    complaints = [line for line in done.stderr.splitlines() if "unknown setting" not in line]
    assert complaints == ([f"shunt doctor: {document['error']}"] if document["error"] else [])
    return Report(document, listener=document["peer"], **{found["check"]: found for found in document["findings"]})


def after(*commands, namespaces=()):
    """For `under`: runs shell commands in a mount namespace of the doctor's own. $$ is the doctor's process."""
    if run(*PRIVATE, *namespaces, "true").returncode:
        pytest.skip("needs user namespaces")
    return [*PRIVATE, *namespaces, "sh", "-ec", "\n".join([*commands, 'exec "$@"']), "sh"]


def replaced(folder, files):
    """A command that leaves only these files in a folder."""
    steps = [f"mount -t tmpfs none {folder}"]
    for name, text in files.items():
        path = shlex.quote(f"{folder}/{name}")
        steps.append(f'mkdir -p "$(dirname {path})"; echo {shlex.quote(str(text))} >{path}')
    return "\n".join(steps)


def limited(which, value):
    """For `preexec_fn`."""
    return lambda: resource.setrlimit(which, (value, value))


def filtered(call, action, argument=None):
    """For `preexec_fn`: a seccomp filter on one call, or only where its `argument`, an (index, value), matches."""
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    conditions = [(0, CALLS[platform.machine()][call])] + ([(16 + 8 * argument[0], argument[1])] if argument else [])
    steps = []
    for done, (offset, value) in enumerate(conditions):
        steps += [(load, 0, 0, offset), (jump_if_equal, 0, 2 * (len(conditions) - done) - 1, value)]
    steps += [(give, 0, 0, action), (give, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl

    def install():
        no_new_privileges, set_seccomp, by_filter = 38, 22, 2
        assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
        assert prctl(set_seccomp, ctypes.c_ulong(by_filter), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
    return install
