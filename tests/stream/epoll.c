/* repoll sets: level, edge and one-shot. */
#include "support/suite.h"

#include <unistd.h>

enum { A_SOCKET, A_PIPE };
enum { BY_ADDING, BY_MODIFYING };

/* Something readable, of either kind, since a set must treat both alike. */
struct source {
	int kind, in, out;
};

static struct source open_source(int kind)
{
	if (kind == A_PIPE) {
		struct gate pipe = new_gate();
		return (struct source){ kind, pipe.ends[0], pipe.ends[1] };
	}
	struct pair pair = open_pair();
	return (struct source){ kind, pair.server, pair.client };
}

static void put_byte(struct source source)
{
	assert_int_equal((source.kind == A_PIPE ? write : net.write)(source.out, "x", 1), 1);
}

static void take_byte(struct source source)
{
	char byte;
	assert_int_equal((source.kind == A_PIPE ? read : net.read)(source.in, &byte, 1), 1);
}

static void level_reports_until_drained(int kind)
{
	struct source source = open_source(kind);
	int set = set_watching(source.in, EPOLLIN);
	expect_no_report(set);
	put_byte(source);
	assert_int_equal(await_report(set, source.in), EPOLLIN);
	assert_int_equal(await_report(set, source.in), EPOLLIN);
	take_byte(source);
	expect_no_report(set);
}

static void edge_reports_each_arrival_once(int kind)
{
	struct source source = open_source(kind);
	int set = set_watching(source.in, EPOLLIN | EPOLLET);
	/* The second arrival is an edge too, though the first is unread. */
	for (int arrival = 0; arrival < 2; arrival++) {
		put_byte(source);
		assert_int_equal(await_report(set, source.in), EPOLLIN);
		expect_no_report(set);
	}
	take_byte(source);
	expect_no_report(set);
	assert_ok(control_set(set, EPOLL_CTL_MOD, source.in, EPOLLIN | EPOLLET));
	assert_int_equal(await_report(set, source.in), EPOLLIN);
}

static void one_shot_stays_quiet_until_rearmed(int kind)
{
	struct source source = open_source(kind);
	int set = set_watching(source.in, EPOLLIN | EPOLLONESHOT);
	put_byte(source);
	assert_int_equal(await_report(set, source.in), EPOLLIN);
	put_byte(source);
	assert_ok((kind == A_PIPE ? close : net.close)(source.out));
	await_events(source.in, POLLRDHUP);
	expect_no_report(set);
	assert_ok(control_set(set, EPOLL_CTL_MOD, source.in, EPOLLIN | EPOLLONESHOT));
	assert_true(await_report(set, source.in) & EPOLLIN);
	expect_no_report(set);
}

static void each_set_has_its_own_edges(void)
{
	struct pair pair = open_pair();
	int sets[] = { set_watching(pair.server, EPOLLIN | EPOLLET), set_watching(pair.server, EPOLLIN | EPOLLET) };
	send_text(pair.client, "x");
	for (size_t i = 0; i < COUNT_OF(sets); i++)
		assert_int_equal(await_report(sets[i], pair.server), EPOLLIN);
}

static void room_is_an_edge(void)
{
	struct pair pair = open_tight_pair();
	int set = set_watching(pair.client, EPOLLOUT | EPOLLET);
	assert_int_equal(await_report(set, pair.client), EPOLLOUT);
	expect_no_report(set);
	for (int round = 0; round < 2; round++) {
		expect_pattern(pair.server, 0, fill(pair.client));
		assert_int_equal(await_report(set, pair.client), EPOLLOUT);
	}
}

static void each_client_is_an_edge(void)
{
	int listener = new_listener(), set = set_watching(listener, EPOLLIN | EPOLLET);
	for (int round = 0; round < 3; round++) {
		connect_to(local_address(listener));
		assert_int_equal(await_report(set, listener), EPOLLIN);
		accept_from(listener);
		expect_no_report(set);
	}
}

