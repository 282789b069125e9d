/* The steady state of a link that `has_fast_path`, as one straight run of code. Only shm is fast enough to gain by it,
 * so these are not in the table: a call through that would cost a tenth of a small send.
 *
 * Each is inlined twice. For FAST_SMALL it declines whatever would need a call, such as a long copy, so that its caller
 * saves no registers; the caller then tries FAST_ANY, and last the table. */
#pragma once

#include "paths/link.h"

enum fast_case { FAST_SMALL, FAST_ANY };
enum written {
	NOT_WRITTEN,
	WRITTEN,
	WRITTEN_WITH_DEFERRED_WORK, /* call link_do_deferred_work */
};

/* For one buffer, on a link of bytes. A read gives 0 if it has done nothing, and -EAGAIN if nothing waits. */
enum written link_write_fast(struct link *link, const void *bytes, size_t size, enum fast_case which);
ssize_t link_read_fast(struct link *link, void *buffer, size_t room, enum fast_case which);

/* For a record that is the word `head` and then bytes, on a link of records. A take gives -EOPNOTSUPP if it has done
 * nothing, and -EAGAIN if nothing waits. */
enum written link_send_fast(struct link *link, uint64_t head, const void *bytes, size_t size, enum fast_case which);
ssize_t link_take_fast(struct link *link, uint64_t head, void *buffer, size_t room, enum fast_case which);

/* After a write of `size` bytes: wakes the reader if it sleeps, and makes ready for the next. */
void link_do_deferred_work(struct link *link, size_t size);
