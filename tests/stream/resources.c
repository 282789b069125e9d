/* What connections cost in CPU, descriptors and memory. */
#include "support/suite.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { OWN_DESCRIPTORS_MAX = 16, LOW_LIMIT = 256 };

static void blocked_calls_use_no_cpu(void)
{
	struct pair idle = open_pair(), full = open_tight_pair();
	expect_working(idle);
	for (int kind = 0; kind < IN_SPIN; kind++)
		start_input_wait(kind, idle.server);
	start_blocked(accept_one, new_listener());
	fill(full.client);
	start_blocked(send_beyond_buffers, full.client);
	start_blocked(room_wait(IN_POLL), full.client);
	expect_idle();
	exit_child(); /* the threads never return */
}

/* The kernel socket underneath is readable for good, which must not keep waking anyone. */
static void an_ended_connection_uses_no_cpu(int kind)
{
	struct pair closed = open_pair(), half_closed = open_tight_pair();
	assert_ok(net.close(closed.client));
	assert_ok(net.shutdown(half_closed.server, SHUT_WR));
	fill(half_closed.client);
	struct task *waiter = start_blocked(room_wait(kind), half_closed.client);
	expect_idle();
	assert_ok(net.close(half_closed.server));
	assert_int_equal(finish_woken(waiter), 1);
}

static void expect_one_descriptor_each(int before, int connections)
{
	int each = on_path("rdma") ? 2 : 1; /* the second is its completion channel */
	eventually(open_descriptors() <= before + each * connections + OWN_DESCRIPTORS_MAX);
}

static void connect_many_and_ping_each(struct address address, int count)
{
	int before = open_descriptors(), *fds = calloc((size_t)count, sizeof *fds);
	assert_non_null(fds);
	for (int i = 0; i < count; i++)
		fds[i] = connect_to(address);
	for (int i = 0; i < count; i++)
		ping(fds[i], 1);
	expect_one_descriptor_each(before, count);
	free(fds);
}

static void thousands_of_connections_take_one_descriptor_each(void)
{
	int count = scaled(500, 10000);
	limit_descriptors((on_path("rdma") ? 4 : 2) * (count < 500 ? 500 : count));
	int listener = new_listener(), before = open_descriptors();
	struct address address = local_address(listener);
	pid_t client = fork_child();
	if (client == 0) {
		assert_ok(net.close(listener));
		connect_many_and_ping_each(address, count);
		exit_child();
	}
	int set = new_set();
	for (int i = 0; i < count; i++)
		assert_ok(control_set(set, EPOLL_CTL_ADD, accept_from(listener), EPOLLIN));
	for (int i = 0; i < count; i++) {
		struct epoll_event report;
		assert_int_equal(net.epoll_wait(set, &report, 1, wait_limit_ms()), 1);
		expect_pattern(report.data.fd, 0, PING_SIZE);
		send_pattern(report.data.fd, 0, PING_SIZE);
	}
	expect_one_descriptor_each(before, count);
	expect_success(client);
}

static long use_one_of_everything(int unused)
{
	struct pair pair = open_pair();
	for (int kind = 0; kind < IN_RECV; kind++)
		assert_int_equal(wait_for_any(kind, &pair.server, 1, POLLIN, 1), 0);
	expect_working(pair);
	close_pair(pair);
	return unused;
}

static void closing_gives_everything_back(void)
{
	int before = open_descriptors();
	for (int round = 0; round < 3 * OWN_DESCRIPTORS_MAX; round++)
		finish_task(start_task(use_one_of_everything, 0));
	expect_one_descriptor_each(before, 0);
	eventually(ring_mappings() == 0);
}

static void the_librarys_descriptors_are_close_on_exec(void)
{
	enum { SEARCHED = 1024 };
	limit_descriptors(SEARCHED);
	close_range(STDERR_FILENO + 1, SEARCHED, CLOSE_RANGE_CLOEXEC);
	int listener = new_listener();
	struct pair pair = join(new_socket(), listener);
	int set = set_watching(pair.server, EPOLLIN);
	assert_int_equal(wait_for_any(IN_POLL, &pair.server, 1, POLLIN, MOMENT_MS), 0);
	for (int fd = STDERR_FILENO + 1; fd < SEARCHED; fd++)
		if (fd != listener && fd != pair.client && fd != pair.server && fd != set)
			assert_int_not_equal(fcntl(fd, F_GETFD), 0);
}

