"""Finds, builds or installs the programs that a comparison needs, each when it is first asked for."""
import contextlib
import os
import pathlib
import re
import shlex
import shutil
import sys
from functools import cached_property
from typing import Hashable

from networks import Network, veth_pair
from processes import CompareError, run
from workloads.host import Host, private_host

TOOL = pathlib.Path(__file__).resolve().parent
INSTALL_LIMIT_S = 1800
UCX_OF_THE_TARGETS = (1, 22)


def core_of(cpu: int) -> str:
    try:
        return pathlib.Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return str(cpu)


def installed(name: str, package: str) -> str:
    path = shutil.which(name)
    if not path:
        raise CompareError(f"{name} is missing: install {package}")
    return path


def version_in(output: str) -> str:
    found = re.search(r"\d+\.\d+\.\d+", output)
    return found[0] if found else "of unknown version"


class Machine:
    def __init__(self, build: pathlib.Path) -> None:
        self.build = build.resolve()
        self.folder = self.build / "compare"
        self.cleanups = contextlib.ExitStack()
        self.start_up_cpu: dict[Hashable, float] = {}  # the seconds that each benchmark uses before and after its work
        self.tcp_peaks: dict[Hashable, float] = {}  # the most requests a second, for each shape of client and server
        self.shared_runs: dict[Hashable, tuple[str, set[Hashable]]] = {}  # each one's last output, and who has read it

    def close(self) -> None:
        self.cleanups.close()

    @cached_property
    def host(self) -> Host:
        return self.cleanups.enter_context(private_host(self.build))

    @cached_property
    def veth(self) -> Network:
        return self.cleanups.enter_context(veth_pair())

    def network(self, veth: bool) -> Network:
        return self.veth if veth else Network()

    @cached_property
    def cpus(self) -> tuple[int, int]:
        """Two CPUs, on separate cores if there are such; the same one twice if there is no other."""
        first, *others = sorted(os.sched_getaffinity(0))
        apart = [cpu for cpu in others if core_of(cpu) != core_of(first)]
        return first, (apart + others + [first])[0]

    @cached_property
    def shunt(self) -> str:
        path = self.build / "bin" / "shunt"
        if not path.exists():
            raise CompareError(f"{path} is missing: run make first")
        return str(path)

    @cached_property
    def rstream(self) -> str:
        return installed("rstream", "rdmacm-utils (Debian, Ubuntu) or librdmacm-utils (Fedora)")

    @cached_property
    def fi_pingpong(self) -> str:
        return installed("fi_pingpong", "libfabric-bin (Debian, Ubuntu) or libfabric (Fedora)")

    @cached_property
    def libfabric_version(self) -> str:
        return version_in(run([str(pathlib.Path(self.fi_pingpong).with_name("fi_info")), "--version"]))

    @cached_property
    def open_mpi_version(self) -> str:
        return version_in(self.host.plain.run("mpirun", "--version"))

    @cached_property
    def ucx_perftest(self) -> str:
        named = os.environ.get("UCX_PERFTEST")
        path = shutil.which(named or "ucx_perftest")
        if named and not path:
            raise CompareError(f"UCX_PERFTEST={named!r} is not a program")
        return path or self.install_ucx()

    def install_ucx(self) -> str:
        prefix = self.folder / "ucx"
        program = prefix / "bin" / "ucx_perftest"
        if program.exists():
            return str(program)
        if not shutil.which("micromamba"):
            raise CompareError("ucx_perftest is missing: install UCX 1.22 or later and put it on PATH or name it in "
                               "UCX_PERFTEST; or install micromamba, and this tool fetches UCX from conda-forge")
        print(f"Installing conda-forge's ucx in {prefix}", file=sys.stderr)
        run(["micromamba", "create", "-y", "-p", str(prefix), "-c", "conda-forge", "ucx"], INSTALL_LIMIT_S)
        return str(program)

    @cached_property
    def ucx_version(self) -> str:
        info = pathlib.Path(self.ucx_perftest).resolve().with_name("ucx_info")
        found = re.search(r"(\d+)\.(\d+)\.\d+", run([str(info), "-v"])) if info.exists() else None
        if not found:
            return "of unknown version"
        if (int(found[1]), int(found[2])) < UCX_OF_THE_TARGETS:
            return "{} (the targets are set against {}.{} or later)".format(found[0], *UCX_OF_THE_TARGETS)
        return found[0]

    def compile(self, source: pathlib.Path, *flags: str) -> str:
        program = self.folder / source.stem
        self.folder.mkdir(exist_ok=True)
        run([*shlex.split(os.environ.get("CC") or "cc"), "-O2", "-o", str(program), str(source), *flags])
        return str(program)

    def cci_tcp_config(self, interface: str) -> pathlib.Path:
        path = self.folder / f"cci-{interface}.ini"
        self.folder.mkdir(exist_ok=True)
        path.write_text(f"[measured]\ntransport = tcp\ninterface = {interface}\n")
        return path

    @cached_property
    def limits(self) -> str:
        return self.compile(TOOL.parent / "limits.c")

    @cached_property
    def cci_exchange(self) -> str:
        libraries = self.build / "lib"
        return self.compile(TOOL / "cci_exchange.c", f"-I{TOOL.parents[1] / 'include'}", f"-L{libraries}",
                            f"-Wl,-rpath,{libraries}", "-lcci")
