/* Sending, from the caller's buffers or from a file: by the ring while it is open, and otherwise by the kernel. */
#include <unistd.h>

#include "core/plain/transfer.h"

enum {
	PLAIN_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE | MSG_EOR | MSG_CONFIRM | MSG_DONTROUTE | MSG_WAITALL |
	              MSG_BATCH,
	/* About 100 ms. A writer that stays so long is stopped, or has jumped out of its call. */
	WRITER_PATIENCE_ROUNDS = 1500,
	FILE_COUNT_MAX = 0x7ffff000,
};

struct dispatch {
	struct transfer transfer;
	int file; /* or -1 */
	off_t *offset;
	bool has_more; /* the step stopped for no reason that ends the call */
	bool is_mid_write;
};

static bool is_ready(struct session *session)
{
	cpu_relax(); /* each look takes the word's line from the reader */
	cpu_relax();
	return session_has_room(session) || session_is_troubled(session);
}

static ssize_t file_by_kernel(struct dispatch *dispatch)
{
	struct transfer *transfer = &dispatch->transfer;
	struct tcp_end *end = transfer->end;
	size_t asked = end->tracked.bar ? transfer->cursor.left : min_size(transfer->cursor.left, KERNEL_PIECE);
	ssize_t count = sys_size(SYS_sendfile, transfer->fd, dispatch->file, dispatch->offset, asked);
	if (count > 0) {
		end->tcp_sent += (size_t)count;
		transfer->cursor.left -= (size_t)count;
		end_count_call(end, (size_t)count);
	}
	dispatch->has_more = (size_t)count == asked;
	return count;
}

