"""Redis: an event loop that forks to save."""
import random
import signal

import pytest

from processes import await_condition
from workloads import redis
from workloads.host import LOOPBACK
from workloads.traffic import Traffic

# This key makes an INCR as long as the benchmark's GET, so that redis.SHORTEST_EXCHANGE holds for both.
COUNTER = "counter:0123456789"


def count_of(host, key=COUNTER):
    return int(redis.cli(host.plain, "get", key) or 0)


@pytest.mark.parametrize("clients, requests, pipeline", [
    (1, 10_000, 1), (50, 100_000, 1), (4, 320_000, 16), pytest.param(200, 400_000, 1, marks=pytest.mark.full)])
def test_each_request_counts_once(runner, on_its_path, clients, requests, pipeline):
    with redis.server(runner):
        on_its_path(redis.benchmark, runner, clients, requests, "-P", pipeline, "incr", COUNTER)
        assert count_of(runner.host) == requests


@pytest.mark.full
def test_io_threads(runner, on_its_path):
    with redis.server(runner, "--io-threads", 2, "--io-threads-do-reads", "yes"):
        on_its_path(redis.benchmark, runner, 8, 16_000, "incr", COUNTER)
        assert count_of(runner.host) == 16_000


def test_a_large_value_comes_back_whole(runner, partly_on_shm):
    """Small requests come first on the same connection, so that the value begins on shared memory."""
    host, echoes, word = runner.host, 3000, "w" * 100
    value, repeats = random.Random(1).randbytes(1 << 19).hex(), 64
    small = f"echo {word}\n" * echoes
    script = host.write("commands", f"{small}set large {value}\n{small}" + "get large\n" * repeats)

    def store_and_fetch(client):
        client.run("sh", "-c", f"exec redis-cli -h {LOOPBACK} -p {redis.PORT} <{script} >answers")
        answers = (host.folder / "answers").read_text().split()
        is_same = answers == [word] * echoes + ["OK"] + [word] * echoes + [value] * repeats
        assert is_same
        return Traffic(repeats, 0, repeats * len(value))

    with redis.server(runner):
        partly_on_shm(store_and_fetch, "received", beyond=echoes * len(word))


@pytest.mark.parametrize("saves", [3, pytest.param(30, marks=pytest.mark.full)])
def test_saving_in_the_background_under_load(runner, on_its_path, saves):
    """The connections return to TCP for each save, whose child holds them, and must move again afterwards."""
    host, clients, between_saves = runner.host, 4, 8000
    dump = "saved.rdb"
    (host.folder / dump).unlink(missing_ok=True)

    def save_under_load():
        with runner.start(*redis.benchmark_command(clients, 1 << 30, "incr", COUNTER)) as load:
            def await_more_requests():
                goal = count_of(host) + between_saves
                await_condition(lambda: count_of(host) > goal, load, "go on")
                return Traffic(between_saves, 0, between_saves * redis.SHORTEST_EXCHANGE)

            for number in range(1, saves + 1):
                await_more_requests()
                assert redis.cli(host.plain, "bgsave") == "Background saving started"
                await_condition(lambda: server.output().count("terminated with success") == number, server, "save")
            await_more_requests()
            on_its_path(await_more_requests)
            assert load.child.poll() is None, load.output()
        return count_of(host)

    with redis.server(runner, "--dbfilename", dump) as server:
        total = save_under_load()
    with redis.server(host.plain, "--dbfilename", dump) as server:
        await_condition(lambda: "Ready to accept" in server.output(), server, "load its file")
        assert saves * between_saves < count_of(host) < total


def test_a_subscriber_gets_every_message_in_order(runner, on_its_path):
    host = runner.host
    messages = [f"{number:0200}" for number in range(10_000)]
    script = host.write("commands", "".join(f"publish updates {message}\n" for message in messages))

    def publish():
        with runner.start("redis-cli", "-h", LOOPBACK, "-p", redis.PORT, "subscribe", "updates",
                          stop_with=signal.SIGTERM) as subscriber:
            await_condition(lambda: redis.cli(host.plain, "pubsub", "numsub", "updates") == "updates\n1", subscriber,
                            "join")
            answers = runner.run("sh", "-c", f"exec redis-cli -h {LOOPBACK} -p {redis.PORT} < {script}")
            assert answers.split() == ["1"] * len(messages)
            await_condition(lambda: messages[-1] in subscriber.output(), subscriber, "get the last message")
            assert subscriber.output().split()[5::3] == messages
        return Traffic(len(messages), 0, 2 * sum(map(len, messages)))

    with redis.server(runner):
        on_its_path(publish)


def test_a_plain_client_and_one_under_shunt_at_once(host):
    under_shunt, size, requests = host.under_shunt(), 2000, 20_000
    long_key = "k" * size
    with redis.server(under_shunt), host.plain.start(*redis.benchmark_command(1, 1 << 30, "incr", COUNTER)) as plain:
        await_condition(lambda: count_of(host), plain, "start")
        before, plain_before = host.tcp_bytes(), count_of(host)
        redis.benchmark(under_shunt, 2, requests, "incr", long_key)
        await_condition(lambda: count_of(host) > plain_before + 1000, plain, "go on")
        plain.stop(None)
        on_tcp, plain_requests = host.tcp_bytes() - before, count_of(host) - plain_before
        assert count_of(host, long_key) == requests
    plain_bytes = plain_requests * redis.SHORTEST_EXCHANGE
    assert on_tcp >= plain_bytes
    assert Traffic(requests, 0, requests * size).left_tcp(on_tcp - plain_bytes)


@pytest.mark.parametrize("flags", [[], ["--eager"]], ids=["busy", "eager"])
def test_a_connection_a_request(host, flags):
    runner, requests = host.under_shunt(*flags), 2000
    with redis.server(runner):
        redis.benchmark(runner, 1, requests, "-k", 0, "incr", COUNTER)
        assert count_of(host) == requests
