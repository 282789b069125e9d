/* A wrong access gives an error event, changes no byte, sends no message, and leaves the connection usable. */
#include "endpoint/harness/suite.h"

#include <limits.h>
#include <string.h>

enum { WORD = 8 };

/* A failure makes an event even if it is quiet. */
static void expect_refused(const struct initiator *initiator, enum operation operation, struct shunt_access access,
                           int status)
{
	access.message = "must not be sent";
	access.message_size = strlen(access.message);
	access.flags = SHUNT_QUIET;
	assert_gives(post_access(initiator, operation, access), 0);
	expect_done(initiator->end, 0, status);
	access.flags = SHUNT_WAIT;
	assert_gives(post_access(initiator, operation, access), status);
}

static void expect_handle_refused(const struct initiator *initiator, struct shunt_handle handle)
{
	struct shunt_access access = access_to(initiator, 0, KIB, 0);
	access.remote = handle;
	for (int operation = 0; operation < OPERATIONS; operation++)
		expect_refused(initiator, operation, access, -ENOENT);
}

static void expect_untouched(const struct initiator *initiator)
{
	expect_heard(initiator->end, &initiator->target->peer);
	expect_filled(snapshot_of(initiator->target), 0, REGION_SIZE);
	check_pattern(initiator->memory, 0, REGION_SIZE);
}

static void expect_unharmed(const struct initiator *initiator)
{
	expect_untouched(initiator);
	complete_access(initiator, PUT, access_to(initiator, 0, REGION_SIZE, 0));
	check_pattern(snapshot_of(initiator->target), 0, REGION_SIZE);
}

static void a_handle_with_any_bit_changed(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	for (size_t bit = 0; bit < sizeof(struct shunt_handle) * CHAR_BIT; bit++) {
		struct shunt_handle forged = initiator.target->handle;
		forged.bytes[bit / CHAR_BIT] ^= 1U << bit % CHAR_BIT;
		expect_handle_refused(&initiator, forged);
	}
	expect_unharmed(&initiator);
}

static void a_blank_handle(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	struct shunt_handle blank = { 0 };
	expect_handle_refused(&initiator, blank);
	memset(&blank, UINT8_MAX, sizeof blank);
	expect_handle_refused(&initiator, blank);
	expect_unharmed(&initiator);
}

static void a_stale_handle(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	struct shunt_handle stale = initiator.target->handle;
	assert_gives(withdraw_region(initiator.target), 0);
	expect_handle_refused(&initiator, stale);
	expect_untouched(&initiator);
	/* The new region is likely to take the old one's place in the library's tables. */
	expose_region(initiator.target, ALL_RIGHTS);
	expect_handle_refused(&initiator, stale);
	learn_region(&initiator);
	expect_handle_refused(&initiator, stale);
	expect_unharmed(&initiator);
}

static long expose_on_another_endpoint(struct peer *peer, long unused)
{
	struct target *target = target_of(peer);
	shunt_region *region;
	assert_gives(shunt_register(open_endpoint(), target->memory, REGION_SIZE, ALL_RIGHTS, &region), 0);
	target->handle = shunt_handle_of(region);
	return unused;
}

static void a_handle_of_another_endpoint(int arrangement)
{
	struct target *other = start_target(arrangement, ALL_RIGHTS);
	struct initiator initiator = start_initiator(arrangement), elsewhere = initiator;
	struct target *target = initiator.target;
	/* The same endpoint has the use of this handle, on another connection. */
	elsewhere.target = other;
	elsewhere.end = connect_to_peer(initiator.end.endpoint, &other->peer, ORDERED);
	learn_region(&elsewhere);
	expect_handle_refused(&initiator, other->handle);
	expect_handle_refused(&initiator, shunt_handle_of(initiator.region));
	struct shunt_handle right = target->handle;
	in_peer(&target->peer, expose_on_another_endpoint, 0);
	expect_handle_refused(&initiator, target->handle);
	target->handle = right;
	expect_filled(snapshot_of(other), 0, REGION_SIZE);
	expect_unharmed(&initiator);
}

static void a_range_outside_the_region(int arrangement)
{
	static const struct {
		uint64_t offset, size;
	} ranges[] = {
		{ REGION_SIZE, 1 },     { REGION_SIZE - 1, 2 },   { 1, REGION_SIZE },
		{ REGION_SIZE + 1, 0 }, { UINT64_C(1) << 32, 1 }, { UINT64_C(1) << 63, 1 },
		{ UINT64_MAX, 1 },      { UINT64_MAX - 7, 16 },   { -(uint64_t)REGION_SIZE, REGION_SIZE },
	};
	struct initiator initiator = new_initiator(start_target(arrangement, ALL_RIGHTS));
	for (size_t i = 0; i < COUNT_OF(ranges); i++) {
		struct shunt_access access = access_to(&initiator, 0, ranges[i].size, 0);
		access.remote_offset = ranges[i].offset;
		bool is_word = access.remote_offset % WORD == 0;
		for (int operation = 0; operation < (is_word ? OPERATIONS : ADD); operation++)
			expect_refused(&initiator, operation, access, -ERANGE);
	}
	expect_unharmed(&initiator);
}

