#include "starvation/harness/allocator.h"

#include "starvation/harness/shortage.h"

#include <errno.h>
#include <stddef.h>

/* glibc's headers would give the parameters other names. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);
size_t malloc_usable_size(void *block);

static _Atomic long live;
static size_t ignored_size;

long live_blocks(void)
{
	return live;
}

static bool is_refused(const void *caller)
{
	bool refused = shortage_refuses("an allocation", caller);
	if (refused)
		errno = ENOMEM;
	return refused;
}

void ignore_blocks_of(size_t size)
{
	void *sample = __libc_malloc(size);
	ignored_size = malloc_usable_size(sample);
	__libc_free(sample);
}

/* malloc rounds up by one more step when what it would leave over is too small to use. */
static bool counts(void *block)
{
	return block && !(ignored_size && malloc_usable_size(block) - ignored_size <= _Alignof(max_align_t));
}

static void *counted(void *block)
{
	live += counts(block);
	return block;
}

void *malloc(size_t size)
{
	return is_refused(__builtin_return_address(0)) ? NULL : counted(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
	return is_refused(__builtin_return_address(0)) ? NULL : counted(__libc_calloc(count, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return is_refused(__builtin_return_address(0)) ? NULL : counted(__libc_memalign(alignment, size));
}

int posix_memalign(void **out, size_t alignment, size_t size)
{
	void *block = is_refused(__builtin_return_address(0)) ? NULL : counted(__libc_memalign(alignment, size));
	if (block)
		*out = block;
	return block ? 0 : ENOMEM;
}

void *realloc(void *block, size_t size)
{
	if (is_refused(__builtin_return_address(0)))
		return NULL;
	bool counted_before = counts(block);
	void *moved = counted(__libc_realloc(block, size));
	live -= counted_before && (moved || size == 0);
	return moved;
}

void free(void *block)
{
	live -= counts(block);
	__libc_free(block);
}
