/* From a descriptor to the object behind it.
 *
 * A call holds its descriptor's slot from start to end. The object, and with it the number, goes only when the slot is
 * closed and the last holder has left: so a number is never reused under a thread that is still using it. */
#pragma once

#include <stdatomic.h>

#include "base/hazard.h"

enum handle_kind { HANDLE_SOCK = 1, HANDLE_SET = 2 };

struct handle {
	int fd; /* becomes -1 if the program closed the number behind our back */
	enum handle_kind kind;
	atomic_bool is_hidden; /* the program does not know of the descriptor */
	struct handle_slot *slot;
	/* Closes fd and frees the object. Runs under the control lock. */
	void (*destroy)(struct handle *handle);
};

struct handle_slot {
	_Alignas(CACHE_LINE) _Atomic uint32_t state; /* the kind while open, plus HANDLE_HOLDER for each holder */
	struct handle *handle;
};

enum { HANDLE_KINDS = HANDLE_SOCK | HANDLE_SET, HANDLE_HOLDER = 4 };
enum { SLOTS_PER_PAGE = 256, SLOT_PAGES = 16384 };

/* Pages are never freed, so a slot can be looked at with no lock. */
extern _Atomic(struct handle_slot *) handle_pages[SLOT_PAGES];

/* -EMFILE past SLOTS_PER_PAGE * SLOT_PAGES descriptors. */
int handle_install(struct handle *handle);
/* For a holder: lets nobody else in, and waits for borrowers. False if another thread did so first. */
bool handle_close(struct handle *handle);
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

/* NULL unless the descriptor is open and of one of those kinds. */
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

/* For a holder, whether or not the descriptor is still open. */
static inline void handle_hold_again(struct handle *handle)
{
	atomic_fetch_add_explicit(&handle->slot->state, HANDLE_HOLDER, memory_order_relaxed);
}

static inline void handle_release(struct handle *handle)
{
	/* Acquire and release, paired with itself in other holders: the last sees all that the others did. */
	if (unlikely(atomic_fetch_sub_explicit(&handle->slot->state, HANDLE_HOLDER, memory_order_acq_rel) ==
	             HANDLE_HOLDER))
		handle_destroy(handle);
}

/* A cheaper hold, for a step that does not sleep; hazard_end ends it. NULL may only mean that it cannot be had. */
static ALWAYS_INLINE struct handle *handle_borrow(int fd, unsigned kinds)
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

/* For pthread_cleanup_push. */
void handle_release_on_cancel(void *handle);
