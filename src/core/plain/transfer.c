#include "core/plain/transfer.h"

#include <sys/ioctl.h>

#include "core/plain/process/sandbox.h"
#include "core/plain/tcp.h"

enum { PIECES = 64 };

ALWAYS_INLINE bool transfer_describe(struct transfer *transfer, const struct msghdr *message, int flags)
{
	const struct iovec *vector = message->msg_iov;
	transfer->message = (struct msghdr *)message;
	transfer->flags = flags;
	transfer->since = interruption_begin();
	if (message->msg_iovlen > IOV_MAX || !vector)
		return false;
	if (likely(message->msg_iovlen == 1))
		transfer->cursor = iov_of_buffer(vector->iov_base, vector->iov_len);
	else if (!iov_of_vector(&transfer->cursor, vector, message->msg_iovlen))
		return false;
	if (iov_lacks_buffer(vector, message->msg_iovlen) && (transfer->is_sending || !(flags & MSG_TRUNC))) {
		/* So that the kernel says EFAULT. */
		if (transfer->is_sending)
			end_disable_for_send(transfer->end, transfer->fd, DISABLED_UNUSUAL_CALL);
		else
			end_disable(transfer->end, transfer->fd, DISABLED_UNUSUAL_CALL);
		return false;
	}
	return true;
}

/* Here and below a field is cleared first: a handler that jumps out in between must not cause its reference or count to
 * be released twice. */
void transfer_leave_kernel(struct transfer *transfer)
{
	_Atomic uint32_t *count = transfer->counted_in;
	transfer->counted_in = NULL;
	atomic_signal_fence(memory_order_seq_cst);
	if (count)
		--*count;
}

HOT void transfer_finish(void *argument)
{
	struct transfer *transfer = argument;
	transfer_leave_kernel(transfer);
	if (transfer->is_waiting)
		end_stop_waiting(transfer->end);
	session_release(transfer->session);
	end_release(transfer->end);
}

int transfer_check_descriptor(struct transfer *transfer)
{
	struct tcp_end *end = transfer->end;
	if (likely(!end->closed_by) || tracked_peek(transfer->fd) == &end->tracked)
		return 0;
	section_pass(); /* waits for the closing thread to set blocked_fd */
	/* Our own signal handler has closed it, and the kernel looks a restarted call's descriptor up again. */
	bool is_restarted = end->closed_by == thread_id();
	transfer->fd = transfer->is_waiting && !is_restarted ? end->blocked_fd : -1;
	return transfer->fd < 0 ? -EBADF : 0;
}

static void drop_session(struct transfer *transfer)
{
	struct session *session = transfer->session;
	transfer->session = NULL;
	atomic_signal_fence(memory_order_seq_cst);
	session_release(session);
}

struct session *transfer_session(struct transfer *transfer)
{
	struct tcp_end *end = transfer->end;
	if (!transfer->session || unlikely(transfer->session != end->session)) {
		drop_session(transfer);
		transfer->session = session_hold(end);
	}
	struct session *session = transfer->session;
	if (likely(session &&
	           ((transfer->is_sending ? session->is_open : session->has_consented) || session->needs_sync)))
		return session;
	section_pass();
	return NULL;
}

ALWAYS_INLINE bool transfer_enter_kernel(struct transfer *transfer)
{
	struct tcp_end *end = transfer->end;
	_Atomic uint32_t *count = transfer->is_sending ? &end->senders : &end->readers;
	drop_session(transfer); /* or a long sleep would keep its memory */
	++*count;
	transfer->counted_in = count;
	if ((transfer->is_sending ? end->sending : end->receiving) == ROUTE_TCP)
		return true;
	transfer_leave_kernel(transfer);
	return false;
}

bool transfer_enter_kernel_to_sleep(struct transfer *transfer)
{
	struct tcp_end *end = transfer->end;
	/* Paired with consent, which looks at the count after its session has begun. */
	++end->readers;
	transfer->counted_in = &end->readers;
	bool is_present = end->session == transfer->session;
	drop_session(transfer);
	if (!is_present)
		transfer_leave_kernel(transfer);
	return is_present;
}

static enum flow flow_of(const struct transfer *transfer)
{
	return transfer->is_sending ? FLOW_SENT : FLOW_RECEIVED;
}

