"""PostgreSQL, with psql and pgbench."""
import contextlib
import pathlib
import shutil
import signal
from dataclasses import dataclass
from typing import Iterator

from processes import RUN_LIMIT_S, CompareError, Process, await_condition
from workloads.host import LOOPBACK, SEARCH_PATH, Host, Runner, Word
from workloads.traffic import Traffic, figure

PORT = 5432
DATABASE = f"host={LOOPBACK} port={PORT} dbname=postgres sslmode=disable gssencmode=disable"
SHORTEST_SELECT = 120  # bytes, for pgbench's query and its answer
BUSY_QUERIES, BUSY_QUERY, BUSY_QUERY_BYTES = 1000, "SELECT 1;\n", 81
BUSY_SPELL_OVER = "a busy spell is over"
# pgbench cannot change its rate, but the rate counts transactions. So each client's first transaction is its busy
# spell, under a lock that gives it the machine to itself. The later ones are those of --select-only.
ONCE_BUSY_SCRIPT = f"""\\if :is_first
\\set is_first 0
SELECT pg_advisory_lock(1);
{BUSY_QUERY * BUSY_QUERIES}SELECT pg_advisory_unlock(1);
DO 'BEGIN RAISE LOG ''{BUSY_SPELL_OVER}''; END';
\\endif
\\set aid random(1, 100000)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
"""


def program(name: str) -> pathlib.Path:
    """Debian keeps the server's programs off the search path, in a folder for each version."""
    found = sorted(pathlib.Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = str(found[-1]) if found else shutil.which("initdb", path=SEARCH_PATH)
    if not initdb:
        raise CompareError("PostgreSQL is missing: run tools/deps compare")
    return pathlib.Path(initdb).with_name(name)


def database_on(host: Host) -> str:
    """The connection string that reaches DATABASE from other hosts too."""
    return DATABASE.replace(LOOPBACK, host.address)


def unix_database(host: Host) -> str:
    """The connection string that reaches DATABASE by the server's Unix socket."""
    return f"host={host.folder} port={PORT} dbname=postgres"


@contextlib.contextmanager
def server(runner: Runner, unix_socket: bool = False) -> Iterator[Process]:
    """Starts PostgreSQL. The database has pgbench's tables, and is kept from one start to the next."""
    plain, data = runner.host.plain, runner.host.folder / "postgresql"
    is_new = not data.exists()
    if is_new:
        plain.run(program("initdb"), "--no-sync", "--auth=trust", "--no-locale", data)
        (data / "pg_hba.conf").write_text("local all all trust\nhost all all samenet trust\n")
    with runner.serve(PORT, program("postgres"), "-D", data, "-h", ",".join({LOOPBACK, runner.host.address}),
                      "-p", PORT, "-F", "-k", runner.host.folder if unix_socket else "",
                      stop_with=signal.SIGINT) as process:
        await_condition(lambda: "ready to accept connections" in process.output(), process, "become ready")
        if is_new:
            plain.run(program("pgbench"), "--initialize", "--init-steps=dtGvp", DATABASE)
        yield process


def psql(runner: Runner, *statements: str) -> str:
    return runner.run(program("psql"), "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1",
                      *(f"--command={statement}" for statement in statements), DATABASE).strip()


def pgbench(runner: Runner, clients: int, transactions: int, *options: Word, database: str = DATABASE) -> Traffic:
    """Runs pgbench, in which each client makes `transactions` transactions."""
    output = runner.run(program("pgbench"), "--no-vacuum", "-c", clients, "-t", transactions, *options, database)
    done = int(figure(r"actually processed: (\d+)", output))
    if done != clients * transactions:
        raise CompareError(f"pgbench met errors:\n{output}")
    return Traffic(done, done / figure(r"^tps = ([\d.]+)", output), done * SHORTEST_SELECT)


@dataclass(frozen=True)
class Pool:
    """A pgbench that goes on at a fixed rate."""
    pgbench: Process
    log: pathlib.Path
    busy_payload: int  # the bytes of its clients' busy spells

    def finish(self, start: float, end: float) -> list[float]:
        """The latency, from when it was due, of each transaction that ended between `start` and `end`."""
        self.pgbench.child.send_signal(signal.SIGALRM)  # which is how --time ends it, with its log written
        self.pgbench.finish()
        rows = map(str.split, self.log.read_text().splitlines())
        latencies = [int(row[2]) * 1e-6 for row in rows if start <= int(row[4]) + int(row[5]) * 1e-6 < end]
        self.log.unlink()
        if not latencies:
            raise CompareError(f"pgbench made no transaction in {end - start:.1f} s")
        return latencies


@contextlib.contextmanager
def once_busy_pool(runner: Runner, postgres: Process, clients: int, rate: int) -> Iterator[Pool]:
    """Returns once every client has had its busy spell. Every run has the same schedule of random times."""
    host = runner.host
    with runner.start(program("pgbench"), "--no-vacuum", "-c", clients, "--rate", rate, "--time", 10 * RUN_LIMIT_S,
                      "--file", host.write("once_busy.sql", ONCE_BUSY_SCRIPT), "--define=is_first=1", "--random-seed=1",
                      "--log", "--log-prefix=pool", DATABASE) as process:
        await_condition(lambda: postgres.output().count(f"LOG:  {BUSY_SPELL_OVER}") == clients, process,
                        "finish its busy spells")
        yield Pool(process, host.folder / f"pool.{process.child.pid}", clients * BUSY_QUERIES * BUSY_QUERY_BYTES)
