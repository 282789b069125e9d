"""A process that changes its user, after which the kernel refuses it the RDMA descriptors that it had opened."""
import errno

import pytest

from machines import wait_until
from pairs import lab_only

pytestmark = lab_only

DROP = "setuid,65534"
MANAGER = "/dev/infiniband/rdma_cm"
NO_PERMISSION = "lacks the privileges to open its RDMA device"


@pytest.fixture(params=["linked", "preloaded"])
def how(request, pair):
    """Without the preload, the service thread ends up with other credentials than the program's thread."""
    return dict(under=[pair.build / "bin" / "shunt", "run"] if request.param == "preloaded" else [])


@pytest.fixture
def set_mode(pair, change):
    """A function that sets who may open the devices, on both hosts."""
    def apply(mode):
        for host in pair.server_host, pair.client_host:
            change(host, f"chmod {mode} /dev/infiniband/*", "chmod 666 /dev/infiniband/*")
    return apply


def await_sleep(host, program):
    """Waits until no thread of the program is running, which never happens if one spins."""
    look = f"cut -d' ' -f3 /proc/{program.pid}/task/*/stat"
    wait_until(lambda: set(host.run(look).split()) == {"S"}, f"{program} sleeps")


@pytest.mark.short
def test_listener_and_connection_outlive_the_change(pair, set_mode, how):
    set_mode(666)
    server = pair.serve(f"accept pong,64,1 {DROP} pong,5000,3 drain close accept pong,64,1 drain close released", **how)
    first = pair.dial(f"ping,64,1 {DROP} ping,5000,3 close", **how).finish()
    second = pair.dial("ping,64,1 close", library="stock").finish()
    assert [step.result for step in first.steps("ping") + second.steps("ping")] == [1, 3, 1]
    assert server.finish().paths == ["rdma", "rdma"]
    assert [step.result for step in server.steps("drain")] == [15064, 64]
    assert server.step("setuid").result == first.step("setuid").result == server.step("released").result == 0


def test_first_request_after_the_change_is_accepted(pair, set_mode, how):
    set_mode(666)
    server = pair.serve(f"{DROP} accept pong,64,1 drain", **how)
    assert server.step("setuid").result == 0
    assert pair.dial("ping,64,1 close", library="stock").finish().step("ping").result == 1


@pytest.mark.parametrize("between", [DROP, f"fork {DROP}", f"{DROP} fork"])
def test_new_connections_after_the_change(pair, set_mode, how, between):
    set_mode(666)
    pair.serve("accept pong,64,1 drain close " * 4)
    again = f"connect,{pair.address},{pair.port} ping,64,1 close released sleep,200 descriptors"
    client = pair.dial(f"ping,64,1 close released {between} {again} {again} {again}", **how).finish()
    assert client.paths == ["rdma"] * 4
    assert [step.result for step in client.steps("ping")] == [1] * 4
    assert len({step.result for step in client.steps("descriptors")}) == 1


def test_killed_peer_is_noticed_after_the_change(pair, set_mode, how):
    set_mode(666)
    server = pair.serve(f"accept {DROP} pong,64,1 drain", **how)
    client = pair.dial("ping,64,1 sleep,100000")
    assert client.step("ping").result == 1
    client.kill()
    assert server.step("drain").error == errno.ECONNRESET


def test_fallback_if_the_device_cannot_be_opened_again(pair, set_mode, how):
    set_mode(600)
    pair.allow_every_path()
    server = pair.serve(f"accept {DROP} pong,64,2 drain close accept pong,64,1 drain close accept", **how)
    first = pair.dial("sleep,300 ping,64,2 close").finish()
    assert (first.paths, first.step("ping").result, server.step("drain").result) == (["rdma"], 2, 128)
    second = pair.dial("reason ping,64,1 close").finish()
    assert second.paths == ["tcp"] and f"the peer {NO_PERMISSION}" in second.step("reason").text
    assert "cannot use or reopen the RDMA connection manager" in server.output
    await_sleep(pair.server_host, server)
    # The last connection took the old channel with it, so a request is refused and not left waiting.
    wait_until(lambda: MANAGER not in pair.server_host.run(f"ls -l /proc/{server.pid}/fd"), "the channel closes")
    assert pair.dial("", library="stock").finish().step("connect").error == errno.ECONNREFUSED


def test_unmodified_server_that_drops_privileges(pair, set_mode):
    set_mode(666)
    run = [pair.build / "bin" / "shunt", "run", "--rdma-peers", "192.0.2.0/24", "/usr/bin/python3", "-S", "-u", "-c"]
    server = pair.server_host.start([*run, f"import os, _socket; s = _socket.socket(); s.bind(('', {pair.port}));"
                                     "s.listen(); os.setuid(65534); print('dropped'); fd = s._accept()[0];"
                                     "os.write(fd, os.read(fd, 64)); os.read(fd, 1)"]).await_output("dropped\n")
    assert pair.dial("ping,64,1 close", library="stock").finish().step("ping").result == 1
    assert server.finish().paths == ["rdma"]
