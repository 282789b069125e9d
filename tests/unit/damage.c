/* A scribbled ring or a false frame ends that one connection, with a reason, and the listener carries on. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/suite.h"

enum scribble { RANDOM_EVERYWHERE, RANDOM_IN_RINGS, ZEROS_IN_RINGS };

static void scribble(enum scribble kind)
{
	char line[512];
	FILE *maps = fopen("/proc/self/maps", "re");
	assert_non_null(maps);
	do
		assert_non_null(fgets(line, sizeof line, maps));
	while (!strstr(line, "memfd:shunt "));
	assert_int_equal(fclose(maps), 0);
	char *dash;
	uint8_t *begin = (uint8_t *)strtoul(line, &dash, 16), *end = (uint8_t *)strtoul(dash + 1, NULL, 16);
	struct random random = random_start(kind);
	for (uint8_t *at = kind == RANDOM_EVERYWHERE ? begin : begin + getpagesize(); at < end; at++)
		*at = kind == ZEROS_IN_RINGS ? 0 : (uint8_t)random_below(&random, 256);
}

static void expect_broken(int listener, struct pair pair, const char *reason)
{
	char byte;
	assert_fails(net.recv(pair.server, &byte, 1, 0), EPROTO);
	assert_fails(net.recv(pair.server, &byte, 1, 0), EPROTO);
	assert_non_null(strstr(shunt_text(pair.server, SHUNT_SO_REASON), reason));
	eventually(net.send(pair.client, "x", 1, 0) < 0);
	expect_working(join(new_socket(), listener));
}

/* The scribbler is a process of its own, as a peer would be. */
static void a_scribbled_ring_ends_its_connection(int kind)
{
	skip_unless_on("shm");
	int listener = new_listener();
	struct pair pair = join(new_socket(), listener);
	send_text(pair.client, "never to be read");
	pid_t child = fork_child();
	if (child == 0) {
		scribble(kind);
		exit_child();
	}
	expect_success(child);
	expect_broken(listener, pair, "ring is damaged");
}

static void a_false_frame_ends_its_connection(void)
{
	skip_unless_on("tcp");
	int listener = new_listener();
	struct pair pair = join(new_socket(), listener);
	send_text(pair.client, "before");
	assert_int_equal(write(pair.client, "GET / HTTP/1.0\r\n", 16), 16);
	expect_text(pair.server, "before");
	expect_broken(listener, pair, "frame");
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_scribbled_ring_ends_its_connection, RANDOM_EVERYWHERE),
		CASE_WITH(a_scribbled_ring_ends_its_connection, RANDOM_IN_RINGS),
		CASE_WITH(a_scribbled_ring_ends_its_connection, ZEROS_IN_RINGS),
		CASE(a_false_frame_ends_its_connection),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
