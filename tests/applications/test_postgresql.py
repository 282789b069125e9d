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


def test_copy_in_and_out(runner, on_its_path):
    text = "".join(f"{number}\t{hashlib.sha256(bytes(number % 97)).hexdigest() * 24}\n" for number in range(30_000))
    runner.host.write("rows", text)

    def copy():
        postgresql.psql(runner, "create temporary table rows (number int, digest text)", r"\copy rows from rows",
                        r"\copy rows to copied")
        return Traffic(1, 0, 2 * len(text))

    with postgresql.server(runner):
        on_its_path(copy)
    is_same = sorted((runner.host.folder / "copied").read_text().splitlines()) == sorted(text.splitlines())
    assert is_same
