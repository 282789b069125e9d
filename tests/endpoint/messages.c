/* Messages arrive whole, once and in order, however they were written. */
#include "endpoint/harness/suite.h"

#include <string.h>

static void pass_one(struct ends ends, size_t number, size_t size)
{
	assert_gives(send_numbered(ends.client, number, size, 0), 0);
	expect_numbered(ends.server, number, size);
	struct shunt_event done = expect_done(ends.client, number, 0);
	assert_int_equal(done.size, size);
	assert_int_equal(done.way, SHUNT_WAY_NONE);
}

static void *reserve_numbered(struct end end, size_t number, size_t size)
{
	void *buffer;
	assert_gives(shunt_reserve(end.connection, size, &buffer), 0);
	return memcpy(buffer, pattern_at(number), size);
}

static void every_size_arrives(int flags)
{
	struct ends ends = open_ends(flags);
	size_t each_up_to = scaled(600, SHUNT_MESSAGE_MAX);
	for (size_t size = 0; size <= each_up_to; size++)
		pass_one(ends, size, size);
	for (size_t power = KIB; power <= SHUNT_MESSAGE_MAX; power *= 2)
		for (size_t size = power - 9; size <= power + 9 && size <= SHUNT_MESSAGE_MAX; size++)
			pass_one(ends, size, size);
}

static void bursts_keep_their_order(void)
{
	enum { BURST = 50 };
	struct ends ends = open_ends(ORDERED);
	struct random sent = random_start(1), received = sent;
	for (size_t first = 0; first < (size_t)scaled(100, 5000) * BURST; first += BURST) {
		for (size_t i = first; i < first + BURST; i++)
			assert_gives(send_numbered(ends.client, i, random_size(&sent, SHUNT_MESSAGE_MAX), 0), 0);
		for (size_t i = first; i < first + BURST; i++)
			expect_numbered(ends.server, i, random_size(&received, SHUNT_MESSAGE_MAX));
		for (size_t i = first; i < first + BURST; i++)
			expect_done(ends.client, i, 0);
	}
}

static void a_wrong_send_does_nothing(void)
{
	enum { UNKNOWN_FLAG = 1 << 20 };
	struct ends ends = open_ends(ORDERED);
	shunt_connection *connection = ends.client.connection;
	void *bytes = (void *)pattern_at(0);
	struct iovec large[] = { { bytes, SHUNT_MESSAGE_MAX }, { bytes, 1 } },
		     wrapping[] = { { bytes, 2 }, { bytes, SIZE_MAX } };
	assert_gives(send_numbered(ends.client, 0, SHUNT_MESSAGE_MAX + 1, 0), -EMSGSIZE);
	assert_gives(send_numbered(ends.client, 0, SIZE_MAX, 0), -EMSGSIZE);
	assert_gives(shunt_sendv(connection, large, COUNT_OF(large), NULL, 0), -EMSGSIZE);
	assert_gives(shunt_sendv(connection, wrapping, COUNT_OF(wrapping), NULL, 0), -EMSGSIZE);
	assert_gives(shunt_sendv(connection, &(struct iovec){ NULL, 1 }, 1, NULL, 0), -EINVAL);
	assert_gives(shunt_reserve(connection, SHUNT_MESSAGE_MAX + 1, &bytes), -EMSGSIZE);
	assert_gives(send_numbered(ends.client, 0, 1, UNKNOWN_FLAG), -EINVAL);
	expect_talking(ends);
}

static void pieces_make_one_message(void)
{
	enum { PIECES_MAX = 100 };
	struct ends ends = open_ends(ORDERED);
	struct random random = random_start(1);
	for (size_t count = 0; count <= PIECES_MAX; count++) {
		struct iovec pieces[PIECES_MAX];
		size_t size = 0;
		for (size_t i = 0; i < count; size += pieces[i++].iov_len)
			pieces[i] = (struct iovec){ (void *)pattern_at(size),
				                    random_size(&random, SHUNT_MESSAGE_MAX / count) - 1 };
		assert_gives(shunt_sendv(ends.client.connection, pieces, count, tag(count), 0), 0);
		expect_numbered(ends.server, 0, size);
		assert_int_equal(expect_done(ends.client, count, 0).size, size);
	}
}

/* More than the peer has room for, so that some are still waiting when their source changes. */
static void the_bytes_are_copied(void)
{
	enum { COUNT = 32 };
	static uint8_t bytes[SHUNT_MESSAGE_MAX];
	struct ends ends = open_ends(ORDERED);
	for (size_t i = 0; i < COUNT; i++) {
		memcpy(bytes, pattern_at(i), sizeof bytes);
		assert_gives(shunt_send(ends.client.connection, bytes, sizeof bytes, NULL, SHUNT_QUIET), 0);
		memset(bytes, 0, sizeof bytes);
	}
	expect_all_numbered(ends.server, COUNT, sizeof bytes);
}

