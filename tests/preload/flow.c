/* Streams that outrun their readers, stall or rest keep every byte, and use the ring when they can. */
#include "preload/harness/suite.h"

#include <pthread.h>

enum { HUGE_WRITE = 32 * MIB, PIECE = 64 * KIB };
enum { COLD, WARM };

static void write_once(int fd)
{
	uint8_t *bytes = shared_memory(HUGE_WRITE);
	for (size_t at = 0; at < HUGE_WRITE; at += MIB)
		memcpy(bytes + at, pattern_at(at), MIB);
	assert_int_equal(write(fd, bytes, HUGE_WRITE), HUGE_WRITE);
}

static void one_huge_write_to_a_slow_reader_keeps_every_byte(int warmth)
{
	struct peer peer = (warmth == WARM ? start_warm_peer : start_peer)(NULL, write_once);
	for (size_t at = 0; at < HUGE_WRITE; at += PIECE) {
		expect_pattern(peer.fd, at, PIECE);
		usleep(200);
	}
	finish_peer(peer);
}

static void one_huge_read_spans_the_switch(void)
{
	uint8_t *bytes = shared_memory(HUGE_WRITE);
	struct peer peer = start_peer(NULL, write_once);
	assert_int_equal(recv(peer.fd, bytes, HUGE_WRITE, MSG_WAITALL), HUGE_WRITE);
	for (size_t at = 0; at < HUGE_WRITE; at += MIB)
		check_pattern(bytes + at, at, MIB);
	finish_peer(peer);
}

static void write_then_read(int fd)
{
	send_pattern(fd, 0, MIB);
	expect_pattern(fd, 0, MIB);
}

/* TCP's buffers hold this much and the ring does not, so only leaving saves it from deadlock. */
static void both_ends_write_a_mebibyte_before_reading(int how)
{
	struct peer peer = (how == WARM ? start_warm_peer : start_peer)(NULL, write_then_read);
	write_then_read(peer.fd);
	finish_peer(peer);
}

static void a_stalled_connection_returns_to_tcp_and_comes_back(void)
{
	struct pair pair = open_pair();
	for (int round = 0; round < scaled(2, 10); round++) {
		send_by_ring(pair.client, "unread");
		eventually(bytes_in_kernel(pair.server) == 6);
		expect_text(pair.server, "unread");
		warm_up(pair);
	}
}

static void a_resting_connection_gives_everything_back(void)
{
	close_pair(open_pair()); /* starts what is kept for the whole process */
	eventually(ring_mappings() == 0);
	int descriptors = open_descriptors();
	struct pair pair = open_pair();
	assert_int_equal(ring_mappings() > 0, on_preload());
	struct task *reader = start_blocked(receive_byte, pair.client);
	struct task *poller = start_input_wait(IN_POLL, pair.server);
	eventually(ring_mappings() == 0 && open_descriptors() <= descriptors + 3); /* two sockets, and the stats page */
	expect_idle();
	send_text(pair.server, "x");
	send_text(pair.client, "y");
	assert_int_equal(finish_woken(reader), 1);
	assert_int_equal(finish_woken(poller), 1);
	expect_text(pair.server, "y");
	warm_up(pair);
}

static void closed_connections_leave_nothing_behind(void)
{
	close_pair(open_pair());
	eventually(ring_mappings() == 0);
	int descriptors = open_descriptors();
	for (int round = 0; round < scaled(50, 2000); round++) {
		struct pair pair = open_pair();
		int set = set_watching(pair.server, EPOLLIN);
		send_text(pair.client, "x");
		await_report(set, pair.server);
		close_pair(pair);
		assert_ok(close(set));
	}
	eventually(ring_mappings() == 0 && open_descriptors() <= descriptors + 2);
}

static void *read_while_cancelled(void *fd)
{
	char byte;
	pthread_cancel(pthread_self());
	return read(*(int *)fd, &byte, 1) == 1 ? NULL : fd;
}

static void *write_while_cancelled(void *fd)
{
	pthread_cancel(pthread_self());
	return write(*(int *)fd, "x", 1) == 1 ? NULL : fd;
}

static void a_pending_cancellation_comes_before_the_bytes(int warmth)
{
	void *(*const calls[])(void *) = { read_while_cancelled, write_while_cancelled };
	struct pair pair = warmth == WARM ? open_pair() : open_cold_pair();
	send_text(pair.client, "k");
	for (size_t i = 0; i < COUNT_OF(calls); i++) {
		pthread_t thread;
		void *result;
		assert_int_equal(pthread_create(&thread, NULL, calls[i], &pair.server), 0);
		assert_int_equal(pthread_join(thread, &result), 0);
		assert_ptr_equal(result, PTHREAD_CANCELED);
	}
	expect_text(pair.server, "k");
	send_text(pair.server, "last");
	expect_text(pair.client, "last");
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(one_huge_write_to_a_slow_reader_keeps_every_byte, COLD),
		CASE_WITH(one_huge_write_to_a_slow_reader_keeps_every_byte, WARM),
		CASE(one_huge_read_spans_the_switch),
		CASE_WITH(both_ends_write_a_mebibyte_before_reading, COLD),
		CASE_WITH(both_ends_write_a_mebibyte_before_reading, WARM),
		CASE(a_stalled_connection_returns_to_tcp_and_comes_back),
		CASE(a_resting_connection_gives_everything_back),
		CASE_WITH(a_pending_cancellation_comes_before_the_bytes, COLD),
		CASE_WITH(a_pending_cancellation_comes_before_the_bytes, WARM),
		CASE(closed_connections_leave_nothing_behind),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
