/* Words in shared memory that the kernel marks when this process dies, so that a peer learns of the death with a load.
 * The mark is there before the process's descriptors close, and before waitpid returns for it.
 *
 * The words are the robust futexes of the service thread, so they are also marked if that thread ends. The kernel
 * follows 2,048 at most, so a peer also needs a slower means to learn of a death. All calls need the control lock. */
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Has the kernel mark `word` when this process dies. Call it on the service thread. The word must be aligned as a
 * pointer is, and the 16 bytes one page before it must be free to hold its list entry. */
void death_mark_add(_Atomic uint32_t *word);
void death_mark_remove(_Atomic uint32_t *word);

static inline bool death_mark_is_set(const _Atomic uint32_t *word)
{
	/* Relaxed: whatever told the caller of the death has ordered this load, and else it is only a hint. */
	return atomic_load_explicit(word, memory_order_relaxed) & FUTEX_OWNER_DIED;
}
