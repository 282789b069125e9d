/* Receiving: TCP's bytes up to where the ring opened, then the ring's, and TCP's again once it has closed. */
#include "core/plain/modes.h"
#include "core/plain/transfer.h"

struct reception {
	struct transfer transfer;
	bool has_more; /* the step stopped short of bytes that may be there */
};

static bool wants_all(const struct transfer *transfer)
{
	return transfer->flags & MSG_WAITALL;
}

static bool would_wait(const struct transfer *transfer)
{
	return transfer->done == 0 || wants_all(transfer);
}

static bool is_ready(struct session *session)
{
	return recallable_has_record(&session->rings.in) || session_is_troubled(session);
}

/* The errors and the end, as they would have been had the connection never left TCP. */
static ssize_t as_tcp_would_end(struct tcp_end *end, ssize_t result)
{
	if (result == 0 && end->kept_error)
		result = atomic_exchange(&end->kept_error, 0);
	return result == -ECONNRESET && end->ends_at == end->tcp_received + 1 ? 0 : result;
}

static ssize_t from_kernel(struct reception *reception)
{
	struct transfer *transfer = &reception->transfer;
	bool is_whole = false;
	if (!transfer_enter_kernel(transfer, WAY_KERNEL))
		return STEP_AGAIN;
	ssize_t count = transfer_by_kernel(transfer, would_wait(transfer), &is_whole);
	transfer_leave_kernel(transfer);
	reception->has_more = is_whole && wants_all(transfer);
	return count > 0 || transfer->done ? count : as_tcp_would_end(transfer->end, count);
}

static void reset(struct session *session, enum holdup why)
{
	struct section section;
	section_enter(&section);
	session_reset(session, why);
	section_leave(&section);
}

static void examine(struct session *session)
{
	struct section section;
	section_enter(&section);
	session_examine(session);
	section_leave(&section);
}

static ssize_t count_tcp_bytes(struct session *session, ssize_t count)
{
	struct recallable *in = &session->rings.in;
	uint64_t received = atomic_fetch_add(&in->control->tcp_read, (size_t)count) + (size_t)count;
	if (session_has_stray_bytes(session, session->end->tcp_received)) {
		reset(session, BAR_BYPASSED);
		return STEP_AGAIN;
	}
	/* The sender may be at the gate. Paired with its alarm_set. */
	if (received + 1 == in->control->opened_at && (in->control->room_alarm & ALARM_FOR_ANY_NEWS))
		alarm_ring(&in->control->room_alarm, in->bell_fd);
	return count;
}

/* After consent the kernel is asked without waiting, since the next byte may come by the ring. */
static ssize_t from_tcp_before_ring(struct reception *reception, struct session *session)
{
	struct transfer *transfer = &reception->transfer;
	struct iov_cursor before = transfer->cursor;
	bool is_whole, peeks = transfer->flags & MSG_PEEK;
	if (!transfer_enter_kernel(transfer, WAY_SESSION))
		return STEP_AGAIN;
	ssize_t count = transfer_by_kernel(transfer, false, &is_whole);
	transfer_leave_kernel(transfer);
	if (count > 0 && peeks && transfer->cursor.left > 0 && recallable_has_record(&session->rings.in)) {
		session_leave(session); /* a peek cannot pass from the one to the other */
		count = STEP_AGAIN;
	} else if (count > 0 && !peeks) {
		count = count_tcp_bytes(session, count);
	}
	if (count > 0) {
		reception->has_more = true;
		return count;
	}
	transfer->cursor = before;
	if (count == STEP_AGAIN || (count == -EAGAIN && (session_has_arrived(session) || session_is_troubled(session))))
		return STEP_AGAIN;
	if (count == -EAGAIN)
		return would_wait(transfer) ? transfer_await_ring(transfer, NULL) : count;
	if (count != 0 && count != -ECONNRESET && count != -ETIMEDOUT)
		return count;
	/* The ring may have opened since we looked, and its bytes come before any end. */
	if (count)
		end_keep_error(transfer->end, (int)count);
	examine(session);
	if (!session_has_arrived(session))
		session_leave(session);
	return STEP_AGAIN;
}

static ssize_t from_ring(struct reception *reception, struct session *session)
{
	struct transfer *transfer = &reception->transfer;
	bool was_orphaned = session->is_orphaned;
	ssize_t count =
		session->is_recalled ? -EPIPE : recallable_read(&session->rings.in, &transfer->cursor, transfer->flags);
	if (likely(count > 0)) {
		if (!(transfer->flags & MSG_PEEK))
			atomic_fetch_add_explicit(&transfer->end->ring_received, (size_t)count, memory_order_relaxed);
		reception->has_more = wants_all(transfer) || session_is_troubled(session);
		return count;
	}
	if (count == -EPROTO)
		reset(session, BAR_DAMAGED);
	else if (count == -EPIPE || was_orphaned)
		session_leave(session);
	else if (session->is_suspect)
		examine(session);
	else
		return would_wait(transfer) ? transfer_await_ring(transfer, is_ready) : -EAGAIN;
	return STEP_AGAIN;
}

