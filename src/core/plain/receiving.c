/* Receiving: TCP's bytes until the ring opens, then the ring's, and TCP's again once it is closed and drained. */
#include <linux/futex.h>

#include "base/sleep.h"
#include "core/plain/table/lifetime.h"
#include "core/plain/tcp.h"
#include "core/plain/transfer.h"
#include "core/plain/wait/spinning.h"

enum { SPIN_STRIDE = 32 };

struct reception {
	struct transfer transfer;
	bool has_more;                  /* the step stopped short of bytes that may be there */
	const struct session *armed_in; /* the session whose wakeup flag it has set since it last slept */
	uint32_t wakeup_value;
};

static bool wants_all(const struct transfer *transfer)
{
	return transfer->flags & MSG_WAITALL;
}

static bool would_wait(const struct transfer *transfer)
{
	return transfer->done == 0 || wants_all(transfer);
}

/* A peek takes nothing, so it has to find all of its bytes at once. */
static bool must_peek_at_all(struct transfer *transfer)
{
	return unlikely(transfer->flags & MSG_PEEK) && wants_all(transfer) && transfer_may_block(transfer);
}

/* For a read that was in the kernel while the socket had a session. A FIN may come from a peer that died with our bytes
 * unread in its ring; leaving then draws the reset that TCP would have given. */
static OUT_OF_LINE void tell_session(struct transfer *transfer, ssize_t count)
{
	struct session *session = session_hold(transfer->end);
	if (session && count > 0)
		session_note_kernel_read(session);
	else if (session && count == 0)
		session_leave(session, transfer->fd);
	session_release(session);
}

static ssize_t from_kernel(struct reception *reception)
{
	struct transfer *transfer = &reception->transfer;
	struct tcp_end *end = transfer->end;
	const struct session *session = end->session; /* not held: pooled memory is always a session */
	bool is_whole = false;
	/* A session that has been left may yet have a reset to hide from this call, so it must outlive a close. */
	if (unlikely(session) && session->needs_sync && would_wait(transfer))
		transfer_begin_waiting(transfer);
	if (!transfer_enter_kernel(transfer))
		return STEP_AGAIN;
	ssize_t count = transfer_by_kernel(transfer, would_wait(transfer), &is_whole);
	transfer_leave_kernel(transfer);
	reception->has_more = is_whole && wants_all(transfer);
	if (unlikely(transfer->is_waiting) && (count == 0 || count == -ECONNRESET))
		transfer_check_descriptor(transfer); /* the session is asked below, which a closed number cannot do */
	if (unlikely(end->session))
		tell_session(transfer, count);
	if (likely(count > 0))
		return count;
	/* The kernel's recvmmsg puts a reset ahead of the bytes, so a hidden one does not mean that they have ended. */
	if (transfer->number == SYS_recvmmsg && (count == -ECONNRESET || count == -EPIPE) &&
	    end_hides_error(end, transfer->fd, -ECONNRESET)) {
		transfer->number = SYS_recvmsg;
		return STEP_AGAIN;
	}
	/* A socket whose refill failed is unconnected. */
	if (end_hides_error(end, transfer->fd, count) || (count == -ENOTCONN && end->hides_reset))
		return 0;
	return count == 0 && !transfer->done ? end_take_error(end, true) : count;
}

static bool spin_for_record(struct transfer *transfer)
{
	const struct session *session = transfer->session;
	struct wait_spin spin;
	for (wait_spin_begin(&spin, transfer->since, transfer->deadline, SPIN_STRIDE); wait_spin_again(&spin);
	     cpu_relax())
		if (plain_ring_has_record(&session->rings.in) || session_is_ending(session)) {
			wait_spin_paid(&spin);
			return true;
		}
	return false;
}

/* With any deadline a handler ends a sleep, so that a call which has bytes returns them rather than restarting. */
static uint64_t sleep_deadline(const struct transfer *transfer)
{
	return transfer->deadline == NEVER && !transfer_restarts(transfer) ? FAR_FUTURE : transfer->deadline;
}