ALWAYS_INLINE void transfer_advance(struct transfer *transfer, size_t bytes)
{
	struct tcp_end *end = transfer->end;
	if (transfer->done == 0 && !(transfer->flags & MSG_PEEK))
		end_count_message(end, flow_of(transfer), bytes);
	else if (transfer->done && stats_slot_is_open(&end->stats_slot))
		stats_add(&stats_slot_flow(&end->stats_slot, flow_of(transfer))->bytes, bytes);
	/* A handler that ran before the first byte only restarted the call, and must not end it now. */
	if (unlikely(transfer->is_waiting) && transfer->done == 0)
		transfer->since.all = interruption_begin().all;
	transfer->done += bytes;
}

void transfer_pass_over(struct transfer *transfer)
{
	if (transfer->is_waiting && !transfer->has_passed_over) /* as in transfer_advance */
		transfer->since.all = interruption_begin().all;
	transfer->has_passed_over = true;
}

bool transfer_may_block(struct transfer *transfer)
{
	if (transfer->knows_modes)
		return transfer->may_block;
	const struct session_shared *shared = transfer->session ? transfer->session->shared : NULL;
	transfer->knows_modes = true;
	transfer->may_block = !(transfer->flags & MSG_DONTWAIT) &&
	                      !(shared ? shared->is_nonblocking : socket_is_nonblocking(transfer->fd));
	if (transfer->may_block && shared)
		transfer->deadline =
			deadline_after(transfer->is_sending ? shared->send_timeout : shared->receive_timeout);
	else if (transfer->may_block)
		transfer->deadline =
			deadline_after(socket_timeout(transfer->fd, transfer->is_sending ? SO_SNDTIMEO : SO_RCVTIMEO));
	return transfer->may_block;
}

void transfer_begin_waiting(struct transfer *transfer)
{
	if (!transfer->is_waiting)
		transfer->end->waiting++;
	transfer->is_waiting = true;
}

bool transfer_restarts(const struct transfer *transfer)
{
	return transfer->done == 0 && !transfer->has_passed_over && transfer->deadline == NEVER;
}

/* A call that has waited outside the kernel must not go to sleep after a handler that would have ended that wait. */
static ALWAYS_INLINE ssize_t call_kernel(struct transfer *transfer, long b, long c)
{
	const long number = transfer->number, flags = transfer->flags;
	return transfer->is_waiting && transfer->may_block
	               ? sys_call_interruptible(transfer->since, transfer_restarts(transfer), number, transfer->fd, b,
	                                        c, flags, 0, 0)
	               : sys_call_cancellable(number, transfer->fd, b, c, flags, 0, 0);
}

static OUT_OF_LINE ssize_t call_as_batch(struct transfer *transfer)
{
	struct mmsghdr one = { .msg_hdr = *transfer->message };
	ssize_t count = call_kernel(transfer, (long)&one, 1);
	*transfer->message = one.msg_hdr;
	transfer->has_control = count >= 0;
	return count < 0 ? count : (ssize_t)one.msg_len;
}

static ssize_t call_as_given(struct transfer *transfer)
{
	const struct msghdr *message = transfer->message;
	const long number = transfer->number, flags = transfer->flags;
	bool is_message = number == SYS_sendmsg || number == SYS_recvmsg;
	long b = (long)message->msg_iov->iov_base, c = (long)message->msg_iov->iov_len;
	if (is_message) {
		b = (long)message;
		c = flags;
	} else if (number == SYS_writev || number == SYS_readv) {
		b = (long)message->msg_iov;
		c = (long)message->msg_iovlen;
	} else if (unlikely(number == SYS_recvmmsg)) {
		return call_as_batch(transfer);
	}
	ssize_t count = call_kernel(transfer, b, c);
	transfer->has_control = is_message && count >= 0;
	return count;
}

static ssize_t call_for_part(struct transfer *transfer, size_t *bytes, int flags)
{
	struct iovec pieces[PIECES];
	struct msghdr *whole = transfer->message;
	struct msghdr part = { .msg_iov = pieces,
		               .msg_iovlen = iov_describe(&transfer->cursor, pieces, PIECES, bytes) };
	long number = transfer->is_sending ? SYS_sendmsg : SYS_recvmsg;
	bool wants_control = !transfer->is_sending && !transfer->has_control && whole->msg_controllen;
	if (wants_control) {
		part.msg_control = whole->msg_control;
		part.msg_controllen = whole->msg_controllen;
	}
	/* A call that has moved bytes raises no SIGPIPE. */
	if (transfer->is_sending && transfer->done)
		flags |= MSG_NOSIGNAL;
	ssize_t count = flags & MSG_DONTWAIT ? sys_size(number, transfer->fd, &part, flags)
	                                     : sys_call_cancellable(number, transfer->fd, (long)&part, flags, 0, 0, 0);
	if (wants_control && count >= 0) {
		whole->msg_controllen = part.msg_controllen;
		whole->msg_flags = part.msg_flags;
		transfer->has_control = true;
	}
	return count;
}

