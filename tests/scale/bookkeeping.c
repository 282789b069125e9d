/* Unit tests of two structures that hold an entry for each of many connections: the deadline heap and shared slots. */
#include "../unit/unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/deadline_heap.h"
#include "base/process.h"
#include "base/shared_slot.h"

enum { NODES = 200, STEPS = 50000, SLOTS = 40 };

UNIT_TEST(deadlines_leave_soonest_first_and_ties_in_turn)
{
	static struct deadline_node nodes[NODES];
	static int added_at[NODES]; /* 0 if absent */
	struct deadline_heap heap = { 0 };
	uint64_t seed = 1;
	for (int step = 1; step < STEPS; step++) {
		long pick = heap.first && step % 4 == 0 ? heap.first - nodes : (long)(next_random(&seed) % NODES),
		     first = -1;
		if (added_at[pick])
			deadline_heap_remove(&heap, &nodes[pick]);
		else
			deadline_heap_add(&heap, &nodes[pick], (uint64_t)step / 50 + next_random(&seed) % 16);
		added_at[pick] = added_at[pick] ? 0 : step;
		for (long i = 0; i < NODES; i++)
			if (added_at[i] &&
			    (first < 0 || nodes[i].deadline < nodes[first].deadline ||
			     (nodes[i].deadline == nodes[first].deadline && added_at[i] < added_at[first])))
				first = i;
		assert_ptr_equal(heap.first, first < 0 ? NULL : &nodes[first]);
	}
}

static struct shared_slot take_and_fill(int value)
{
	static const char zeros[SHARED_SLOT_SIZE];
	struct shared_slot slot;
	assert_true(shared_slot_take(&slot));
	assert_memory_equal(slot.memory, zeros, sizeof zeros);
	memset(slot.memory, value, SHARED_SLOT_SIZE);
	return slot;
}

static void replace_every_other(struct shared_slot slots[SLOTS])
{
	for (int i = 1; i < SLOTS; i += 2) {
		shared_slot_give(slots[i]);
		slots[i] = take_and_fill(-1);
	}
}

UNIT_TEST(a_slot_is_not_used_again_while_another_process_may_have_it)
{
	struct shared_slot slots[SLOTS];
	int status;
	control_lock(); /* which sets up the fork handlers */
	control_unlock();
	for (int i = 0; i < SLOTS; i++)
		slots[i] = take_and_fill(i);
	replace_every_other(slots);
	for (int i = 1; i < SLOTS; i += 2)
		memset(slots[i].memory, i, SHARED_SLOT_SIZE);
	pid_t pid = fork();
	if (pid == 0) {
		replace_every_other(slots);
		*(char *)slots[0].memory = 'c';
		_exit(EXIT_SUCCESS);
	}
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
	for (int i = 0; i < SLOTS; i++) {
		assert_int_equal(*(char *)slots[i].memory, i ? i : 'c');
		shared_slot_give(slots[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(deadlines_leave_soonest_first_and_ties_in_turn),
		cmocka_unit_test(a_slot_is_not_used_again_while_another_process_may_have_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