static long send_in_bursts(int fd)
{
	struct random random = random_start(1);
	size_t sent = 0;
	for (int round = 0; round < scaled(2000, 100000); round++) {
		size_t size = random_size(&random, 16 * (size_t)KIB);
		send_pattern(fd, sent, size);
		sent += size;
	}
	assert_ok(net.shutdown(fd, SHUT_WR));
	return (long)sent;
}

static void an_edge_loop_misses_nothing(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN | EPOLLET);
	struct task *sender = start_task(send_in_bursts, pair.client);
	char bytes[4 * KIB];
	size_t received = 0;
	for (ssize_t count; (count = net.recv(pair.server, bytes, sizeof bytes, MSG_DONTWAIT)) != 0;) {
		if (count < 0) {
			assert_fails(count, EAGAIN);
			await_report(set, pair.server);
			continue;
		}
		check_pattern(bytes, received, (size_t)count);
		received += (size_t)count;
	}
	assert_int_equal(finish_task(sender), received);
}

static void half_close_is_rdhup(void)
{
	struct pair pair = open_pair();
	int level = set_watching(pair.server, EPOLLRDHUP), edge = set_watching(pair.server, EPOLLIN | EPOLLET);
	expect_working(pair);
	expect_no_report(level);
	expect_no_report(edge);
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_int_equal(await_report(level, pair.server), EPOLLRDHUP);
	assert_int_equal(await_report(edge, pair.server), EPOLLIN);
}

static void a_reset_is_reported_unasked(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, 0);
	set_zero_linger(pair.client);
	assert_ok(net.close(pair.client));
	assert_int_equal(await_report(set, pair.server), EPOLLERR | EPOLLHUP);
}

static void a_socket_may_join_before_it_connects(void)
{
	int client = new_socket(), set = set_watching(client, EPOLLIN);
	struct pair pair = join(client, new_listener());
	expect_no_report(set);
	send_text(pair.server, "x");
	assert_int_equal(await_report(set, client), EPOLLIN);
}

static long wait_for_one(int set)
{
	struct epoll_event report;
	assert_int_equal(net.epoll_wait(set, &report, 1, -1), 1);
	return report.data.fd;
}

static void a_change_reaches_a_waiting_thread(int how)
{
	for (int kind = A_SOCKET; kind <= A_PIPE; kind++) {
		struct source source = open_source(kind);
		int set = how == BY_ADDING ? new_set() : set_watching(source.in, 0);
		put_byte(source);
		struct task *waiter = start_blocked(wait_for_one, set);
		assert_ok(control_set(set, how == BY_ADDING ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, source.in, EPOLLIN));
		assert_int_equal(finish_woken(waiter), source.in);
	}
}

static void a_waiting_thread_follows_a_swap(void)
{
	struct pair old = open_pair(), next = open_pair();
	int set = set_watching(old.server, EPOLLIN);
	struct task *waiter = start_blocked(wait_for_one, set);
	assert_ok(net.epoll_ctl(set, EPOLL_CTL_DEL, old.server, NULL));
	assert_ok(control_set(set, EPOLL_CTL_ADD, next.server, EPOLLIN));
	send_text(old.client, "x");
	await_blocked(waiter);
	send_text(next.client, "x");
	assert_int_equal(finish_woken(waiter), next.server);
}

static void one_shot_goes_to_one_thread(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN | EPOLLONESHOT);
	struct task *first = start_blocked(wait_for_one, set), *second = start_blocked(wait_for_one, set);
	send_text(pair.client, "x");
	eventually(task_done(first) || task_done(second));
	sleep_ms(MOMENT_MS);
	assert_false(task_done(first) && task_done(second));
	assert_ok(control_set(set, EPOLL_CTL_MOD, pair.server, EPOLLIN | EPOLLONESHOT));
	assert_int_equal(finish_woken(first), pair.server);
	assert_int_equal(finish_woken(second), pair.server);
}

static void a_small_array_goes_round_everyone(void)
{
	enum { SOURCES = 6 };
	int set = new_set();
	unsigned seen = 0;
	for (int i = 0; i < SOURCES; i++) {
		struct source source = open_source(i % 2 ? A_PIPE : A_SOCKET);
		put_byte(source);
		assert_ok(net.epoll_ctl(set, EPOLL_CTL_ADD, source.in, &(struct epoll_event){ EPOLLIN, { .fd = i } }));
	}
	eventually((seen |= 1U << wait_for_one(set)) == (1U << SOURCES) - 1);
}

