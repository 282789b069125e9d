"""Programs whose ordinary habits could keep them on TCP: subprocesses, io_uring, limits and a cleared environment."""
import contextlib
import os
import pathlib
import shutil
import signal
import subprocess

import pytest

from processes import await_condition, await_listener, started
from workloads import nginx, postgresql, redis, runtimes, wrk
from workloads.host import LOOPBACK, SEARCH_PATH, Runner
from workloads.pages import page
from workloads.traffic import Traffic

REQUESTS, PAGE_SIZE, HAPROXY_PORT = 40_000, 1000, 8082
PINGS = Traffic(REQUESTS, 0, REQUESTS * len("PING\r\n+PONG\r\n"))
POOLED = pathlib.Path(__file__).with_name("Pooled.java")
PHP_CLIENT = f"""$redis = stream_socket_client("tcp://{LOOPBACK}:{redis.PORT}");
for ($i = 0; $i < {REQUESTS}; $i++) {{
    if ($i == 1000) $argv[1] == "shell_exec" ? shell_exec("true") : proc_close(proc_open("true", [], $pipes));
    fwrite($redis, "PING\\r\\n");
    if (fgets($redis) != "+PONG\\r\\n") exit(1);
}}"""


@pytest.fixture(scope="module")
def newer(host):
    """A folder with Node.js 22 or later, and Java 21 or later, which Debian 12 lacks."""
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")
    prefix = host.folder / "newer"
    subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel",
                    "conda-forge", "nodejs>=22", "openjdk>=21"], check=True)
    return prefix / "bin"


def ping_redis(runner, *client):
    """The client has a /proc of its own. Other tests' processes could be its orphans, and so keep it on TCP."""
    alone = "unshare", "--map-current-user", "--pid", "--kill-child", "--mount-proc"
    with redis.server(runner):
        Runner(runner.host, (*alone, *runner.launcher)).run(*client)
    return PINGS


@pytest.mark.parametrize("how", ["shell_exec", "proc_open"])
def test_php_after_a_subprocess(runner, on_its_path, how):
    on_its_path(ping_redis, runner, "php", "-r", PHP_CLIENT, how)


def test_java_after_a_subprocess_that_lives_on(runner, on_its_path):
    source = runner.host.write(POOLED.name, POOLED.read_bytes())
    on_its_path(ping_redis, runner, "java", source, redis.PORT, REQUESTS, "subprocess")


@pytest.mark.full
def test_javas_virtual_threads(runner, on_its_path, newer):
    source = runner.host.write(POOLED.name, POOLED.read_bytes())
    on_its_path(ping_redis, runner, newer / "java", source, redis.PORT, REQUESTS, "virtual")


@pytest.mark.full
def test_node_with_its_io_uring(runner, on_its_path, newer):
    path = page(runner.host, PAGE_SIZE)
    with runner.serve(runtimes.PORT, newer / "node", runner.host.source("server.js"), LOOPBACK, runtimes.PORT,
                      path) as node:
        on_its_path(wrk.check, runner, runtimes.URL, 3, path, REQUESTS)
        assert "[io_uring]" in pathlib.Path(f"/proc/{node.child.pid}/maps").read_text()


def haproxy_configuration(host, confinement, option):
    return host.write("haproxy.cfg", f"""global\n{confinement}
defaults\nmode http\n{option}\ntimeout connect 60s\ntimeout client 60s\ntimeout server 60s
listen web\nbind {LOOPBACK}:{HAPROXY_PORT}\nserver origin {LOOPBACK}:{nginx.PORT}\n""")


@pytest.mark.parametrize("option", ["", "option splice-auto"], ids=["default", "splice-auto"])
def test_haproxy(runner, on_its_path, option):
    """HAProxy gives up the right to make threads. Only large answers are spliced, which leaves them on TCP."""
    small, large = (page(runner.host, size) for size in (PAGE_SIZE, 1_000_003))
    with nginx.server(runner), runner.serve(HAPROXY_PORT, "haproxy", "-W", "-f",
                                            haproxy_configuration(runner.host, "", option), stop_with=signal.SIGTERM):
        on_its_path(wrk.check, runner, f"http://{LOOPBACK}:{HAPROXY_PORT}/{small.name}", 3, small, 10_000)
        wrk.check(runner, f"http://{LOOPBACK}:{HAPROXY_PORT}/{large.name}", 3, large, 100)