/* Any handler ends this wait, as it ends a socket call that has a time-out or has moved bytes. */
static int await_socket(struct transfer *transfer)
{
	struct pollfd one = { .fd = transfer->fd, .events = transfer->is_sending ? POLLOUT : POLLIN };
	struct timespec left;
	uint32_t me = thread_id();
	/* TCP lets other writers in while one waits for room, and this one may be cancelled here. */
	atomic_compare_exchange_strong(&transfer->end->mid_write, &me, 0);
	int result = sys_wait_since(transfer->since, false, SYS_ppoll, &one, 1,
	                            timespec_or_null(time_until(transfer->deadline), &left));
	return result > 0 ? STEP_AGAIN : result == 0 ? -EAGAIN : result;
}

static bool goes_in_pieces(struct transfer *transfer)
{
	return unlikely(transfer->cursor.left > KERNEL_PIECE) && !transfer->end->tracked.disabled &&
	       (transfer->is_sending || (transfer->flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL) &&
	       sandbox_allows_sessions() && transfer_may_block(transfer);
}

/* Whether the call has moved bytes or started its time-out, so that it must not block in the kernel. The kernel would
 * give it a whole new time-out, or restart it after a handler. Only the kernel can wait for more behind bytes that stay
 * unread, so a peek with MSG_WAITALL has to accept the new time-out. */
static bool is_under_way(const struct transfer *transfer)
{
	return transfer->done > 0 || (transfer->knows_modes && transfer->may_block && transfer->deadline != NEVER &&
	                              (transfer->flags & (MSG_WAITALL | MSG_PEEK)) != (MSG_WAITALL | MSG_PEEK));
}

/* A call that has moved bytes leaves the socket's error for the next. Once taken, it is lost to poll and epoll. */
static bool would_take_error(const struct transfer *transfer)
{
	const unsigned reset = POLLERR | POLLHUP;
	int unread = 0;
	if (!transfer->done || (sys_poll_now(transfer->fd, 0) & reset) != reset)
		return false;
	if (!transfer->is_sending)
		sys(SYS_ioctl, transfer->fd, FIONREAD, &unread);
	return unread == 0;
}

HOT ssize_t transfer_by_kernel(struct transfer *transfer, bool waits, bool *is_whole)
{
	struct tcp_end *end = transfer->end;
	size_t asked = transfer->cursor.left;
	bool in_pieces = waits && goes_in_pieces(transfer), blocks = waits && !is_under_way(transfer);
	ssize_t count;
	*is_whole = false;
	if (would_take_error(transfer))
		return -EPIPE;
	if (in_pieces || (waits && !blocks))
		transfer_begin_waiting(transfer);
	if (blocks && !in_pieces) {
		count = call_as_given(transfer);
	} else {
		asked = blocks ? KERNEL_PIECE : asked;
		count = call_for_part(transfer, &asked, transfer->flags | (blocks ? 0 : MSG_DONTWAIT));
		if (count == -EAGAIN && waits && !blocks && transfer_may_block(transfer))
			return await_socket(transfer);
		/* A short count does not end a call that we made non-blocking. */
		asked = blocks || count <= 0 ? asked : (size_t)count;
	}
	*is_whole = count > 0 && (size_t)count == asked;
	if (count > 0 && !(transfer->flags & MSG_PEEK))
		*(transfer->is_sending ? &end->tcp_sent : &end->tcp_received) += (size_t)count;
	if (count > 0) {
		iov_skip(&transfer->cursor, (size_t)count);
		end_count_call(end, (size_t)count);
	}
	return count;
}

ALWAYS_INLINE ssize_t transfer_result(struct transfer *transfer, ssize_t last)
{
	if (likely(transfer->done > 0)) {
		if (unlikely(last == -ECONNRESET || last == -ETIMEDOUT))
			end_keep_error(transfer->end, (int)last);
		return (ssize_t)transfer->done;
	}
	if (last != -ENOTSOCK)
		return last;
	tracked_forget(transfer->fd);
	return NOT_OURS;
}

void shunt_plain_keep_error(int fd, int error)
{
	struct tcp_end *end = error == -ECONNRESET || error == -ETIMEDOUT ? end_hold(fd) : NULL;
	if (end) {
		end_keep_error(end, error);
		end_release(end);
	}
}
