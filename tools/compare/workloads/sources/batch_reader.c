/* batch_reader PORT TIMEOUT PAUSE BATCHES: after a busy spell, takes all that steady_writer has sent, and then
 * sleeps for PAUSE seconds, as a program does that commits each batch. Prints the time that it took for each byte. */
#include "busy_spell.h"

static long take_all(int fd)
{
	static char bytes[1 << 20];
	for (long taken = 0;;) {
		ssize_t got = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);
		if (got < 0 && errno == EAGAIN)
			return taken;
		require(checked(got, "recv") > 0, "the stream ended early");
		taken += got;
	}
}

int main(int argc, char **argv)
{
	require(argc == 5, "usage: batch_reader PORT TIMEOUT PAUSE BATCHES");
	double pause = number_from(argv[3], 0, 1);
	int batches = (int)number_from(argv[4], 1, 1e6);
	struct pool pool = connect_pool(argv[1], 1);
	busy_spell(&pool, REQUEST_SIZE, timeout_from(argv[2]));

	const char go[REQUEST_SIZE] = { 1 };
	double start = now();
	send_request(pool.fds[0], go, sizeof(go));
	long bytes = 0;
	for (int i = 0; i < batches || bytes == 0; i++) {
		sleep_until(now() + pause);
		bytes += take_all(pool.fds[0]);
	}
	printf("seconds=%.15f\n", (now() - start) / (double)bytes);
	return 0;
}