/* A recvmmsg that is restarted, after a handler or a stop, again reports the socket's error ahead of its bytes. */
static OUT_OF_LINE int restart_batch(const struct transfer *transfer)
{
	int error = 0;
	if (transfer_restarts(transfer))
		shunt_plain_get_option(transfer->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error });
	return error ? -error : STEP_AGAIN;
}

/* For a step that found too little. Each call takes one step of a wait: spin, set the wakeup flag, sleep. The caller
 * looks again after each. Returns STEP_AGAIN, or the call's error. */
static int await_record(struct reception *reception, bool may_spin)
{
	struct transfer *transfer = &reception->transfer;
	struct session *session = transfer->session;
	struct timespec at;
	if (!would_wait(transfer) || !transfer_may_block(transfer))
		return -EAGAIN;
	transfer_begin_waiting(transfer);
	if (reception->armed_in != session) {
		if (may_spin && spin_for_record(transfer))
			return STEP_AGAIN;
		reception->wakeup_value = plain_ring_ask_for_data(&session->rings.in, WAKEUP_FUTEX);
		reception->armed_in = session;
		return STEP_AGAIN;
	}
	reception->armed_in = NULL;
	stats_slot_count_sleep(&transfer->end->stats_slot, FLOW_RECEIVED);
	uint64_t deadline = sleep_deadline(transfer);
	int result = sys_wait_since(
		transfer->since, transfer_restarts(transfer), SYS_futex, plain_ring_data_futex(&session->rings.in),
		FUTEX_WAIT_BITSET, reception->wakeup_value, timespec_or_null(deadline, &at), 0, FUTEX_BITSET_MATCH_ANY);
	/* The futex's word changed while this thread was not asleep on it: the wait was restarted, or had yet to begin.
	 */
	if (result == -EAGAIN && transfer->number == SYS_recvmmsg)
		return restart_batch(transfer);
	return result == -EINTR ? result : result == -ETIMEDOUT ? -EAGAIN : STEP_AGAIN;
}

/* After consent the kernel is asked without waiting, since the next byte may come by the ring. */
static OUT_OF_LINE ssize_t from_tcp_before_ring(struct reception *reception, struct session *session)
{
	struct transfer *transfer = &reception->transfer;
	struct plain_ring *in = &session->rings.in;
	const struct iov_cursor before = transfer->cursor;
	bool is_whole;
	if (!plain_ring_begin_tcp_read(in))
		return STEP_AGAIN;
	ssize_t count = transfer_by_kernel(transfer, false, &is_whole);
	plain_ring_end_tcp_read(in, count > 0 && !(transfer->flags & MSG_PEEK) ? (size_t)count : 0);
	if (count > 0 && !(transfer->cursor.left > 0 && must_peek_at_all(transfer))) {
		reception->has_more = wants_all(transfer);
		return count;
	}
	transfer->cursor = before;
	if (count == -EAGAIN)
		return await_record(reception, false);
	if (count == -ECONNRESET || count == -ETIMEDOUT)
		end_keep_error(transfer->end, (int)count);
	else if (count < 0)
		return count;
	session_leave(session, transfer->fd);
	return STEP_AGAIN;
}

