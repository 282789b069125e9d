"""Network namespaces on a bridge, as a container engine makes them, with NAT in front. None of it needs root."""
import contextlib
import pathlib
import subprocess
from typing import Iterator

from workloads.host import ACCOUNT, Host, NoNamespaces, Runner

NETWORK = "192.0.2"
GATEWAY, SERVER, CLIENT, SERVICE = f"{NETWORK}.1", f"{NETWORK}.2", f"{NETWORK}.3", "198.51.100.1"
DEVICE = "eth0"


@contextlib.contextmanager
def network_within(outer: Host, *flags: str) -> Iterator[Host]:
    """A new network namespace, which a `cat` keeps alive. It shares the folder of `outer`."""
    command = outer.plain.command("unshare", *flags, "--net", "sh", "-c", "ip link set lo up && echo && exec cat")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise NoNamespaces("this machine does not allow nested user and network namespaces")
        yield Host(holder.pid, outer.folder)


def configure(host: Host, *commands: str) -> None:
    host.plain.run("sh", "-ec", "\n".join(commands))


def add_rules(host: Host, rules: str) -> None:
    host.plain.run("nft", rules)


@contextlib.contextmanager
def router(host: Host) -> Iterator[Host]:
    """Stands for the machine that runs the containers. It is at GATEWAY on the bridge."""
    with network_within(host, "--map-root-user") as made:
        configure(made, "ip link add bridge0 type bridge", f"ip address add {GATEWAY}/24 dev bridge0",
                  "ip link set bridge0 up", "echo 1 >/proc/sys/net/ipv4/ip_forward")
        yield made


@contextlib.contextmanager
def container(gateway: Host, address: str, as_root: bool = True) -> Iterator[Host]:
    """Without `as_root` its programs run as an ordinary user, as PostgreSQL demands."""
    flags = () if as_root else (f"--map-user={ACCOUNT}", f"--map-group={ACCOUNT}", "--keep-caps")
    with network_within(gateway, *flags) as made:
        port, inside = f"port{made.namespace_pid}", f"nsenter --target={made.namespace_pid} --net ip"
        configure(gateway, f"ip link add {port} type veth peer name {DEVICE} netns {made.namespace_pid}",
                  f"ip link set {port} master bridge0 up", f"{inside} address add {address}/24 dev {DEVICE}",
                  f"{inside} link set {DEVICE} up", f"{inside} route add default via {GATEWAY}")
        made.device, made.address = DEVICE, address
        yield made


def publish(gateway: Host, address: str = SERVER) -> None:
    """Sends connections for SERVICE to `address`, and gives each a new source address and port, as kube-proxy does."""
    add_rules(gateway, f"""table ip service {{
        chain before {{ type nat hook prerouting priority dstnat; ip daddr {SERVICE} dnat to {address}; }}
        chain after {{ type nat hook postrouting priority srcnat; ct status dnat masquerade fully-random; }}
    }}""")


def sharing(runner: Runner, folder: pathlib.Path) -> Runner:
    """The same runner, with SHUNT_DIR set if it runs programs under shunt."""
    launcher = ("env", f"SHUNT_DIR={folder}", *runner.launcher) if runner.launcher else ()
    return Runner(runner.host, launcher, runner.cpus)


def new_folder(host: Host) -> pathlib.Path:
    return pathlib.Path(host.plain.run("mktemp", "--directory").strip())