def test_haproxy_as_its_own_user_in_a_chroot(host, tmp_path):
    """As Debian configures it. Root starts it, in the host's network but outside its user namespace."""
    if os.getuid() != 0:
        pytest.skip("only root can change its user and its root folder")
    path, runner = page(host, PAGE_SIZE), host.under_shunt()
    confinement = f"chroot {tmp_path}\nuser haproxy\ngroup haproxy"
    in_network = ["env", f"PATH={SEARCH_PATH}", "nsenter", f"--target={host.namespace_pid}", "--net"]
    command = [*in_network, *runner.launcher, "haproxy", "-W", "-f", str(haproxy_configuration(host, confinement, ""))]
    with nginx.server(host.plain), started(command, stop_with=signal.SIGTERM) as haproxy:
        await_listener(haproxy, HAPROXY_PORT, host.namespace_pid)
        load = wrk.checking_command(runner, f"http://{LOOPBACK}:{HAPROXY_PORT}/{path.name}", 3, path, 10_000)
        before = host.tcp_bytes()
        with started([*in_network, *runner.launcher, *map(str, load)]) as client:
            traffic = wrk.read(client.finish())
        # The hop to nginx, which runs without shunt, carries the payload once.
        assert traffic.left_tcp(host.tcp_bytes() - before - traffic.payload)


def logging(host):
    return Runner(host, ("env", "SHUNT_LOG=warn", *host.under_shunt().launcher))


@pytest.mark.parametrize("keeps_preload", [False, True], ids=["as-shipped", "recipe"])
def test_nginx_after_a_binary_upgrade(host, keeps_preload):
    path, pid_file = page(host, PAGE_SIZE), host.folder / "upgraded.pid"
    configuration = host.write("upgraded.conf", f"""
        {"env LD_PRELOAD;" if keeps_preload else ""} pid {pid_file}; error_log upgraded.log; events {{ }}
        http {{ access_log off; {nginx.TEMPORARY_FOLDERS} {nginx.LONG_CONNECTIONS}
                server {{ listen {LOOPBACK}:{nginx.PORT}; root .; }} }}""")
    masters, log = [], host.folder / "upgraded.log"
    log.unlink(missing_ok=True)

    def has_new_master():
        with contextlib.suppress(FileNotFoundError, ValueError):
            masters.extend({int(pid_file.read_text())} - set(masters))
        return len(masters)

    # Only a daemon can be upgraded. `tail` stands in for it where a running process is wanted.
    with host.plain.start("tail", "-f", "/dev/null") as waiting:
        try:
            program = shutil.which("nginx", path=SEARCH_PATH)  # it starts its successor by this name
            logging(host).run(program, "-e", log, "-p", host.folder, "-c", configuration)
            await_condition(has_new_master, waiting, "see nginx start")
            # A signal that comes before the first worker has started is not acted on.
            host.plain.run("curl", "--silent", "--fail", f"{nginx.URL}/{path.name}", "--output", "/dev/null")
            os.kill(masters[0], signal.SIGUSR2)
            await_condition(lambda: has_new_master() == 2, waiting, "see nginx upgrade")
            os.kill(masters[0], signal.SIGTERM)
            await_condition(lambda: not pid_file.with_suffix(".pid.oldbin").exists(), waiting, "see the old nginx end")
            before = host.tcp_bytes()
            traffic = wrk.check(host.under_shunt(), f"{nginx.URL}/{path.name}", 3, path, 10_000)
            assert traffic.left_tcp(host.tcp_bytes() - before) == keeps_preload
            assert ("will run without shunt" in log.read_text()) != keeps_preload
        finally:
            for master in masters[::-1] if pid_file.with_suffix(".pid.oldbin").exists() else masters[-1:]:
                os.kill(master, signal.SIGTERM)
            await_condition(lambda: not pid_file.exists(), waiting, "see nginx end")


@pytest.mark.parametrize("keeps_preload", [False, True], ids=["as-shipped", "recipe"])
def test_pg_ctlcluster(host, keeps_preload):
    if not shutil.which("pg_ctlcluster", path=SEARCH_PATH):
        pytest.skip("pg_ctlcluster is Debian's")
    version, name, root = postgresql.program("initdb").parts[-3], f"keeps{keeps_preload:d}", host.folder / "clusters"
    setting = "env", f"PG_CLUSTER_CONF_ROOT={root}"
    host.plain.run(*setting, "pg_createcluster", f"--datadir={host.folder / name}", f"--socketdir={host.folder}",
                   f"--logfile={host.folder / name}.log", f"--port={postgresql.PORT}", version, name, "--", "--no-sync",
                   "--auth=trust")
    if keeps_preload:
        preload = host.under_shunt().run("printenv", "LD_PRELOAD").strip()
        with (root / version / name / "environment").open("a") as environment:
            print(f"LD_PRELOAD = '{preload}'", file=environment)
    control = *setting, "pg_ctlcluster", "--skip-systemctl-redirect", version, name
    output = logging(host).run(*control, "start")
    try:
        assert ("will run without shunt" in output) != keeps_preload
        host.plain.run(postgresql.program("pgbench"), "--initialize", "--init-steps=dtGvp", postgresql.DATABASE)
        before = host.tcp_bytes()
        traffic = postgresql.pgbench(host.under_shunt(), 1, 10_000, "--select-only")
        assert traffic.left_tcp(host.tcp_bytes() - before) == keeps_preload
    finally:
        host.plain.run(*control, "stop")
