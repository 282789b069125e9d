"""A private network in which an ordinary user runs programs, so that its counters count their bytes alone."""
import contextlib
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass, replace
from typing import Iterator, Optional, Union

from processes import CompareError, Process, await_listener, run, started

LOOPBACK = "127.0.0.1"
SOURCES = pathlib.Path(__file__).with_name("sources")
# The system's programs come first: another user may be unable to read those in a home folder.
SEARCH_PATH = os.pathsep.join(["/usr/bin", "/usr/sbin", "/usr/lib64/openmpi/bin", os.environ.get("PATH", "")])
NOBODY = 65534
WITHOUT_ROOT = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] if os.getuid() == 0 else []
# PostgreSQL and Open MPI want an account with a name. It cannot be nobody, as which unmapped users appear.
ACCOUNT = "daemon"
HEADER_BYTES = 52  # IPv4, and TCP with timestamps
ETHERNET_BYTES = 14

Word = Union[str, int, pathlib.Path]


class NoNamespaces(CompareError):
    """This machine does not let an ordinary user make a network of their own."""


class Host:
    """A user and network namespace, with a folder in which every program starts."""

    def __init__(self, namespace_pid: int, folder: pathlib.Path) -> None:
        self.namespace_pid = namespace_pid  # of the process that keeps the namespaces alive
        self.folder = folder
        self.device = "lo"  # the one that tcp_bytes counts
        self.address = LOOPBACK  # at which the servers of the application listen
        self.shunt = folder / "shunt" / "bin" / "shunt"
        self.plain = Runner(self)

    def under_shunt(self, *flags: str) -> "Runner":
        return Runner(self, launcher=(str(self.shunt), "run", *flags))

    def write(self, name: str, content: Union[str, bytes]) -> pathlib.Path:
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(0o644)
        return path

    def source(self, name: str) -> pathlib.Path:
        """Copies one of the files in sources/ to the host, since the checkout may be closed to the user."""
        return self.write(name, (SOURCES / name).read_bytes())

    def tcp_bytes(self) -> int:
        """The bytes that the device has carried so far, less the headers."""
        devices = pathlib.Path(f"/proc/{self.namespace_pid}/net/dev").read_text()
        counts = [int(word) for word in devices.partition(f" {self.device}:")[2].split()[:10]]
        if self.device == "lo":  # which counts each packet as both received and sent
            return counts[0] - HEADER_BYTES * counts[1]
        return counts[0] + counts[8] - (ETHERNET_BYTES + HEADER_BYTES) * (counts[1] + counts[9])


@dataclass(frozen=True)
class Runner:
    """Starts programs on a host: plain or under `shunt run`, on some CPUs or on any."""
    host: Host
    launcher: tuple[str, ...] = ()
    cpus: tuple[int, ...] = ()

    def on(self, *cpus: int) -> "Runner":
        return replace(self, cpus=cpus)

    def without_shunt(self) -> "Runner":
        return replace(self, launcher=())

    def command(self, *words: Word) -> list[str]:
        """The full command line. Each wrapper execs the next, so the process started is the program itself."""
        if not shutil.which(str(words[0]), path=SEARCH_PATH):
            raise CompareError(f"{words[0]} is missing: run tools/deps compare")
        folder = self.host.folder
        settings = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("SHUNT_")]
        return [*WITHOUT_ROOT, "nsenter", f"--target={self.host.namespace_pid}", "--user", "--net",
                "--preserve-credentials",
                *(["taskset", "--cpu-list", ",".join(map(str, self.cpus))] if self.cpus else []),
                "env", "--ignore-environment", f"--chdir={folder}", f"PATH={SEARCH_PATH}", f"HOME={folder}",
                f"TMPDIR={folder}", *settings, *self.launcher, *map(str, words)]

    def run(self, *words: Word) -> str:
        with self.start(*words) as process:
            return process.finish()

    @contextlib.contextmanager
    def start(self, *words: Word, stop_with: Optional[signal.Signals] = None) -> Iterator[Process]:
        with started(self.command(*words), stop_with=stop_with) as process:
            process.name = " ".join([*self.launcher, *map(str, words)])
            yield process

    @contextlib.contextmanager
    def serve(self, port: int, *words: Word, stop_with: Optional[signal.Signals] = None) -> Iterator[Process]:
        """Starts a server, which must still be running when the block ends."""
        with self.start(*words, stop_with=stop_with) as server:
            await_listener(server, port, self.host.namespace_pid)
            try:
                yield server
            except Exception as error:
                error.args = (f"{error}\n{server.name} said:\n{server.output()[-2000:]}",)
                raise
            if server.child.poll() is not None:
                raise CompareError(f"{server.name} ended with status {server.child.poll()}:\n{server.output()}")


@contextlib.contextmanager
def private_host(build: pathlib.Path) -> Iterator[Host]:
    """Makes a host with only a loopback device, and an install of shunt. A `cat` keeps its namespaces alive."""
    unshare = [*WITHOUT_ROOT, "unshare", f"--map-user={ACCOUNT}", f"--map-group={ACCOUNT}", "--net", "--keep-caps"]
    hold = ["sh", "-c", "ip link set lo up && echo && exec setpriv --ambient-caps=-all --inh-caps=-all cat"]
    with tempfile.TemporaryDirectory(prefix="shunt-host-") as name, \
            subprocess.Popen(unshare + hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/",
                             env={"PATH": SEARCH_PATH}) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise NoNamespaces("this machine does not allow user and network namespaces")
        run(["cmake", "--install", str(build), "--prefix", f"{name}/shunt"])
        run(["chmod", "-R", "a+rX", f"{name}/shunt"])
        if WITHOUT_ROOT:
            os.chown(name, NOBODY, NOBODY)
        yield Host(holder.pid, pathlib.Path(name))