/* TCP splits a write only when its buffer is full, so one that the way back has split is finished first. */
static void let_others_finish(struct tcp_end *end)
{
	uint32_t other;
	for (unsigned round = 0; (other = end->mid_write) && other != thread_id(); round++)
		if (round < WRITER_PATIENCE_ROUNDS)
			spin_stand_back(round);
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

static ssize_t by_kernel(struct dispatch *dispatch)
{
	struct transfer *transfer = &dispatch->transfer;
	struct tcp_end *end = transfer->end;
	if (unlikely(end->kept_error) && !transfer->done) {
		int error = atomic_exchange(&end->kept_error, 0);
		return error ? error : STEP_AGAIN;
	}
	let_others_finish(end);
	if (!transfer_enter_kernel(transfer, WAY_KERNEL))
		return STEP_AGAIN;
	ssize_t count = dispatch->file >= 0 ? file_by_kernel(dispatch)
	                                    : transfer_by_kernel(transfer, true, &dispatch->has_more);
	transfer_leave_kernel(transfer);
	end_mid_write(dispatch);
	/* A peer that has ended cleanly takes one more write, and only then resets. */
	if (unlikely(count == -ECONNRESET) && end->ends_at == end->tcp_received + 1 && dispatch->file < 0) {
		dispatch->has_more = false;
		return (ssize_t)min_size(transfer->cursor.left, RECALLABLE_SIZE);
	}
	return count;
}

static void recall(struct session *session)
{
	struct section section;
	section_enter(&section);
	session_stop_writing(session);
	section_leave(&section);
}

/* False if the ring is to be given up, as it is by a signal handler that has interrupted the writer. */
static bool become_writer(struct session *session)
{
	for (unsigned round = 0;; round++) {
		uint32_t writer = 0;
		/* Acquire, paired with the release in stop_writing: we go on from the last writer's head. */
		if (likely(atomic_compare_exchange_strong_explicit(&session->writer, &writer, thread_id(),
		                                                   memory_order_acquire, memory_order_relaxed)))
			return true;
		if (writer == thread_id() || round > WRITER_PATIENCE_ROUNDS || session_is_troubled(session))
			return false;
		spin_stand_back(round);
	}
}

/* Reads into the ring, but leaves the file's place alone: the record may not count. */
static ssize_t read_file(const struct dispatch *dispatch, char *room, size_t size)
{
	off_t at = dispatch->offset ? *dispatch->offset : sys_size(SYS_lseek, dispatch->file, 0, SEEK_CUR);
	return at < 0 ? -ESPIPE : sys_size(SYS_pread64, dispatch->file, room, size, at);
}

static void pass_file_bytes(struct dispatch *dispatch, size_t size)
{
	dispatch->transfer.cursor.left -= size;
	if (dispatch->offset)
		*dispatch->offset += (off_t)size;
	else
		sys(SYS_lseek, dispatch->file, size, SEEK_CUR);
}

static bool is_recalled(const struct session *session)
{
	return (recallable_notes(&session->rings.out) & NOTE_RECALLED) || session->is_recalled || session->is_orphaned;
}

/* Whether the record will reach the reader, by the ring or by the replay. */
static bool commit(struct session *session, size_t size)
{
	uint64_t position;
	if (likely(recallable_commit(&session->rings.out, size, &position)))
		return true;
	recall(session);
	return !session->replay_failed && session->replay_end != position;
}

static void stop_writing(struct session *session, size_t written)
{
	_Atomic uint64_t *sent = &session->end->ring_sent;
	atomic_store_explicit(sent, atomic_load_explicit(sent, memory_order_relaxed) + written, memory_order_relaxed);
	atomic_store_explicit(&session->writer, 0, memory_order_release); /* paired with become_writer */
}

/* One record. Returns its size, 0 at a file's end, -EAGAIN if the ring is full, -EPIPE if it has been recalled without
 * the record, or -EIO if the file cannot be read so. */
static ssize_t write_record(struct dispatch *dispatch, struct session *session)
{
	struct recallable *out = &session->rings.out;
	struct iov_cursor cursor = dispatch->transfer.cursor;
	size_t size = cursor.left;
	if (unlikely(is_recalled(session)))
		return -EPIPE;
	char *room = session_is_past_gate(session) ? recallable_reserve(out, &size) : NULL;
	if (unlikely(!room))
		return -EAGAIN;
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

static ssize_t find_full(struct transfer *transfer, struct session *session)
{
	session->times_full++;
	if (session_is_troubled(session)) {
		recall(session);
		return STEP_AGAIN;
	}
	if (transfer_may_block(transfer))
		return transfer_await_ring(transfer, is_ready);
	if (!interests_exist(transfer->end))
		return -EAGAIN;
	/* An edge-triggered member that is not being looked at needs the bell for its edge. */
	session_ask_for_bell(session, EVENTS_OUT);
	return session_has_room(session) ? STEP_AGAIN : -EAGAIN;
}

static ssize_t by_ring(struct dispatch *dispatch, struct session *session)
{
	struct transfer *transfer = &dispatch->transfer;
	size_t total = 0;
	ssize_t count = -EPIPE;
	if (likely(become_writer(session))) {
		/* One lap at most, so that other writers get their turn. */
		while (transfer->cursor.left > 0 && total < RECALLABLE_SIZE &&
		       (count = write_record(dispatch, session)) > 0)
			total += (size_t)count;
		stop_writing(session, total);
	}
	dispatch->has_more = true;
	if (likely(total > 0 || count == 0))
		return (ssize_t)total;
	if (count == -EAGAIN) {
		end_mid_write(dispatch);
		return find_full(transfer, session);
	}
	if (count == -EIO)
		tracked_bar(&transfer->end->tracked, BAR_SPLICE);
	else
		recall(session);
	return STEP_AGAIN;
}

static ssize_t step(struct dispatch *dispatch)
{
	if (dispatch->transfer.end->sending == WAY_KERNEL)
		return by_kernel(dispatch);
	struct session *session = transfer_session(&dispatch->transfer);
	return likely(session) ? by_ring(dispatch, session) : STEP_AGAIN;
}

/* A step towards the ring comes after the bytes: a ring that opens behind a long queue is full at first, and the caller
 * may just have been told that it can write. */
static HOT ssize_t dispatch_all(struct dispatch *dispatch)
{
	struct transfer *transfer = &dispatch->transfer;
	struct tcp_end *end = transfer->end;
	ssize_t count;
	do {
		if ((count = step(dispatch)) <= 0)
			continue;
		transfer_advance(transfer, (size_t)count);
		if (unlikely(end->receiving != WAY_SESSION || end->sending != WAY_SESSION))
			end_advance(end, transfer->fd);
	} while ((count == STEP_AGAIN || (count > 0 && dispatch->has_more && transfer->cursor.left > 0)) &&
	         (count = transfer_check_descriptor(transfer)) == 0);
	end_mid_write(dispatch);
	return transfer_result(transfer, count);
}

/* A short cut for one record. 0 means that nothing was done. */
static ssize_t send_quickly(struct tracked *tracked, int fd, const void *buffer, size_t size, int flags)
{
	struct session *session = buffer && size && !(flags & ~PLAIN_FLAGS) ? session_hold_settled(tracked, fd) : NULL;
	uint32_t nobody = 0;
	if (!session)
		return 0;
	struct recallable *out = &session->rings.out;
	size_t fits = size;
	bool is_sent = false;
	/* As in become_writer. */
	if (atomic_compare_exchange_strong_explicit(&session->writer, &nobody, thread_id(), memory_order_acquire,
	                                            memory_order_relaxed)) {
		char *room = is_recalled(session) || session->is_gated ? NULL : recallable_reserve(out, &fits);
		if (likely(room && fits == size)) {
			copy_into_ring(&out->copying, room, buffer, size);
			is_sent = commit(session, size);
		}
		if (is_sent)
			end_count_message(session->end, FLOW_SENT, size);
		stop_writing(session, is_sent ? size : 0);
	}
	session_release(session);
	return is_sent ? (ssize_t)size : 0;
}

HOT HAS_UNWIND ssize_t shunt_plain_send(int fd, const struct msghdr *message, int flags)
{
	struct dispatch dispatch = { .transfer = { .end = end_hold(fd), .fd = fd, .is_sending = true }, .file = -1 };
	struct transfer *transfer = &dispatch.transfer;
	struct unwind unwind;
	ssize_t result = NOT_OURS;
	if (!transfer->end)
		return result;
	unwind_begin(&unwind, transfer_finish, transfer);
	pthread_testcancel();
	if (unlikely((flags & ~PLAIN_FLAGS) || (message && message->msg_controllen)))
		tracked_bar(&transfer->end->tracked, BAR_UNUSUAL_CALL);
	else if (likely(message && transfer_describe(transfer, message, flags) && transfer->cursor.left > 0))
		result = dispatch_all(&dispatch);
	unwind_end(&unwind);
	return result;
}

HOT ssize_t shunt_plain_send_buffer(int fd, const void *buffer, size_t size, int flags)
{
	struct tracked *tracked = tracked_peek(fd);
	ssize_t count = tracked ? send_quickly(tracked, fd, buffer, size, flags) : NOT_OURS;
	if (count)
		return count;
	const struct msghdr message = { .msg_iov = &(struct iovec){ (void *)buffer, size }, .msg_iovlen = 1 };
	return shunt_plain_send(fd, &message, flags);
}

HAS_UNWIND ssize_t shunt_plain_send_file(int fd, int file, off_t *offset, size_t count)
{
	shunt_plain_bar(file, BAR_SPLICE);
	if (count == 0 || count > SSIZE_MAX || file < 0)
		return NOT_OURS;
	struct dispatch dispatch = { .transfer = { .end = end_hold(fd),
		                                   .fd = fd,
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