static ssize_t from_live_ring(struct reception *reception, struct session *session)
{
	struct transfer *transfer = &reception->transfer;
	struct plain_ring *in = &session->rings.in;
	if (must_peek_at_all(transfer) && plain_ring_state(in) == RING_LIVE &&
	    plain_ring_unread(in) < transfer->cursor.left) {
		if (plain_ring_has_record(in))
			transfer_pass_over(transfer);
		return await_record(reception, false);
	}
	/* An event loop reads until the ring is empty, so that case is kept short. */
	bool is_empty = !plain_ring_has_record(in) && plain_ring_state(in) == RING_LIVE;
	ssize_t count = is_empty ? 0 : plain_ring_read(in, &transfer->cursor, transfer->flags, RING_LIVE);
	if (likely(count > 0)) {
		if (!(transfer->flags & MSG_PEEK))
			atomic_fetch_add_explicit(&transfer->end->ring_received, (size_t)count, memory_order_relaxed);
		stats_add(&session->reads, 1);
		reception->has_more = wants_all(transfer) || session_is_ending(session);
		return count;
	}
	if (count == 0)
		return await_record(reception, true);
	if (count == -ESTALE && plain_ring_state(in) == RING_CONSENTS)
		return from_tcp_before_ring(reception, session);
	/* Leaving also deals with a damaged ring. */
	if (count == -EPROTO || plain_ring_state(in) != RING_LIVE)
		session_leave(session, transfer->fd);
	return STEP_AGAIN;
}

/* Sleeps on the socket of a session that is draining. Whatever comes next comes by TCP: owed copies or the replay. */
static int await_kernel(struct transfer *transfer, bool has_bytes)
{
	struct timespec left;
	int error = 0, result;
	transfer_begin_waiting(transfer);
	if (interruption_came(transfer->since, transfer_restarts(transfer)))
		return -EINTR;
	if (has_bytes) { /* no wait signals more bytes behind unread ones, and the rest of the replay is on its way */
		sys_wait(SYS_nanosleep, timespec_or_null(MILLISECOND, &left));
		return time_until(transfer->deadline) ? STEP_AGAIN : -EAGAIN;
	}
	if (!transfer_enter_kernel_to_sleep(transfer))
		return STEP_AGAIN;
	result = sleep_until_readable(transfer->fd, sleep_deadline(transfer), &error);
	transfer_leave_kernel(transfer);
	if (error == -ECONNRESET || error == -ETIMEDOUT)
		end_keep_error(transfer->end, error);
	return result == 0 ? STEP_AGAIN : result == -ETIMEDOUT ? -EAGAIN : result;
}

/* How many bytes a call must find before it takes any. */
static size_t bytes_awaited(struct transfer *transfer)
{
	if (transfer->done || !transfer_may_block(transfer))
		return 1;
	if (wants_all(transfer))
		return transfer->flags & MSG_PEEK ? transfer->cursor.left : 1;
	return min_size(transfer->cursor.left,
	                max_size(1, (size_t)socket_int_option(transfer->fd, SOL_SOCKET, SO_RCVLOWAT)));
}

static OUT_OF_LINE ssize_t from_closed_ring(struct reception *reception, struct session *session)
{
	struct transfer *transfer = &reception->transfer;
	struct session_access access;
	size_t awaited = bytes_awaited(transfer), count = 0;
	session_lock(&access, session, transfer->fd);
	bool is_draining = session_sync(&access) && !access.shared->input_is_done;
	size_t there = access.in_kernel + access.in_ring;
	bool has_ended = is_draining && there < awaited && sys_poll_now(transfer->fd, POLLRDHUP);
	bool takes = is_draining && there > 0 && (there >= awaited || has_ended);
	if (takes)
		count = session_drain(&access, &transfer->cursor, transfer->flags);
	session_unlock(&access);
	session_finish_if_over(session);
	reception->has_more = true;
	if (there > 0 && !takes)
		transfer_pass_over(transfer);
	if (count > 0)
		return (ssize_t)count;
	if (!is_draining || takes)
		return STEP_AGAIN;
	if (has_ended) /* if the socket has died since we looked, the ring can be read now */
		return access.shared->has_shut_reading ? 0 : STEP_AGAIN;
	return would_wait(transfer) && transfer_may_block(transfer) ? await_kernel(transfer, access.in_kernel > 0)
	                                                            : -EAGAIN;
}

