"""What shunt doctor finds on a host with limits, filters, quotas, few cores or a faulty RDMA device."""
import errno
import os
import re
import resource
import socket

import pytest

from doctor_helpers import ERRNO, KILL, after, doctor, filtered, limited, replaced
from driving import run

REFUSE = ERRNO | errno.EPERM
FILTERS = pytest.mark.parametrize("action, deed", [(REFUSE, "refuses"), (KILL, "kills")], ids=["refused", "killed"])


@FILTERS
def test_filter_on_memfd(shunt, action, deed):
    report = doctor(shunt, preexec_fn=filtered("memfd_create", action), status=1)
    for check in "shm", "preload":
        report.expect(check, "failed", f"seccomp filter {deed}", "allow memfd_create")
    report.expect("seccomp", "warning", "memfd_create", "seccomp profile")
    report.expect("one-sided", "skipped")


@FILTERS
@pytest.mark.parametrize("call", ["process_vm_readv", "process_vm_writev"])
def test_filter_on_process_vm(shunt, call, action, deed):
    report = doctor(shunt, preexec_fn=filtered(call, action), status=1 if action == KILL else 3)
    report.expect("one-sided", "failed" if action == KILL else "warning", f"seccomp filter {deed}", f"allow {call}")
    report.expect("shm", "ok")


@FILTERS
def test_filter_on_membarrier(shunt, action, deed):
    report = doctor(shunt, preexec_fn=filtered("membarrier", action), status=3)
    report.expect("membarrier", "warning", f"seccomp filter {deed}", "allow membarrier")
    report.expect("tcp", "ok")


@pytest.mark.parametrize("error, remedy", [(errno.EAFNOSUPPORT, "RestrictAddressFamilies"),
                                           (errno.EPROTONOSUPPORT, "modprobe tcp_diag")])
def test_no_sock_diag(shunt, error, remedy):
    report = doctor(shunt, preexec_fn=filtered("socket", ERRNO | error, (0, socket.AF_NETLINK)), status=1)
    report.expect("preload", "failed", "sock_diag", remedy)
    assert "did not move" in report["preload"]["summary"]
    report.expect("shm", "ok")


def test_harmless_filter(shunt):
    report = doctor(shunt, preexec_fn=filtered("socket", KILL, (0, socket.AF_PACKET)))
    report.expect("seccomp", "ok")
    assert "in force" in report["seccomp"]["summary"]


@pytest.mark.parametrize("scope, cause, remedy", [(0, "Yama is not the reason", None), (1, "is 1", "PR_SET_PTRACER"),
                                                  (2, "is 2", "CAP_SYS_PTRACE"), (3, "is 3", "reboot")])
def test_ptrace_is_limited(shunt, scope, cause, remedy):
    """Yama's setting is the whole host's. So a filter refuses the library's copies, known by their three pieces."""
    report = doctor(shunt, under=after(replaced("/proc/sys/kernel", {"yama/ptrace_scope": scope})),
                    preexec_fn=filtered("process_vm_readv", REFUSE, (2, 3)), status=3)
    report.expect("one-sided", "warning", cause, remedy)


def test_yama_is_not_blamed_where_copies_work(shunt):
    doctor(shunt, under=after(replaced("/proc/sys/kernel", {"yama/ptrace_scope": 1}))).expect("one-sided", "ok")


def test_low_descriptor_limit(shunt):
    report = doctor(shunt, preexec_fn=limited(resource.RLIMIT_NOFILE, 256), status=3)
    report.expect("descriptors", "warning", "limit is 256", "ulimit -n")


def test_too_few_descriptors_to_connect(shunt):
    report = doctor(shunt, preexec_fn=limited(resource.RLIMIT_NOFILE, 6), status=1)
    for check in "shm", "tcp", "preload":
        report.expect(check, "failed", "limit is 6", "ulimit -n")


def test_one_cpu(shunt):
    cpu = min(os.sched_getaffinity(0))
    report = doctor(shunt, under=["taskset", "-c", cpu], status=3)
    report.expect("cores", "warning", f"only one CPU, number {cpu}", "two cores")
    report.expect("preload", "ok")


@pytest.mark.parametrize("file, cause", [("thread_siblings_list", "two threads of one core"),
                                         ("physical_package_id", "separate packages")])
def test_badly_placed_cpus(shunt, file, cause):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    topology = {f"cpu{cpu}/topology/{file}": cpu if "package" in file else cpus[0] for cpu in cpus[:2]}
    under = ["taskset", "-c", f"{cpus[0]},{cpus[1]}", *after(replaced("/sys/devices/system/cpu", topology))]
    doctor(shunt, under=under, status=3).expect("cores", "warning", cause, "two cores of one package")


