/* Records, framed in the link's bytes. They wait in the outbox until the peer has room for them. */
#include <stdlib.h>

#include "paths/rdma/rc_link.h"

int rc_flush_locked(struct rc_link *rc)
{
	struct rc_sender *sender = &rc->sender;
	while (sender->posted != sender->filled && !rc->is_disconnected && (rc_send_filled(rc) || rc_progress(rc)))
		;
	rc_post(rc);
	if (sender->posted == sender->filled)
		return 0;
	unsigned ended = link_ended(&rc->link);
	sender->is_stalled = true;
	return ended & (ENDED_PEER | ENDED_IN_ERROR) ? link_write_refusal(&rc->link, ended) : -EAGAIN;
}

int rc_flush(struct link *link)
{
	int result = rc_lock(rc_of(link));
	if (result == 0) {
		result = rc_flush_locked(rc_of(link));
		rc_unlock(rc_of(link));
	}
	return result;
}

static bool make_room(struct rc_link *rc, size_t size)
{
	if (likely(rc_outbox_room(rc, size)))
		return true;
	rc_flush_locked(rc);
	rc_progress(rc);
	if (rc_outbox_room(rc, size))
		return true;
	/* A few unsignalled bytes in the middle of the outbox are enough to keep a large record out. */
	if (rc->sender.signalled_bytes != rc->sender.posted)
		rc_ask_for_completion(rc);
	rc->sender.is_stalled = true;
	return false;
}

static char *next_frame(const struct rc_link *rc)
{
	return rc->sender.outbox + rc->sender.filled % rc->sender.outbox_size;
}

void *rc_reserve(struct link *link, size_t size)
{
	struct rc_link *rc = rc_of(link);
	if (rc_lock(rc) != 0)
		return NULL;
	void *room = !(link_ended(link) & ENDS_WRITES) && make_room(rc, FRAME_HEAD + size) ? next_frame(rc) + FRAME_HEAD
	                                                                                   : NULL;
	rc_unlock(rc);
	return room;
}

void rc_commit(struct link *link, size_t size, bool urgent)
{
	(void)urgent; /* every arrival is announced to an armed peer */
	struct rc_link *rc = rc_of(link);
	if (size == 0 || rc_lock(rc) != 0)
		return;
	store_le32(next_frame(rc), (uint32_t)size);
	rc->sender.filled += FRAME_HEAD + size;
	rc_unlock(rc);
}

static bool is_record_size(size_t size)
{
	return size > 0 && size <= LINK_RECORD_MAX;
}

/* Copies part of a record that does not lie whole in the ring to the assembly buffer, which frees ring space for the
 * rest. Results are as for take_bytes. */
static int assemble(struct rc_link *rc, const char *bytes, size_t *size)
{
	struct rc_receiver *receiver = &rc->receiver;
	if (!receiver->assembly && !(receiver->assembly = malloc(FRAME_HEAD + LINK_RECORD_MAX)))
		return -ENOMEM;
	size_t whole = receiver->assembled < FRAME_HEAD ? FRAME_HEAD : FRAME_HEAD + load_le32(receiver->assembly);
	*size = min_size(*size, whole - receiver->assembled);
	memcpy(receiver->assembly + receiver->assembled, bytes, *size);
	receiver->assembled += *size;
	if (receiver->assembled < whole)
		return 0;
	if (whole == FRAME_HEAD)
		return is_record_size(load_le32(receiver->assembly)) ? 0 : -EPROTO;
	receiver->assembled = 0;
	return rc->link.on_record(rc->link.owner, receiver->assembly + FRAME_HEAD, whole - FRAME_HEAD) ? 1 : -EPROTO;
}

/* Lowers *size to the bytes that it consumed. Returns the number of records delivered, 0 or 1, or a negative errno. */
static int take_bytes(struct rc_link *rc, const char *bytes, size_t *size)
{
	uint32_t length = rc->receiver.assembled == 0 && *size >= FRAME_HEAD ? load_le32(bytes) : 0;
	keep_private(&length);
	if (unlikely(!is_record_size(length) || length > *size - FRAME_HEAD))
		return assemble(rc, bytes, size);
	*size = FRAME_HEAD + length;
	return rc->link.on_record(rc->link.owner, bytes + FRAME_HEAD, length) ? 1 : -EPROTO;
}

/* Runs without the lock, since the owner's on_record may send. Only this thread moves `consumed`. */
static int deliver_up_to(struct rc_link *rc, uint64_t end, int limit)
{
	struct rc_receiver *receiver = &rc->receiver;
	uint64_t position = receiver->consumed;
	int result = 0;
	for (int count = 0; position < end && count < limit && result >= 0; count += result) {
		size_t at = position % receiver->ring_size, size = min_size(end - position, receiver->ring_size - at);
		result = take_bytes(rc, receiver->ring + at, &size);
		position += size;
	}
	rc_lock(rc);
	receiver->consumed = position;
	if (result < 0) {
		rc_fail(rc, result, result == -ENOMEM ? "this end ran out of memory" : LINK_BAD_RECORD);
		/* A link that had failed already keeps its first error, and would go on to deliver the rest. */
		receiver->consumed = receiver->arrived;
		receiver->assembled = 0;
	}
	rc_give_credit(rc);
	rc_unlock(rc);
	return result < 0 ? result : 1;
}

int rc_deliver(struct link *link, int limit)
{
	struct rc_link *rc = rc_of(link);
	int error = rc_lock(rc);
	if (error)
		return error;
	if (rc->receiver.arrived == rc->receiver.consumed || limit > 1)
		rc_progress(rc);
	uint64_t end = rc->receiver.arrived;
	unsigned ended = link_ended(link);
	bool had_send_progress = rc->has_send_progress;
	rc->sender.is_stalled &= !had_send_progress;
	rc->has_send_progress = false;
	rc_unlock(rc);
	if (unlikely(ended & ENDED_IN_ERROR) && rc->status.error == -EPROTO)
		return -EPROTO;
	if (end != rc->receiver.consumed)
		return deliver_up_to(rc, end, limit);
	return had_send_progress ? 1 : link_records_end(link, ended);
}
