/* Writing bytes. A write takes only what it can post at once, so nothing waits for a later call. */
#include "paths/rdma/rc_link.h"

enum {
	PIECE_MAX = 64 * KIB,
	/* A short first piece puts the device to work while the rest is copied. */
	FIRST_PIECE = 8 * KIB,
	/* Less than this is not cut in two at the outbox's end. It is within a quarter of the smallest outbox. */
	WHOLE_PIECE = 1 * KIB,
};

bool rc_can_write(const struct rc_link *rc)
{
	const struct rc_sender *sender = &rc->sender;
	return rc_has_credit(rc) && sender->targets[0].length > 0 &&
	       sender->filled - sender->freed + (size_t)2 * WHOLE_PIECE <= sender->outbox_size;
}

size_t rc_fill(struct rc_link *rc, struct iov_cursor *from, size_t most)
{
	struct rc_sender *sender = &rc->sender;
	size_t size = min_size(from->left, most);
	size = min_size(size, rc_outbox_room(rc, min_size(size, WHOLE_PIECE)));
	iov_gather(from, sender->outbox + sender->filled % sender->outbox_size, size);
	sender->filled += size;
	return size;
}

bool rc_send_filled(struct rc_link *rc)
{
	struct rc_sender *sender = &rc->sender;
	struct wire_entry *target = &sender->targets[0], to = *target;
	uint64_t end = sender->gap_at > sender->posted ? sender->gap_at : sender->filled;
	size_t size =
		min_size(min_size(end - sender->posted, sender->outbox_size - sender->posted % sender->outbox_size),
	                 min_size(target->length, sender->access_max));
	if (size == 0 || !rc_has_credit(rc))
		return false;
	target->address += size;
	target->length -= (uint32_t)size;
	if (target->length == 0) {
		sender->targets[0] = sender->targets[1];
		sender->targets[1].length = 0;
	}
	sender->messages++;
	rc_add_message(rc, MESSAGE_DATA, (uint32_t)size, rc_outbox_take(rc, size), to.address, to.key);
	return true;
}

static ssize_t write_locked(struct rc_link *rc, struct iov_cursor *from, uint64_t offset, rc_write_step *step)
{
	size_t total = 0, most = from->left > (size_t)2 * FIRST_PIECE ? FIRST_PIECE : PIECE_MAX;
	ssize_t result = -EAGAIN;
	/* One outbox at most, so that the lock is held briefly. */
	while (from->left > 0 && total < rc->sender.outbox_size && !(link_ended(&rc->link) & ENDS_WRITES)) {
		result = likely(rc->unannounced == 0) || rc_announce_mappings(rc)
		                 ? step(rc, from, offset + total, min_size(most, rc->sender.access_max))
		                 : -EAGAIN;
		if (result >= FIRST_PIECE || result <= 0)
			rc_post(rc);
		if (result <= 0 && !rc_progress(rc))
			break;
		total += result > 0 ? (size_t)result : 0;
		most = total > 0 ? PIECE_MAX : most;
	}
	rc_post(rc);
	unsigned ended = link_ended(&rc->link);
	return total > 0 ? (ssize_t)total : ended & ENDS_WRITES ? link_write_refusal(&rc->link, ended) : result;
}

ssize_t rc_write_with(struct link *link, struct iov_cursor *from, uint64_t offset, rc_write_step *step)
{
	ssize_t result = rc_lock(rc_of(link));
	if (likely(result == 0)) {
		result = write_locked(rc_of(link), from, offset, step);
		rc_unlock(rc_of(link));
	}
	return result;
}

static ssize_t write_to_stream(struct rc_link *rc, struct iov_cursor *from, uint64_t unused, size_t most)
{
	(void)unused;
	size_t size = rc_has_credit(rc) && rc->sender.targets[0].length > 0
	                      ? rc_fill(rc, from, min_size(most, rc->sender.targets[0].length))
	                      : 0;
	return rc_send_filled(rc) ? (ssize_t)size : -EAGAIN;
}

ssize_t rc_write(struct link *link, struct iov_cursor *from)
{
	return rc_write_with(link, from, 0, write_to_stream);
}

size_t rc_unacknowledged(struct link *link)
{
	struct rc_link *rc = rc_of(link);
	if (rc_lock(rc) != 0)
		return 0;
	rc_progress(rc);
	size_t count = rc->is_disconnected ? 0 : rc->sender.filled - rc->sender.freed;
	if (count > 0) /* few requests are signalled, and a program may be waiting for 0 */
		rc_ask_for_completion(rc);
	rc_unlock(rc);
	return count;
}
