#include "paths/shm/allowance.h"

#include "base/process.h"
#include "base/settings.h"
#include "base/sys.h"

/* Each mapping counts as at least this, so that small rings cannot use up the program's vm.max_map_count: at the
 * default cap there are 32,768 at most, half of the kernel's default. */
enum { CHARGE_MIN = 512 * 1024 };

/* Sequentially consistent, each paired with itself: of two threads that take at once, one sees the other. */
static _Atomic uint64_t used[HEREDITY_COUNT];

static uint64_t total_used(void)
{
	return used[CHILD_INHERITS] + used[CHILD_LACKS];
}

static void forget_what_is_lacking(void)
{
	used[CHILD_LACKS] = 0;
}

size_t allowance_charge(size_t size)
{
	return size > CHARGE_MIN ? size : CHARGE_MIN;
}

bool allowance_has_room(size_t size)
{
	return total_used() + allowance_charge(size) <= settings()->ring_memory;
}

void allowance_insist(size_t size, enum heredity heredity)
{
	static struct fork_action on_fork = { .run = forget_what_is_lacking };
	process_on_fork(&on_fork);
	used[heredity] += allowance_charge(size);
}

bool allowance_take(size_t size, enum heredity heredity)
{
	allowance_insist(size, heredity);
	bool fits = total_used() <= settings()->ring_memory;
	if (!fits)
		allowance_give(size, heredity);
	return fits;
}

void allowance_give(size_t size, enum heredity heredity)
{
	used[heredity] -= allowance_charge(size);
}

void allowance_set_aside(uint64_t *held, uint64_t wanted)
{
	used[CHILD_INHERITS] += wanted - *held;
	*held = wanted;
}
