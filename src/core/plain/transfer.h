/* struct transfer: the state of one send or receive call, which may pass between the kernel and the ring. sending.c and
 * receiving.c run each call as a loop of steps, and share these helpers. */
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
	struct msghdr *message;  /* the program's; only a receive writes to it */
	struct iov_cursor cursor;
	size_t done;
	int fd, flags;
	int number; /* of the system call that the program asked for */
	struct interruption since;
	bool is_sending;

	_Atomic uint32_t *counted_in; /* the end's `senders` or `readers`, while this call is counted there */
	bool knows_modes, may_block, is_waiting;
	bool has_passed_over; /* bytes were there, but too few; they are the result if the wait for more fails */
	bool has_control;     /* the kernel has filled in the message's control data and flags */
	uint64_t deadline;
};

/* Fills in the transfer from the program's arguments. False if the call can move no byte, and is left to the kernel to
 * answer. */
bool transfer_describe(struct transfer *transfer, const struct msghdr *message, int flags);
/* Releases every reference and count that the transfer holds. A clean-up function for unwind_begin. */
void transfer_finish(void *transfer);
/* Call before every step but the first. If the program has closed the descriptor, switches to the end's blocked_fd, or
 * returns -EBADF if that cannot be used. */
int transfer_check_descriptor(struct transfer *transfer);

/* Returns the present session, held by the transfer, if it serves this direction or is ending. Otherwise waits for any
 * change of route to finish, and returns NULL. */
struct session *transfer_session(struct transfer *transfer);
/* Counts this thread in the end's `senders` or `readers`. False, and not counted, if the route is no longer
 * ROUTE_TCP. */
bool transfer_enter_kernel(struct transfer *transfer);
/* As transfer_enter_kernel, for a receive that is to sleep on the socket while its session drains. The sleep may
 * outlast that session, and must then delay consent in the next. False, and not counted, if the session has finished
 * already. */
bool transfer_enter_kernel_to_sleep(struct transfer *transfer);
void transfer_leave_kernel(struct transfer *transfer);
/* Makes one system call, and advances the cursor and the byte counts. With `waits` the call may block, and
 * transfer_enter_kernel must have succeeded. Sets *is_whole if it moved all that was asked. Returns a byte count, a
 * negative errno or STEP_AGAIN. */
ssize_t transfer_by_kernel(struct transfer *transfer, bool waits, bool *is_whole);

/* Adds a step's bytes to the call's. */
void transfer_advance(struct transfer *transfer, size_t bytes);
/* Notes that a receive has found bytes, and leaves them unread while it waits for more. */
void transfer_pass_over(struct transfer *transfer);

/* Whether the call is a blocking one. The first use also sets the deadline from the socket's time-out. */
bool transfer_may_block(struct transfer *transfer);
/* Call before a wait in the library, so that the socket stays open even if the program closes it meanwhile. */
void transfer_begin_waiting(struct transfer *transfer);
/* For a call that may block: whether the kernel would restart it after a handler that has SA_RESTART. */
bool transfer_restarts(const struct transfer *transfer);
/* The call's result, given its last step's. An error that comes after some bytes is kept for the next call. */
ssize_t transfer_result(struct transfer *transfer, ssize_t last);
