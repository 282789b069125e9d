/* Time-outs and keepalive, against peers that are slow or stopped. */
#include "endpoint/harness/suite.h"

enum { MOMENT_US = MOMENT_MS * 1000 };

/* Long enough that a running peer always answers in time. */
static uint64_t generous_us(void)
{
	return 500000 * (uint64_t)timeout_factor();
}

/* Gives how many completed before the room ran out. */
static size_t expect_time_outs(struct end end)
{
	size_t delivered = 0;
	for (size_t i = 0; i < OVERFILL; i++) {
		struct shunt_event done = take_event(end.endpoint, SHUNT_EVENT_DONE);
		assert_ptr_equal(done.context, tag(i));
		if (done.status == 0)
			assert_int_equal(delivered++, i);
		else
			assert_gives(done.status, -ENOBUFS);
	}
	assert_in_range(delivered, 1, OVERFILL - 1);
	return delivered;
}

/* The last message has no time-out of its own. */
static void a_message_with_no_room_fails_later_ones_only_if_ordered(int flags)
{
	struct ends ends = open_ends(flags);
	set_end_option(ends.client, SHUNT_TIMEOUT_US, generous_us());
	overfill(ends.client, 0);
	set_end_option(ends.client, SHUNT_TIMEOUT_US, 0);
	assert_gives(send_numbered(ends.client, OVERFILL, SHUNT_MESSAGE_MAX, 0), 0);
	size_t delivered = expect_time_outs(ends.client);
	expect_all_numbered(ends.server, delivered, SHUNT_MESSAGE_MAX);
	if (flags == SHUNT_UNORDERED)
		expect_numbered(ends.server, OVERFILL, SHUNT_MESSAGE_MAX);
	expect_done(ends.client, OVERFILL, flags == SHUNT_UNORDERED ? 0 : -ENOBUFS);
	expect_no_event(ends.server.endpoint);
}

static void an_unreliable_message_does_not_wait_for_the_peer(void)
{
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, SHUNT_UNRELIABLE);
	stop_child(peer->pid);
	assert_gives(send_numbered(end, 0, PING_SIZE, 0), 0);
	expect_done(end, 0, 0);
}

static void a_message_to_a_stopped_peer_times_out_once(void)
{
	skip_unless_on("tcp"); /* a ring or a device takes it without the peer's help */
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, SHUNT_UNORDERED);
	stop_child(peer->pid);
	set_end_option(end, SHUNT_TIMEOUT_US, MOMENT_US);
	int64_t start = now_ms();
	assert_gives(send_numbered(end, 0, PING_SIZE, SHUNT_QUIET), 0);
	expect_done(end, 0, -ETIMEDOUT);
	expect_moment_passed(start);
	assert_gives(send_numbered(end, 1, PING_SIZE, SHUNT_WAIT), -ETIMEDOUT);
	continue_child(peer->pid);
	set_end_option(end, SHUNT_TIMEOUT_US, 0);
	assert_gives(send_numbered(end, 2, PING_SIZE, SHUNT_WAIT), 0);
	expect_no_event(end.endpoint);
}

static void a_late_answer_to_a_get_changes_no_byte(int arrangement)
{
	struct initiator initiator = new_initiator(start_target(arrangement, ALL_RIGHTS));
	struct target *target = initiator.target;
	/* On an ordered connection the time-out could fail what follows. */
	initiator.end = connect_to_peer(initiator.end.endpoint, &target->peer, SHUNT_UNORDERED);
	stop_child(target->peer.pid);
	set_end_option(initiator.end, SHUNT_TIMEOUT_US, MOMENT_US);
	assert_gives(post_access(&initiator, GET, access_to(&initiator, 0, REGION_SIZE, 0)), 0);
	expect_done(initiator.end, 0, -ETIMEDOUT);
	continue_child(target->peer.pid);
	set_end_option(initiator.end, SHUNT_TIMEOUT_US, 0);
	expect_heard(initiator.end, &target->peer);
	expect_no_event(initiator.end.endpoint);
	check_pattern(initiator.memory, 0, REGION_SIZE);
}

/* The peer never calls the library, and has no room for messages. */
static void a_running_peer_answers_keepalives(void)
{
	struct end end = connect_to_peer(open_endpoint(), start_peer(), ORDERED);
	struct shunt_event *event;
	send_until_refused(end, SHUNT_MESSAGE_MAX, SHUNT_QUIET);
	set_end_option(end, SHUNT_KEEPALIVE_US, generous_us());
	assert_gives(shunt_next(end.endpoint, &event, (int)(3 * generous_us() / 1000)), -EAGAIN);
}

static void a_stopped_peer_is_reported_once_and_may_return(void)
{
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, ORDERED);
	for (int round = 0; round < 2; round++) {
		uint64_t interval;
		stop_child(peer->pid);
		int64_t start = now_ms();
		set_end_option((struct end){ end.endpoint, round ? end.connection : NULL }, SHUNT_KEEPALIVE_US,
		               MOMENT_US);
		assert_ptr_equal(take_event(end.endpoint, SHUNT_EVENT_SILENT).connection, end.connection);
		expect_moment_passed(start);
		assert_gives(shunt_get_option(end.endpoint, end.connection, SHUNT_KEEPALIVE_US, &interval), 0);
		assert_int_equal(interval, 0);
		sleep_ms(2 * MOMENT_MS);
		expect_no_event(end.endpoint);
		continue_child(peer->pid);
		expect_heard(end, peer);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_message_with_no_room_fails_later_ones_only_if_ordered, ORDERED),
		CASE_WITH(a_message_with_no_room_fails_later_ones_only_if_ordered, SHUNT_UNORDERED),
		CASE(an_unreliable_message_does_not_wait_for_the_peer),
		CASE(a_message_to_a_stopped_peer_times_out_once),
		CASES_BY_EVERY_WAY(a_late_answer_to_a_get_changes_no_byte),
		CASE(a_running_peer_answers_keepalives),
		CASE(a_stopped_peer_is_reported_once_and_may_return),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
