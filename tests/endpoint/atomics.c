/* Add and compare-and-swap, by each way. */
#include "endpoint/harness/suite.h"

#include <string.h>

enum { LAST_WORD = REGION_SIZE - 8, INITIATORS = 3 };

static struct shunt_access last_word(const struct initiator *initiator, unsigned flags)
{
	return (struct shunt_access){ initiator->target->handle, LAST_WORD, .context = tag(0), .flags = flags };
}

static void expect_last_word(struct target *target, uint64_t value)
{
	const uint8_t *bytes = snapshot_of(target);
	expect_filled(bytes, 0, LAST_WORD);
	assert_memory_equal(bytes + LAST_WORD, &value, sizeof value);
}

static void an_add_gives_the_old_value_and_wraps(int arrangement)
{
	const uint64_t large = 0xfedcba9876543210;
	struct initiator initiator = start_initiator(arrangement);
	struct shunt_access plain = last_word(&initiator, 0), waiting = last_word(&initiator, SHUNT_WAIT);
	uint64_t before = 1;
	assert_gives(shunt_add(initiator.end.connection, &waiting, large, &before), 0);
	assert_int_equal(before, 0);
	assert_gives(shunt_add(initiator.end.connection, &plain, large, NULL), 0);
	assert_int_equal(expect_accessed(&initiator, ADD, 0).value, large);
	assert_gives(shunt_add(initiator.end.connection, &waiting, UINT64_MAX, NULL), 0);
	expect_last_word(initiator.target, 2 * large - 1);
	expect_no_event(initiator.end.endpoint);
}

static void a_swap_happens_only_if_all_bits_match(int arrangement)
{
	const uint64_t high = UINT64_C(1) << 63;
	struct initiator initiator = start_initiator(arrangement);
	struct shunt_access plain = last_word(&initiator, 0), waiting = last_word(&initiator, SHUNT_WAIT);
	uint64_t before = 1;
	assert_gives(shunt_compare_swap(initiator.end.connection, &waiting, 0, high, &before), 0);
	assert_int_equal(before, 0);
	assert_gives(shunt_compare_swap(initiator.end.connection, &plain, 0, 1, NULL), 0);
	assert_int_equal(expect_accessed(&initiator, COMPARE_SWAP, 0).value, high);
	expect_last_word(initiator.target, high);
}

/* On registered memory the two take different ways. */
static void atomics_and_puts_start_in_order(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	struct shunt_access add = last_word(&initiator, 0);
	const uint64_t written = 1000;
	memcpy(initiator.memory + LAST_WORD, &written, sizeof written);
	for (int round = 0; round < scaled(100, 5000); round++) {
		assert_gives(shunt_add(initiator.end.connection, &add, 1, NULL), 0);
		assert_gives(
			post_access(&initiator, PUT, access_to(&initiator, LAST_WORD, sizeof written, SHUNT_QUIET)), 0);
		assert_int_equal(expect_accessed(&initiator, ADD, 0).value, round ? written : 0);
	}
}

/* More than the device is given at once. */
static void each_of_many_atomics_gets_its_own_result(int arrangement)
{
	enum { COUNT = 100 };
	struct initiator initiator = start_initiator(arrangement);
	struct shunt_access add = last_word(&initiator, 0);
	for (size_t i = 0; i < COUNT; i++) {
		add.context = tag(i);
		assert_gives(shunt_add(initiator.end.connection, &add, 1, NULL), 0);
	}
	for (size_t i = 0; i < COUNT; i++)
		assert_int_equal(expect_accessed(&initiator, ADD, i).value, i);
	expect_last_word(initiator.target, COUNT);
}

static void only_a_served_atomic_waits_for_a_stopped_target(int arrangement)
{
	struct initiator initiator = start_initiator(arrangement);
	struct shunt_access add = last_word(&initiator, 0);
	stop_child(initiator.target->peer.pid);
	assert_gives(shunt_add(initiator.end.connection, &add, 1, NULL), 0);
	if (expected_way(initiator.target, ADD) == SHUNT_WAY_SERVED) {
		expect_no_event(initiator.end.endpoint);
		continue_child(initiator.target->peer.pid);
	}
	expect_accessed(&initiator, ADD, 0);
	continue_child(initiator.target->peer.pid);
	expect_last_word(initiator.target, 1);
}

static void count_up(const struct initiator *initiator, enum operation operation, int rounds)
{
	struct shunt_access access = last_word(initiator, SHUNT_WAIT);
	uint64_t seen = 0;
	for (int counted = 0; counted < rounds;) {
		uint64_t expected = seen;
		if (operation == ADD)
			assert_gives(shunt_add(initiator->end.connection, &access, 1, &seen), 0);
		else
			assert_gives(
				shunt_compare_swap(initiator->end.connection, &access, expected, expected + 1, &seen),
				0);
		assert_true(seen >= expected);
		if (operation == ADD || seen == expected) {
			counted++;
			seen++;
		}
	}
}

/* Each initiator is a process, and they all start counting together. */
static void no_update_is_lost_among_initiators(int arrangement)
{
	struct target *target = start_target(arrangement, ALL_RIGHTS);
	struct gate ready = new_gate(), start = new_gate();
	int rounds = expected_way(target, ADD) == SHUNT_WAY_MAPPED ? scaled(50000, 2000000) : scaled(1000, 30000);
	pid_t children[INITIATORS];
	for (size_t i = 0; i < INITIATORS; i++) {
		if ((children[i] = fork_child()) == 0) {
			struct initiator initiator = new_initiator(target);
			open_gate(ready);
			pass_gate(start);
			count_up(&initiator, i ? ADD : COMPARE_SWAP, rounds);
			exit_child();
		}
		pass_gate(ready);
	}
	for (size_t i = 0; i < INITIATORS; i++)
		open_gate(start);
	for (size_t i = 0; i < INITIATORS; i++)
		expect_success(children[i]);
	expect_last_word(target, (uint64_t)INITIATORS * rounds);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_BY_EVERY_ATOMIC_WAY(an_add_gives_the_old_value_and_wraps),
		CASES_BY_EVERY_ATOMIC_WAY(a_swap_happens_only_if_all_bits_match),
		CASES_BY_EVERY_ATOMIC_WAY(atomics_and_puts_start_in_order),
		CASES_BY_EVERY_ATOMIC_WAY(each_of_many_atomics_gets_its_own_result),
		CASES_BY_EVERY_ATOMIC_WAY(only_a_served_atomic_waits_for_a_stopped_target),
		CASES_BY_EVERY_ATOMIC_WAY(no_update_is_lost_among_initiators),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
