#include "cli/doctor/plain_tcp.h"

#include <netinet/in.h>

#include "cli/bench/address.h"
#include "cli/bench/process.h"
#include "cli/commands.h"
#include "cli/problem.h"

#include <errno.h>
#include <linux/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With --eager a connection moves to shared memory within a few calls. The further batches are for a busy host, where a
 * stall sends it back to TCP. */
enum { BATCH = 64, BATCHES_MAX = 64 };

static int connect_pair(int *client, int *server)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t length = sizeof address;
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, length) < 0 || listen(listener, 1) < 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &length) < 0)
		return fail("cannot listen on loopback: %s", strerror(errno));
	/* Fork before connecting, because a connection that two processes hold never moves to shared memory. */
	pid_t child = process_fork();
	if (child < 0)
		return FAILED;
	if (child == 0)
		*server = accept(listener, NULL, NULL);
	close(listener);
	if (child == 0)
		return *server < 0 ? fail("cannot accept on loopback: %s", strerror(errno)) : 0;
	*client = socket(AF_INET, SOCK_STREAM, 0);
	if (*client < 0 || connect(*client, (struct sockaddr *)&address, length) < 0)
		return fail("cannot connect on loopback: %s", strerror(errno));
	return child;
}

static void echo(int fd)
{
	for (unsigned char byte; recv(fd, &byte, 1, 0) == 1 && send(fd, &byte, 1, MSG_NOSIGNAL) == 1;)
		continue;
}

/* The preload adds the ring's bytes to TCP_INFO, but the segments are the kernel's own count. */
static int count_segments(int fd, uint32_t *segments)
{
	struct tcp_info info = { 0 };
	socklen_t length = sizeof info;
	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) < 0 ||
	    length < offsetof(struct tcp_info, tcpi_delivery_rate))
		return fail("the kernel does not count a connection's segments");
	*segments = info.tcpi_data_segs_out + info.tcpi_data_segs_in;
	return 0;
}

static int run_batch(int fd)
{
	for (int i = 0; i < BATCH; i++) {
		unsigned char sent = (unsigned char)i, received;
		if (send(fd, &sent, 1, MSG_NOSIGNAL) != 1 || recv(fd, &received, 1, 0) != 1)
			return fail("the connection broke");
		if (received != sent)
			return fail("the connection changed a byte");
	}
	return 0;
}

static int ask_until_moved(int fd)
{
	uint32_t before = 0, after = 0;
	for (int batch = 0; batch < BATCHES_MAX; batch++, before = after) {
		if (run_batch(fd) < 0 || count_segments(fd, &after) < 0)
			return FAILED;
		/* The first bytes always go by TCP, so a count of 0 is from a kernel that keeps none. */
		if (after == 0)
			return fail("the kernel does not count a connection's segments");
		if (after == before) {
			printf(PLAIN_TCP_MOVED "the kernel counted no segment in %d round trips\n", BATCH);
			return 0;
		}
	}
	printf(PLAIN_TCP_STAYED "the kernel counted %u segments in %d round trips\n", after, BATCH * BATCHES_MAX);
	return 0;
}

/* Returns the connected socket, or FAILED. */
static int connect_to(const char *host, const char *port)
{
	struct address address;
	if (address_resolve(host, (uint16_t)strtoul(port, NULL, 10), &address, 1) < 0)
		return FAILED;
	int fd = socket(address.any.sa_family, SOCK_STREAM, 0);
	if (fd < 0 || connect(fd, &address.any, address.length) < 0)
		return fail("cannot connect to %s port %u: %s", host, address_port(&address), strerror(errno));
	return fd;
}

/* With no argument this is both ends; with LISTENER, a descriptor, the server; and with HOST and PORT the client. */
int doctor_plain_tcp_command(int argc, char **argv)
{
	int client = argc == 3 ? connect_to(argv[1], argv[2]) : -1;
	int server = argc == 2 ? accept((int)strtol(argv[1], NULL, 10), NULL, NULL) : -1;
	int child = argc == 1 ? connect_pair(&client, &server) : 0;
	if (server >= 0) {
		echo(server);
		return EXIT_SUCCESS;
	}
	if (child < 0 || client < 0 || ask_until_moved(client) < 0) {
		fprintf(stderr, "%s\n", problem_text());
		return EXIT_FAILURE;
	}
	fflush(stdout);
	close(client);
	/* Wait for the server to exit, since its report may hold the fallback reason. */
	if (child)
		process_wait(child);
	return EXIT_SUCCESS;
}
