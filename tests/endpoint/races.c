/* Orders of events that ordinary traffic seldom meets. */
#include "endpoint/harness/suite.h"

/* Leaves the peer looking like a program that polls, so that messages alone do not wake its service thread. */
static long send_and_poll_once(struct peer *peer, long unused)
{
	struct shunt_event *event;
	assert_gives(send_numbered(peer->end, 0, PING_SIZE, SHUNT_QUIET), 0);
	assert_gives(shunt_next(peer->end.endpoint, &event, 0), -EAGAIN);
	return unused;
}

/* The sizes are chosen for the shm ring: the messages have credit, but with space that the reader has yet to release
 * and space skipped at the ring's end, they leave no room for the put's first piece. */
static void a_put_lands_behind_messages_that_fill_the_link(void)
{
	enum { NEARLY_LARGEST = 60 * KIB, LARGEST_COUNT = 5 };
	static const size_t earlier_puts[] = { 8 * KIB, 64 * KIB, NEARLY_LARGEST };
	struct initiator initiator = start_initiator(COPIES_REFUSED);
	for (size_t i = 0; i < COUNT_OF(earlier_puts); i++)
		complete_access(&initiator, PUT, access_to(&initiator, 0, earlier_puts[i], 0));
	sleep_ms(MOMENT_MS);
	in_peer(&initiator.target->peer, send_and_poll_once, 0);
	expect_numbered(initiator.end, 0, PING_SIZE);
	assert_gives(send_numbered(initiator.end, 0, 1, SHUNT_QUIET), 0);
	sleep_ms(MOMENT_MS);

	for (size_t i = 0; i < LARGEST_COUNT; i++)
		assert_gives(send_numbered(initiator.end, i, SHUNT_MESSAGE_MAX, SHUNT_QUIET), 0);
	assert_gives(send_numbered(initiator.end, LARGEST_COUNT, NEARLY_LARGEST, SHUNT_QUIET), 0);
	/* Sooner than the timer left over from set-up, which also makes the target look. */
	set_end_option(initiator.end, SHUNT_TIMEOUT_US, 2000000 * (uint64_t)timeout_factor());
	complete_access(&initiator, PUT, access_to(&initiator, 0, REGION_SIZE, 0));
	check_pattern(snapshot_of(initiator.target), 0, REGION_SIZE);
}

/* The target serves the atomic, whereas the put may need no help from it. */
static void a_put_does_not_overtake_an_atomic_that_timed_out(void)
{
	struct initiator initiator = start_initiator(REGISTERED);
	struct shunt_access word = access_to(&initiator, 0, sizeof(uint64_t), 0);
	stop_child(initiator.target->peer.pid);
	set_end_option(initiator.end, SHUNT_TIMEOUT_US, MOMENT_MS * 1000);
	assert_gives(post_access(&initiator, ADD, word), 0);
	expect_done(initiator.end, 0, -ETIMEDOUT);
	set_end_option(initiator.end, SHUNT_TIMEOUT_US, 0);
	assert_gives(post_access(&initiator, PUT, word), 0);
	continue_child(initiator.target->peer.pid);
	expect_accessed(&initiator, PUT, 0);
	expect_heard(initiator.end, &initiator.target->peer);
	check_pattern(snapshot_of(initiator.target), 0, sizeof(uint64_t));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_put_lands_behind_messages_that_fill_the_link),
		CASE(a_put_does_not_overtake_an_atomic_that_timed_out),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
