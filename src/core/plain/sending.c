/* Sending, from the caller's buffers or from a file: by the ring while it is open, and otherwise by the kernel. */
#include <unistd.h>

#include "base/pages.h"
#include "core/plain/session/pace.h"
#include "core/plain/transfer.h"

enum {
	PLAIN_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE | MSG_EOR | MSG_CONFIRM | MSG_DONTROUTE | MSG_WAITALL |
	              MSG_BATCH,
	/* About 100 ms. A writer that stays so long is stopped, or has jumped out of its call. */
	WRITER_TIMEOUT_ROUNDS = 1500,
	FILE_COUNT_MAX = 0x7ffff000,
	/* TCP's send buffer at its default largest. Up to this much, a write is neither interrupted nor split by
	   another's. */
	UNBROKEN_MAX = 4 * MIB,
	/* What TCP takes of a write before the reset comes that answers its first segment. */
	LAST_WRITE_MAX = 64 * KIB,
};

/* One call of send, or of sendfile. */
struct dispatch {
	struct transfer transfer;
	int file; /* sendfile's source, or -1 */
	off_t *offset;
	bool has_more; /* the step stopped for no reason that ends the call */
	bool is_mid_write;
};

static ssize_t file_by_kernel(struct dispatch *dispatch)
{
	struct transfer *transfer = &dispatch->transfer;
	struct tcp_end *end = transfer->end;
	size_t asked = end->tracked.disabled ? transfer->cursor.left : min_size(transfer->cursor.left, KERNEL_PIECE);
	ssize_t count = sys_size(SYS_sendfile, transfer->fd, dispatch->file, dispatch->offset, asked);
	if (count > 0) {
		end->tcp_sent += (size_t)count;
		transfer->cursor.left -= (size_t)count;
		end_count_call(end, (size_t)count);
	}
	dispatch->has_more = (size_t)count == asked;
	return count;
}

/* Reads the file, but leaves its offset alone: the bytes may not be accepted. */
static ssize_t read_file(const struct dispatch *dispatch, char *room, size_t size)
{
	off_t at = dispatch->offset ? *dispatch->offset : sys_size(SYS_lseek, dispatch->file, 0, SEEK_CUR);
	return at < 0 ? -ESPIPE : sys_size(SYS_pread64, dispatch->file, room, size, at);
}

/* A sendfile that has nothing to send never reaches the socket. */
static bool is_at_end_of_file(const struct dispatch *dispatch)
{
	char byte;
	return dispatch->file >= 0 && read_file(dispatch, &byte, 1) == 0;
}

static void pass_file_bytes(struct dispatch *dispatch, size_t size)
{
	dispatch->transfer.cursor.left -= size;
	if (dispatch->offset)
		*dispatch->offset += (off_t)size;
	else
		sys(SYS_lseek, dispatch->file, size, SEEK_CUR);
}

/* TCP splits a write only when its buffer is full. So if leaving has split another thread's write, wait for that thread
 * to finish it. */
static void let_others_finish(struct tcp_end *end)
{
	uint32_t other;
	for (unsigned round = 0; (other = end->mid_write) && other != thread_id(); round++)
		if (round < WRITER_TIMEOUT_ROUNDS)
			spin_back_off(round);
		else
			end->mid_write = 0;
}

static void end_mid_write(struct dispatch *dispatch)
{
	uint32_t me = thread_id();
	if (dispatch->is_mid_write)
		atomic_compare_exchange_strong(&dispatch->transfer.end->mid_write, &me, 0);
	dispatch->is_mid_write = false;
}

/* A peer that has ended cleanly takes one more write, and only then resets. Returns that write's count, which is 0
 * at a file's end, or NOT_OURS if it is not accepted. */
static OUT_OF_LINE ssize_t send_to_dead_peer(struct dispatch *dispatch)
{
	struct transfer *transfer = &dispatch->transfer;
	size_t most = min_size(transfer->cursor.left, LAST_WRITE_MAX);
	char *bytes = dispatch->file < 0 ? NULL : scratch_take(most);
	ssize_t count = bytes ? read_file(dispatch, bytes, most) : dispatch->file < 0 ? (ssize_t)most : -ENOMEM;
	scratch_give(bytes);
	struct session *session = count > 0 ? session_hold(transfer->end) : NULL;
	bool is_taken = session && session_takes_last_write(session, transfer->fd);
	session_release(session);
	if (!is_taken && count != 0)
		return NOT_OURS;
	if (dispatch->file >= 0)
		pass_file_bytes(dispatch, (size_t)count);
	dispatch->has_more = false;
	return count;
}

