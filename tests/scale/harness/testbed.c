#include "scale/harness/testbed.h"

#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTORS = 2 * TESTBED_CONNECTIONS_MAX, PIECE = 8 * KIB, BEYOND_RING = 320 * KIB, FILLED_ONE_IN = 20 };

/* This process's sockets. */
static struct pollfd ends[TESTBED_CONNECTIONS_MAX];
static _Atomic int end_count;
static int set;

static void prepare_ends(void)
{
	pattern_at(0);
	for (int i = 0; i < TESTBED_CONNECTIONS_MAX; i++)
		ends[i].events = POLLIN;
	set = new_set();
}

static void add_end(int fd)
{
	ends[end_count].fd = fd;
	end_count++;
	assert_ok(control_set(set, EPOLL_CTL_ADD, fd, EPOLLIN));
}

static int await_readable(const struct testbed *testbed)
{
	struct epoll_event event;
	if (testbed->waits_in == IN_EPOLL) {
		assert_int_equal(net.epoll_wait(set, &event, 1, -1), 1);
		return event.data.fd;
	}
	const struct pollfd *end = ends;
	assert_true(net.poll(ends, (nfds_t)end_count, -1) > 0);
	while (!end->revents)
		end++;
	return end->fd;
}

static long accept_all(int listener)
{
	while (end_count < TESTBED_CONNECTIONS_MAX)
		add_end(accept_from(listener));
	return 0;
}

static _Noreturn void serve(struct testbed *testbed)
{
	static char bytes[PIECE];
	int listener = new_listener();
	prepare_ends();
	testbed->address = local_address(listener);
	start_task(accept_all, listener);
	open_gate(testbed->answered);
	for (;;) {
		int fd = await_readable(testbed), size = assert_ok(net.recv(fd, bytes, sizeof bytes, 0));
		assert_int_equal(net.send(fd, bytes, (size_t)size, 0), size);
	}
}

/* As pass_gate, but without its time limit, which is sized for one connection. */
static void pass_slow_gate(struct gate gate)
{
	char token;
	assert_int_equal(read(gate.ends[0], &token, 1), 1);
}

static _Noreturn void take_steps(struct testbed *testbed)
{
	prepare_ends();
	for (;;) {
		open_gate(testbed->answered);
		pass_slow_gate(testbed->asked);
		testbed->result = testbed->step(testbed, testbed->argument);
	}
}

struct testbed *start_testbed(void)
{
	struct testbed *testbed = shared_memory(sizeof *testbed);
	pid_t pid;
	limit_descriptors(DESCRIPTORS);
	testbed->waits_in = IN_EPOLL;
	testbed->asked = new_gate();
	testbed->answered = new_gate();
	if ((pid = fork_child()) == 0)
		serve(testbed);
	testbed->server = pid;
	pass_gate(testbed->answered);
	if ((pid = fork_child()) == 0)
		take_steps(testbed);
	testbed->client = pid;
	pass_gate(testbed->answered);
	return testbed;
}

/* Kills the server first, since it would treat the client's exit as a failure. */
void end_testbed(struct testbed *testbed)
{
	kill_child(testbed->server);
	kill_child(testbed->client);
}

long in_client(struct testbed *testbed, testbed_step *step, long argument)
{
	testbed->step = step;
	testbed->argument = argument;
	open_gate(testbed->asked);
	while (poll(&(struct pollfd){ .fd = testbed->answered.ends[0], .events = POLLIN }, 1, wait_limit_ms()) == 0)
		assert_int_equal(waitpid(-1, NULL, WNOHANG), 0);
	pass_gate(testbed->answered);
	return testbed->result;
}

struct footprint testbed_footprint(const struct testbed *testbed)
{
	return footprint_add(footprint_of(testbed->client), 1, footprint_of(testbed->server));
}

struct footprint await_rest(const struct testbed *testbed, long shared_bytes, long descriptors)
{
	enum { LONGEST_REST_MS = 2200, CHECK_MS = 300 };
	int64_t deadline = now_ms() + LONGEST_REST_MS + wait_limit_ms();
	sleep_ms(LONGEST_REST_MS);
	for (struct footprint before = testbed_footprint(testbed), now;; before = now) {
		sleep_ms(CHECK_MS);
		now = testbed_footprint(testbed);
		if (now.shared_bytes == before.shared_bytes && now.shared_bytes <= shared_bytes &&
		    now.descriptors <= descriptors)
			return now;
		if (now_ms() > deadline)
			fail_msg(
				"%ld bytes of shared pages and %ld descriptors are kept, where %ld and %ld are allowed",
				now.shared_bytes, now.descriptors, shared_bytes, descriptors);
	}
}

struct footprint watch_testbed(const struct testbed *testbed, int ms)
{
	struct footprint change;
	do {
		struct footprint before = testbed_footprint(testbed);
		sleep_ms(ms);
		change = footprint_add(testbed_footprint(testbed), -1, before);
	} while (change.threads != 0 || change.sleeps < 0); /* a thread that ends takes its count of sleeps with it */
	return change;
}

long grow_to(struct testbed *testbed, long count)
{
	while (end_count < count) {
		int fd = connect_to(testbed->address);
		lead_warm_up(fd);
		ping(fd, 1);
		add_end(fd);
	}
	return 0;
}

long make_busy_from(struct testbed *testbed, long first)
{
	(void)testbed;
	for (long i = first; i < end_count; i++) {
		int fd = ends[i].fd;
		lead_warm_up(fd); /* it may have gone idle since it connected */
		for (size_t at = 0; at < (i % FILLED_ONE_IN ? PIECE : BEYOND_RING); at += PIECE) {
			send_pattern(fd, at, PIECE);
			expect_pattern(fd, at, PIECE);
		}
	}
	return 0;
}

static void round_trip(const struct testbed *testbed, int fd)
{
	char byte = 0;
	assert_int_equal(net.send(fd, &byte, 1, 0), 1);
	assert_int_equal(await_readable(testbed), fd);
	assert_int_equal(net.recv(fd, &byte, 1, 0), 1);
}

long time_round_trips(struct testbed *testbed, long ms)
{
	enum { BETWEEN_CLOCKS = 16 };
	long rounds = 0;
	lead_warm_up(ends[0].fd);
	int64_t began = now_ms();
	for (; rounds == 0 || now_ms() - began < ms; rounds += BETWEEN_CLOCKS)
		for (int i = 0; i < BETWEEN_CLOCKS; i++)
			round_trip(testbed, ends[0].fd);
	return (now_ms() - began) * 1000000 / rounds;
}

long ping_each(struct testbed *testbed, long unused)
{
	for (int i = 0; i < end_count; i++)
		round_trip(testbed, ends[i].fd);
	return unused;
}
