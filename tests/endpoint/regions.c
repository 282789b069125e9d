/* A region's life: once it is deregistered, nothing touches the memory. */
#include "endpoint/harness/suite.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAINT = 0x5a };

/* A process that puts the whole region until that fails. */
static pid_t start_writer(struct target *target)
{
	struct gate begun = new_gate();
	pid_t pid = fork_child();
	if (pid == 0) {
		struct initiator initiator = new_initiator(target);
		struct shunt_access access = access_to(&initiator, 0, REGION_SIZE, SHUNT_WAIT);
		int status;
		complete_access(&initiator, PUT, access_to(&initiator, 0, REGION_SIZE, 0));
		open_gate(begun);
		while ((status = post_access(&initiator, PUT, access)) == 0)
			;
		assert_gives(status, -ENOENT);
		exit_child();
	}
	pass_gate(begun);
	return pid;
}

static long drop_connection(struct peer *peer, long unused)
{
	take_event(peer->end.endpoint, SHUNT_EVENT_CLOSED);
	shunt_disconnect(peer->end.connection);
	return unused;
}

/* Paints the end first, where a put that is still under way has yet to arrive. */
static long withdraw_and_paint(struct peer *peer, long unused)
{
	struct target *target = target_of(peer);
	int status = shunt_deregister(target->region);
	(void)unused;
	if (status == 0) {
		fill_exposed(target->memory + REGION_SIZE - KIB, PAINT, KIB);
		fill_exposed(target->memory, PAINT, REGION_SIZE - KIB);
	}
	return status;
}

static void expect_writer_ends_harmlessly(struct target *target, pid_t writer)
{
	expect_success(writer);
	in_peer(&target->peer, drop_connection, 0);
	expect_filled(snapshot_of(target), PAINT, REGION_SIZE);
}

static void allocated_memory_is_zeroed_and_aligned(void)
{
	static const size_t sizes[] = { 1, 4096, REGION_SIZE, 4096 };
	shunt_endpoint *endpoint = open_endpoint();
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		shunt_region *region;
		assert_gives(shunt_allocate(endpoint, sizes[i], ALL_RIGHTS, &region), 0);
		assert_int_equal((uintptr_t)shunt_address(region) % (uintptr_t)getpagesize(), 0);
		expect_filled(shunt_address(region), 0, sizes[i]);
		fill_exposed(shunt_address(region), PAINT, sizes[i]);
		assert_gives(shunt_deregister(region), 0);
	}
}

static void impossible_regions_are_refused(void)
{
	enum { UNKNOWN_RIGHT = 1 << 20 };
	shunt_endpoint *endpoint = open_endpoint();
	shunt_region *region;
	char byte;
	assert_gives(shunt_register(endpoint, &byte, 1, UNKNOWN_RIGHT, &region), -EINVAL);
	assert_gives(shunt_register(endpoint, &byte, SIZE_MAX, SHUNT_READ, &region), -EINVAL);
	assert_gives(shunt_register(endpoint, NULL, 1, SHUNT_READ, &region), -EINVAL);
	assert_gives(shunt_allocate(endpoint, 1, UNKNOWN_RIGHT, &region), -EINVAL);
	assert_true(shunt_allocate(endpoint, SIZE_MAX, SHUNT_READ, &region) < 0);
	assert_true(shunt_allocate(endpoint, SIZE_MAX / 4, SHUNT_READ, &region) < 0);
}

static void thousands_of_regions_are_told_apart(void)
{
	enum { MOST = 20000 };
	static uint8_t bytes[MOST];
	static shunt_region *regions[MOST];
	size_t count = scaled(2000, MOST);
	struct ends ends = open_ends(ORDERED);
	struct shunt_access access = { .size = 1, .flags = SHUNT_WAIT };
	assert_gives(shunt_register(ends.client.endpoint, (void *)pattern_at(0), count, 0, &access.local), 0);
	for (size_t i = 0; i < count; i++) {
		assert_gives(shunt_register(ends.server.endpoint, bytes + i, 1, SHUNT_WRITE, &regions[i]), 0);
		assert_ptr_equal(shunt_address(regions[i]), bytes + i);
	}
	for (access.local_offset = 0; access.local_offset < count; access.local_offset++) {
		access.remote = shunt_handle_of(regions[access.local_offset]);
		assert_gives(shunt_put(ends.client.connection, &access), 0);
	}
	for (size_t i = 0; i < count; i++)
		assert_gives(shunt_deregister(regions[i]), 0);
	check_pattern(bytes, 0, count);
}

static void nothing_lands_after_deregistration(int arrangement)
{
	struct target *target = start_target(arrangement, ALL_RIGHTS);
	for (int round = 0; round < scaled(8, 200); round++) {
		pid_t writer = start_writer(target);
		assert_gives(in_peer(&target->peer, withdraw_and_paint, 0), 0);
		expect_writer_ends_harmlessly(target, writer);
		expose_region(target, ALL_RIGHTS);
	}
}

