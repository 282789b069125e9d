/* What a send and a receive have in common: one call's progress, which may pass between the kernel and the ring. */
#pragma once

#include "base/unwind.h"
#include "core/plain/session/session.h"

/* As the result of a step: something has changed, so start again. */
enum { STEP_AGAIN = NOT_OURS - 1 };

/* A larger blocking call is made in pieces, or it could never leave the kernel for the ring. */
enum { KERNEL_PIECE = 1 * MIB };

struct transfer {
	struct tcp_end *end;
	struct session *session; /* held, or NULL */
	const struct msghdr *message;
	struct iov_cursor cursor;
	size_t done;
	int fd, flags;
	bool is_sending;

	_Atomic uint32_t *counted_in;
	bool knows_modes, may_block, is_waiting, is_armed;
	uint32_t alarm_value;
	uint64_t deadline;
};

/* False if the kernel should judge the call, since it can move no byte. */
bool transfer_describe(struct transfer *transfer, const struct msghdr *message, int flags);
/* Gives up all that it holds; for unwind_begin. */
void transfer_finish(void *transfer);
/* Before every step but the first: -EBADF if the program has closed the descriptor and there is no stand-in. */
int transfer_check_descriptor(struct transfer *transfer);

/* Holds the present session; NULL, after any change is over, if there is none. */
struct session *transfer_session(struct transfer *transfer);
/* Counts this thread as in the kernel. False, and not counted, if calls no longer go that way. */
bool transfer_enter_kernel(struct transfer *transfer, enum way way);
void transfer_leave_kernel(struct transfer *transfer);
/* One system call while counted in, which moves the cursor and the counts. With `waits` it may block. *is_whole says
 * that it did all that it was asked. */
ssize_t transfer_by_kernel(struct transfer *transfer, bool waits, bool *is_whole);

/* Adds a step's bytes to the call's. */
void transfer_advance(struct transfer *transfer, size_t bytes);

bool transfer_may_block(struct transfer *transfer);
/* For a step that found the ring empty or full. STEP_AGAIN, or the call's error. */
int transfer_await_ring(struct transfer *transfer, bool (*is_ready)(struct session *session));
/* The call's result, given its last step's. An error that comes after some bytes is kept for the next call. */
ssize_t transfer_result(struct transfer *transfer, ssize_t last);
