/* resting_client PORT TIMEOUT CONNECTIONS: after a busy spell with echo_server, waits in poll until it is killed. */
#include "busy_spell.h"

#include <poll.h>

int main(int argc, char **argv)
{
	require(argc == 4, "usage: resting_client PORT TIMEOUT CONNECTIONS");
	struct pool pool = connect_pool(argv[1], (int)number_from(argv[3], 1, MOST_CONNECTIONS));
	struct pollfd connections[MOST_CONNECTIONS];
	for (int i = 0; i < pool.count; i++)
		connections[i] = (struct pollfd){ .fd = pool.fds[i], .events = POLLIN };
	busy_spell(&pool, REQUEST_SIZE, timeout_from(argv[2]));
	puts("resting");
	fflush(stdout);
	checked(poll(connections, (nfds_t)pool.count, -1), "poll");
	fputs("resting_client: a connection at rest had an event\n", stderr);
	return EXIT_FAILURE;
}
