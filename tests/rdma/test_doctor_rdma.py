"""shunt doctor on hosts that have a device."""
import json
import shlex

from pairs import two_hosts


@two_hosts
def test_doctor_tries_rdma_and_blames_locked_memory(pair):
    pair.allow_every_path()
    shunt = pair.build / "bin" / "shunt"
    listener = pair.server_host.start([shunt, "bench", "--listen", "-b", pair.address, "-p", pair.port])
    pair.server_host.await_listener(listener, pair.port, "tcp")

    def examine(*arguments, before=""):
        command = shlex.join(map(str, [shunt, "doctor", "--json", "--path", "rdma", *arguments]))
        report = json.loads(pair.client_host.run(f"{before} {command} || true"))
        return report, {finding["check"]: finding for finding in report["findings"]}

    report, found = examine()
    assert report["exit_status"] == 0 and pair.client_host.address in found["rdma"]["summary"], report

    packets = pair.server_host.packets_received()
    report, found = examine(pair.address, "-p", pair.port)
    assert (report["exit_status"], report["paths"]) == (0, ["rdma", "tcp"]), report
    assert found["shm"]["verdict"] == "absent" and "another host" in found["shm"]["cause"]
    assert pair.server_host.packets_received() > packets

    # In a user namespace even root is held to the limit.
    report, found = examine(pair.address, "-p", pair.port, before="ulimit -l 64; unshare --user")
    assert report["exit_status"] == 1 and found["locked-memory"]["verdict"] == "warning", report
    assert "locked-memory limit" in found["rdma"]["cause"] and "ulimit -l" in found["rdma"]["remedy"], report