static ssize_t call_kernel(struct dispatch *dispatch)
{
	struct transfer *transfer = &dispatch->transfer;
	if (!transfer_enter_kernel(transfer))
		return STEP_AGAIN;
	ssize_t count = dispatch->file >= 0 ? file_by_kernel(dispatch)
	                                    : transfer_by_kernel(transfer, true, &dispatch->has_more);
	transfer_leave_kernel(transfer);
	end_mid_write(dispatch);
	return count;
}

/* Fails as the kernel does for a socket that can send no more. */
static int broken_pipe(int flags)
{
	if (!(flags & MSG_NOSIGNAL))
		sys(SYS_tgkill, process_id(), thread_id(), SIGPIPE);
	return -EPIPE;
}

/* While there is a session, the kernel's refusal may be that of a reset which is to be hidden. */
static OUT_OF_LINE ssize_t by_kernel_in_session(struct dispatch *dispatch)
{
	struct transfer *transfer = &dispatch->transfer;
	const int flags = transfer->flags;
	/* Asked first, since the kernel's sendfile would raise SIGPIPE, and any send would take the socket's error. */
	bool is_dead = sys_poll_now(transfer->fd, 0) & EVENTS_OF_RESET;
	ssize_t count = is_dead ? send_to_dead_peer(dispatch) : NOT_OURS;
	if (count != NOT_OURS)
		return count;
	if (is_dead && transfer->end->hides_reset) {
		count = -EPIPE;
	} else {
		transfer->flags |= MSG_NOSIGNAL;
		transfer->number = SYS_sendmsg;
		count = call_kernel(dispatch);
		transfer->flags = flags;
	}
	if (count != -EPIPE && count != -ECONNRESET)
		return count;
	ssize_t taken = is_dead ? NOT_OURS : send_to_dead_peer(dispatch);
	if (taken != NOT_OURS)
		return taken;
	if (count == -ECONNRESET && !transfer->end->hides_reset)
		return count;
	return !transfer->done && (dispatch->file < 0 || transfer->end->hides_reset) ? broken_pipe(flags) : -EPIPE;
}

static ssize_t by_kernel(struct dispatch *dispatch)
{
	struct transfer *transfer = &dispatch->transfer;
	struct tcp_end *end = transfer->end;
	/* The kernel goes on giving EPIPE, and raises SIGPIPE with it. */
	int error = unlikely(*end_error(end)) && !transfer->done && !is_at_end_of_file(dispatch)
	                    ? end_take_error(end, false)
	                    : 0;
	if (error && error != -EPIPE)
		return error;
	let_others_finish(end);
	if (unlikely(end->session))
		return by_kernel_in_session(dispatch);
	ssize_t count = call_kernel(dispatch);
	return unlikely(count == -ECONNRESET) && end->hides_reset ? STEP_AGAIN : count;
}

static bool try_to_become_writer(struct session *session, uint32_t *writer)
{
	*writer = 0;
	/* Acquire, paired with the release in stop_writing: we go on from the last writer's head. */
	return atomic_compare_exchange_strong_explicit(&session->writer, writer, thread_id(), memory_order_acquire,
	                                               memory_order_relaxed);
}

/* False if the ring is to be given up, as it is by a signal handler that has interrupted the writer. */
static bool become_writer(struct session *session)
{
	uint32_t writer;
	for (unsigned round = 0; !try_to_become_writer(session, &writer); round++) {
		if (writer == thread_id() || round > WRITER_TIMEOUT_ROUNDS || session_is_ending(session))
			return false;
		spin_back_off(round);
	}
	return true;
}

static void stop_writing(struct session *session)
{
	atomic_store_explicit(&session->writer, 0, memory_order_release); /* paired with try_to_become_writer */
}

/* False if the ring is sealed. */
static ALWAYS_INLINE bool commit(struct session *session, size_t size)
{
	enum commit result = plain_ring_commit(&session->rings.out, size);
	if (unlikely(result == COMMIT_REFUSED))
		return false;
	if (unlikely(result == COMMIT_MUST_WAKE))
		session_wake_reader(session);
	stats_add(&session->end->ring_sent, size);
	stats_add(&session->writes, 1);
	return true;
}

