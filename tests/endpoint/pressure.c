/* A slow receiver gives back-pressure: never loss, and never unbounded memory. */
#include "endpoint/harness/suite.h"

static struct ends ends;

static long send_and_wait(int number)
{
	return send_numbered(ends.client, number, SHUNT_MESSAGE_MAX, SHUNT_WAIT);
}

/* The sender makes no call while the receiver catches up. */
static void a_refusal_loses_nothing(int size)
{
	ends = open_ends(ORDERED);
	pattern_at(0);
	size_t before = resident_bytes();
	for (int round = 0; round < 3; round++) {
		size_t count = send_until_refused(ends.client, size, SHUNT_QUIET);
		if (!sanitized())
			assert_in_range(resident_bytes(), 0, before + 3 * (size_t)WAITING_MAX);
		expect_all_numbered(ends.server, count, size);
		assert_gives(shunt_fence(ends.client.connection, NULL, SHUNT_WAIT), 0);
	}
	expect_talking(ends);
}

static void four_mebibytes_may_wait(void)
{
	ends = open_ends(ORDERED);
	size_t count = send_until_refused(ends.client, SHUNT_MESSAGE_MAX, SHUNT_QUIET);
	assert_in_range(count * SHUNT_MESSAGE_MAX, WAITING_MAX, WAITING_MAX + MIB);
	void *buffer;
	assert_gives(shunt_reserve(ends.client.connection, SHUNT_MESSAGE_MAX, &buffer), -EAGAIN);
}

static void untaken_completions_count_as_pending(void)
{
	enum { LIMIT = 10 };
	shunt_endpoint *endpoint = open_endpoint();
	set_endpoint_option(endpoint, SHUNT_PENDING_MAX, LIMIT);
	ends = join_endpoints(endpoint, open_endpoint(), ORDERED);
	assert_int_equal(send_until_refused(ends.client, PING_SIZE, 0), LIMIT);
	expect_all_numbered(ends.server, LIMIT, PING_SIZE);
	assert_gives(shunt_fence(ends.client.connection, NULL, 0), -EAGAIN);
	expect_done(ends.client, 0, 0);
	assert_int_equal(send_until_refused(ends.client, PING_SIZE, 0), 1);
}

static void a_waiting_send_blocks_until_there_is_room(void)
{
	ends = open_ends(ORDERED);
	overfill(ends.client, SHUNT_QUIET);
	struct task *sender = start_blocked(send_and_wait, OVERFILL);
	expect_all_numbered(ends.server, OVERFILL + 1, SHUNT_MESSAGE_MAX);
	assert_gives(finish_woken(sender), 0);
	expect_no_event(ends.client.endpoint);
}

static void a_fence_completes_after_all_before_it(void)
{
	ends = open_ends(ORDERED);
	overfill(ends.client, SHUNT_QUIET);
	assert_gives(shunt_fence(ends.client.connection, tag(0), 0), 0);
	assert_gives(send_numbered(ends.client, OVERFILL, SHUNT_MESSAGE_MAX, 0), 0);
	expect_no_event(ends.client.endpoint);
	expect_all_numbered(ends.server, OVERFILL + 1, SHUNT_MESSAGE_MAX);
	expect_done(ends.client, 0, 0);
	expect_done(ends.client, OVERFILL, 0);
}

static void both_directions_may_be_full(void)
{
	ends = open_ends(ORDERED);
	size_t forward = send_until_refused(ends.client, SHUNT_MESSAGE_MAX, SHUNT_QUIET);
	size_t backward = send_until_refused(ends.server, SHUNT_MESSAGE_MAX, SHUNT_QUIET);
	expect_all_numbered(ends.server, forward, SHUNT_MESSAGE_MAX);
	expect_all_numbered(ends.client, backward, SHUNT_MESSAGE_MAX);
}

static void a_full_connection_holds_up_no_other(void)
{
	ends = open_ends(ORDERED);
	send_until_refused(ends.client, SHUNT_MESSAGE_MAX, SHUNT_QUIET);
	expect_talking(join_endpoints(ends.client.endpoint, open_endpoint(), ORDERED));
}

static long receive_large(struct peer *peer, long count)
{
	expect_all_numbered(peer->end, count, SHUNT_MESSAGE_MAX);
	return 0;
}

static long await_last_byte(struct peer *peer, long unused)
{
	await_byte(target_of(peer)->memory + REGION_SIZE - 1, 1);
	return unused;
}

static void a_put_behind_waiting_messages_goes_out_unaided(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	struct target *target = initiator.target;
	overfill(initiator.end, SHUNT_QUIET);
	initiator.memory[REGION_SIZE - 1] = 1;
	assert_gives(post_access(&initiator, PUT, access_to(&initiator, 0, REGION_SIZE, 0)), 0);
	sleep_ms(MOMENT_MS);
	expect_filled(snapshot_of(target), 0, REGION_SIZE);
	in_peer(&target->peer, receive_large, OVERFILL);
	in_peer(&target->peer, await_last_byte, 0);
	assert_memory_equal(snapshot_of(target), initiator.memory, REGION_SIZE);
	expect_accessed(&initiator, PUT, 0);
}

static long fill_from_peer(struct peer *peer, long unused)
{
	send_until_refused(peer->end, SHUNT_MESSAGE_MAX, SHUNT_QUIET);
	return unused;
}

/* The target's answers must not queue behind its own messages. */
static void a_target_whose_messages_wait_still_serves(int arrangement)
{
	struct initiator initiator = new_initiator(start_target(arrangement, ALL_RIGHTS));
	in_peer(&initiator.target->peer, fill_from_peer, 0);
	assert_gives(post_access(&initiator, GET, access_to(&initiator, 0, REGION_SIZE, SHUNT_WAIT)), 0);
	expect_filled(initiator.memory, 0, REGION_SIZE);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_refusal_loses_nothing, 0),
		CASE_WITH(a_refusal_loses_nothing, PING_SIZE),
		CASE_WITH(a_refusal_loses_nothing, 4000),
		CASE_WITH(a_refusal_loses_nothing, SHUNT_MESSAGE_MAX),
		CASE(four_mebibytes_may_wait),
		CASE(untaken_completions_count_as_pending),
		CASE(a_waiting_send_blocks_until_there_is_room),
		CASE(a_fence_completes_after_all_before_it),
		CASE(both_directions_may_be_full),
		CASE(a_full_connection_holds_up_no_other),
		CASES_BY_EVERY_WAY(a_put_behind_waiting_messages_goes_out_unaided),
		CASES_BY_EVERY_WAY(a_target_whose_messages_wait_still_serves),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