static void a_commit_sends_part_or_all_of_the_reservation(void)
{
	struct ends ends = open_ends(ORDERED);
	struct random random = random_start(1);
	for (size_t i = 0; i < (size_t)scaled(1000, 50000); i++) {
		size_t lent = random_size(&random, SHUNT_MESSAGE_MAX),
		       used = i % 2 ? lent : random_below(&random, lent);
		reserve_numbered(ends.client, i, lent);
		assert_gives(shunt_commit(ends.client.connection, used, tag(i), 0), 0);
		expect_numbered(ends.server, i, used);
		assert_int_equal(expect_done(ends.client, i, 0).size, used);
	}
	expect_no_event(ends.server.endpoint);
}

static void reservations_keep_their_place_behind_a_slow_peer(void)
{
	enum { COUNT = 60, SIZE = 50000 };
	struct ends ends = open_ends(ORDERED);
	for (size_t i = 0; i < COUNT; i += 2) {
		assert_gives(send_numbered(ends.client, i, SIZE, SHUNT_QUIET), 0);
		reserve_numbered(ends.client, i + 1, SIZE);
		assert_gives(shunt_commit(ends.client.connection, SIZE, NULL, SHUNT_QUIET), 0);
	}
	expect_all_numbered(ends.server, COUNT, SIZE);
}

static void nothing_else_is_sent_during_a_reservation(void)
{
	struct ends ends = open_ends(ORDERED);
	void *second;
	reserve_numbered(ends.client, 0, PING_SIZE);
	assert_gives(shunt_reserve(ends.client.connection, 1, &second), -EBUSY);
	assert_gives(send_numbered(ends.client, 1, KIB, SHUNT_QUIET), 0);
	expect_no_event(ends.server.endpoint);
	assert_gives(shunt_commit(ends.client.connection, PING_SIZE, NULL, SHUNT_QUIET), 0);
	expect_numbered(ends.server, 0, PING_SIZE);
	expect_numbered(ends.server, 1, KIB);
}

static void a_failed_commit_ends_the_reservation(void)
{
	struct ends ends = open_ends(ORDERED);
	reserve_numbered(ends.client, 0, KIB);
	assert_gives(shunt_commit(ends.client.connection, KIB + 1, NULL, 0), -EINVAL);
	assert_gives(shunt_commit(ends.client.connection, 1, NULL, 0), -EINVAL);
	expect_talking(ends);
}

static void a_reservation_outlasts_the_peer(void)
{
	struct ends ends = open_ends(ORDERED);
	void *buffer = reserve_numbered(ends.client, 0, SHUNT_MESSAGE_MAX);
	shunt_close(ends.server.endpoint);
	expect_event(ends.client, SHUNT_EVENT_CLOSED, 0);
	memset(buffer, 0, SHUNT_MESSAGE_MAX);
	assert_gives(shunt_commit(ends.client.connection, SHUNT_MESSAGE_MAX, NULL, 0), -ECONNRESET);
}

static void only_plain_operations_make_events(void)
{
	struct ends ends = open_ends(ORDERED);
	const unsigned flags[] = {
		SHUNT_QUIET, 0, SHUNT_WAIT, SHUNT_FENCE, SHUNT_QUIET | SHUNT_FENCE, SHUNT_WAIT | SHUNT_FENCE
	};
	for (size_t i = 0; i < COUNT_OF(flags); i++)
		assert_gives(send_numbered(ends.client, i, PING_SIZE, flags[i]), 0);
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		expect_numbered(ends.server, i, PING_SIZE);
		if (!(flags[i] & (SHUNT_QUIET | SHUNT_WAIT)))
			expect_done(ends.client, i, 0);
	}
	assert_gives(shunt_fence(ends.client.connection, NULL, SHUNT_WAIT), 0);
	expect_no_event(ends.client.endpoint);
	expect_no_event(ends.server.endpoint);
}

static void a_busy_connection_starves_no_other(void)
{
	enum { BACKLOG = 500, TURNS_MAX = 100 * BACKLOG };
	struct ends busy = open_ends(ORDERED), quiet = join_endpoints(open_endpoint(), busy.server.endpoint, ORDERED);
	for (size_t i = 0; i < BACKLOG; i++)
		assert_gives(send_numbered(busy.client, i, PING_SIZE, SHUNT_WAIT), 0);
	assert_gives(send_numbered(quiet.client, 0, PING_SIZE, SHUNT_WAIT), 0);
	for (int turn = 0; take_event(busy.server.endpoint, SHUNT_EVENT_MESSAGE).connection != quiet.server.connection;
	     turn++) {
		assert_in_range(turn, 0, TURNS_MAX);
		assert_gives(send_numbered(busy.client, 0, PING_SIZE, SHUNT_WAIT), 0);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(every_size_arrives, ORDERED),
		CASE_WITH(every_size_arrives, SHUNT_UNORDERED),
		CASE_WITH(every_size_arrives, SHUNT_UNRELIABLE),
		CASE(bursts_keep_their_order),
		CASE(a_wrong_send_does_nothing),
		CASE(pieces_make_one_message),
		CASE(the_bytes_are_copied),
		CASE(a_commit_sends_part_or_all_of_the_reservation),
		CASE(reservations_keep_their_place_behind_a_slow_peer),
		CASE(nothing_else_is_sent_during_a_reservation),
		CASE(a_failed_commit_ends_the_reservation),
		CASE(a_reservation_outlasts_the_peer),
		CASE(only_plain_operations_make_events),
		CASE(a_busy_connection_starves_no_other),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
