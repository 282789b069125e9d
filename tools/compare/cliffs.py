"""Uses of a busy connection in which a small ring, or a wait for another process, would lose badly to TCP."""
from contenders import Measurement, scaled
from programs import Ends, Trial
from workloads import echo
from workloads.host import Word
from workloads.traffic import figure

WRITER_BYTES_A_SECOND = 100_000_000
BATCH_PAUSE_S, BATCHES = 0.02, 50
BIG_WRITE_SIZE, BIG_WRITES = 600 << 10, 5
INHERITED_SOCKETS = 100


def timed(ends: Ends, client: str, *arguments: Word) -> Measurement:
    return Measurement(figure(r"^seconds=([\d.]+)", ends.client.run(*echo.client(ends.client, client, *arguments))))


def batch_reader(ends: Ends) -> Measurement:
    with echo.steady_writer(ends.server, WRITER_BYTES_A_SECOND):
        return timed(ends, "batch_reader", str(BATCH_PAUSE_S), scaled(BATCHES, ends.scale))


def big_write(ends: Ends) -> Measurement:
    with echo.server(ends.server, "blocking"):
        return timed(ends, "big_write", BIG_WRITE_SIZE, scaled(BIG_WRITES, ends.scale))


def start_child(how: str) -> Trial:
    def trial(ends: Ends) -> Measurement:
        with echo.server(ends.server, "epoll"):
            return timed(ends, "start_child", INHERITED_SOCKETS, how)
    return trial
