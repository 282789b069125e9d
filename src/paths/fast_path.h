/* The fast path of a link that `has_fast_path`: a steady-state transfer as one straight run of code, which the cores
 * call directly. Only shm is fast enough to gain by it, so these functions are not in struct link_ops: an indirect call
 * would cost a tenth of a small send.
 *
 * Each function is inlined twice. With FAST_SMALL it declines whatever would need a call, such as a long copy, so that
 * its caller saves no registers. The caller then tries FAST_ANY, and last the slow path through struct link_ops. */
#pragma once

#include "paths/link.h"

enum fast_case { FAST_SMALL, FAST_ANY };
enum written {
	NOT_WRITTEN,
	WRITTEN,
	WRITTEN_WITH_DEFERRED_WORK, /* call link_do_deferred_work */
};

/* Write or read one buffer, on a link of bytes. The read returns the count, 0 if it declines, or -EAGAIN if nothing
 * waits. */
enum written link_write_fast(struct link *link, const void *bytes, size_t size, enum fast_case which);
ssize_t link_read_fast(struct link *link, void *buffer, size_t room, enum fast_case which);

/* Send or take a record that is the word `head` and then bytes, on a link of records. The take returns the count of
 * bytes, -EOPNOTSUPP if it declines, or -EAGAIN if nothing waits. */
enum written link_send_fast(struct link *link, uint64_t head, const void *bytes, size_t size, enum fast_case which);
ssize_t link_take_fast(struct link *link, uint64_t head, void *buffer, size_t room, enum fast_case which);

/* Shows the next record in place, whatever its head, and returns its size; or 0 if there is none, or it declines. The
 * record stays in the link, for the slow path, unless link_skip_fast follows with that size. */
size_t link_peek_fast(struct link *link, const char **record);
void link_skip_fast(struct link *link, size_t size);

/* After a write of `size` bytes: wakes the reader if it sleeps, and makes ready for the next write. */
void link_do_deferred_work(struct link *link, size_t size);