/* The target cannot wait for it for ever, and its program may run again before its service thread does. */
static void an_initiator_stopped_over_a_deregistration_keeps_its_connection(int arrangement)
{
	struct target *target = start_target(arrangement, ALL_RIGHTS);
	int status;
	pid_t child = fork_child();
	if (child == 0) {
		struct initiator initiator = new_initiator(target);
		learn_region(&initiator);
		raise(SIGSTOP);
		assert_gives(post_access(&initiator, PUT, access_to(&initiator, 0, KIB, SHUNT_WAIT)), -ENOENT);
		expect_heard(initiator.end, &target->peer);
		exit_child();
	}
	assert_ok(waitpid(child, &status, WUNTRACED));
	assert_true(WIFSTOPPED(status));
	assert_gives(withdraw_region(target), 0);
	continue_child(child);
	expect_success(child);
	expect_filled(snapshot_of(target), 0, REGION_SIZE);
}

/* A writer is nearly always in mid-access when it is stopped, but not always. Returns one that is, still stopped. */
static pid_t catch_in_mid_access(struct target *target)
{
	enum { TRIES = 50 };
	if (expected_way(target, PUT) == SHUNT_WAY_SERVED || expected_way(target, PUT) == SHUNT_WAY_DEVICE)
		skip_by_design("only an access by the initiator itself can be caught midway");
	for (int try = 0; try < TRIES; try++) {
		pid_t writer = start_writer(target);
		sleep_ms(2);
		stop_child(writer);
		long status = in_peer(&target->peer, withdraw_and_paint, 0);
		if (status == -EBUSY)
			return writer;
		assert_gives(status, 0);
		continue_child(writer);
		expect_writer_ends_harmlessly(target, writer);
		expose_region(target, ALL_RIGHTS);
	}
	fail_msg("deregistration never gave EBUSY");
	return -1;
}

static void a_peer_stopped_in_mid_access_gives_ebusy(int arrangement)
{
	struct target *target = start_target(arrangement, ALL_RIGHTS);
	pid_t writer = catch_in_mid_access(target);
	continue_child(writer);
	/* The writer ends only because the handle is invalid. */
	expect_success(writer);
	assert_gives(withdraw_region(target), 0);
}

static void a_peer_killed_in_mid_access_holds_nothing(int arrangement)
{
	struct target *target = start_target(arrangement, ALL_RIGHTS);
	kill_child(catch_in_mid_access(target));
	assert_gives(withdraw_region(target), 0);
}

static void a_local_region_is_busy_until_its_access_completes(void)
{
	struct initiator initiator = new_initiator(start_target(ALLOCATED, ALL_RIGHTS));
	stop_child(initiator.target->peer.pid);
	assert_gives(post_access(&initiator, GET, access_to(&initiator, 0, REGION_SIZE, 0)), 0);
	assert_gives(shunt_deregister(initiator.region), -EBUSY);
	continue_child(initiator.target->peer.pid);
	expect_accessed(&initiator, GET, 0);
	assert_gives(shunt_deregister(initiator.region), 0);
	expect_filled(initiator.memory, 0, REGION_SIZE);
}

static long close_and_paint(struct peer *peer, long unused)
{
	sleep_ms(2); /* for the puts to get going */
	shunt_close(peer->end.endpoint);
	fill_exposed(target_of(peer)->memory, PAINT, REGION_SIZE);
	return unused;
}

static void nothing_lands_after_close(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	struct shunt_access access = access_to(&initiator, 0, REGION_SIZE, SHUNT_WAIT);
	begin_in_peer(&initiator.target->peer, close_and_paint, 0);
	while (post_access(&initiator, PUT, access) == 0)
		;
	finish_in_peer(&initiator.target->peer);
	eventually(post_access(&initiator, PUT, access) == -ECONNRESET);
	expect_filled(snapshot_of(initiator.target), PAINT, REGION_SIZE);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(allocated_memory_is_zeroed_and_aligned),
		CASE(impossible_regions_are_refused),
		CASE(thousands_of_regions_are_told_apart),
		CASES_BY_EVERY_WAY(nothing_lands_after_deregistration),
		CASES_BY_EVERY_WAY(an_initiator_stopped_over_a_deregistration_keeps_its_connection),
		CASE_WITH(a_peer_stopped_in_mid_access_gives_ebusy, ALLOCATED),
		CASE_WITH(a_peer_stopped_in_mid_access_gives_ebusy, REGISTERED),
		CASE_WITH(a_peer_killed_in_mid_access_holds_nothing, ALLOCATED),
		CASE_WITH(a_peer_killed_in_mid_access_holds_nothing, REGISTERED),
		CASE(a_local_region_is_busy_until_its_access_completes),
		CASES_BY_EVERY_WAY(nothing_lands_after_close),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
