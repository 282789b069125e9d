/* Puts and gets move the right bytes in the right order, by each way. */
#include "endpoint/harness/suite.h"

#include <string.h>

static const size_t ladder[] = { 1, 2, 8, 63, 64, 4097, 65536, 100001, REGION_SIZE };

/* Makes random accesses of any size and alignment, and the same to a model of the far side. */
static void access_at_random(struct initiator *initiator, enum operation operation, uint8_t *model)
{
	struct random random = random_start(operation);
	for (int round = 0; round < scaled(200, 5000); round++) {
		struct shunt_access access = access_to(initiator, 0, random_size(&random, REGION_SIZE), 0);
		access.local_offset = random_below(&random, REGION_SIZE - access.size + 1);
		access.remote_offset = random_below(&random, REGION_SIZE - access.size + 1);
		assert_int_equal(complete_access(initiator, operation, access).size, access.size);
		if (operation == PUT)
			memcpy(model + access.remote_offset, pattern_at(access.local_offset), access.size);
		else
			memcpy(model + access.local_offset, pattern_at(access.remote_offset), access.size);
		if (round % 20 == 0 || operation == GET)
			assert_true(memcmp(operation == PUT ? snapshot_of(initiator->target) : initiator->memory, model,
			                   REGION_SIZE) == 0);
	}
}

static void a_put_changes_its_range_alone(int arrangement)
{
	static uint8_t model[REGION_SIZE];
	struct initiator initiator = start_initiator(arrangement);
	access_at_random(&initiator, PUT, model);
	assert_memory_equal(snapshot_of(initiator.target), model, REGION_SIZE);
	check_pattern(initiator.memory, 0, REGION_SIZE);
}

static void a_get_changes_its_range_alone(int arrangement)
{
	static uint8_t model[REGION_SIZE];
	struct initiator initiator = start_initiator(arrangement);
	complete_access(&initiator, PUT, access_to(&initiator, 0, REGION_SIZE, 0));
	memset(initiator.memory, 0, REGION_SIZE);
	access_at_random(&initiator, GET, model);
	check_pattern(snapshot_of(initiator.target), 0, REGION_SIZE);
}

static void an_empty_access_succeeds_up_to_the_end(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	for (int operation = PUT; operation <= GET; operation++) {
		assert_gives(post_access(&initiator, operation, access_to(&initiator, 0, 0, SHUNT_WAIT)), 0);
		assert_gives(post_access(&initiator, operation, access_to(&initiator, REGION_SIZE, 0, SHUNT_WAIT)), 0);
	}
	expect_filled(snapshot_of(initiator.target), 0, REGION_SIZE);
}

/* The way is the proof that a stopped target is not asked. */
static void direct_access_needs_no_running_target(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	if (expected_way(initiator.target, PUT) == SHUNT_WAY_SERVED)
		skip_by_design("a served access needs its target to run");
	stop_child(initiator.target->peer.pid);
	complete_access(&initiator, PUT, access_to(&initiator, 0, REGION_SIZE, 0));
	memset(initiator.memory, 0, REGION_SIZE);
	complete_access(&initiator, GET, access_to(&initiator, 0, REGION_SIZE, 0));
	check_pattern(initiator.memory, 0, REGION_SIZE);
}

static void copies_refused_later_fall_back(void)
{
	skip_unless_on("shm");
	struct initiator initiator = start_initiator(REGISTERED);
	refuse_cross_process_copies();
	initiator.target->arrangement = COPIES_REFUSED;
	complete_access(&initiator, PUT, access_to(&initiator, 0, REGION_SIZE, 0));
	check_pattern(snapshot_of(initiator.target), 0, REGION_SIZE);
}

/* As riostream does, it overwrites the last byte at once, which would show a second write of it. */
static long watch_last_byte(struct peer *peer, long size)
{
	uint8_t *memory = target_of(peer)->memory, value = target_of(peer)->awaited;
	open_gate(peer->answered);
	await_byte(memory + size - 1, value);
	fill_exposed(memory + size - 1, 0, 1);
	expect_filled(memory, value, size - 1);
	return 0;
}

static void the_last_byte_lands_last_and_once(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	struct target *target = initiator.target;
	for (size_t step = 0; step < COUNT_OF(ladder); step++) {
		size_t size = ladder[step];
		for (int round = 0; round < scaled(10, 500); round++) {
			uint8_t value = target->awaited = (uint8_t)(1 + round % UINT8_MAX);
			memset(initiator.memory, value, size);
			begin_in_peer(&target->peer, watch_last_byte, (long)size);
			pass_gate(target->peer.answered);
			complete_access(&initiator, PUT, access_to(&initiator, 0, size, 0));
			finish_in_peer(&target->peer);
		}
		assert_int_equal(snapshot_of(target)[size - 1], 0);
	}
}

/* The message says what the region's first bytes must hold by now. */
struct notification {
	size_t size, value;
};

static long check_at_notification(struct peer *peer, long unused)
{
	struct shunt_event *event = hold_event(peer->end.endpoint, SHUNT_EVENT_MESSAGE);
	const struct notification *notification = event->data;
	assert_int_equal(event->size, sizeof *notification);
	expect_filled(target_of(peer)->memory, (uint8_t)notification->value, notification->size);
	shunt_release(event);
	return unused;
}

