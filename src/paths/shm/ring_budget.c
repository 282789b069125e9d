#include "paths/shm/ring_budget.h"

#include "base/settings.h"
#include "base/sys.h"

/* Each mapping counts as at least this, so that small rings cannot use up the program's vm.max_map_count: at the
 * default cap there are 32,768 at most, half of the kernel's default. */
enum { CHARGE_MIN = 512 * 1024 };

/* Sequentially consistent, and paired with itself: of two threads that take at once, one sees the other. */
static _Atomic uint64_t used;

size_t ring_budget_charge(size_t size)
{
	return size > CHARGE_MIN ? size : CHARGE_MIN;
}

bool ring_budget_has_room(size_t size)
{
	return used + ring_budget_charge(size) <= settings()->ring_memory;
}

void ring_budget_force(size_t size)
{
	used += ring_budget_charge(size);
}

bool ring_budget_take(size_t size)
{
	ring_budget_force(size);
	bool fits = used <= settings()->ring_memory;
	if (!fits)
		ring_budget_give(size);
	return fits;
}

void ring_budget_give(size_t size)
{
	used -= ring_budget_charge(size);
}

void ring_budget_reserve(uint64_t *held, uint64_t wanted)
{
	used += wanted - *held;
	*held = wanted;
}