static ssize_t step(struct reception *reception)
{
	struct transfer *transfer = &reception->transfer;
	if (transfer->end->receiving == ROUTE_TCP)
		return from_kernel(reception);
	struct session *session = transfer_session(transfer);
	if (unlikely(!session))
		return STEP_AGAIN;
	return unlikely(session_is_ending(session)) ? from_closed_ring(reception, session)
	                                            : from_live_ring(reception, session);
}

static HOT ssize_t receive(struct reception *reception)
{
	struct transfer *transfer = &reception->transfer;
	struct tcp_end *end = transfer->end;
	ssize_t count;
	bool is_first = true;
	do {
		if (!is_first && (count = transfer_check_descriptor(transfer)) != 0)
			break;
		const struct session *session = end->session; /* not held: pooled memory is always a session */
		if ((is_first || transfer->done) && !likely(session && session->is_fast))
			end_advance(end, transfer->fd, false);
		is_first = false;
		if ((count = step(reception)) > 0)
			transfer_advance(transfer, (size_t)count);
	} while (count == STEP_AGAIN ||
	         (count > 0 && reception->has_more && transfer->cursor.left > 0 && !(transfer->flags & MSG_PEEK)));
	return transfer_result(transfer, count);
}

/* A wait for more that times out or is interrupted gives the bytes that there are. */
static ssize_t receive_fewer(struct reception *reception, ssize_t error)
{
	reception->transfer.flags |= MSG_DONTWAIT;
	reception->transfer.may_block = false;
	reception->transfer.number = SYS_recvmsg;
	ssize_t count = receive(reception);
	return count == -EAGAIN ? error : count;
}

/* An ending that came before the signal wins, as the FIN of a child does against its SIGCHLD. The service thread may
 * not have passed it on yet. */
static OUT_OF_LINE ssize_t receive_after_signal(struct reception *reception)
{
	struct transfer *transfer = &reception->transfer;
	if (tracked_peek(transfer->fd) != &transfer->end->tracked || plain_may_make_no_call() ||
	    !sys_poll_now(transfer->fd, POLLRDHUP))
		return -EINTR;
	struct session *session = session_hold(transfer->end);
	if (session)
		session_leave(session, transfer->fd);
	session_release(session);
	return receive_fewer(reception, -EINTR);
}

/* An urgent byte ends a recv that has no room, but a peek skips it. It comes only by TCP, so the kernel is asked
 * first wherever it has the next byte. -EAGAIN if that settles nothing. */
static ssize_t nothing_from_kernel(struct tcp_end *end, int fd)
{
	struct session *session = session_hold(end);
	if (session && session_is_ending(session))
		session_leave(session, fd);
	session_release(session);
	if (end->receiving != ROUTE_TCP || (*end_error(end) && !(sys_poll_now(fd, POLLPRI) & POLLPRI)))
		return -EAGAIN;
	ssize_t count = sys_recv(fd, NULL, 0, 0);
	return count == -ENOTCONN ? -EAGAIN : end_hides_error(end, fd, count) ? 0 : count;
}

/* With no room, recv still waits for a byte, and then takes none. Whatever ends that wait, even a reset, gives 0, so
 * the wait is left to the kernel. */
static ssize_t receive_nothing(struct reception *reception)
{
	struct transfer *transfer = &reception->transfer;
	int flags = transfer->flags;
	char byte;
	struct msghdr peek = { .msg_iov = &(struct iovec){ &byte, 1 }, .msg_iovlen = 1 };
	transfer->number = SYS_recvfrom;
	transfer_describe(transfer, &peek, flags | MSG_PEEK | MSG_DONTWAIT);
	ssize_t count = nothing_from_kernel(transfer->end, transfer->fd);
	count = count == -EAGAIN ? receive(reception) : transfer_result(transfer, count);
	transfer->message = NULL;
	if (count != -EAGAIN || (flags & MSG_DONTWAIT) || socket_is_nonblocking(transfer->fd))
		return count > 0 ? 0 : count;
	end_disable(transfer->end, transfer->fd, DISABLED_UNUSUAL_CALL);
	return NOT_OURS;
}

