"""A whole web application: nginx as a proxy, Flask under gunicorn (sources/shop.py), PostgreSQL and Redis.

Nothing in it is tuned for shunt. In particular nginx closes each connection after 1,000 requests, as it does by
default, and the next connection starts on TCP.
"""
import contextlib
import hashlib
import pathlib
import signal
from dataclasses import dataclass, fields, replace
from typing import Iterator, Optional

from processes import Process, await_condition
from workloads import containers, nginx, postgresql, redis, wrk
from workloads.host import Host, Runner
from workloads.traffic import Traffic

PORT, PRODUCT, STOCK = 8001, 4242, 17
WORKERS, THREADS = 2, 4
UNIX_SOCKET = "gunicorn.sock"
# What a request carries besides the two copies of its answer: the HTTP requests, queries, commands and results.
OTHER_BYTES = 1100
SCHEMA = """
CREATE TABLE IF NOT EXISTS sellers AS SELECT id, 'Seller ' || id AS name FROM generate_series(0, 999) id;
CREATE TABLE IF NOT EXISTS products AS
    SELECT id, 'Product ' || id AS name, 100 + id AS cents, id % 1000 AS seller FROM generate_series(0, 9999) id;
CREATE TABLE IF NOT EXISTS reviews AS
    SELECT id, id / 8 AS product, 1 + id % 5 AS stars, repeat(md5(id::text), 2) AS body
    FROM generate_series(0, 79999) id;
CREATE UNIQUE INDEX IF NOT EXISTS sellers_by_id ON sellers (id);
CREATE UNIQUE INDEX IF NOT EXISTS products_by_id ON products (id);
CREATE INDEX IF NOT EXISTS reviews_by_product ON reviews (product, id);
ANALYZE sellers, products, reviews;
"""


def expected_page(host: Host) -> pathlib.Path:
    """A file with the right page of PRODUCT, worked out from the schema without the application."""
    newest_reviews = range(8 * PRODUCT + 7, 8 * PRODUCT + 2, -1)
    items = "".join(f"\n<li>{1 + number % 5} of 5: {hashlib.md5(b'%d' % number).hexdigest() * 2}</li>"
                    for number in newest_reviews)
    return host.write("product.html", (
        f"<!doctype html>\n<html><head><title>Product {PRODUCT}</title></head><body>\n<h1>Product {PRODUCT}</h1>\n"
        f"<p>{(100 + PRODUCT) / 100:.2f} from Seller {PRODUCT % 1000}, {STOCK} in stock</p>\n"
        f"<ul>{items}\n</ul></body></html>"))


def on_all_hops(traffic: Traffic) -> Traffic:
    """Takes what wrk counted, which is the answers on the first hop, and gives the payload of all four hops."""
    return replace(traffic, payload=2 * traffic.payload + OTHER_BYTES * traffic.operations)


@dataclass(frozen=True)
class Stack:
    """How each of the programs is started, and so on which host."""
    client: Runner
    proxy: Runner
    web_server: Runner
    database: Runner
    cache: Runner

    @property
    def url(self) -> str:
        return f"http://{self.proxy.host.address}:{nginx.PROXY_PORT}/products/{PRODUCT}"

    def tcp_bytes(self) -> int:
        """Every hop has one end at the client or at the web server."""
        return sum(host.tcp_bytes() for host in {self.client.host, self.web_server.host})

    def load(self, connections: int, seconds: int, rate: Optional[float] = None) -> Traffic:
        return on_all_hops(wrk.load(self.client, self.url, connections, seconds, rate))

    def check(self, connections: int, requests: int) -> Traffic:
        return on_all_hops(wrk.check(self.client, self.url, connections, expected_page(self.client.host), requests))


def on_one_host(runner: Runner) -> Stack:
    return Stack(*[runner] * len(fields(Stack)))


@contextlib.contextmanager
def in_containers(runner: Runner) -> Iterator[Stack]:
    """Gives each program a network namespace of its own on one bridge, and all of them one folder."""
    folder = containers.new_folder(runner.host)
    with containers.router(runner.host) as gateway, contextlib.ExitStack() as running:
        hosts = [running.enter_context(containers.container(gateway, f"{containers.NETWORK}.{2 + i}", as_root=False))
                 for i in range(len(fields(Stack)))]
        yield Stack(*(containers.sharing(replace(runner, host=host), folder) for host in hosts))


@contextlib.contextmanager
def gunicorn(stack: Stack, unix_sockets: bool, workers: int, threads: int) -> Iterator[Process]:
    host, database = stack.web_server.host, stack.database.host
    host.source("shop.py")
    dsn = postgresql.unix_database(database) if unix_sockets else postgresql.database_on(database)
    cache = (f"unix://{host.folder / redis.UNIX_SOCKET}" if unix_sockets
             else f"redis://{stack.cache.host.address}:{redis.PORT}")
    with stack.web_server.serve(PORT, "gunicorn", "--workers", workers, "--threads", threads,
                                f"--bind={host.address}:{PORT}", *[f"--bind=unix:{UNIX_SOCKET}"] * unix_sockets,
                                f"shop:create_app({dsn!r}, {cache!r}, {threads})",
                                stop_with=signal.SIGTERM) as process:
        # gunicorn listens before its workers have loaded the application. A worker that is ready first would take
        # all of nginx's connections, and keep them.
        sessions = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        await_condition(lambda: int(postgresql.psql(database.plain, sessions)) > workers * threads, process,
                        "fill its pools")
        yield process


@contextlib.contextmanager
def servers(stack: Stack, unix_sockets: bool = False, workers: int = WORKERS, threads: int = THREADS) -> Iterator[None]:
    """Starts all four servers. With `unix_sockets`, only the hop from the client to nginx is TCP."""
    host = stack.web_server.host
    upstream = f"unix:{host.folder / UNIX_SOCKET}" if unix_sockets else f"{host.address}:{PORT}"
    with postgresql.server(stack.database, unix_sockets), redis.unix_server(stack.cache):
        postgresql.psql(stack.database.host.plain, SCHEMA)
        redis.cli(stack.cache.host.plain, "set", f"stock:{PRODUCT}", STOCK)
        with gunicorn(stack, unix_sockets, workers, threads), \
                nginx.proxy(stack.proxy, upstream, long_connections=False):
            yield
