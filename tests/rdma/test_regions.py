"""A region is pinned for each connection that uses it, and is served by copying once the limit is reached."""
import re

from pairs import limit_locked_memory

SIZE = 1 << 20
CONNECTION_SIZE = 320 << 10  # what a connection pins, with its queues
PEERS = 3
BY_DEVICE, BY_COPYING = "put=device get=device bytes=right", "put=copied get=copied bytes=right"


def test_peers_share_a_region_within_the_locked_memory_limit(pair):
    program, uri = pair.program("shared-region"), f"shunt://{pair.address}:{pair.port}"
    room_for_one_pin = limit_locked_memory(PEERS * CONNECTION_SIZE + SIZE * 3 // 2)
    server = pair.server_host.start([*room_for_one_pin, program, "serve", uri, SIZE]).await_output("serving")
    for rounds in 1, 2:  # the second gets the device only if the first's connections gave their pin back
        client = pair.client_host.start([program, "use", uri, SIZE, PEERS]).finish()
        assert client.paths == ["rdma"] * PEERS
        assert re.findall(r"(?m)^put=.*", client.output) == [BY_DEVICE] + [BY_COPYING] * (PEERS - 1)
        server.await_output("\nclosed", rounds * PEERS)
        pair.server_host.run(f"until grep -q 'VmPin:\\s*0 kB' /proc/{server.pid}/status; do sleep 0.1; done")