static void put_with_notifications(struct initiator initiator, bool attached)
{
	for (size_t round = 0; round < COUNT_OF(ladder) * scaled(10, 500); round++) {
		struct notification notification = { ladder[COUNT_OF(ladder) - 1 - round % COUNT_OF(ladder)],
			                             1 + round % UINT8_MAX };
		struct shunt_access access = access_to(&initiator, 0, notification.size, 0);
		access.message = attached ? &notification : NULL;
		access.message_size = attached ? sizeof notification : 0;
		memset(initiator.memory, (int)notification.value, notification.size);
		begin_in_peer(&initiator.target->peer, check_at_notification, 0);
		assert_gives(post_access(&initiator, PUT, access), 0);
		if (!attached)
			assert_gives(shunt_send(initiator.end.connection, &notification, sizeof notification, NULL,
			                        SHUNT_QUIET),
			             0);
		memset(&notification, 0, sizeof notification);
		finish_in_peer(&initiator.target->peer);
		expect_accessed(&initiator, PUT, 0);
	}
}

/* These two begin with a region that the initiator has yet to learn of. */
static void a_later_message_never_overtakes_a_put(int arrangement)
{
	put_with_notifications(new_initiator(start_target(arrangement, ALL_RIGHTS)), false);
}

static void a_completion_message_follows_its_put(int arrangement)
{
	put_with_notifications(new_initiator(start_target(arrangement, ALL_RIGHTS)), true);
}

static long receive_sized(struct peer *peer, long size)
{
	expect_numbered(peer->end, 0, size);
	return 0;
}

static void any_access_may_carry_a_message_of_any_size(int arrangement)
{
	static const size_t sizes[] = { 0, 1, SHUNT_MESSAGE_MAX };
	struct initiator initiator = start_initiator(arrangement);
	for (int operation = 0; operation < OPERATIONS; operation++) {
		struct shunt_access access = access_to(&initiator, 0, KIB, 0);
		access.message = pattern_at(0);
		for (size_t i = 0; i < COUNT_OF(sizes); i++) {
			access.message_size = sizes[i];
			complete_access(&initiator, operation, access);
			in_peer(&initiator.target->peer, receive_sized, (long)sizes[i]);
		}
		access.message_size = SHUNT_MESSAGE_MAX + 1;
		assert_gives(post_access(&initiator, operation, access), -EMSGSIZE);
	}
	expect_heard(initiator.end, &initiator.target->peer);
}

static long paint_at_message(struct peer *peer, long value)
{
	receive_sized(peer, 0);
	fill_exposed(target_of(peer)->memory + REGION_SIZE - KIB, (uint8_t)value, KIB);
	return 0;
}

static void a_gets_message_frees_the_target_to_reuse_the_bytes(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	struct shunt_access access = access_to(&initiator, 0, REGION_SIZE, 0);
	access.message = "";
	for (int round = 0; round < scaled(20, 1000); round++) {
		begin_in_peer(&initiator.target->peer, paint_at_message, round + 1);
		complete_access(&initiator, GET, access);
		finish_in_peer(&initiator.target->peer);
		expect_filled(initiator.memory + REGION_SIZE - KIB, (uint8_t)round, KIB);
	}
}

static void mixed_operations_complete_in_order(int arrangement)
{
	enum { SLOT = 4096, COUNT = REGION_SIZE / SLOT };
	struct initiator initiator = new_initiator(start_target(arrangement, ALL_RIGHTS));
	for (size_t i = 0; i < COUNT; i++) {
		struct shunt_access access = access_to(&initiator, i * SLOT, SLOT, 0);
		access.context = tag(i);
		assert_gives(post_access(&initiator, i % OPERATIONS, access), 0);
		assert_gives(send_numbered(initiator.end, COUNT + i, 1, 0), 0);
	}
	for (size_t i = 0; i < COUNT; i++) {
		expect_done(initiator.end, i, 0);
		expect_done(initiator.end, COUNT + i, 0);
	}
	expect_no_event(initiator.end.endpoint);
}

/* The put's source is the get's destination, so it sends the right bytes only if it starts after the get has ended. */
static void a_fence_holds_back_what_follows(int arrangement)
{
	enum { HALF = REGION_SIZE / 2 };
	struct initiator initiator = start_initiator(arrangement);
	for (uint8_t by_flag = 0; by_flag < 2; by_flag++) {
		struct shunt_access put = access_to(&initiator, 0, HALF, by_flag ? SHUNT_FENCE : 0);
		put.remote_offset = HALF;
		paint_region(initiator.target, by_flag + 1);
		assert_gives(post_access(&initiator, GET, access_to(&initiator, 0, HALF, SHUNT_QUIET)), 0);
		if (!by_flag)
			assert_gives(shunt_fence(initiator.end.connection, NULL, SHUNT_QUIET), 0);
		complete_access(&initiator, PUT, put);
		expect_filled(snapshot_of(initiator.target), by_flag + 1, REGION_SIZE);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_BY_EVERY_WAY(a_put_changes_its_range_alone),
		CASES_BY_EVERY_WAY(a_get_changes_its_range_alone),
		CASES_BY_EVERY_WAY(an_empty_access_succeeds_up_to_the_end),
		CASE_WITH(direct_access_needs_no_running_target, ALLOCATED),
		CASE_WITH(direct_access_needs_no_running_target, REGISTERED),
		CASE(copies_refused_later_fall_back),
		CASES_BY_EVERY_WAY(the_last_byte_lands_last_and_once),
		CASES_BY_EVERY_WAY(a_later_message_never_overtakes_a_put),
		CASES_BY_EVERY_WAY(a_completion_message_follows_its_put),
		CASES_BY_EVERY_ATOMIC_WAY(any_access_may_carry_a_message_of_any_size),
		CASES_BY_EVERY_WAY(a_gets_message_frees_the_target_to_reuse_the_bytes),
		CASES_BY_EVERY_WAY(mixed_operations_complete_in_order),
		CASES_BY_EVERY_WAY(a_fence_holds_back_what_follows),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
