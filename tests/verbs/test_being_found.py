"""Programs find the device however they look for it."""
import re
import sys

import pytest

from commands import succeed

# Lists the devices through functions from `find`, as NCCL and Python bindings do.
LOADER = """
import ctypes
libc, library = ctypes.CDLL(None), ctypes.CDLL("libibverbs.so.1")
libc.dlsym.restype = libc.dlvsym.restype = ctypes.c_void_p
def find(name):
    return libc.{}(ctypes.c_void_p(library._handle), name, b"IBVERBS_1.1")
devices = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p)(find(b"ibv_get_device_list"))(None)
print(ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p)(find(b"ibv_get_device_name"))(devices[0]).decode())
assert ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(find(b"ibv_open_device"))(devices[0])
assert ctypes.CDLL("librdmacm.so.1").rdma_create_event_channel()
"""

GO_PROGRAM = """
package main
// #cgo LDFLAGS: -libverbs
// #include <infiniband/verbs.h>
import "C"
import "fmt"
func main() {
    device := *C.ibv_get_device_list(nil)
    region := C.ibv_reg_mr(C.ibv_alloc_pd(C.ibv_open_device(device)), C.malloc(4096), 4096, C.IBV_ACCESS_LOCAL_WRITE)
    fmt.Println(C.GoString(C.ibv_get_device_name(device)), region.length)
}
"""


@pytest.mark.parametrize("call", ["dlsym", "dlvsym"])
def test_by_dlopen(with_device, call):
    assert succeed(*with_device, sys.executable, "-c", LOADER.format(call)).stdout == "shunt0\n"


def test_by_cgo(prefix, with_device, tmp_path):
    (tmp_path / "main.go").write_text(GO_PROGRAM)
    succeed("go", "build", "-o", prefix / "cgo", tmp_path / "main.go", GOCACHE=str(tmp_path / "cache"))
    result = succeed(*with_device, prefix / "cgo")
    assert (result.stdout, result.stderr) == ("shunt0 4096\n", "")


def test_by_ibstat(with_device):
    output = succeed(*with_device, "env", "PATH=/usr/sbin:/usr/bin", "ibstat").stdout
    lid = re.search(r"port_lid:\s+(\d+)", succeed(*with_device, "ibv_devinfo").stdout)[1]
    assert all(words in output for words in ("CA 'shunt0'", "State: Active", f"Base lid: {lid}\n")), output


def test_by_a_script(with_device):
    script = """test -c /dev/infiniband/uverbs0 && test -w /dev/infiniband/rdma_cm && ls /sys/class/infiniband &&
                cat /sys/class/infiniband/*/ports/1/state && ! test -e /sys/class/infiniband/mlx5_0"""
    assert succeed(*with_device, "sh", "-c", script).stdout == "shunt0\n4: ACTIVE\n"


def test_by_ibstatus(with_device):
    assert re.search(r"'shunt0' port 1 status:.*4: ACTIVE.*InfiniBand",
                     succeed(*with_device, "env", "PATH=/usr/sbin:/usr/bin", "ibstatus").stdout, re.S)


def test_by_a_relative_path(with_device):
    script = "cd /sys/class/infiniband/shunt0 && grep -rh ACTIVE . && cat ports//1/./pkeys/0"
    assert succeed(*with_device, "sh", "-c", script).stdout == "4: ACTIVE\n0xffff\n"


def test_by_ucx(with_device):
    output = succeed(*with_device, "ucx_info", "-d").stdout
    assert re.findall(r"Transport: (\w+)\n#\s+Device: shunt0:1", output) == ["rc_verbs", "ud_verbs"]