static void a_misaligned_atomic(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	for (size_t offset = 1; offset < WORD; offset++)
		for (int operation = ADD; operation <= COMPARE_SWAP; operation++)
			expect_refused(&initiator, operation, access_to(&initiator, offset, 0, 0), -EINVAL);
	expect_unharmed(&initiator);
}

static void a_missing_right(int arrangement)
{
	static const unsigned needed[] = {
		[PUT] = SHUNT_WRITE, [GET] = SHUNT_READ, [ADD] = SHUNT_ATOMIC, [COMPARE_SWAP] = SHUNT_ATOMIC
	};
	struct initiator initiator = new_initiator(start_target(arrangement, 0));
	for (unsigned rights = 0; rights < ALL_RIGHTS; rights++) {
		expose_region(initiator.target, rights);
		struct shunt_access access = access_to(&initiator, 0, REGION_SIZE, SHUNT_WAIT);
		for (int operation = 0; operation < OPERATIONS; operation++)
			if (!(rights & needed[operation]))
				expect_refused(&initiator, operation, access, -EACCES);
		expect_untouched(&initiator);
		for (int operation = 0; operation < OPERATIONS; operation++)
			assert_gives(post_access(&initiator, operation, access),
			             rights & needed[operation] ? 0 : -EACCES);
		memcpy(initiator.memory, pattern_at(0), REGION_SIZE);
	}
}

static void a_failure_keeps_its_place_and_fails_no_other(int arrangement)
{
	enum { COUNT = 30, SLOT = REGION_SIZE / COUNT };
	struct initiator initiator = new_initiator(start_target(arrangement, ALL_RIGHTS));
	for (size_t i = 0; i < COUNT; i++) {
		struct shunt_access access = access_to(&initiator, i * SLOT, SLOT, 0);
		access.context = tag(i);
		access.remote.bytes[i] ^= i % 2;
		assert_gives(post_access(&initiator, PUT, access), 0);
	}
	for (size_t i = 0; i < COUNT; i++)
		expect_done(initiator.end, i, i % 2 ? -ENOENT : 0);
	const uint8_t *bytes = snapshot_of(initiator.target);
	for (size_t at = 0; at < COUNT * (size_t)SLOT; at += 2 * (size_t)SLOT) {
		check_pattern(bytes + at, at, SLOT);
		expect_filled(bytes + at + SLOT, 0, SLOT);
	}
}

/* What is wrong on this side is known at once, so the call itself fails. */
static void a_wrong_local_side(void)
{
	struct initiator initiator = start_initiator(ALLOCATED);
	for (int operation = PUT; operation <= GET; operation++) {
		struct shunt_access access = access_to(&initiator, 0, 2, 0);
		access.local_offset = REGION_SIZE - 1;
		assert_gives(post_access(&initiator, operation, access), -EINVAL);
		access.local_offset = SIZE_MAX;
		assert_gives(post_access(&initiator, operation, access), -EINVAL);
		access.local_offset = 0;
		access.local = NULL;
		assert_gives(post_access(&initiator, operation, access), -EINVAL);
		assert_gives(shunt_allocate(open_endpoint(), KIB, 0, &access.local), 0);
		assert_gives(post_access(&initiator, operation, access), -EINVAL);
	}
	expect_unharmed(&initiator);
}

static void an_unreliable_connection(void)
{
	struct initiator initiator = start_initiator(ALLOCATED);
	initiator.end = connect_to_peer(initiator.end.endpoint, &initiator.target->peer, SHUNT_UNRELIABLE);
	for (int operation = 0; operation < OPERATIONS; operation++)
		assert_gives(post_access(&initiator, operation, access_to(&initiator, 0, KIB, 0)), -EINVAL);
	expect_untouched(&initiator);
	expect_no_event(initiator.end.endpoint);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_BY_EVERY_WAY(a_handle_with_any_bit_changed),
		CASES_BY_EVERY_WAY(a_blank_handle),
		CASES_BY_EVERY_ATOMIC_WAY(a_stale_handle),
		CASES_BY_EVERY_WAY(a_handle_of_another_endpoint),
		CASES_BY_EVERY_ATOMIC_WAY(a_range_outside_the_region),
		CASES_BY_EVERY_ATOMIC_WAY(a_misaligned_atomic),
		CASES_BY_EVERY_ATOMIC_WAY(a_missing_right),
		CASES_BY_EVERY_WAY(a_failure_keeps_its_place_and_fails_no_other),
		CASE(a_wrong_local_side),
		CASE(an_unreliable_connection),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
