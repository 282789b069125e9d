"""The newest rdma-core and UCX, from conda-forge, beside Debian's."""
import pathlib
import shutil
import subprocess
import sys

import pytest

from commands import PERFTEST_PORT, succeed
from running import spins

LIBRARIES = ["libibverbs.so.1", "librdmacm.so.1"]
# The calls that shunt leaves to rdma-core, and why each is safe there.
NEED_NO_DEVICE = """
    ibv_ack_async_event ibv_ack_cq_events ibv_copy_ah_attr_from_kern ibv_copy_path_rec_from_kern
    ibv_copy_path_rec_to_kern ibv_copy_qp_attr_from_kern ibv_dofork_range ibv_dontfork_range ibv_event_type_str
    ibv_get_sysfs_path ibv_node_type_str ibv_port_state_str ibv_rate_to_mbps ibv_rate_to_mult ibv_read_sysfs_file
    ibv_register_driver ibv_resolve_eth_l2_from_gid ibv_wc_status_str mbps_to_ibv_rate mult_to_ibv_rate rdma_event_str
    """.split()
REFUSED_BY_THE_PROVIDER = ["ibv_alloc_dmah", "ibv_create_comp_cntr", "_ibv_query_comp_cntr_caps"]
NEED_A_REFUSED_OBJECT = """
    ibv_dealloc_dmah ibv_destroy_comp_cntr ibv_dm_export_dmabuf_fd ibv_inc_comp_cntr ibv_inc_err_comp_cntr
    ibv_qp_attach_comp_cntr ibv_read_comp_cntr ibv_read_err_comp_cntr ibv_set_comp_cntr ibv_set_err_comp_cntr
    ibv_unimport_dm ibv_unimport_mr ibv_unimport_pd
    """.split()
PRELUDE = """
import ctypes, errno, sys
from ctypes import byref, c_size_t, c_void_p
verbs = ctypes.CDLL(sys.argv[1], use_errno=True)
def make(name, *arguments):
    getattr(verbs, name).restype = c_void_p
    return c_void_p(getattr(verbs, name)(*arguments))
context = make("ibv_open_device", c_void_p.from_address(make("ibv_get_device_list", None).value))
"""


@pytest.fixture(scope="module")
def newest(prefix):
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")
    subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix / "newest", "--override-channels",
                    "--channel", "conda-forge", "rdma-core>=65", "ucx>=1.22"], check=True)
    return prefix / "newest"


def exported_by(*libraries):
    symbols = (line.split() for line in succeed("nm", "-D", "--defined-only", *libraries).stdout.splitlines())
    return {fields[2].split("@")[0] for fields in symbols if fields[1:2] == ["T"] and "PRIVATE" not in fields[2]}


def test_each_exported_call_is_accounted_for(prefix, newest):
    ours = exported_by(*prefix.glob("lib/libshunt-*.so.0"))
    left = {*NEED_NO_DEVICE, *REFUSED_BY_THE_PROVIDER, *NEED_A_REFUSED_OBJECT}
    debians = [pathlib.Path(succeed("cc", f"-print-file-name={name}").stdout.strip()) for name in LIBRARIES]
    theirs = exported_by(*debians, *(newest / "lib" / name for name in LIBRARIES))
    assert theirs - ours == left


@pytest.fixture
def script(with_device, newest):
    return lambda text: succeed(*with_device, sys.executable, "-c", PRELUDE + text, newest / "lib" / LIBRARIES[0])


@pytest.mark.parametrize("name", REFUSED_BY_THE_PROVIDER)
def test_a_call_that_shunt_does_not_know_is_refused(script, name):
    script(f"""result = verbs.{name}(context, ctypes.create_string_buffer(256), c_size_t(256))
assert (result or ctypes.get_errno()) == errno.EOPNOTSUPP""")


def test_buffers(script):
    script("""domain, buffer = make("ibv_alloc_pd", context), c_void_p()
base = make("ibv_alloc_buf", domain, c_size_t(8192), byref(buffer))
assert not make("ibv_reg_buf_mr", domain, buffer, base, c_size_t(8193), 1) and ctypes.get_errno() == errno.EINVAL
assert verbs.ibv_dereg_mr(make("ibv_reg_buf_mr", domain, buffer, base, c_size_t(8192), 1)) == 0
verbs.ibv_free_buf(buffer)""")


def test_devinfo(with_device, newest):
    assert "PORT_ACTIVE" in succeed(*with_device, newest / "bin" / "ibv_devinfo", "-v").stdout


@spins
@pytest.mark.parametrize("kind", ["rc", "uc", "ud", "srq", "xsrq"])
def test_pingpong(between_hosts, newest, kind):
    between_hosts.run([newest / "bin" / f"ibv_{kind}_pingpong"], PERFTEST_PORT)


@spins
@pytest.mark.parametrize("transport", ["rc_v", "ud_v"])
@pytest.mark.parametrize("test", ["tag_lat", "tag_lat -E sleep", "ucp_put_bw -s 4096", "ucp_get -s 4096", "ucp_fadd"])
def test_ucx(between_hosts, newest, transport, test):
    between_hosts.run_ucx(newest / "bin" / "ucx_perftest", transport, *test.split())
