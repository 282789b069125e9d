"""Redis under the seccomp filters of Debian's unit, which kill for a call outside them."""
import dataclasses
import pathlib

from workloads import redis

COUNTER = "counter:0123456789"
CLIENTS, REQUESTS = 2, 20_000
DEBIANS_FAMILIES = "AF_INET,AF_INET6,AF_UNIX"


def confined(runner, families):
    script = runner.host.write("confined.py", pathlib.Path(__file__).with_name("confined.py").read_text())
    return dataclasses.replace(runner, launcher=("python3", str(script), families, *runner.launcher))


def test_redis_moves_once_netlink_is_allowed(runner, on_its_path):
    with redis.server(confined(runner, DEBIANS_FAMILIES + ",AF_NETLINK")):
        on_its_path(redis.benchmark, runner, CLIENTS, REQUESTS, "incr", COUNTER)
        assert int(redis.cli(runner.host.plain, "get", COUNTER)) == REQUESTS


def test_redis_stays_on_tcp_without_netlink(runner, stays_on_tcp):
    with redis.server(confined(runner, DEBIANS_FAMILIES)):
        stays_on_tcp(redis.benchmark, runner, CLIENTS, REQUESTS, "incr", COUNTER)
        assert int(redis.cli(runner.host.plain, "get", COUNTER)) == REQUESTS
