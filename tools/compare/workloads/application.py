"""A whole web application: nginx as a reverse proxy, Flask under gunicorn (sources/shop.py), and PostgreSQL.

Nothing in it is tuned for shunt. In particular nginx closes each connection after 1,000 requests, as it does by
default, and the next connection starts on TCP.
"""
import contextlib
import hashlib
import pathlib
import signal
from dataclasses import replace
from typing import Iterator

from processes import Process, await_condition
from workloads import nginx, postgresql
from workloads.host import LOOPBACK, Host, Runner
from workloads.traffic import Traffic

PORT, PRODUCT = 8001, 4242
URL = f"{nginx.PROXY_URL}/products/{PRODUCT}"
WORKERS, THREADS = 2, 4
UNIX_SOCKET = "gunicorn.sock"
# What a request carries besides the two copies of its answer: the HTTP requests, the queries and their results.
OTHER_BYTES = 1000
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
    """A file with the right answer to URL, worked out from the schema without the application."""
    newest_reviews = range(8 * PRODUCT + 7, 8 * PRODUCT + 2, -1)
    items = "".join(f"\n<li>{1 + number % 5} of 5: {hashlib.md5(b'%d' % number).hexdigest() * 2}</li>"
                    for number in newest_reviews)
    return host.write("product.html", (
        f"<!doctype html>\n<html><head><title>Product {PRODUCT}</title></head><body>\n<h1>Product {PRODUCT}</h1>\n"
        f"<p>{(100 + PRODUCT) / 100:.2f} from Seller {PRODUCT % 1000}</p>\n<ul>{items}\n</ul></body></html>"))


def on_all_hops(traffic: Traffic) -> Traffic:
    """Takes what wrk counted, which is the answers on the first hop, and gives the payload of all three hops."""
    return replace(traffic, payload=2 * traffic.payload + OTHER_BYTES * traffic.operations)


@contextlib.contextmanager
def database(runner: Runner, unix_socket: bool = False) -> Iterator[Process]:
    with postgresql.server(runner, unix_socket) as process:
        postgresql.psql(runner.host.plain, SCHEMA)
        yield process


@contextlib.contextmanager
def gunicorn(runner: Runner, unix_socket: bool = False, workers: int = WORKERS,
             threads: int = THREADS) -> Iterator[Process]:
    """With `unix_socket`, nginx can reach gunicorn by a Unix socket, and gunicorn reaches PostgreSQL by one."""
    host = runner.host
    host.source("shop.py")
    dsn = postgresql.unix_database(host) if unix_socket else postgresql.DATABASE
    with runner.serve(PORT, "gunicorn", "--workers", workers, "--threads", threads, f"--bind={LOOPBACK}:{PORT}",
                      *([f"--bind=unix:{UNIX_SOCKET}"] if unix_socket else []), f"shop:create_app({dsn!r}, {threads})",
                      stop_with=signal.SIGTERM) as process:
        # gunicorn listens before its workers have loaded the application. A worker that is ready first would take
        # all of nginx's connections, and keep them.
        sessions = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        await_condition(lambda: int(postgresql.psql(host.plain, sessions)) > workers * threads, process,
                        "fill its pools")
        yield process


@contextlib.contextmanager
def servers(runner: Runner, unix_sockets: bool = False) -> Iterator[None]:
    """Starts all three servers. With `unix_sockets`, only the hop from the client to nginx is TCP."""
    upstream = f"unix:{runner.host.folder / UNIX_SOCKET}" if unix_sockets else f"{LOOPBACK}:{PORT}"
    with database(runner, unix_sockets), gunicorn(runner, unix_sockets), \
            nginx.proxy(runner, upstream, long_connections=False):
        yield
