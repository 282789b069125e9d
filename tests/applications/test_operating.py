"""The steps of docs/guides/operating.md, on the whole application, by its own user. wrk checks every answer."""
import concurrent.futures
import contextlib
import json
import os
import re
import subprocess
import threading
import time

import pytest

from workloads import application, postgresql, redis

# A process moves only above a rate of calls, and this application falls below it when other tests take the cores.
pytestmark = pytest.mark.alone

LIMIT = 120
HOPS = {application.PORT, postgresql.PORT, redis.PORT}


@contextlib.contextmanager
def under_load(runner):
    stack, has_ended = application.on_one_host(runner), threading.Event()

    def load():
        while not has_ended.is_set():
            stack.check(2, 1000)
    with application.servers(stack, workers=1, threads=2), concurrent.futures.ThreadPoolExecutor() as pool:
        loading = pool.submit(load)
        try:
            yield
        finally:
            has_ended.set()
            loading.result()


def eventually(look):
    deadline = time.monotonic() + LIMIT
    while not (found := look()):
        assert time.monotonic() < deadline
    return found


def worker_of(host):
    """gunicorn's worker is the process that is connected to Redis."""
    def find():
        return re.search(r"pid=(\d+)", host.plain.run("ss", "-Htnp", f"dport = {redis.PORT}"))
    return int(eventually(find)[1])


def ask(host, *words):
    return json.loads(host.plain.run(host.shunt, *words, "--json"))


def port_of(address):
    return int(address.rpartition(":")[2])


def hops_that(host, worker, outlook):
    return {port_of(group["address"]) for group in ask(host, "doctor", "--pid", worker)["groups"]
            if group["outlook"] == outlook}


def test_the_forecast_names_every_hop(host):
    with under_load(host.plain):
        worker = worker_of(host)
        eventually(lambda: hops_that(host, worker, "would-move") == HOPS)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can capture packets")
def test_seeing_capturing_and_going_back(host):
    def share():
        paths = ask(host, "stat", "--pid", worker)["totals"][0]["paths"]
        return paths["shm"]["sent"] / max(1, paths["shm"]["sent"] + paths["tcp"]["sent"])

    def hops_on_shm():
        return {port_of(row[end]) for row in ask(host, "stat", "--pid", worker)["connections"]
                for end in ("local", "peer") if row["path"] == "shm"} & HOPS

    with under_load(host.under_shunt()):
        worker = worker_of(host)
        eventually(lambda: hops_that(host, worker, "moves") == HOPS)
        eventually(lambda: share() > 0.5)
        assert "(redis-server): off for port" in host.plain.run(host.shunt, "off", "--port", redis.PORT, "--for", "5m")
        tcpdump = f"nsenter --target={host.namespace_pid} --net tcpdump -Z root -i lo -A -c 50 port {redis.PORT}"
        capture = subprocess.run(tcpdump.split(), capture_output=True, timeout=LIMIT)
        assert f"views:{application.PRODUCT}".encode() in capture.stdout
        eventually(lambda: hops_on_shm() == HOPS - {redis.PORT})
        host.plain.run(host.shunt, "on", "--port", redis.PORT)
        eventually(lambda: redis.PORT in hops_on_shm())
        host.plain.run(host.shunt, "off")
        assert hops_on_shm() == set()
        before = host.tcp_bytes()
        traffic = application.on_one_host(host.under_shunt()).check(2, 500)
        assert host.tcp_bytes() - before >= 0.95 * traffic.payload and hops_on_shm() == set()
