#include "scale/harness/crowd.h"

#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTORS = 2 * CROWD_MAX, PIECE = 8 * KIB, BEYOND_RING = 320 * KIB, FILLED_ONE_IN = 20 };

/* This process's ends. */
static struct pollfd ends[CROWD_MAX];
static _Atomic int end_count;
static int set;

static void prepare_ends(void)
{
	pattern_at(0);
	for (int i = 0; i < CROWD_MAX; i++)
		ends[i].events = POLLIN;
	set = new_set();
}

static void add_end(int fd)
{
	ends[end_count].fd = fd;
	end_count++;
	assert_ok(control_set(set, EPOLL_CTL_ADD, fd, EPOLLIN));
}

static int await_readable(const struct crowd *crowd)
{
	struct epoll_event event;
	if (crowd->waits_in == IN_EPOLL) {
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
	while (end_count < CROWD_MAX)
		add_end(accept_from(listener));
	return 0;
}

static _Noreturn void serve(struct crowd *crowd)
{
	static char bytes[PIECE];
	int listener = new_listener();
	prepare_ends();
	crowd->address = local_address(listener);
	start_task(accept_all, listener);
	open_gate(crowd->answered);
	for (;;) {
		int fd = await_readable(crowd), size = assert_ok(net.recv(fd, bytes, sizeof bytes, 0));
		assert_int_equal(net.send(fd, bytes, (size_t)size, 0), size);
	}
}

/* Without the time limit of pass_gate, which is meant for one connection. */
static void pass_slow_gate(struct gate gate)
{
	char token;
	assert_int_equal(read(gate.ends[0], &token, 1), 1);
}

static _Noreturn void take_steps(struct crowd *crowd)
{
	prepare_ends();
	for (;;) {
		open_gate(crowd->answered);
		pass_slow_gate(crowd->asked);
		crowd->result = crowd->step(crowd, crowd->argument);
	}
}

struct crowd *start_crowd(void)
{
	struct crowd *crowd = shared_memory(sizeof *crowd);
	pid_t pid;
	limit_descriptors(DESCRIPTORS);
	crowd->waits_in = IN_EPOLL;
	crowd->asked = new_gate();
	crowd->answered = new_gate();
	if ((pid = fork_child()) == 0)
		serve(crowd);
	crowd->server = pid;
	pass_gate(crowd->answered);
	if ((pid = fork_child()) == 0)
		take_steps(crowd);
	crowd->client = pid;
	pass_gate(crowd->answered);
	return crowd;
}

/* The server first, which would take the client's end for a fault. */
void end_crowd(struct crowd *crowd)
{
	kill_child(crowd->server);
	kill_child(crowd->client);
}

long in_client(struct crowd *crowd, crowd_step *step, long argument)
{
	crowd->step = step;
	crowd->argument = argument;
	open_gate(crowd->asked);
	while (poll(&(struct pollfd){ .fd = crowd->answered.ends[0], .events = POLLIN }, 1, patience_ms()) == 0)
		assert_int_equal(waitpid(-1, NULL, WNOHANG), 0);
	pass_gate(crowd->answered);
	return crowd->result;
}

struct footprint crowd_footprint(const struct crowd *crowd)
{
	return footprint_add(footprint_of(crowd->client), 1, footprint_of(crowd->server));
}

struct footprint await_rest(const struct crowd *crowd, long shared_bytes)
{
	enum { LONGEST_REST_MS = 2200, LOOK_MS = 300 };
	int64_t deadline = now_ms() + LONGEST_REST_MS + patience_ms();
	sleep_ms(LONGEST_REST_MS);
	for (struct footprint before = crowd_footprint(crowd), now;; before = now) {
		sleep_ms(LOOK_MS);
		now = crowd_footprint(crowd);
		if (now.shared_bytes == before.shared_bytes && now.shared_bytes <= shared_bytes)
			return now;
		if (now_ms() > deadline)
			fail_msg("%ld bytes of shared pages are kept, where %ld are allowed", now.shared_bytes,
			         shared_bytes);
	}
}

struct footprint watch_crowd(const struct crowd *crowd, int ms)
{
	struct footprint change;
	do {
		struct footprint before = crowd_footprint(crowd);
		sleep_ms(ms);
		change = footprint_add(crowd_footprint(crowd), -1, before);
	} while (change.threads != 0 || change.sleeps < 0); /* a thread that ends takes its count of sleeps with it */
	return change;
}

long grow_to(struct crowd *crowd, long count)
{
	while (end_count < count) {
		int fd = connect_to(crowd->address);
		lead_warm_up(fd);
		ping(fd, 1);
		add_end(fd);
	}
	return 0;
}

long make_busy_from(struct crowd *crowd, long first)
{
	(void)crowd;
	for (long i = first; i < end_count; i++) {
		int fd = ends[i].fd;
		lead_warm_up(fd); /* it may have rested since */
		for (size_t at = 0; at < (i % FILLED_ONE_IN ? PIECE : BEYOND_RING); at += PIECE) {
			send_pattern(fd, at, PIECE);
			expect_pattern(fd, at, PIECE);
		}
	}
	return 0;
}

static void go_round(const struct crowd *crowd, int fd)
{
	char byte = 0;
	assert_int_equal(net.send(fd, &byte, 1, 0), 1);
	assert_int_equal(await_readable(crowd), fd);
	assert_int_equal(net.recv(fd, &byte, 1, 0), 1);
}

long time_round_trips(struct crowd *crowd, long ms)
{
	enum { BETWEEN_CLOCKS = 16 };
	long rounds = 0;
	lead_warm_up(ends[0].fd);
	int64_t began = now_ms();
	for (; rounds == 0 || now_ms() - began < ms; rounds += BETWEEN_CLOCKS)
		for (int i = 0; i < BETWEEN_CLOCKS; i++)
			go_round(crowd, ends[0].fd);
	return (now_ms() - began) * 1000000 / rounds;
}

long call_each(struct crowd *crowd, long unused)
{
	for (int i = 0; i < end_count; i++)
		go_round(crowd, ends[i].fd);
	return unused;
}