/* Writes one record to the ring. Returns its size, 0 at a file's end, -EPIPE if the session must be left, or -EIO if
 * the file cannot be read with pread. */
static ssize_t write_record(struct dispatch *dispatch, struct session *session)
{
	struct plain_ring *out = &session->rings.out;
	struct iov_cursor cursor = dispatch->transfer.cursor;
	size_t size = cursor.left;
	char *room = plain_ring_reserve(out, &size);
	if (unlikely(!room)) {
		transfer_begin_waiting(&dispatch->transfer);
		if (!pace_await_room(session) || !(room = plain_ring_reserve(out, &size)))
			return -EPIPE;
	}
	if (unlikely(size < cursor.left) && !dispatch->is_mid_write) {
		dispatch->is_mid_write = true;
		dispatch->transfer.end->mid_write = thread_id();
	}
	if (likely(dispatch->file < 0)) {
		gather_into_ring(&out->copying, &cursor, room, size);
	} else {
		ssize_t got = read_file(dispatch, room, size);
		if (got <= 0)
			return got < 0 ? -EIO : 0;
		size = (size_t)got;
	}
	if (unlikely(!commit(session, size)))
		return -EPIPE;
	if (likely(dispatch->file < 0))
		dispatch->transfer.cursor = cursor;
	else
		pass_file_bytes(dispatch, size);
	return (ssize_t)size;
}

static ssize_t by_ring(struct dispatch *dispatch, struct session *session)
{
	struct transfer *transfer = &dispatch->transfer;
	size_t total = 0;
	ssize_t count = -EPIPE;
	/* By now a blocking send on TCP would have slept, and a handler would have ended it. */
	if (unlikely(transfer->done >= UNBROKEN_MAX) && interruption_came(transfer->since, false) &&
	    transfer_may_block(transfer))
		return -EINTR;
	if (likely(!session->needs_sync && become_writer(session))) {
		while (transfer->cursor.left > 0 && total < UNBROKEN_MAX &&
		       (count = write_record(dispatch, session)) > 0)
			total += (size_t)count;
		stop_writing(session);
	}
	dispatch->has_more = count != 0;
	if (likely(count >= 0))
		return (ssize_t)total;
	if (!total && !transfer->done) /* so there is nothing to keep whole */
		end_mid_write(dispatch);
	if (count == -EIO) {
		end_disable_serving(transfer->end, transfer->fd, DISABLED_SPLICE);
	} else {
		if (!session_is_ending(session))
			end_note_fallback(transfer->end, FALLBACK_UNREAD);
		session_leave(session, SESSIONS_FD);
	}
	return total ? (ssize_t)total : STEP_AGAIN;
}

static ssize_t step(struct dispatch *dispatch)
{
	if (dispatch->transfer.end->sending == ROUTE_TCP)
		return by_kernel(dispatch);
	struct session *session = transfer_session(&dispatch->transfer);
	return likely(session) ? by_ring(dispatch, session) : STEP_AGAIN;
}

/* A step towards the ring comes before the bytes, since that is when the reader is likeliest to have read the last
 * ones. */
static HOT ssize_t dispatch_all(struct dispatch *dispatch)
{
	struct transfer *transfer = &dispatch->transfer;
	struct tcp_end *end = transfer->end;
	ssize_t count = 0;
	do {
		const struct session *session = end->session; /* not held: pooled memory is always a session */
		if (count != STEP_AGAIN && !likely(session && session->is_fast))
			end_advance(end, transfer->fd, true);
		if ((count = step(dispatch)) > 0)
			transfer_advance(transfer, (size_t)count);
	} while ((count == STEP_AGAIN || (count > 0 && dispatch->has_more && transfer->cursor.left > 0)) &&
	         (count = transfer_check_descriptor(transfer)) == 0);
	end_mid_write(dispatch);
	return transfer_result(transfer, count);
}

