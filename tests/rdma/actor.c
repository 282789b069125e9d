/* One end of a stream, which takes the steps that its arguments name and prints a line of JSON for each. It is built
 * twice: on shunt and on stock librdmacm. A step is NAME[,ARGUMENT...]; the table at the end lists them. */
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <shunt/rsocket.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "verb_counts.h"

enum { ARGUMENTS_MAX = 3, PIECE_MAX = 1 << 16, PATTERN_PERIOD = 251, RELEASE_LIMIT_MS = 15000 };

static int fd = -1, listener = -1;
static unsigned long sent, received;
static unsigned char buffer[PIECE_MAX];
static const char *words[ARGUMENTS_MAX];
static long numbers[ARGUMENTS_MAX];
static char text[SHUNT_SO_TEXT_MAX];

static double now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void pause_ms(long ms)
{
	if (ms > 0)
		nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000 }, NULL);
}

static int the_socket(void)
{
	return fd >= 0 ? fd : (fd = rsocket(AF_INET, SOCK_STREAM, 0));
}

static struct sockaddr_in named_address(void)
{
	return (struct sockaddr_in){ AF_INET, htons((uint16_t)numbers[1]), { inet_addr(words[0]) }, { 0 } };
}

static long do_listen(void)
{
	const struct sockaddr_in address = named_address();
	listener = the_socket();
	fd = -1;
	return rbind(listener, (const struct sockaddr *)&address, sizeof address) < 0 ? -1 : rlisten(listener, 8);
}

static long do_accept(void)
{
	sent = received = 0;
	return (fd = raccept(listener, NULL, NULL)) < 0 ? -1 : 0;
}

static long do_connect(void)
{
	const struct sockaddr_in address = named_address();
	sent = received = 0;
	return rconnect(the_socket(), (const struct sockaddr *)&address, sizeof address);
}

static long do_close(void)
{
	int result = rclose(fd);
	fd = -1;
	return result;
}

static long do_set(void)
{
	return rsetsockopt(the_socket(), (int)numbers[0], (int)numbers[1], &(int){ (int)numbers[2] }, sizeof(int));
}

static long do_get(void)
{
	int value;
	socklen_t size = sizeof value;
	return rgetsockopt(the_socket(), (int)numbers[0], (int)numbers[1], &value, &size) < 0 ? -1 : value;
}

static long read_text(int name)
{
	return rgetsockopt(fd, SOL_SHUNT, name, text, &(socklen_t){ sizeof text });
}

static long do_path(void)
{
	return read_text(SHUNT_SO_PATH);
}

static long do_reason(void)
{
	return read_text(SHUNT_SO_REASON);
}

static long do_route(void)
{
	struct ibv_path_data route[2] = { 0 };
	socklen_t size = sizeof route;
	if (rgetsockopt(fd, SOL_RDMA, RDMA_ROUTE, route, &size) < 0)
		return -1;
	inet_ntop(AF_INET6, &route[0].path.dgid, text, sizeof text);
	return size;
}

static int send_bytes(long size)
{
	while (size > 0) {
		size_t piece = size < PIECE_MAX ? (size_t)size : PIECE_MAX;
		for (size_t i = 0; i < piece; i++)
			buffer[i] = (unsigned char)((sent + i) % PATTERN_PERIOD);
		ssize_t count = rsend(fd, buffer, piece, 0);
		if (count < 0)
			return -1;
		sent += (unsigned long)count;
		size -= count;
	}
	return 0;
}

/* Returns 0, 1 at a clean end, or -1. errno is EILSEQ for a wrong byte. */
static int receive_bytes(long size)
{
	while (size > 0) {
		ssize_t count = rrecv(fd, buffer, size < PIECE_MAX ? (size_t)size : PIECE_MAX, 0);
		if (count <= 0)
			return count == 0 ? 1 : -1;
		for (ssize_t i = 0; i < count; i++)
			if (buffer[i] != received++ % PATTERN_PERIOD) {
				errno = EILSEQ;
				return -1;
			}
		size -= count;
	}
	return 0;
}

static long do_send(void)
{
	for (long i = 0; i < numbers[1]; i++) {
		pause_ms(numbers[2]);
		if (send_bytes(numbers[0]) < 0)
			return -1;
	}
	return (long)sent;
}

