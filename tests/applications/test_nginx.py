"""nginx: pre-forked workers with edge-triggered epoll, under wrk, which compares every answer with the file."""
import signal

import pytest

from processes import await_condition
from workloads import nginx, wrk
from workloads.pages import page
from workloads.traffic import Traffic

SMALL, LARGE = 1000, 1_000_003
loads = pytest.mark.parametrize("connections, requests", [
    (6, 18_000), pytest.param(100, 200_000, marks=pytest.mark.full)])
send_methods = pytest.mark.parametrize("sendfile", [False, True], ids=["writev", "sendfile"])


def fetch(runner, url, size, connections, requests):
    path = page(runner.host, size)
    return wrk.check(runner, f"{url}/{path.name}", connections, path, requests)


@loads
@send_methods
def test_small_pages(runner, on_its_path, sendfile, connections, requests):
    with nginx.server(runner, sendfile) as server:
        on_its_path(fetch, runner, nginx.URL, SMALL, connections, requests)
        assert "[alert]" not in server.output()


@send_methods
def test_large_pages(runner, partly_on_shm, sendfile):
    with nginx.server(runner, sendfile) as server:
        partly_on_shm(lambda client: fetch(client, nginx.URL, LARGE, 2, 200), "received")
        assert "[alert]" not in server.output()


@loads
def test_small_pages_by_proxy(runner, on_its_path, connections, requests):
    # The payload is that of a single hop, so the check fails if either hop stays on TCP.
    with nginx.server(runner) as origin, nginx.proxy(runner) as proxy:
        on_its_path(fetch, runner, nginx.PROXY_URL, SMALL, connections, requests)
        assert "[alert]" not in origin.output() + proxy.output()


def test_large_pages_by_proxy(runner, partly_on_shm):
    def fetch_by_proxy(first_hop, last_hop):
        with nginx.server(first_hop) as origin, nginx.proxy(runner) as proxy:
            traffic = fetch(last_hop, nginx.PROXY_URL, LARGE, 2, 200)
            assert "[alert]" not in origin.output() + proxy.output()
        return traffic

    partly_on_shm(fetch_by_proxy, "sent", "received")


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


def test_tls_download_with_curl(runner, partly_on_shm):
    """Small pages come first on the same connection, so that the download begins on shared memory."""
    host, requests = runner.host, 3000
    small, large = page(host, SMALL), page(host, 40 << 20)
    expected = small.read_bytes() * requests + large.read_bytes()

    def download(client):
        client.run("sh", "-c", 'exec "$@" >download', "sh", "curl", "--silent", "--show-error", "--fail", "--cacert",
                   nginx.certificate(host), f"{nginx.TLS_URL}/{small.name}?[1-{requests}]",
                   f"{nginx.TLS_URL}/{large.name}")
        is_same = (host.folder / "download").read_bytes() == expected
        assert is_same
        return Traffic(requests + 1, 0, len(expected))

    with nginx.tls_server(runner):
        partly_on_shm(download, "received", beyond=requests * SMALL // 2)
