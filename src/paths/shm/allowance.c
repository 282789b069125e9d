#include "paths/shm/allowance.h"

#include "base/settings.h"
#include "base/sys.h"

/* Each mapping counts as at least this, so that small rings cannot use up the program's vm.max_map_count: at the
 * default cap there are 32,768 at most, half of the kernel's default. */
enum { CHARGE_MIN = 512 * 1024 };

/* Sequentially consistent, and paired with itself: of two threads that take at once, one sees the other. */
static _Atomic uint64_t used;

size_t allowance_charge(size_t size)
{
	return size > CHARGE_MIN ? size : CHARGE_MIN;
}

bool allowance_has_room(size_t size)
{
	return used + allowance_charge(size) <= settings()->ring_memory;
}

void allowance_insist(size_t size)
{
	used += allowance_charge(size);
}

bool allowance_take(size_t size)
{
	allowance_insist(size);
	bool fits = used <= settings()->ring_memory;
	if (!fits)
		allowance_give(size);
	return fits;
}

void allowance_give(size_t size)
{
	used -= allowance_charge(size);
}

void allowance_set_aside(uint64_t *held, uint64_t wanted)
{
	used += wanted - *held;
	*held = wanted;
}