def in_cgroup(folder, version, files, root="/"):
    kind = "cgroup2 none rw" if version == 2 else "cgroup none rw,cpu,cpuacct"
    (folder / "mountinfo").write_text(f"1 0 0:1 {root} {folder}/a\\040b rw shared:1 - {kind}\n")
    (folder / "cgroup").write_text("4:cpuset:/other\n3:cpu,cpuacct:/pod/app\n0::/pod/app\n")
    for name, text in files.items():
        (folder / "a b" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "a b" / name).write_text(f"{text}\n")
    return after(*(f"mount --bind {folder}/{name} /proc/$$/{name}" for name in ("cgroup", "mountinfo")))


@pytest.mark.parametrize("version, root, files, cause", [
    (2, "/", {"pod/app/cpu.max": "150000 100000", "pod/cpu.max": "50000 100000"}, "pod/cpu.max allows 0.5"),
    (1, "/", {"pod/app/cpu.cfs_quota_us": 5000, "pod/app/cpu.cfs_period_us": 20000}, "quota_us allows 0.25"),
    (1, "/pod/app", {"cpu.cfs_quota_us": 100000, "cpu.cfs_period_us": 100000}, "b/cpu.cfs_quota_us allows 1")])
def test_tight_cpu_quota(shunt, tmp_path, version, root, files, cause):
    under = in_cgroup(tmp_path, version, files, root)
    doctor(shunt, under=under, status=3).expect("cpu-quota", "warning", cause, "SHUNT_SPIN=0")
    doctor(shunt, under=under, env={"SHUNT_SPIN": "0"}).expect("cpu-quota", "ok")


@pytest.mark.parametrize("version, files, summary", [
    (2, {"pod/cpu.max": "max 100000"}, "none"), (2, {"pod/cpu.max": "400000 100000"}, "4 CPUs"),
    (2, {"pod/cpu.max": "5 0"}, "none"), (1, {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000}, "none")])
def test_ample_cpu_quota(shunt, tmp_path, version, files, summary):
    finding = doctor(shunt, under=in_cgroup(tmp_path, version, files))["cpu-quota"]
    assert (finding["verdict"], finding["summary"]) == ("ok", summary)


def with_device(*commands, state="4: ACTIVE", interface="lo", files=("infiniband/rdma_cm",)):
    port = "infiniband/mock0/ports/1"
    return after("PATH=$PATH:/usr/sbin:/sbin ip link set lo up",
                 replaced("/sys/class", {f"{port}/state": state, f"{port}/gid_attrs/ndevs/0": interface}),
                 replaced("/dev", dict.fromkeys(files, "")), *commands, namespaces=["--net"])


@pytest.mark.parametrize("device, cause, remedy", [
    (dict(files=()), "/dev/infiniband/rdma_cm", "modprobe rdma_ucm"),
    (dict(state="1: DOWN"), "mock0:1 is '1: DOWN'", "cable"), (dict(state="2: INIT"), "INIT", "subnet manager"),
    (dict(interface="ib0"), "no IP address", "an address"), ({}, "no device that it can drive", "ibverbs-providers")])
def test_device_that_cannot_be_used(shunt, device, cause, remedy):
    doctor(shunt, under=with_device(**device), status=1).expect("rdma", "failed", cause, remedy)


def test_wrong_device_is_named(shunt):
    report = doctor(shunt, under=with_device(), env={"SHUNT_RDMA_DEVICE": "mock0:2"}, status=1)
    report.expect("rdma", "failed", "which has mock0:1", "SHUNT_RDMA_DEVICE")


def test_rdma_core_is_missing(shunt):
    libraries = re.findall(r"=> (.*/libibverbs.so.1)\n", run("/sbin/ldconfig", "-p").stdout)
    under = with_device("touch /dev/empty", *(f"mount --bind /dev/empty {library}" for library in libraries))
    doctor(shunt, under=under, status=1).expect("rdma", "failed", "libibverbs.so.1", "install rdma-core")


def test_locked_memory_matters_only_with_a_device(shunt):
    low = limited(resource.RLIMIT_MEMLOCK, 64 * 1024)
    doctor(shunt, under=with_device(), preexec_fn=low).expect("locked-memory", "warning", "is 64 KiB", "ulimit -l")
    doctor(shunt, under=after(replaced("/sys/class", {})), preexec_fn=low).expect("locked-memory", "ok")
