#include "base/pages.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/inlining.h"

enum { SCRATCH_KEPT = 8, SCRATCH_UNIT = 64 * KIB, SCRATCH_HEAD = CACHE_LINE };

/* Cached scratch blocks, each beginning with its size. Exchanged sequentially consistently, so that scratch_take sees
 * all that was done before scratch_give. */
static _Atomic(size_t *) kept[SCRATCH_KEPT];

struct page_range pages_around(const void *base, size_t size)
{
	const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
	return (struct page_range){ (char *)((uintptr_t)base & ~(page - 1)),
		                    (char *)round_up((uintptr_t)base + size, page) };
}

void *pages_map(size_t size, int sharing)
{
	int saved = errno;
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
	errno = saved;
	return pages == MAP_FAILED ? NULL : pages;
}

void pages_unmap(void *pages, size_t size)
{
	munmap(pages, size);
}

HOT void *pages_install(_Atomic(void *) *place, size_t size)
{
	void *present = *place, *fresh = present ? NULL : pages_map(size, MAP_PRIVATE);
	if (!fresh)
		return present;
	if (atomic_compare_exchange_strong(place, &present, fresh))
		return fresh;
	pages_unmap(fresh, size);
	return present;
}

void *scratch_take(size_t size)
{
	size_t *block = NULL, whole = round_up(SCRATCH_HEAD + size, SCRATCH_UNIT);
	for (int i = 0; i < SCRATCH_KEPT && !block; i++)
		block = kept[i] ? atomic_exchange(&kept[i], NULL) : NULL;
	if (block && *block < whole) {
		pages_unmap(block, *block);
		block = NULL;
	}
	if (!block && (block = pages_map(whole, MAP_PRIVATE)))
		*block = whole;
	return block ? (char *)block + SCRATCH_HEAD : NULL;
}

void scratch_give(void *scratch)
{
	if (!scratch)
		return;
	size_t *block = (void *)((char *)scratch - SCRATCH_HEAD);
	for (int i = 0; i < SCRATCH_KEPT; i++) {
		size_t *none = NULL;
		if (!kept[i] && atomic_compare_exchange_strong(&kept[i], &none, block))
			return;
	}
	pages_unmap(block, *block);
}
