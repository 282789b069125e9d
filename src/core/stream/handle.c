#include "core/stream/handle.h"

#include <stdlib.h>

#include "base/process.h"

_Atomic(struct handle_slot *) handle_pages[SLOT_PAGES];
static size_t pages_in_use; /* under the control lock */

/* Runs in a forked child, and drops the references of the parent's other threads, which the child does not have. */
static void forget_holders(void)
{
	for (size_t page = 0; page < pages_in_use; page++)
		for (size_t i = 0; handle_pages[page] && i < SLOTS_PER_PAGE; i++) {
			struct handle_slot *slot = &handle_pages[page][i];
			uint32_t state = slot->state;
			if (state < HANDLE_HOLDER)
				continue;
			slot->state = state & HANDLE_KINDS;
			if (!(state & HANDLE_KINDS))
				handle_destroy(slot->handle);
		}
}

static struct handle_slot *slot_for(int fd)
{
	static struct fork_action on_fork = { .run = forget_holders };
	size_t index = (size_t)fd / SLOTS_PER_PAGE;
	if (!handle_pages[index]) {
		struct handle_slot *page = aligned_alloc(CACHE_LINE, SLOTS_PER_PAGE * sizeof *page);
		if (!page)
			return NULL;
		memset(page, 0, SLOTS_PER_PAGE * sizeof *page);
		/* Release, paired with the acquire in handle_hold. */
		atomic_store_explicit(&handle_pages[index], page, memory_order_release);
		pages_in_use = max_size(pages_in_use, index + 1);
		process_on_fork(&on_fork);
	}
	return &handle_pages[index][fd % SLOTS_PER_PAGE];
}

/* Destroys any object that is still in the table under `fd`, a number that the kernel has just handed out again. */
static void evict(int fd)
{
	struct handle *stale = handle_hold(fd, HANDLE_KINDS);
	if (stale) {
		stale->fd = -1;
		handle_close(stale);
		handle_release(stale);
	}
}

int handle_install(struct handle *handle)
{
	if (handle->fd >= SLOTS_PER_PAGE * SLOT_PAGES)
		return -EMFILE;
	barrier_set_up_once();
	evict(handle->fd);
	control_lock();
	struct handle_slot *slot = slot_for(handle->fd);
	/* A slot that is still held means that the program closed the descriptor without calling shunt, while one of
	 * its threads was using it. */
	int error = !slot ? -ENOMEM : slot->state ? -EBUSY : 0;
	if (!error) {
		handle->slot = slot;
		slot->handle = handle;
		/* Release, paired with the acquire in handle_hold. */
		atomic_store_explicit(&slot->state, handle->kind, memory_order_release);
	}
	control_unlock();
	return error;
}

bool handle_close(struct handle *handle)
{
	bool was_open = atomic_fetch_and(&handle->slot->state, ~(uint32_t)HANDLE_KINDS) & HANDLE_KINDS;
	if (was_open)
		hazard_wait(handle->slot);
	return was_open;
}

void handle_destroy(struct handle *handle)
{
	control_lock();
	handle->destroy(handle);
	control_unlock();
}

void handle_release_on_cancel(void *handle)
{
	handle_release(handle);
}