/* The fast path, for one record. 0 means that nothing was done. */
static ssize_t receive_fast(struct tracked *tracked, int fd, void *buffer, size_t size, int flags)
{
	struct session *session = buffer && size && !(flags & ~MSG_DONTWAIT) ? session_hold_fast(tracked, fd) : NULL;
	if (!session)
		return 0;
	size_t count = plain_ring_read_one(&session->rings.in, buffer, size);
	if (count > 0) {
		atomic_fetch_add_explicit(&session->end->ring_received, count, memory_order_relaxed);
		stats_add(&session->reads, 1);
		end_count_message(session->end, FLOW_RECEIVED, count);
	}
	session_release(session);
	return (ssize_t)count;
}

static HOT HAS_UNWIND ssize_t receive_by(int number, int fd, struct msghdr *message, int flags, bool as_file)
{
	struct reception reception = { .transfer = { .end = end_hold(fd), .fd = fd, .number = number } };
	struct transfer *transfer = &reception.transfer;
	struct unwind unwind;
	ssize_t result = NOT_OURS;
	if (!transfer->end)
		return result;
	unwind_begin(&unwind, transfer_finish, transfer);
	pthread_testcancel();
	if (likely(!(flags & (MSG_OOB | MSG_ERRQUEUE)) && transfer_describe(transfer, message, flags))) {
		if (likely(transfer->cursor.left > 0))
			result = receive(&reception);
		else if (!as_file && (transfer->end->has_shm_state || *end_error(transfer->end)))
			result = receive_nothing(&reception);
		if (unlikely(transfer->has_passed_over) && (result == -EAGAIN || result == -EINTR))
			result = receive_fewer(&reception, result);
		else if (unlikely(result == -EINTR) && transfer->is_waiting)
			result = receive_after_signal(&reception);
		if (result >= 0 && message->msg_name)
			message->msg_namelen = 0;
		if (result >= 0 && !transfer->has_control) {
			message->msg_controllen = 0;
			message->msg_flags = flags & MSG_CMSG_CLOEXEC;
		}
	}
	unwind_end(&unwind);
	return result;
}

static ALWAYS_INLINE ssize_t receive_message(int number, int fd, struct msghdr *message, int flags, bool as_file)
{
	if (!message || !tracked_peek(fd))
		return NOT_OURS;
	/* The kernel's end-of-file may turn into an error that we took earlier, and a call that fails writes nothing.
	 */
	struct msghdr copy = *message;
	ssize_t result = receive_by(number, fd, &copy, flags, as_file);
	if (result >= 0) {
		message->msg_namelen = copy.msg_namelen;
		message->msg_controllen = copy.msg_controllen;
		message->msg_flags = copy.msg_flags;
	}
	return result;
}

HOT ssize_t shunt_plain_receive(int fd, struct msghdr *message, int flags, bool as_file)
{
	return receive_message(as_file && !flags ? SYS_readv : SYS_recvmsg, fd, message, flags, as_file);
}

ssize_t shunt_plain_receive_first(int fd, struct msghdr *message, int flags)
{
	return receive_message(SYS_recvmmsg, fd, message, flags, false);
}

HOT ssize_t shunt_plain_receive_buffer(int fd, void *buffer, size_t size, int flags, bool as_file)
{
	struct tracked *tracked = tracked_peek(fd);
	ssize_t count = tracked ? receive_fast(tracked, fd, buffer, size, flags) : NOT_OURS;
	if (count)
		return count;
	struct msghdr message = { .msg_iov = &(struct iovec){ buffer, size }, .msg_iovlen = 1 };
	return receive_by(as_file && !flags ? SYS_read : SYS_recvfrom, fd, &message, flags, as_file);
}
