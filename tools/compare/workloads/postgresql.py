"""PostgreSQL, with psql and pgbench."""
import contextlib
import pathlib
import shutil
import signal
from typing import Iterator

from processes import CompareError, Process, await_condition
from workloads.host import LOOPBACK, SEARCH_PATH, Runner, Word
from workloads.traffic import Traffic, figure

PORT = 5432
DATABASE = f"host={LOOPBACK} port={PORT} dbname=postgres sslmode=disable gssencmode=disable"
SHORTEST_SELECT = 120  # bytes, for pgbench's query and its answer


def program(name: str) -> pathlib.Path:
    """Debian keeps the server's programs off the search path, in a folder for each version."""
    found = sorted(pathlib.Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = str(found[-1]) if found else shutil.which("initdb", path=SEARCH_PATH)
    if not initdb:
        raise CompareError("PostgreSQL is missing: run tools/deps compare")
    return pathlib.Path(initdb).with_name(name)


@contextlib.contextmanager
def server(runner: Runner) -> Iterator[Process]:
    """Its database has pgbench's tables, and is kept from one start to the next."""
    plain, data = runner.host.plain, runner.host.folder / "postgresql"
    is_new = not data.exists()
    if is_new:
        plain.run(program("initdb"), "--no-sync", "--auth=trust", "--no-locale", data)
    with runner.serve(PORT, program("postgres"), "-D", data, "-h", LOOPBACK, "-p", PORT, "-k", "", "-F",
                      stop_with=signal.SIGINT) as process:
        await_condition(lambda: "ready to accept connections" in process.output(), process, "become ready")
        if is_new:
            plain.run(program("pgbench"), "--initialize", "--init-steps=dtGvp", DATABASE)
        yield process


def psql(runner: Runner, *statements: str) -> str:
    return runner.run(program("psql"), "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1",
                      *(f"--command={statement}" for statement in statements), DATABASE).strip()


def pgbench(runner: Runner, clients: int, transactions: int, *options: Word) -> Traffic:
    """Each client makes so many transactions."""
    output = runner.run(program("pgbench"), "--no-vacuum", "-c", clients, "-t", transactions, *options, DATABASE)
    done = int(figure(r"actually processed: (\d+)", output))
    if done != clients * transactions:
        raise CompareError(f"pgbench met errors:\n{output}")
    return Traffic(done, done / figure(r"^tps = ([\d.]+)", output), done * SHORTEST_SELECT)
