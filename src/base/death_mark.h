/* Words in shared memory that the kernel marks when this process dies, so that a peer learns of the death with a load.
 * The mark is there before the process's descriptors close, and before waitpid returns for it.
 *
 * They are the robust futexes of the service thread, so they are also marked if that thread ends. The kernel follows
 * 2,048 at most: a peer must still learn of a death in some slower way. All calls need the control lock. */
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* On the service thread. The word is aligned as a pointer is, and the 16 bytes one page before it are ours to use. */
void death_mark_add(_Atomic uint32_t *word);
void death_mark_remove(_Atomic uint32_t *word);

static inline bool death_mark_is_set(const _Atomic uint32_t *word)
{
	/* Relaxed: whatever told the caller of the death has ordered this load, and else it is only a hint. */
	return atomic_load_explicit(word, memory_order_relaxed) & FUTEX_OWNER_DIED;
}
