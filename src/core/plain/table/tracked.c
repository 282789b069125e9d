#include "core/plain/table/tracked.h"

#include "base/pages.h"
#include "core/plain/table/lifetime.h"

_Atomic(void *) table_pages[TABLE_PAGES];
_Atomic int table_limit;
FAST_THREAD_LOCAL bool thread_ran_vfork_child;
atomic_bool process_may_have_vfork_child;

ALWAYS_INLINE void tracked_publish(struct tracked *tracked, enum tracked_kind kind)
{
	/* Relaxed: the release in pooled_publish publishes these stores. */
	atomic_store_explicit(&tracked->kind, (uint8_t)kind, memory_order_relaxed);
	atomic_store_explicit(&tracked->disabled, FALLBACK_NONE, memory_order_relaxed);
	atomic_store_explicit(&tracked->descriptors, 0, memory_order_relaxed);
	atomic_store_explicit(&tracked->holders, NULL, memory_order_relaxed);
	tracked->holders_block = NULL;
	pooled_publish(&tracked->pooled);
}

HOT bool tracked_install(struct tracked *tracked, int fd)
{
	if ((unsigned)fd >= TABLE_PAGE * TABLE_PAGES)
		return false;
	table_entry *page = pages_install(&table_pages[fd / TABLE_PAGE], TABLE_PAGE * sizeof *page);
	if (!page)
		return false;
	for (int limit = table_limit; limit <= fd && !atomic_compare_exchange_weak(&table_limit, &limit, fd + 1);)
		;
	pooled_hold(&tracked->pooled);
	tracked->descriptors++;
	page[fd % TABLE_PAGE] = tracked;
	return true;
}

ALWAYS_INLINE struct tracked *tracked_remove(int fd)
{
	if (!tracked_peek(fd))
		return NULL;
	table_entry *page = table_pages[fd / TABLE_PAGE];
	return atomic_exchange(&page[fd % TABLE_PAGE], NULL);
}

int tracked_descriptor(const struct tracked *tracked)
{
	for (int fd = 0; fd < table_limit; fd++)
		if (tracked_peek(fd) == tracked)
			return fd;
	return -1;
}

bool process_is_vfork_child(void)
{
	thread_ran_vfork_child = !plain_may_make_no_call() && sys(SYS_getpid) != process_id();
	return thread_ran_vfork_child;
}

bool shunt_plain_tracks(int fd)
{
	return tracked_peek(fd) != NULL;
}
