"""Debian's own units and configuration, with the drop-ins of examples/systemd, under a real systemd in a container."""
import contextlib
import dataclasses
import os
import pathlib
import signal

import pytest

from processes import await_condition, run, started
from workloads import postgresql, redis, wrk
from workloads.host import LOOPBACK, SEARCH_PATH, Host, Runner

BOOT = pathlib.Path(__file__).with_name("boot_systemd.sh")
EXAMPLES, UNITS = "/usr/local/share/doc/shunt/examples/systemd", "/etc/systemd/system"
HAPROXY_PORT, REQUESTS = 8082, 20_000


@dataclasses.dataclass(frozen=True)
class InContainer(Runner):
    def command(self, *words):
        return ["nsenter", f"--target={self.host.namespace_pid}", "--all", "env", "--ignore-environment",
                f"PATH={SEARCH_PATH}", *self.launcher, *map(str, words)]


class Container(Host):
    """Its folder is the container's /tmp, as this process sees it."""

    def __init__(self, pid):
        super().__init__(pid, pathlib.Path(f"/proc/{pid}/root/tmp"))
        self.plain = InContainer(self)
        self.client = InContainer(self, ("/usr/local/bin/shunt", "run"))

    def write(self, name, content):
        return pathlib.Path("/tmp") / super().write(name, content).name

    def shell(self, script):
        return self.plain.run("bash", "-ec", script)

    def start(self, unit):
        self.shell(f"systemctl restart {unit} || {{ journalctl --unit {unit}; false; }}")

    def start_with_drop_in(self, unit):
        self.shell(f"""install -D -m 644 {EXAMPLES}/{unit}.conf {UNITS}/{unit}.service.d/shunt.conf
                       systemctl daemon-reload""")
        self.start(unit)

    def payloads_on_tcp(self, load, *arguments):
        """Runs a load under shunt. Gives the bytes that TCP carried meanwhile, as a multiple of the load's payload."""
        before = self.tcp_bytes()
        traffic = load(self.client, *arguments)
        return (self.tcp_bytes() - before) / traffic.payload


@contextlib.contextmanager
def new_control_group():
    """Beneath this process's own, for systemd to manage."""
    mount = run(["findmnt", "--first-only", "--noheadings", "--types=cgroup2", "--output=TARGET"]).strip()
    own = pathlib.Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
    group = pathlib.Path(mount, own, f"shunt-test-{os.getpid()}")
    group.mkdir()
    try:
        yield group
    finally:
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)


@pytest.fixture(scope="module")
def container(build_dir, tmp_path_factory):
    if os.getuid() != 0 or not os.path.exists("/etc/debian_version"):
        pytest.skip("only root on Debian can run Debian's units")
    install, scratch = tmp_path_factory.mktemp("install"), tmp_path_factory.mktemp("scratch")
    run(["cmake", "--install", str(build_dir), "--prefix", str(install)])
    run(["chmod", "-R", "a+rX", str(install)])
    with new_control_group() as group, \
            started(["sh", "-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', str(group), "unshare", "--pid", "--mount",
                     "--net", "--cgroup", "--uts", "--ipc", "--kill-child", str(BOOT), str(scratch),
                     str(install)]) as unshare:
        children = pathlib.Path(f"/proc/{unshare.child.pid}/task/{unshare.child.pid}/children")
        await_condition(children.read_text, unshare, "start its child")
        made = Container(int(children.read_text()))
        try:
            await_condition(made.folder.with_name("run").joinpath("systemd/private").exists, unshare, "boot")
            made.shell("until systemctl is-active --quiet idle.target; do sleep 0.1; done")
            yield made
        finally:
            os.kill(made.namespace_pid, signal.SIGKILL)
            unshare.wait(60)  # which ends only after every process of the container has


def test_redis(container):
    load = redis.benchmark, 2, 2 * REQUESTS, "incr", "counter:0123456789"
    container.start_with_drop_in("redis-server")
    assert container.payloads_on_tcp(*load) < 0.5
    assert int(redis.cli(container.plain, "get", "counter:0123456789")) == 2 * REQUESTS
    container.shell("redis-cli save; systemctl stop redis-server; systemctl start redis-server")
    assert int(redis.cli(container.plain, "get", "counter:0123456789")) == 2 * REQUESTS


def payloads_of_http(container, port):
    page = container.write("page.html", "0123456789" * 100)
    container.shell(f"cp {page} /var/www/html")
    return container.payloads_on_tcp(wrk.check, f"http://{LOOPBACK}:{port}/{page.name}", 2, page, REQUESTS)


def test_nginx_also_after_a_reload(container):
    container.start_with_drop_in("nginx")
    assert payloads_of_http(container, 80) < 0.5
    container.shell("""old=$(pgrep --full '^nginx: worker' --delimiter ,)
                       systemctl reload nginx
                       while ps --pid "$old"; do sleep 0.1; done""")
    assert payloads_of_http(container, 80) < 0.5


def test_haproxy_in_front_of_nginx(container):
    """The payload passes over two hops, so TCP would carry it twice."""
    container.shell(f"""echo 'listen web
                              bind {LOOPBACK}:{HAPROXY_PORT}
                              server origin {LOOPBACK}:80' >>/etc/haproxy/haproxy.cfg""")
    container.start_with_drop_in("nginx")
    container.start_with_drop_in("haproxy")
    assert payloads_of_http(container, HAPROXY_PORT) < 0.8


def test_postgresql(container):
    version = postgresql.program("initdb").parts[-3]
    container.shell(f"""rm -rf /etc/postgresql/*
                        pg_createcluster --port {postgresql.PORT} {version} shunt -- --no-sync --auth=trust
                        cat {EXAMPLES}/postgresql.environment >>/etc/postgresql/{version}/shunt/environment""")
    container.start(f"postgresql@{version}-shunt")
    container.shell(f"""runuser -u postgres -- createuser --superuser root
                        pgbench --initialize --init-steps=dtGvp '{postgresql.DATABASE}'""")
    assert container.payloads_on_tcp(postgresql.pgbench, 1, REQUESTS // 2, "--select-only") < 0.5
