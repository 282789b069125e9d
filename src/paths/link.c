#include "paths/link.h"

unsigned link_end(struct link *link, unsigned bits)
{
	/* Sequentially consistent, paired with link_ended and with the fence of a thread about to sleep. */
	unsigned before = atomic_fetch_or(&link->status->ended, bits);
	if (bits & ~before)
		link->changed(link->owner);
	return before | bits;
}

const char *link_peer_text(const struct link *link, char out[ADDRESS_TEXT_MAX])
{
	return link_has_addresses(link) ? address_text(&link->facts->peer.any, out) : peer_text(link->fd, out);
}

int link_fail(struct link *link, int error, const char *why)
{
	const char *no_text = NULL;
	int first = 0;
	atomic_compare_exchange_strong(&link->status->why, &no_text, why);
	if (atomic_compare_exchange_strong(&link->status->error, &first, error)) {
		char peer[ADDRESS_TEXT_MAX];
		log_line(link->fails_quietly ? LOG_INFO : LOG_WARN, "the connection with %s failed: %s",
		         link_peer_text(link, peer), why);
		first = error;
	}
	link_end(link, ENDED_IN_ERROR);
	return first;
}

int link_write_refusal(const struct link *link, unsigned ended)
{
	if (ended & ENDED_WRITING)
		return -EPIPE;
	return ended & ENDED_IN_ERROR ? link->status->error : -ECONNRESET;
}

int link_read_end(const struct link *link, unsigned ended)
{
	if (ended & ENDED_PEER_WRITING)
		return 0;
	/* The error stays, where TCP would report it once: an end-of-file after it could pass for an orderly end. */
	if (ended & ENDED_IN_ERROR)
		return link->status->error;
	return ended & ENDED_READING ? 0 : -EAGAIN;
}

int link_records_end(const struct link *link, unsigned ended)
{
	if (ended & ENDED_PEER_WRITING)
		return -EPIPE;
	return ended & ENDED_IN_ERROR ? link->status->error : 0;
}

unsigned link_end_events(const struct link *link, unsigned ended, bool bytes_wait)
{
	unsigned events = 0;
	if (ended & ENDS_READS)
		events |= POLLIN | POLLRDHUP;
	if (ended & ENDS_WRITES)
		events |= POLLOUT;
	/* Programs written for rsockets give up at a hang-up, so an orderly hang-up waits until the bytes are read. */
	if ((ended & ENDS_READS) && (ended & ENDS_WRITES) && !bytes_wait)
		events |= POLLHUP;
	if (ended & ENDED_IN_ERROR)
		events |= link->status->error_reported ? POLLHUP : POLLHUP | POLLERR;
	return events;
}

int link_lock_failed(struct link *link, int error)
{
	if (error != -EOWNERDEAD)
		return error;
	error = link_fail(link, -ECONNRESET,
	                  "a process that shared this connection was killed in the middle of a call");
	link->ops->shutdown(link);
	return error;
}
