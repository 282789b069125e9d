"""MPICH and Open MPI on the device, on one host and on two. The job checks every value."""
import pathlib

import pytest

from commands import succeed, users_in
from running import spins

LAUNCHERS = {
    "mpich": ["mpirun.mpich", "-n", "2"],
    "openmpi": ["mpirun.openmpi", "--allow-run-as-root", "-n", "2", "--bind-to", "none"],
}
# Open MPI passes over UCX unless that has one of a few vendors' devices.
THROUGH_UCX = {"OMPI_MCA_pml": "ucx", "OMPI_MCA_osc": "ucx", "OMPI_MCA_pml_ucx_tls": "any",
               "OMPI_MCA_pml_ucx_devices": "any", "MPIR_CVAR_NOLOCAL": "1"}
pytestmark = spins


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    built = {name: tmp_path_factory.mktemp(name) / "job" for name in LAUNCHERS}
    for name, job in built.items():
        succeed(f"mpicc.{name}", pathlib.Path(__file__).with_name("mpi_job.c"), "-o", job)
    return built


def flags_for_both(name, hosts, folder):
    """The launcher reaches the second host by a script that takes the place of ssh."""
    agent = folder / "agent"
    agent.write_text(f'#!/bin/sh\nshift\nexec nsenter --target={hosts.client.pid} --net sh -c "$*"\n')
    agent.chmod(0o755)
    both = f"{hosts.address},{hosts.client.addresses['ipv4']}"
    return {"mpich": ["-launcher", "rsh", "-launcher-exec", agent, "-hosts", both, "-localhost", hosts.address],
            "openmpi": ["--mca", "plm_rsh_agent", agent, "--host", both]}[name]


def run_job(hosts, launcher, under_shunt, job, **settings):
    result = succeed(*hosts.server.enter, *launcher, *under_shunt, job, **hosts.settings, **settings)
    assert result.stdout.count("right") == 2 and "shunt[" not in result.stderr, result
    assert users_in(hosts.used) == ["job", "job"]


@pytest.mark.parametrize("host_count", [1, 2])
@pytest.mark.parametrize("transport", ["rc_v", "ud_v"])
@pytest.mark.parametrize("name", LAUNCHERS)
def test_through_ucx(between_hosts, jobs, tmp_path, name, transport, host_count):
    launcher = [*LAUNCHERS[name], *(flags_for_both(name, between_hosts, tmp_path) if host_count == 2 else [])]
    run_job(between_hosts, launcher, between_hosts.under_shunt, jobs[name], UCX_TLS=f"{transport},self", **THROUGH_UCX)


def test_mpich_chooses_the_device_between_hosts(between_hosts, jobs, tmp_path):
    launcher = [*LAUNCHERS["mpich"], *flags_for_both("mpich", between_hosts, tmp_path)]
    run_job(between_hosts, launcher, between_hosts.under_shunt, jobs["mpich"])


def test_openib(between_hosts, jobs):
    """Without the checker, since openib's connection manager does not poll again after it arms its queue."""
    run_job(between_hosts, LAUNCHERS["openmpi"], [*between_hosts.under_shunt[:2], "--verbs"], jobs["openmpi"],
            OMPI_MCA_pml="ob1", OMPI_MCA_btl="self,openib", OMPI_MCA_btl_openib_allow_ib="1",
            OMPI_MCA_btl_openib_warn_no_device_params_found="0")
