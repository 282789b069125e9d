/* big_write PORT TIMEOUT SIZE COUNT: after each of COUNT busy spells, writes SIZE bytes to echo_server before it reads
 * any. Prints the mean time from the start of that write to the end of its echo. */
#include "busy_spell.h"

enum { LARGEST_WRITE = 1 << 20, PATTERN_PERIOD = 251 };

int main(int argc, char **argv)
{
	static unsigned char request[LARGEST_WRITE], reply[LARGEST_WRITE];
	require(argc == 5, "usage: big_write PORT TIMEOUT SIZE COUNT");
	size_t size = (size_t)number_from(argv[3], 1, LARGEST_WRITE);
	int count = (int)number_from(argv[4], 1, 1e6);
	for (size_t i = 0; i < size; i++)
		request[i] = (unsigned char)(i % PATTERN_PERIOD);

	struct pool pool = connect_pool(argv[1], 1);
	double seconds = 0;
	for (int i = 0; i < count; i++) {
		memset(reply, 0, size);
		busy_spell(&pool, LARGEST_EXCHANGE, timeout_from(argv[2]));
		double start = now();
		send_request(pool.fds[0], request, size);
		receive_all(pool.fds[0], reply, size);
		seconds += now() - start;
		require(memcmp(request, reply, size) == 0, "the echo differs from the write");
	}
	printf("seconds=%.9f\n", seconds / count);
	return 0;
}
