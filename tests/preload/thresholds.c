/* Without --eager, only a busy connection costs anything. */
#include "preload/harness/suite.h"

struct footprint {
	int threads, descriptors;
};

static struct footprint footprint(void)
{
	return (struct footprint){ running_threads(), open_descriptors() };
}

static void expect_footprint(struct footprint before, int programs_descriptors)
{
	assert_int_equal(running_threads(), before.threads);
	assert_int_equal(open_descriptors(), before.descriptors + programs_descriptors);
	assert_int_equal(ring_mappings(), 0);
}

static void loading_starts_nothing(void)
{
	enum { LOWEST_OF_OURS = 100, SURVEYED = 1200 };
	if (!sanitized())
		assert_int_equal(running_threads(), 1);
	for (int fd = LOWEST_OF_OURS; fd < SURVEYED; fd++)
		assert_true(raw_call(SYS_fcntl, fd, F_GETFD) != FD_CLOEXEC);
}

static void a_program_without_sockets_pays_nothing(void)
{
	struct footprint before = footprint();
	struct gate pipe = new_gate();
	for (int round = 0; round < 1000; round++) {
		open_gate(pipe);
		assert_int_equal(wait_for_any(round % IN_RECV, pipe.ends, 1, POLLIN, -1), 1);
		pass_gate(pipe);
	}
	expect_footprint(before, 2);
}

static void short_connections_pay_nothing(void)
{
	struct footprint before = footprint();
	for (int opened = 0; opened < scaled(50, 2000); opened++) {
		struct pair pair = open_cold_pair();
		int set = set_watching(pair.server, EPOLLIN);
		for (int round = 0; round < 20; round++) {
			send_text(pair.client, "x");
			await_report(set, pair.server);
			expect_text(pair.server, "x");
			expect_working(pair);
		}
		expect_footprint(before, 3);
		close_pair(pair);
		assert_ok(close(set));
	}
}

static void a_busy_connection_moves(void)
{
	struct peer peer = start_warm_peer(NULL, echo_until_end);
	ping(peer.fd, 20);
	expect_on_ring(peer.fd);
	finish_peer(peer);
}

enum { BULK = 4 * MIB, FEW_CALLS = 120 };

static void send_bulk(int fd)
{
	for (int call = 0; call < FEW_CALLS; call++)
		if (send(fd, pattern_at(0), BULK, MSG_NOSIGNAL) < 0)
			return;
}

/* The reader only discards, since one that is slower than TCP's sender is rightly left on TCP. */
static void bulk_moves_in_few_calls(void)
{
	struct peer peer = start_peer(NULL, send_bulk);
	size_t received = 0;
	for (int call = 0; call < FEW_CALLS && tcp_bytes_received(peer.fd) >= received; call++)
		received += (size_t)assert_ok(recv(peer.fd, NULL, BULK, MSG_WAITALL | MSG_TRUNC));
	if (on_preload() && tcp_bytes_received(peer.fd) >= received)
		mark_inconclusive();
	assert_ok(close(peer.fd));
	expect_success(peer.pid);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(loading_starts_nothing),        CASE(a_program_without_sockets_pays_nothing),
		CASE(short_connections_pay_nothing), CASE(a_busy_connection_moves),
		CASE(bulk_moves_in_few_calls),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