static ssize_t step(struct reception *reception)
{
	struct transfer *transfer = &reception->transfer;
	if (transfer->end->receiving == WAY_KERNEL)
		return from_kernel(reception);
	struct session *session = transfer_session(transfer);
	if (unlikely(!session))
		return STEP_AGAIN;
	if (likely(session_has_arrived(session)))
		return from_ring(reception, session);
	/* An orphan's ring may hold bytes that follow some still in the socket. */
	if (session->is_recalled || (recallable_word(&session->rings.in) & WORD_CLOSED)) {
		session_leave(session);
		return STEP_AGAIN;
	}
	ssize_t count = from_tcp_before_ring(reception, session);
	if (count == STEP_AGAIN && session->is_orphaned && !session_has_arrived(session))
		session_leave(session);
	return count;
}

static HOT ssize_t receive(struct reception *reception)
{
	struct transfer *transfer = &reception->transfer;
	struct tcp_end *end = transfer->end;
	const struct iov_cursor start = transfer->cursor;
	ssize_t count;
	bool is_first = true;
	do {
		if (!is_first && (count = transfer_check_descriptor(transfer)) != 0)
			break;
		if ((is_first || transfer->done) &&
		    unlikely(end->receiving != WAY_SESSION || end->sending != WAY_SESSION))
			end_advance(end, transfer->fd);
		is_first = false;
		if ((count = step(reception)) <= 0)
			continue;
		if (unlikely(transfer->flags & MSG_PEEK) && transfer->session && wants_all(transfer) &&
		    transfer->cursor.left > 0 && transfer_may_block(transfer)) {
			session_leave(transfer->session); /* only the kernel can wait for more behind unread bytes */
			transfer->cursor = start;
			count = STEP_AGAIN;
		} else {
			transfer_advance(transfer, (size_t)count);
		}
	} while (count == STEP_AGAIN ||
	         (count > 0 && reception->has_more && transfer->cursor.left > 0 && !(transfer->flags & MSG_PEEK)));
	return transfer_result(transfer, count);
}

/* With no room, recv still waits for a byte, and then takes none. Whatever ends that wait, even a reset, gives 0, so
 * the wait is left to the kernel. */
static ssize_t receive_nothing(struct reception *reception)
{
	struct transfer *transfer = &reception->transfer;
	int flags = transfer->flags;
	char byte;
	struct msghdr peek = { .msg_iov = &(struct iovec){ &byte, 1 }, .msg_iovlen = 1 };
	transfer_describe(transfer, &peek, flags | MSG_PEEK | MSG_DONTWAIT);
	ssize_t count = receive(reception);
	transfer->message = NULL;
	if (count != -EAGAIN || (flags & MSG_DONTWAIT) || socket_is_nonblocking(transfer->fd))
		return count > 0 ? 0 : count;
	tracked_bar(&transfer->end->tracked, BAR_UNUSUAL_CALL);
	return NOT_OURS;
}

/* A short cut for one record. 0 means that nothing was done. */
static ssize_t receive_quickly(struct tracked *tracked, int fd, void *buffer, size_t size, int flags)
{
	struct session *session = buffer && size && !(flags & ~MSG_DONTWAIT) ? session_hold_settled(tracked, fd) : NULL;
	if (!session)
		return 0;
	struct iov_cursor cursor = iov_of_buffer(buffer, size);

	ssize_t count = session_is_troubled(session) ? 0 : recallable_read_one(&session->rings.in, &cursor);
	if (count > 0) {
		atomic_fetch_add_explicit(&session->end->ring_received, (size_t)count, memory_order_relaxed);
		end_count_message(session->end, FLOW_RECEIVED, (size_t)count);
	}
	session_release(session);
	return count;
}

HOT HAS_UNWIND ssize_t shunt_plain_receive(int fd, struct msghdr *message, int flags, bool as_file)
{
	struct reception reception = { .transfer = { .end = end_hold(fd), .fd = fd } };
	struct transfer *transfer = &reception.transfer;
	struct unwind unwind;
	ssize_t result = NOT_OURS;
	if (!transfer->end)
		return result;
	unwind_begin(&unwind, transfer_finish, transfer);
	pthread_testcancel();
	if (likely(message && !(flags & (MSG_OOB | MSG_ERRQUEUE)) && transfer_describe(transfer, message, flags))) {
		/* Only an option that bars the socket makes the kernel give control messages. */
		bool may_have_control =
			transfer->end->tracked.bar && !transfer->end->session && message->msg_controllen;
		if (likely(transfer->cursor.left > 0))
			result = receive(&reception);
		else if (!as_file && !may_have_control)
			result = receive_nothing(&reception);
		if (result >= 0 && !may_have_control) {
			message->msg_namelen = message->msg_name ? 0 : message->msg_namelen;
			message->msg_controllen = 0;
			message->msg_flags = flags & MSG_CMSG_CLOEXEC;
		}
	}
	unwind_end(&unwind);
	return result;
}

HOT ssize_t shunt_plain_receive_buffer(int fd, void *buffer, size_t size, int flags, bool as_file)
{
	struct tracked *tracked = tracked_peek(fd);
	ssize_t count = tracked ? receive_quickly(tracked, fd, buffer, size, flags) : NOT_OURS;
	if (count)
		return count;
	struct msghdr message = { .msg_iov = &(struct iovec){ buffer, size }, .msg_iovlen = 1 };
	return shunt_plain_receive(fd, &message, flags, as_file);
}