/* The fast path, for one record. 0 means that nothing was done. */
static ssize_t send_fast(struct tracked *tracked, int fd, const void *buffer, size_t size, int flags)
{
	struct session *session = buffer && size && !(flags & ~PLAIN_FLAGS) ? session_hold_fast(tracked, fd) : NULL;
	uint32_t writer;
	if (!session)
		return 0;
	struct plain_ring *out = &session->rings.out;
	size_t fits = size;
	bool is_sent = false;
	if (try_to_become_writer(session, &writer)) {
		char *room = plain_ring_reserve(out, &fits);
		if (likely(room && fits == size)) {
			copy_into_ring(&out->copying, room, buffer, size);
			is_sent = commit(session, size);
		}
		if (is_sent)
			end_count_message(session->end, FLOW_SENT, size);
		stop_writing(session);
	}
	session_release(session);
	return is_sent ? (ssize_t)size : 0;
}

/* Whether the socket answers as one that has had a FIN. The kernel would refuse even an empty send, because of the
 * reset that is being hidden. */
static bool emulates_fin(struct tcp_end *end, int fd)
{
	return end->session && (sys_poll_now(fd, 0) & POLLHUP) && !(end_correct_events(end, fd, 0, POLLHUP) & POLLHUP);
}

/* An empty send takes the socket's error as any other does, but an empty writev never reaches the socket. The kernel
 * gives EPIPE by itself, unless it still has a reset that is being hidden. */
static ssize_t send_nothing(const struct transfer *transfer)
{
	struct tcp_end *end = transfer->end;
	if (transfer->number == SYS_writev)
		return NOT_OURS;
	if (emulates_fin(end, transfer->fd))
		return 0;
	int error = end_take_error(end, false);
	if (error && error != -EPIPE)
		return error;
	return end->hides_reset && end->session ? broken_pipe(transfer->flags) : NOT_OURS;
}

static HOT HAS_UNWIND ssize_t send_by(int number, int fd, const struct msghdr *message, int flags)
{
	struct dispatch dispatch = {
		.transfer = { .end = end_hold(fd), .fd = fd, .number = number, .is_sending = true }, .file = -1
	};
	struct transfer *transfer = &dispatch.transfer;
	struct unwind unwind;
	ssize_t result = NOT_OURS;
	if (!transfer->end)
		return result;
	unwind_begin(&unwind, transfer_finish, transfer);
	pthread_testcancel();
	if (unlikely((flags & ~PLAIN_FLAGS) || (message && message->msg_controllen)))
		end_disable_for_send(transfer->end, fd, DISABLED_UNUSUAL_CALL);
	else if (likely(message && transfer_describe(transfer, message, flags) && transfer->cursor.left > 0))
		result = dispatch_all(&dispatch);
	else if (message && transfer->cursor.left == 0 && message->msg_iovlen <= IOV_MAX)
		result = send_nothing(transfer);
	unwind_end(&unwind);
	return result;
}

HOT ssize_t shunt_plain_send(int fd, const struct msghdr *message, int flags, bool as_file)
{
	return send_by(as_file && !flags ? SYS_writev : SYS_sendmsg, fd, message, flags);
}

HOT ssize_t shunt_plain_send_buffer(int fd, const void *buffer, size_t size, int flags, bool as_file)
{
	struct tracked *tracked = tracked_peek(fd);
	ssize_t count = tracked ? send_fast(tracked, fd, buffer, size, flags) : NOT_OURS;
	if (count)
		return count;
	const struct msghdr message = { .msg_iov = &(struct iovec){ (void *)buffer, size }, .msg_iovlen = 1 };
	return send_by(as_file ? SYS_write : SYS_sendto, fd, &message, flags);
}

HAS_UNWIND ssize_t shunt_plain_send_file(int fd, int file, off_t *offset, size_t count)
{
	shunt_plain_disable(file, DISABLED_SPLICE);
	if (count == 0 || count > SSIZE_MAX || file < 0)
		return NOT_OURS;
	struct dispatch dispatch = { .transfer = { .end = end_hold(fd),
		                                   .fd = fd,
		                                   .since = interruption_begin(),
		                                   .is_sending = true,
		                                   .cursor.left = min_size(count, FILE_COUNT_MAX) },
		                     .file = file,
		                     .offset = offset };
	struct unwind unwind;
	if (!dispatch.transfer.end)
		return NOT_OURS;
	unwind_begin(&unwind, transfer_finish, &dispatch.transfer);
	ssize_t result = dispatch_all(&dispatch);
	unwind_end(&unwind);
	return result;
}