struct held_fds {
	int fds[LOW_LIMIT], count;
};

static void take_all_descriptors(struct held_fds *held_fds)
{
	while ((held_fds->fds[held_fds->count] = dup(STDERR_FILENO)) >= 0)
		held_fds->count++;
}

static void release_descriptors(struct held_fds *held_fds, int count)
{
	for (; count > 0; count--)
		assert_ok(close(held_fds->fds[--held_fds->count]));
}

/* The set-up runs short at a different step each time. */
static void connect_survives_running_out_of_descriptors(void)
{
	limit_descriptors(LOW_LIMIT);
	struct address *address = shared_memory(sizeof *address);
	struct gate listening = new_gate();
	pid_t server = fork_child();
	if (server == 0) {
		int listener = new_listener();
		*address = local_address(listener);
		open_gate(listening);
		for (;;)
			count_until_clean_end(accept_from(listener));
	}
	pass_gate(listening);
	for (int spare = 0; spare < OWN_DESCRIPTORS_MAX; spare++) {
		struct held_fds held_fds = { 0 };
		int client = new_socket();
		take_all_descriptors(&held_fds);
		release_descriptors(&held_fds, spare);
		if (try_connect(client, *address) == 0)
			send_pattern(client, 0, BEYOND_BUFFERS);
		else
			assert_true(errno == EMFILE || errno == ECONNREFUSED);
		release_descriptors(&held_fds, held_fds.count);
		assert_ok(net.close(client));
	}
	send_pattern(connect_to(*address), 0, BEYOND_BUFFERS);
	kill_child(server);
}

static void accept_survives_running_out_of_descriptors(void)
{
	limit_descriptors(LOW_LIMIT);
	int listener = new_listener(), client = connect_to(local_address(listener));
	await_events(listener, POLLIN);
	struct held_fds held_fds = { 0 };
	take_all_descriptors(&held_fds);
	long server = accept_one(listener);
	if (server < 0)
		assert_fails(server, EMFILE);
	release_descriptors(&held_fds, held_fds.count);
	expect_working((struct pair){ client, server < 0 ? accept_from(listener) : (int)server });
}

static void lap_the_rings(struct pair pair)
{
	enum { PIECE = 16 * KIB };
	for (size_t at = 0; at < MIB; at += PIECE) {
		send_pattern(pair.client, at, PIECE);
		expect_pattern(pair.server, at, PIECE);
		send_pattern(pair.server, at, PIECE);
		expect_pattern(pair.client, at, PIECE);
	}
}

static void a_resting_ring_gives_its_pages_back(void)
{
	enum { RESTING_MAX = 64 * KIB };
	skip_unless_on("shm");
	struct pair pair = open_pair();
	for (int round = 0; round < 2; round++) {
		lap_the_rings(pair);
		assert_true(ring_resident_bytes() > RESTING_MAX);
		eventually(ring_resident_bytes() <= RESTING_MAX);
	}
	expect_working(pair);
}

static void resting_keeps_unread_bytes(void)
{
	enum { UNREAD = 20 * KIB };
	skip_unless_on("shm");
	struct pair pair = open_pair(), second = open_pair();
	lap_the_rings(pair);
	send_pattern(pair.client, 0, UNREAD);
	size_t without_second = ring_resident_bytes();
	/* The second connection was busy later, so once its pages are released, the first connection has had its turn
	 * too. */
	lap_the_rings(second);
	eventually(ring_resident_bytes() <= without_second + 64 * (size_t)KIB);
	expect_pattern(pair.server, 0, UNREAD);
	expect_working(pair);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(blocked_calls_use_no_cpu),
		CASES_IN_MULTIPLEXERS(an_ended_connection_uses_no_cpu),
		CASE(thousands_of_connections_take_one_descriptor_each),
		CASE(closing_gives_everything_back),
		CASE(the_librarys_descriptors_are_close_on_exec),
		CASE(connect_survives_running_out_of_descriptors),
		CASE(accept_survives_running_out_of_descriptors),
		CASE(a_resting_ring_gives_its_pages_back),
		CASE(resting_keeps_unread_bytes),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
