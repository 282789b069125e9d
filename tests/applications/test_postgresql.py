"""PostgreSQL: a process is forked for each connection, and waits with epoll and signals."""
import hashlib

import pytest

from workloads import postgresql
from workloads.traffic import Traffic


@pytest.mark.parametrize("clients, transactions", [(4, 3000), pytest.param(32, 5000, marks=pytest.mark.full)])
def test_selects(runner, on_its_path, clients, transactions):
    with postgresql.server(runner):
        traffic = on_its_path(postgresql.pgbench, runner, clients, transactions, "--select-only", "--jobs", 2)
    assert traffic.operations == clients * transactions


def test_transactions_keep_the_books_balanced(runner, on_its_path):
    plain, clients, transactions = runner.host.plain, 2, 1500
    with postgresql.server(runner):
        before = int(postgresql.psql(plain, "select count(*) from pgbench_history"))
        on_its_path(postgresql.pgbench, runner, clients, transactions)
        count, *sums = postgresql.psql(
            plain, "select count(*) from pgbench_history", "select sum(delta) from pgbench_history",
            "select sum(abalance) from pgbench_accounts", "select sum(tbalance) from pgbench_tellers",
            "select sum(bbalance) from pgbench_branches").split()
    assert int(count) - before == clients * transactions
    assert sums == [sums[0]] * 4


def test_copy_in_and_out(runner, partly_on_shm):
    """Small queries come before each copy on the same connection, so that it begins on shared memory."""
    host, queries, word = runner.host, 3000, "w" * 100
    text = "".join(f"{number}\t{hashlib.sha256(bytes(number % 97)).hexdigest() * 24}\n" for number in range(30_000))
    host.write("rows", text)
    host.write("queries", f"select '{word}';\n" * queries)

    def copy(client):
        output = postgresql.psql(client, "create temporary table rows (number int, digest text)", r"\i queries",
                                 r"\copy rows from rows", r"\i queries", r"\copy rows to copied")
        assert output.count(word) == 2 * queries
        is_same = sorted((host.folder / "copied").read_text().splitlines()) == sorted(text.splitlines())
        assert is_same
        return Traffic(1, 0, 2 * len(text))

    with postgresql.server(runner):
        partly_on_shm(copy, "sent", beyond=queries * len(word))