static void all_of_the_data_word_comes_back(int kind)
{
	struct source source = open_source(kind);
	struct epoll_event wanted = { EPOLLIN, { .u64 = UINT64_MAX - 1 } }, report;
	int set = set_watching(source.in, EPOLLIN);
	assert_ok(net.epoll_ctl(set, EPOLL_CTL_MOD, source.in, &wanted));
	put_byte(source);
	assert_int_equal(net.epoll_wait(set, &report, 1, wait_limit_ms()), 1);
	assert_int_equal(report.data.u64, wanted.data.u64);
}

static void a_closed_member_leaves_the_set(int kind)
{
	struct source old = open_source(kind);
	int set = set_watching(old.in, EPOLLIN);
	put_byte(old);
	await_report(set, old.in);
	assert_ok((kind == A_PIPE ? close : net.close)(old.in));
	expect_no_report(set);
	/* A new socket is likely to get the same number, and is no member. */
	assert_ok(control_set(set, EPOLL_CTL_ADD, new_socket(), EPOLLIN));
}

static void mistakes_are_refused(int kind)
{
	struct epoll_event report;
	int fd = open_source(kind).in, set = new_set();
	assert_fails(control_set(set, EPOLL_CTL_MOD, fd, EPOLLIN), ENOENT);
	assert_fails(control_set(set, EPOLL_CTL_DEL, fd, 0), ENOENT);
	assert_fails(net.epoll_ctl(set, EPOLL_CTL_ADD, fd, NULL), EFAULT);
	assert_ok(control_set(set, EPOLL_CTL_ADD, fd, EPOLLIN));
	assert_fails(control_set(set, EPOLL_CTL_ADD, fd, EPOLLIN), EEXIST);
	assert_fails(control_set(set, 42, fd, EPOLLIN), EINVAL);
	assert_fails(control_set(set, EPOLL_CTL_ADD, -1, EPOLLIN), EBADF);
	assert_fails(control_set(set, EPOLL_CTL_ADD, set, EPOLLIN), EINVAL);
	if (!on_kernel())
		assert_fails(control_set(set, EPOLL_CTL_ADD, new_set(), EPOLLIN), EINVAL);
	assert_fails(net.epoll_wait(set, &report, 0, 0), EINVAL);
	assert_ok(net.close(set));
	assert_fails(net.epoll_wait(set, &report, 1, 0), EBADF);
	assert_fails(net.epoll_create(1), EINVAL);
	assert_true(is_close_on_exec(assert_ok(net.epoll_create(EPOLL_CLOEXEC))));
}

#define CASES_OF_BOTH_KINDS(function) CASE_WITH(function, A_SOCKET), CASE_WITH(function, A_PIPE)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_OF_BOTH_KINDS(level_reports_until_drained),
		CASES_OF_BOTH_KINDS(edge_reports_each_arrival_once),
		CASES_OF_BOTH_KINDS(one_shot_stays_quiet_until_rearmed),
		CASE(each_set_has_its_own_edges),
		CASE(room_is_an_edge),
		CASE(each_client_is_an_edge),
		CASE(an_edge_loop_misses_nothing),
		CASE(half_close_is_rdhup),
		CASE(a_reset_is_reported_unasked),
		CASE(a_socket_may_join_before_it_connects),
		CASE_WITH(a_change_reaches_a_waiting_thread, BY_ADDING),
		CASE_WITH(a_change_reaches_a_waiting_thread, BY_MODIFYING),
		CASE(a_waiting_thread_follows_a_swap),
		CASE(one_shot_goes_to_one_thread),
		CASE(a_small_array_goes_round_everyone),
		CASES_OF_BOTH_KINDS(all_of_the_data_word_comes_back),
		CASES_OF_BOTH_KINDS(a_closed_member_leaves_the_set),
		CASES_OF_BOTH_KINDS(mistakes_are_refused),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
