/* The table from a descriptor to the socket or poll set behind it. Every call of the stream core starts with a lookup
 * here.
 *
 * A call holds a reference on its descriptor's slot from start to end. The object is destroyed, and the descriptor
 * closed, only when the slot is closed and the last reference is released. So a descriptor number is never reused under
 * a thread that is still using it. */
#pragma once

#include <stdatomic.h>

#include "base/hazard.h"

enum handle_kind { HANDLE_SOCK = 1, HANDLE_SET = 2 };

struct handle {
	int fd; /* becomes -1 if the program closed the descriptor without calling shunt */
	enum handle_kind kind;
	atomic_bool is_hidden; /* a shadow descriptor, of which the program knows nothing */
	struct handle_slot *slot;
	/* Closes fd and frees the object. Runs under the control lock. */
	void (*destroy)(struct handle *handle);
};

struct handle_slot {
	/* The handle_kind while the descriptor is open, plus HANDLE_HOLDER for each reference. */
	_Alignas(CACHE_LINE) _Atomic uint32_t state;
	struct handle *handle;
};

enum { HANDLE_KINDS = HANDLE_SOCK | HANDLE_SET, HANDLE_HOLDER = 4 };
enum { SLOTS_PER_PAGE = 256, SLOT_PAGES = 16384 };

/* Pages are never freed, so a slot can be read with no lock. */
extern _Atomic(struct handle_slot *) handle_pages[SLOT_PAGES];

/* Enters the handle in the table under handle->fd. Returns 0, -ENOMEM, -EMFILE past SLOTS_PER_PAGE * SLOT_PAGES
 * descriptors, or -EBUSY if a thread still holds an earlier object with that number. */
int handle_install(struct handle *handle);
/* Closes the slot to new references, and waits for the threads that are in handle_protect sections. The caller holds a
 * reference. Returns false if another thread closed the slot first. */
bool handle_close(struct handle *handle);
/* Takes the control lock and runs handle->destroy. */
void handle_destroy(struct handle *handle);

static inline struct handle_slot *handle_slot(int fd)
{
	if (unlikely((unsigned)fd >= SLOTS_PER_PAGE * SLOT_PAGES))
		return NULL;
	/* Acquire, paired with the release in slot_for: the page is zeroed. */
	struct handle_slot *page =
		atomic_load_explicit(&handle_pages[(unsigned)fd / SLOTS_PER_PAGE], memory_order_acquire);
	return likely(page) ? &page[(unsigned)fd % SLOTS_PER_PAGE] : NULL;
}

/* Takes a reference, which handle_release drops. Returns NULL unless the descriptor is open and of one of `kinds`. */
static inline struct handle *handle_hold(int fd, unsigned kinds)
{
	struct handle_slot *slot = handle_slot(fd);
	if (unlikely(!slot))
		return NULL;
	uint32_t state = atomic_load_explicit(&slot->state, memory_order_relaxed);
	/* Acquire, paired with the release in handle_install: the object is whole. */
	while (likely(state & kinds))
		if (likely(atomic_compare_exchange_weak_explicit(&slot->state, &state, state + HANDLE_HOLDER,
		                                                 memory_order_acquire, memory_order_relaxed)))
			return slot->handle;
	return NULL;
}

/* Takes another reference for a caller that already has one, whether or not the descriptor is still open. */
static inline void handle_hold_again(struct handle *handle)
{
	atomic_fetch_add_explicit(&handle->slot->state, HANDLE_HOLDER, memory_order_relaxed);
}

static inline void handle_release(struct handle *handle)
{
	/* Acquire and release, paired with this operation in other holders: the last holder sees all that the others
	 * did. */
	if (unlikely(atomic_fetch_sub_explicit(&handle->slot->state, HANDLE_HOLDER, memory_order_acq_rel) ==
	             HANDLE_HOLDER))
		handle_destroy(handle);
}

/* Protects the object with a hazard pointer, which is cheaper than a reference, for a step that does not sleep.
 * hazard_end ends the protection. NULL does not prove that the descriptor is closed, so fall back on handle_hold. */
static ALWAYS_INLINE struct handle *handle_protect(int fd, unsigned kinds)
{
	struct handle_slot *slot = handle_slot(fd);
	if (unlikely(!slot || !hazard_begin(slot)))
		return NULL;
	/* Acquire, paired with the release in handle_install: the object is whole. */
	if (likely(atomic_load_explicit(&slot->state, memory_order_acquire) & kinds))
		return slot->handle;
	hazard_end();
	return NULL;
}

static inline bool handle_is_open(const struct handle *handle)
{
	return handle->slot->state & HANDLE_KINDS;
}

/* handle_release, with the signature that pthread_cleanup_push needs. */
void handle_release_on_cancel(void *handle);
