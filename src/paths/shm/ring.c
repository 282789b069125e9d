#include "paths/shm/ring_steps.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/settings.h"
#include "base/spin.h"

void ring_writer_init(struct ring_writer *writer, struct ring ring)
{
	*writer = (struct ring_writer){ .ring = ring, .limit = ring.size };
}

void ring_reader_init(struct ring_reader *reader, struct ring ring)
{
	*reader = (struct ring_reader){ .ring = ring };
}

ssize_t ring_write(struct ring_writer *writer, struct iov_cursor *from, int bell_fd)
{
	const struct ring *ring = &writer->ring;
	size_t total = 0;
	/* One lap at most, so that the lock is held briefly however fast the reader is. */
	do {
		uint64_t position = ring_position(&writer->position);
		size_t span =
			min_size(span_of(min_size(from->left, PIECE_MAX - RING_HEADER)), bytes_to_end(ring, position));
		ssize_t space = ring_free_space(writer, position, span);
		if (unlikely(space < 0))
			return space;
		if (unlikely(space == 0))
			break;
		size_t length = min_size(from->left, min_size(span, (size_t)space) - RING_HEADER);
		clear_next_header(ring, position, length);
		iov_gather(from, payload_at(ring, position), length);
		publish(writer, ring, position, length, bell_fd);
		total += length;
	} while (from->left > 0 && total < ring->size);
	return (ssize_t)total;
}

bool ring_has_room(const struct ring_writer *writer)
{
	const struct ring *ring = &writer->ring;
	/* Relaxed: only a hint, and ring_free_space orders the reuse. A damaged value counts as room, to be found
	 * there. */
	uint64_t released = atomic_load_explicit(&ring->control->released, memory_order_relaxed);
	uint64_t used = ring_position(&writer->position) - released;
	return used <= ring->size - ring->size / ROOM_SHARE || used > ring->size;
}

void ring_release_space(struct ring_reader *reader, uint64_t position, int bell_fd)
{
	struct ring_control *control = reader->ring.control;
	reader->released = position;
	/* Release, paired with the acquire in ring_free_space: our copies are done before the writer reuses the space.
	 */
	atomic_store_explicit(&control->released, position, memory_order_release);
	if (alarm_is_set(&control->room_alarm, ALARM_FOR_ANY_NEWS))
		alarm_ring(&control->room_alarm, bell_fd);
}

ssize_t ring_read(struct ring_reader *reader, struct iov_cursor *to, int bell_fd)
{
	const struct ring *ring = &reader->ring;
	size_t total = 0;
	do {
		uint64_t position = ring_position(&reader->position);
		ssize_t length = reader->length ? (ssize_t)reader->length : length_at(ring, position);
		if (length <= 0)
			return total ? (ssize_t)total : length;
		size_t rest = (size_t)length - reader->offset, count = min_size(rest, to->left);
		iov_scatter(to, payload_at(ring, position) + reader->offset, count);
		total += count;
		if (likely(count == rest)) {
			reader->length = reader->offset = 0;
			finish_record(reader, ring, position, (size_t)length, bell_fd);
		} else {
			reader->length = (uint32_t)length;
			reader->offset += (uint32_t)count;
		}
	} while (to->left > 0 && total < ring->size);
	return (ssize_t)total;
}

ssize_t ring_peek(const struct ring_reader *reader, struct iov_cursor *to, size_t limit)
{
	const struct ring *ring = &reader->ring;
	uint64_t position = ring_position(&reader->position), end = position + ring->size;
	size_t total = 0;
	for (size_t offset = reader->offset; total < limit && position < end; offset = 0) {
		ssize_t length = offset ? (ssize_t)reader->length : length_at(ring, position);
		if (length <= 0)
			return total ? (ssize_t)total : length;
		size_t count = min_size((size_t)length - offset, limit - total);
		if (to)
			iov_scatter(to, payload_at(ring, position) + offset, count);
		total += count;
		position += span_of((size_t)length);
	}
	return (ssize_t)total;
}

static void remember(_Atomic uint64_t *position, uint64_t value)
{
	atomic_store_explicit(position, value, memory_order_relaxed);
}

bool ring_hang_back(struct ring_reader *reader, const struct ring_writer *own)
{
	enum { FLOOD = 4 * KIB, GAP_MAX = 1 * MIB, WORTHWHILE = 8 * RING_ALIGN, PAUSE_NS = 4000 };
	remember(&reader->found_empty_at, ring_position(&reader->position));
	uint64_t position = ring_position(&reader->position), own_position = ring_position(&own->position);
	if (own_position != ring_position(&reader->own_writing)) {
		remember(&reader->own_writing, own_position);
		remember(&reader->answered_at, position);
	}
	uint32_t gap = atomic_load_explicit(&reader->hang_back_gap, memory_order_relaxed);
	if (position - ring_position(&reader->answered_at) < FLOOD ||
	    position - ring_position(&reader->hung_back_at) <= gap || settings()->spin_ns == 0)
		return false;
	for (uint64_t until = clock_now() + PAUSE_NS; clock_now() < until;)
		cpu_relax();
	/* A wait that brought little makes the next one rarer. */
	bool paid = ring_position(&reader->ring.control->written) - position >= WORTHWHILE;
	atomic_store_explicit(&reader->hang_back_gap, paid ? 0 : (uint32_t)min_size(2 * gap + WORTHWHILE, GAP_MAX),
	                      memory_order_relaxed);
	remember(&reader->hung_back_at, position);
	return ring_has_record(reader);
}

void ring_claim_ahead(struct ring_writer *writer, const struct ring_reader *own)
{
	enum { RUN = 4 * KIB, ANSWERS_MAX = 2 * RING_ALIGN };
	uint64_t position = ring_position(&writer->position), reading = ring_position(&own->position);
	bool floods = reading - writer->own_reading <= ANSWERS_MAX;
	writer->own_reading = reading;
	writer->claimed = position + RUN;
	for (uint64_t at = position + CACHE_LINE; floods && at <= writer->claimed && at < writer->limit;
	     at += CACHE_LINE)
		atomic_store_explicit(ring_header_at(&writer->ring, at), 0, memory_order_relaxed);
}

bool ring_lost_records(const struct ring_reader *reader)
{
	/* Acquire, paired with the release in publish: every header before `written` is visible to the look below. */
	uint64_t written = atomic_load_explicit(&reader->ring.control->written, memory_order_acquire);
	return written > ring_position(&reader->position) && !ring_has_record(reader);
}

bool ring_is_drained(const struct ring_writer *writer)
{
	/* Acquire, paired with the release in finish_record. */
	return atomic_load_explicit(&writer->ring.control->consumed, memory_order_acquire) ==
	       ring_position(&writer->position);
}

void ring_give_back(struct ring_writer *writer)
{
	sys(SYS_madvise, writer->ring.data, writer->ring.size, MADV_REMOVE);
	writer->given_back_at = ring_position(&writer->position);
}
