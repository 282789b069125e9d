"""A bad network or peer ends a connection in bounded time, never as a clean end, and leaves nothing behind."""
import errno
import socket
import time

import pytest

from pairs import PAIRINGS, lab_only

KEEP_ALIVE = f"set,{socket.SOL_SOCKET},{socket.SO_KEEPALIVE},1 set,{socket.IPPROTO_TCP},{socket.TCP_KEEPIDLE},1"
ADD_DEVICE = "rdma link add rxe0 type rxe netdev eth0"
FLOOD = "send,4096,100000,5"
DATA, CREDIT, MAPPING, CONTROL = (kind << 29 for kind in (0, 4, 6, 7))
HALF_RING, RAW_QUEUE, SHUTDOWN = 65536, 64, 2
CARRY = 1 << 16  # set in a stock peer's credit just before its count of messages wraps
BAD_MESSAGES = {
    "length-beyond-the-ring": [DATA | (1 << 29) - 1],
    "length-beyond-a-half": [DATA | HALF_RING + 1],
    "credit-beyond-the-queue": [CREDIT | RAW_QUEUE + 1],
    "credit-beyond-the-queue-with-a-carry": [CREDIT | CARRY | RAW_QUEUE + 1],
    "mapping-without-a-slot": [MAPPING | 5],
    "unknown-kind": [2 << 29],
    "unknown-control": [CONTROL | 9],
}


def expect_failure(survivor, step, errors):
    """Checks that the step failed and nothing stays pinned. The steps must end with `close released`."""
    assert survivor.step(step).error in errors, survivor.output
    assert survivor.step("released").result == 0
    assert survivor.finish().paths == ["rdma"]


def seconds_until(actor, step):
    start = time.monotonic()
    actor.step(step)
    return f"{time.monotonic() - start:.1f} s"


def start_raw_client(pair, words=(), version=1, credits=RAW_QUEUE, key_offset=0):
    program = pair.program("raw-client")
    return pair.client_host.start([program, pair.address, pair.port, version, credits, key_offset, *words])


@lab_only
@pytest.mark.parametrize("server, client", PAIRINGS)
def test_loss_and_reordering(pair, change, server, client):
    for host in pair.server_host, pair.client_host:
        change(host, "tc qdisc add dev eth0 root netem loss 1% delay 1ms reorder 5%", "tc qdisc delete dev eth0 root")
    pair.run_tool("rstream", "-T v -T b -S 20001 -C 10 -I 2", server, client)
    counts = "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/out_of_seq_request"
    assert int(pair.server_host.run(counts)) + int(pair.client_host.run(counts)) > 0


@pytest.mark.parametrize("victim", [pytest.param("shunt", marks=pytest.mark.short), "stock"])
@pytest.mark.parametrize("work", ["drain", FLOOD], ids=["reading", "writing"])
def test_killed_peer(pair, report, victim, work):
    survivor = pair.serve(f"accept pong,64,1 {work} close released")
    peer = pair.dial("ping,64,1 drain", library=victim)
    peer.step("ping")
    peer.kill()
    step = work.split(",")[0]
    report(f"failed {seconds_until(survivor, step)} after a {victim} peer was killed: {step}")
    expect_failure(survivor, step, {errno.ECONNRESET, errno.EPIPE})


@lab_only
@pytest.mark.parametrize("before, work", [("", "drain"), (KEEP_ALIVE, "drain"), (KEEP_ALIVE, FLOOD)],
                         ids=["idle", "keepalive", "writing"])
def test_link_down(pair, change, report, request, before, work):
    server = pair.serve("accept pong,64,1 drain close released", before)
    client = pair.dial(f"ping,64,1 {work} close released", before)
    client.step("ping")
    if work == FLOOD:
        # Linux 6.12 panics if packets that were held for a link outlive their queue pair, so this link drops them.
        change(pair.server_host, "tc qdisc add dev eth0 root netem loss 100%", "tc qdisc delete dev eth0 root")
    else:
        # Soft-RoCE's connection manager never recovers from a send on a link that is down.
        change(pair.server_host, "ip link set eth0 down", f"ip link set eth0 up; rdma link delete rxe0; {ADD_DEVICE}")
    step = work.split(",")[0]
    report(f"failed {seconds_until(client, step)} after the peer's link went down: {request.node.callspec.id}")
    errors = {errno.ETIMEDOUT, errno.ECONNRESET, errno.ENETDOWN}
    expect_failure(client, step, errors)
    expect_failure(server, "drain", errors)


@pytest.mark.parametrize("reader", ["shunt", "stock"])
def test_a_reader_that_is_away_is_not_taken_for_dead(pair, reader):
    server = pair.serve("accept sleep,28000 drain", library=reader)
    client = pair.dial("send,1,500 close", KEEP_ALIVE)  # more than its credit
    assert (client.step("send").result, server.step("drain").result) == (500, 500)


@lab_only
@pytest.mark.parametrize("end", ["client", "server"])
def test_removed_device(pair, change, report, end):
    steps = "drain close released sleep,100000"
    server = pair.serve(f"accept pong,64,1 {steps}", KEEP_ALIVE)
    client = pair.dial(f"ping,64,1 {steps}", KEEP_ALIVE)
    client.step("ping")
    affected = client if end == "client" else server
    change(affected.host, "true", ADD_DEVICE)
    removal = affected.host.start(["rdma", "link", "delete", "rxe0"])
    report(f"failed {seconds_until(affected, 'drain')} after the {end}'s own device was removed")
    for actor in client, server:
        assert actor.step("drain").error in {errno.ENETDOWN, errno.ECONNRESET, errno.ETIMEDOUT}
        assert actor.step("released").result == 0
    # librdmacm keeps the device open until exit, and Soft-RoCE cannot be removed while it is open.
    assert affected.host.run(f"ls -l /proc/{affected.pid}/fd").count("uverbs") <= 1
    affected.kill()
    removal.finish()


@pytest.mark.short
def test_impossible_messages_leak_nothing(pair):
    server = pair.serve("accept drain reason close released descriptors " * len(BAD_MESSAGES))
    for count, (name, words) in enumerate(BAD_MESSAGES.items(), 1):
        assert start_raw_client(pair, words).finish().output == "disconnected\n", name
        server.await_output('"descriptors"', count)
    assert [step.error for step in server.steps("drain")] == [errno.EPROTO] * len(BAD_MESSAGES)
    assert all("does not allow" in step.text for step in server.steps("reason"))
    assert {step.result for step in server.steps("released")} == {0}
    assert len({step.result for step in server.steps("descriptors")}) == 1


def test_the_raw_client_can_also_send_valid_messages(pair):
    server = pair.serve("accept drain close")
    start_raw_client(pair, [CREDIT | RAW_QUEUE, CREDIT | CARRY | RAW_QUEUE, CONTROL | SHUTDOWN]).finish()
    assert server.step("drain").result == 0


def test_false_key(pair):
    server = pair.serve("accept send,64,1 drain close released")
    start_raw_client(pair, key_offset=1)
    expect_failure(server, "drain", {errno.ECONNRESET})


@pytest.mark.parametrize("bad_field", [dict(version=2), dict(credits=0)], ids=["version", "no-credit"])
def test_impossible_request_is_rejected(pair, bad_field):
    server = pair.serve("accept pong,64,1 drain close released")
    assert start_raw_client(pair, **bad_field).finish().output == "rejected\n"
    assert pair.dial("ping,64,1 close").step("ping").result == 1
    assert (server.step("released").result, server.paths) == (0, ["rdma"])
