/* What hardware does and Soft-RoCE hides. The device runs with a delay, so that a request is still in flight when the
 * next is posted. */
#include "endpoint/harness/suite.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mock_device/protocol.h"

enum { SIZE = 1000, OLD = 0x11, NEW = 0x22, ROUNDS = 5 };

/* A message stands for "you may reuse that memory", on which the target paints over it. */
static long paint_when_told(struct peer *peer, long unused)
{
	take_event(peer->end.endpoint, SHUNT_EVENT_MESSAGE);
	fill_exposed(target_of(peer)->memory, NEW, SIZE);
	return unused;
}

static void a_message_does_not_overtake_a_get(void)
{
	struct initiator initiator = start_initiator(REGISTERED);
	paint_region(initiator.target, OLD);
	begin_in_peer(&initiator.target->peer, paint_when_told, 0);
	assert_gives(post_access(&initiator, GET, access_to(&initiator, 0, SIZE, 0)), 0);
	assert_gives(send_numbered(initiator.end, 1, PING_SIZE, 0), 0);
	expect_accessed(&initiator, GET, 0);
	finish_in_peer(&initiator.target->peer);
	expect_filled(initiator.memory, OLD, SIZE);
}

static void a_change_does_not_overtake_a_get(int operation)
{
	struct initiator initiator = start_initiator(operation == PUT ? REGISTERED : DEVICE_ATOMICS);
	struct shunt_access change = access_to(&initiator, 0, SIZE, 0);
	change.local_offset = SIZE;
	assert_gives(post_access(&initiator, GET, access_to(&initiator, 0, SIZE, 0)), 0);
	assert_gives(post_access(&initiator, operation, change), 0);
	expect_accessed(&initiator, GET, 0);
	expect_accessed(&initiator, operation, 0);
	expect_filled(initiator.memory, 0, SIZE);
}

static void a_put_has_landed_when_it_is_done(void)
{
	struct initiator initiator = start_initiator(REGISTERED);
	for (int round = 1; round <= ROUNDS; round++) {
		memset(initiator.memory, round, SIZE);
		complete_access(&initiator, PUT, access_to(&initiator, 0, SIZE, 0));
		expect_filled(snapshot_of(initiator.target), (uint8_t)round, SIZE);
	}
}

static void queues_shrink_to_what_the_device_takes(void)
{
	int client = new_socket(), listener = new_listener();
	int inline_size = get_option(client, SOL_RDMA, RDMA_INLINE);
	set_option(client, SOL_RDMA, RDMA_SQSIZE, QUEUE_MAX);
	struct pair pair = join(client, listener);
	assert_in_range(get_option(client, SOL_RDMA, RDMA_SQSIZE), QUEUE_MAX / 8, QUEUE_MAX / 2);
	assert_int_equal(get_option(client, SOL_RDMA, RDMA_INLINE), inline_size);
	expect_working(pair);
}

static void a_child_keeps_the_neighbours_of_a_region(void)
{
	setenv("MOCK_DEVICE_OLD_KERNEL", "1", 1);
	struct initiator initiator = new_initiator(start_target(ALLOCATED, ALL_RIGHTS));
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	uint8_t *heap = aligned_alloc(page, 2 * page);
	assert_non_null(heap);
	memset(heap, OLD, 2 * page);
	/* The first is part of a page, and the second a whole one, which can be pinned without harm. */
	for (size_t i = 0; i < 2; i++) {
		assert_gives(shunt_register(initiator.end.endpoint, i ? heap + page : heap + SIZE, i ? page : SIZE, 0,
		                            &initiator.region),
		             0);
		assert_gives(post_access(&initiator, PUT, access_to(&initiator, 0, SIZE, 0)), 0);
		enum shunt_way way = expect_done(initiator.end, 0, 0).way;
		pid_t child = fork_child();
		if (child == 0) {
			expect_filled(heap, OLD, page);
			_exit(0);
		}
		expect_success(child);
		assert_int_equal(way, i ? SHUNT_WAY_DEVICE : SHUNT_WAY_SERVED);
		expect_filled(snapshot_of(initiator.target), OLD, SIZE);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_message_does_not_overtake_a_get),          CASE_WITH(a_change_does_not_overtake_a_get, PUT),
		CASE_WITH(a_change_does_not_overtake_a_get, ADD), CASE(a_put_has_landed_when_it_is_done),
		CASE(queues_shrink_to_what_the_device_takes),     CASE(a_child_keeps_the_neighbours_of_a_region),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
