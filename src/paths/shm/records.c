/* The record lane of an shm link. A record is never cut in two: one that would cross the end of the ring is preceded by
 * a filler. */
#include "paths/shm/ring_steps.h"
#include "paths/shm/shm_link.h"

/* A mark in the payload would be one more word to trust, so the mark of a filler is in the checked header. */
enum { FILLER = 1U << 30 };

static bool is_shared_with_bytes(const struct link *link)
{
	return link->lanes & LANE_BYTES;
}

static void *find_room(struct shm_link *shm, size_t size)
{
	struct ring_writer *writer = shm->record_writer;
	const struct ring *ring = &writer->ring;
	uint64_t position = ring_position(&writer->position);
	size_t to_end = bytes_to_end(ring, position), filler = span_of(size) > to_end ? to_end : 0;
	ssize_t space = ring_free_space(writer, position, filler + span_of(size));
	if (unlikely(space < 0))
		shm_fail_damaged(shm);
	if (unlikely(space < (ssize_t)(filler + span_of(size)))) {
		/* The reader may be waiting for an urgent record, which cannot come until it takes the others. */
		if (wakeup_is_requested(&ring->control->data_wakeup, WAKEUP_URGENT_DOORBELL))
			wakeup_deliver(&ring->control->data_wakeup, shm->link.fd);
		return NULL;
	}
	if (unlikely(filler)) {
		clear_next_header(ring, position, filler - RING_HEADER);
		publish_at(writer, ring_header_at(ring, position), position, filler - RING_HEADER, FILLER);
	}
	/* Before the caller writes the header's line, for the reason given at fill_record in fast_path.c. */
	if (position + filler + span_of(size) >= writer->run.end)
		clear_next_header(ring, position + filler, size);
	return payload_at(ring, position + filler);
}

void *shm_reserve(struct link *link, size_t size)
{
	struct shm_link *shm = shm_of(link);
	if (link_lock(link, &shm->state->write_lock) != 0)
		return NULL;
	void *room = shm_ended(shm) & ENDS_WRITES ? NULL : find_room(shm, size);
	/* On a link with records alone, the caller keeps other writers out, and may commit from another thread. So the
	 * lock is dropped, and `reserved` keeps the idle timer off the ring. */
	/* Relaxed: the timer looks under the lock. */
	atomic_store_explicit(&shm->reserved, room ? size : 0, memory_order_relaxed);
	if (!room || !is_shared_with_bytes(link))
		shared_unlock(&shm->state->write_lock);
	return room;
}

void shm_commit(struct link *link, size_t size, bool urgent)
{
	struct shm_link *shm = shm_of(link);
	struct ring_writer *writer = shm->record_writer;
	const struct ring ring = writer->ring;
	uint64_t position = ring_position(&writer->position);
	bool is_cut_short = size != atomic_load_explicit(&shm->reserved, memory_order_relaxed);
	if (unlikely(is_cut_short))
		writer->run.end = 0; /* the caller may have written beyond it */
	if (likely(size > 0)) {
		if (unlikely(is_cut_short))
			clear_next_header(&ring, position, size);
		publish_at(writer, ring_header_at(&ring, position), position, size, 0);
		if (unlikely(wakeup_is_requested(&ring.control->data_wakeup,
		                                 urgent ? WAKEUP_REQUESTS : WAKEUP_FOR_ANY_EVENT)))
			wakeup_deliver(&ring.control->data_wakeup, link->fd);
		prefetch_ring_ahead(&ring, position);
		if (size <= SMALL_RECORD_MAX && position + 2 * span_of(size) >= writer->run.end)
			ring_clear_ahead(writer, shm->record_reader, span_of(size));
		shm_mark_written(shm, writer);
	}
	/* Release, paired with the acquire in shm_check_idle: it sees the new position. */
	atomic_store_explicit(&shm->reserved, 0, memory_order_release);
	if (is_shared_with_bytes(link))
		shared_unlock(&shm->state->write_lock);
}

static int deliver_some(struct shm_link *shm, int limit)
{
	struct ring_reader *reader = shm->record_reader;
	const struct ring ring = reader->ring;
	int count = 0;
	for (uint64_t position = ring_position(&reader->position), end = position + ring.size;
	     count < limit && position < end; position = ring_position(&reader->position)) {
		/* Acquire, paired with the release in publish_at. */
		uint64_t header = atomic_load_explicit(ring_header_at(&ring, position), memory_order_acquire);
		if (header == 0)
			break;
		uint32_t length = (uint32_t)header & ~(uint32_t)FILLER;
		if (unlikely(!header_is_valid(&ring, position, header, length)))
			return shm_fail_damaged(shm);
		if (likely(!(header & FILLER))) {
			if (unlikely(!shm->link.on_record(shm->link.owner, payload_at(&ring, position), length)))
				return shm_fail(shm, -EPROTO, LINK_BAD_RECORD);
			count++;
		}
		finish_record(reader, position, length, shm->link.fd);
	}
	return count;
}

static int deliver_locked(struct shm_link *shm, int limit)
{
	/* Read the ended bits before the ring, so that an end is believed only if the ring is empty afterwards. */
	unsigned ended = shm_ended(shm);
	if (unlikely(ended & ENDED_IN_ERROR) && shm->state->status.error == -EPROTO)
		return -EPROTO;
	if (ring_has_record(shm->record_reader) ||
	    (limit == 1 && !ended && ring_back_off(shm->record_reader, shm->record_writer)))
		return deliver_some(shm, limit);
	if (likely(!(ended & (ENDED_PEER_WRITING | ENDED_IN_ERROR))))
		return 0;
	if (ring_lost_records(shm->record_reader))
		return shm_fail_damaged(shm);
	return link_records_end(&shm->link, ended);
}

int shm_deliver(struct link *link, int limit)
{
	struct shm_link *shm = shm_of(link);
	if (!is_shared_with_bytes(link))
		return deliver_locked(shm, limit);
	/* A record stays in the ring until it has been acted on, so an empty ring needs no lock. */
	if (!ring_has_record(shm->record_reader))
		return 0;
	int result = link_lock(link, &shm->state->record_lock);
	if (result == 0) {
		result = deliver_locked(shm, limit);
		shared_unlock(&shm->state->record_lock);
	}
	return result;
}

/* Relaxed: the peer reads it only after it has seen our end, which the kernel orders. */
void shm_set_final_value(struct link *link, uint64_t word)
{
	atomic_store_explicit(&shm_of(link)->record_writer->ring.control->final_value, word, memory_order_relaxed);
}

uint64_t shm_peer_final_value(struct link *link)
{
	return atomic_load_explicit(&shm_of(link)->record_reader->ring.control->final_value, memory_order_relaxed);
}

int shm_serve(struct link *link)
{
	struct shm_link *shm = shm_of(link);
	shm_ended(shm); /* it starts a watch for fewer events, which must not replace ours later */
	shm->serving_epoch = process_epoch;
	/* The socket is always writable, so this also brings the first call of shm_serve_records. */
	return service_watch(&shm->socket_watch, link->fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET);
}

void shm_serve_records(struct shm_link *shm)
{
	struct link *link = &shm->link;
	if (shm->serving_epoch != process_epoch || shm_deliver(link, INT_MAX) < 0)
		return;
	link->ops->arm(link, POLLPRI);
	if (ring_has_record(shm->record_reader))
		shm_serve(link); /* comes back after the service thread's other work */
}