static long do_receive(void)
{
	for (long i = 0; i < numbers[1]; i++) {
		int result = receive_bytes(numbers[0]);
		if (result != 0)
			return result < 0 ? -1 : (long)received;
	}
	return (long)received;
}

static long do_drain(void)
{
	return receive_bytes(1L << 30) < 0 ? -1 : (long)received;
}

static long do_ping(void)
{
	long done = 0;
	while (done < numbers[1] && send_bytes(numbers[0]) == 0 && receive_bytes(numbers[0]) == 0)
		done++;
	return done == numbers[1] ? done : -1;
}

static long do_pong(void)
{
	for (long i = 0; i < numbers[1]; i++) {
		if (receive_bytes(numbers[0]) != 0)
			return -1;
		pause_ms(numbers[2]);
		if (send_bytes(numbers[0]) < 0)
			return -1;
	}
	return numbers[1];
}

static long do_sleep(void)
{
	pause_ms(numbers[0]);
	return 0;
}

static long do_pinned(void)
{
	char line[256];
	long kib = -1;
	FILE *status = fopen("/proc/self/status", "r");
	while (status && fgets(line, sizeof line, status))
		if (strncmp(line, "VmPin:", strlen("VmPin:")) == 0)
			kib = strtol(line + strlen("VmPin:"), NULL, 10);
	if (status)
		fclose(status);
	return kib;
}

static long do_released(void)
{
	for (double end = now_ms() + RELEASE_LIMIT_MS; do_pinned() != 0 && now_ms() < end;)
		pause_ms(20);
	return do_pinned();
}

static long do_descriptors(void)
{
	long count = 0;
	DIR *folder = opendir("/proc/self/fd");
	if (!folder)
		return -1;
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static long do_counts(void)
{
	snprintf(text, sizeof text, "%ld %ld %ld", atomic_exchange(&verb_counts.sends, 0),
	         atomic_exchange(&verb_counts.receives, 0), atomic_exchange(&verb_counts.completions, 0));
	return 0;
}

static long do_setuid(void)
{
	return setuid((uid_t)numbers[0]);
}

/* The child takes the remaining steps, and the parent exits as the child does. */
static long do_fork(void)
{
	int status;
	pid_t child = fork();
	if (child > 0)
		exit(waitpid(child, &status, 0) == child && status == 0 ? 0 : 1);
	return child;
}

static const struct step {
	const char *name;
	long (*take)(void);
} steps[] = {
	{ "listen", do_listen }, /* address, port */
	{ "accept", do_accept },
	{ "connect", do_connect }, /* address, port */
	{ "close", do_close },
	{ "set", do_set }, /* level, option, value */
	{ "get", do_get }, /* level, option */
	{ "path", do_path },
	{ "reason", do_reason },
	{ "route", do_route },       /* gives its size, and the peer's GID */
	{ "send", do_send },         /* size, count, ms before each */
	{ "receive", do_receive },   /* size, count */
	{ "drain", do_drain },       /* to the end; gives the bytes received if that was clean */
	{ "ping", do_ping },         /* size, count */
	{ "pong", do_pong },         /* size, count, ms before each answer */
	{ "sleep", do_sleep },       /* ms */
	{ "pinned", do_pinned },     /* gives KiB */
	{ "released", do_released }, /* as "pinned", after waiting for it to reach 0 */
	{ "descriptors", do_descriptors },
	{ "setuid", do_setuid }, /* user */
	{ "fork", do_fork },
	{ "counts", do_counts }, /* sends, receives and completions since the last */
};

static const struct step *parse(char *argument)
{
	const char *name = strsep(&argument, ",");
	for (int i = 0; i < ARGUMENTS_MAX; i++) {
		words[i] = argument ? strsep(&argument, ",") : "0";
		numbers[i] = strtol(words[i], NULL, 0);
	}
	for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
		if (strcmp(steps[i].name, name) == 0)
			return &steps[i];
	fprintf(stderr, "no step '%s'\n", name);
	exit(2);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (int i = 1; i < argc; i++) {
		const struct step *step = parse(argv[i]);
		text[0] = '\0';
		double start = now_ms();
		long result = step->take();
		int error = result < 0 ? errno : 0;
		printf("{\"name\": \"%s\", \"result\": %ld, \"error\": %d, \"ms\": %.1f, \"text\": \"%s\"}\n",
		       step->name, result, error, now_ms() - start, text);
	}
	return 0;
}
