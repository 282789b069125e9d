/* What a send and a receive have in common: one call's progress, which may pass between the kernel and the ring. */
#pragma once

#include "base/interruption.h"
#include "base/unwind.h"
#include "core/plain/session/session.h"

/* As the result of a step: something has changed, so start again. */
enum { STEP_AGAIN = NOT_OURS - 1 };

/* A larger blocking call is made in pieces, or it could never leave the kernel for the ring. */
enum { KERNEL_PIECE = 1 * MIB };

struct transfer {
	struct tcp_end *end;
	struct session *session; /* held, or NULL */
	struct msghdr *message;  /* the program's; only a receive changes it */
	struct iov_cursor cursor;
	size_t done;
	int fd, flags;
	int number; /* of the system call that the program asked for */
	struct interruption since;
	bool is_sending;

	_Atomic uint32_t *counted_in;
	bool knows_modes, may_block, is_waiting;
	bool has_control; /* the kernel has filled in the message's control data and flags */
	uint64_t deadline;
};

/* False if the kernel should judge the call, since it can move no byte. */
bool transfer_describe(struct transfer *transfer, const struct msghdr *message, int flags);
/* Gives up all that it holds; for unwind_begin. */
void transfer_finish(void *transfer);
/* Before every step but the first: -EBADF if the program has closed the descriptor and there is no stand-in. */
int transfer_check_descriptor(struct transfer *transfer);

/* Holds the present session, if it takes this direction's calls or is ending. Else NULL, after any change is over. */
struct session *transfer_session(struct transfer *transfer);
/* Counts this thread as in the kernel. False, and not counted, if calls no longer go that way. */
bool transfer_enter_kernel(struct transfer *transfer);
/* The same for a receive that is to sleep on the socket while its session drains. The sleep may outlast that session,
 * and must then hold up consent in the next. False, and not counted, if the session has finished already. */
bool transfer_enter_kernel_to_sleep(struct transfer *transfer);
void transfer_leave_kernel(struct transfer *transfer);
/* One system call, which moves the cursor and the counts. With `waits` it may block, and must be counted in. *is_whole
 * says that it did all that it was asked. */
ssize_t transfer_by_kernel(struct transfer *transfer, bool waits, bool *is_whole);

/* Adds a step's bytes to the call's. */
void transfer_advance(struct transfer *transfer, size_t bytes);

bool transfer_may_block(struct transfer *transfer);
/* Before a wait of ours, after which the call still needs its socket. */
void transfer_begin_waiting(struct transfer *transfer);
/* For one that may block: whether the kernel would restart it after a handler that has SA_RESTART. */
bool transfer_restarts(const struct transfer *transfer);
/* The call's result, given its last step's. An error that comes after some bytes is kept for the next call. */
ssize_t transfer_result(struct transfer *transfer, ssize_t last);
