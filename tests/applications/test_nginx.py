"""nginx: pre-forked workers with edge-triggered epoll, under wrk, which compares every answer with the file."""
import signal

import pytest

from processes import await_condition
from workloads import nginx, wrk
from workloads.pages import page
from workloads.traffic import Traffic

SMALL, LARGE = 1000, 1_000_003
loads = pytest.mark.parametrize("size, connections, requests", [
    (SMALL, 6, 18_000), (LARGE, 2, 200), pytest.param(SMALL, 100, 200_000, marks=pytest.mark.full)])


def fetch(runner, url, size, connections, requests):
    path = page(runner.host, size)
    return wrk.check(runner, f"{url}/{path.name}", connections, path, requests)


@loads
@pytest.mark.parametrize("sendfile", [False, True], ids=["writev", "sendfile"])
def test_server(runner, on_its_path, sendfile, size, connections, requests):
    with nginx.server(runner, sendfile) as server:
        on_its_path(fetch, runner, nginx.URL, size, connections, requests)
        assert "[alert]" not in server.output()


@loads
def test_proxy(runner, on_its_path, size, connections, requests):
    # The count is that of one of the two hops, so neither can have stayed on TCP.
    with nginx.server(runner) as origin, nginx.proxy(runner) as proxy:
        on_its_path(fetch, runner, nginx.PROXY_URL, size, connections, requests)
        assert "[alert]" not in origin.output() + proxy.output()


@pytest.mark.parametrize("reloads", [2, pytest.param(20, marks=pytest.mark.full)])
def test_reload_under_load(runner, on_its_path, reloads):
    path, log, connections = page(runner.host, SMALL), runner.host.folder / "workers.log", 3
    log.unlink(missing_ok=True)

    def reload_under_load():
        with runner.start(*wrk.checking_command(runner, f"{nginx.URL}/{path.name}", connections, path)) as load:
            old_workers = set()
            for number in range(reloads + 1):
                if number:
                    old_workers = set(log.read_text().split())
                    server.child.send_signal(signal.SIGHUP)
                await_condition(lambda: sum(pid not in old_workers for pid in log.read_text().split()) > 8000, load,
                                "get answers from new workers")
            load.child.send_signal(signal.SIGINT)
            # On TCP too, a worker that retires closes its idle connections under wrk's next request.
            return wrk.read(load.finish(), may_lose_connections=True)

    with nginx.server(runner, worker_log=log.name) as server:
        on_its_path(reload_under_load)
        assert "[alert]" not in server.output()


def test_tls_requests(runner, on_its_path):
    with nginx.tls_server(runner) as server:
        on_its_path(fetch, runner, nginx.TLS_URL, SMALL, 2, 8000)
        assert "[alert]" not in server.output()


def test_tls_download_with_curl(runner, on_its_path):
    host = runner.host
    path = page(host, 80 << 20)

    def download():
        runner.run("curl", "--silent", "--show-error", "--fail", "--cacert", nginx.certificate(host),
                   "--output", "download", f"{nginx.TLS_URL}/{path.name}")
        return Traffic(1, 0, path.stat().st_size)

    with nginx.tls_server(runner):
        on_its_path(download)
    is_same = (host.folder / "download").read_bytes() == path.read_bytes()
    assert is_same
