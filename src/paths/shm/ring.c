#include "paths/shm/ring.h"

#include <sys/mman.h>

enum {
	/* Large writes go in pieces, so that the reader's copy overlaps the writer's. */
	PIECE_MAX = 32 * KIB,
	/* The reader releases each eighth, so a drained ring always has the quarter free that counts as room. */
	RELEASE_SHARE = 8,
	ROOM_SHARE = 4,
};

static inline uint64_t header_for(uint64_t position, uint32_t length)
{
	uint32_t check = (uint32_t)(position / RING_ALIGN + length) * 0x9e3779b1U | 1;
	return (uint64_t)check << 32 | length;
}

static inline size_t span_of(size_t length)
{
	return round_up(RING_HEADER + length, RING_ALIGN);
}

static inline size_t bytes_to_end(const struct ring *ring, uint64_t position)
{
	return ring->size - (position & (ring->size - 1));
}

static inline char *payload_at(const struct ring *ring, uint64_t position)
{
	return (char *)ring_header_at(ring, position) + RING_HEADER;
}

void ring_writer_init(struct ring_writer *writer, struct ring ring)
{
	*writer = (struct ring_writer){ .ring = ring, .limit = ring.size };
}

void ring_reader_init(struct ring_reader *reader, struct ring ring)
{
	*reader = (struct ring_reader){ .ring = ring };
}

/* Space for records, leaving the place of the header after them. Looks at the reader only if short of `wanted`. */
static inline ssize_t free_space(struct ring_writer *writer, uint64_t position, size_t wanted)
{
	if (unlikely(writer->limit - position < wanted + RING_ALIGN)) {
		/* Acquire, paired with the release in release_space: the reader has copied what we will overwrite. */
		uint64_t released = atomic_load_explicit(&writer->ring.control->released, memory_order_acquire);
		if (released > position || released + writer->ring.size < writer->limit || released % RING_ALIGN)
			return -EPROTO;
		writer->limit = released + writer->ring.size;
	}
	return (ssize_t)(writer->limit - position - RING_ALIGN);
}

static inline void publish(struct ring_writer *writer, uint64_t position, size_t length, int bell_fd)
{
	const struct ring *ring = &writer->ring;
	uint64_t next = position + span_of(length);
	atomic_store_explicit(ring_header_at(ring, next), 0, memory_order_relaxed);
	/* Release, paired with the acquire in length_at: whoever sees the header sees the payload and the 0 after. */
	atomic_store_explicit(ring_header_at(ring, position), header_for(position, (uint32_t)length),
	                      memory_order_release);
	atomic_store_explicit(&writer->position, next, memory_order_relaxed);
	/* Release, paired with the acquire in ring_lost_records: `written` never runs ahead of the headers. */
	atomic_store_explicit(&ring->control->written, next, memory_order_release);
	if (unlikely(alarm_is_set(&ring->control->data_alarm)))
		alarm_ring(&ring->control->data_alarm, bell_fd);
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
		ssize_t space = free_space(writer, position, span);
		if (unlikely(space < 0))
			return space;
		if (unlikely(space == 0))
			break;
		size_t length = min_size(from->left, min_size(span, (size_t)space) - RING_HEADER);
		iov_gather(from, payload_at(ring, position), length);
		publish(writer, position, length, bell_fd);
		total += length;
	} while (from->left > 0 && total < ring->size);
	return (ssize_t)total;
}

bool ring_has_room(const struct ring_writer *writer)
{
	const struct ring *ring = &writer->ring;
	/* Relaxed: only a hint, and free_space orders the reuse. A damaged value counts as room, to be found there. */
	uint64_t released = atomic_load_explicit(&ring->control->released, memory_order_relaxed);
	uint64_t used = ring_position(&writer->position) - released;
	return used <= ring->size - ring->size / ROOM_SHARE || used > ring->size;
}

/* The length of the record there, 0 if there is none yet, or -EPROTO. */
static inline ssize_t length_at(const struct ring *ring, uint64_t position)
{
	/* Acquire, paired with the release in publish. */
	uint64_t header = atomic_load_explicit(ring_header_at(ring, position), memory_order_acquire);
	uint32_t length = (uint32_t)header;
	if (header == 0)
		return 0;
	if (unlikely(header != header_for(position, length) || length == 0 ||
	             length > bytes_to_end(ring, position) - RING_HEADER))
		return -EPROTO;
	return length;
}

static void release_space(struct ring_reader *reader, uint64_t position, int bell_fd)
{
	struct ring_control *control = reader->ring.control;
	reader->released = position;
	/* Release, paired with the acquire in free_space: our copies are done before the writer reuses the space. */
	atomic_store_explicit(&control->released, position, memory_order_release);
	if (alarm_is_set(&control->room_alarm))
		alarm_ring(&control->room_alarm, bell_fd);
}

static inline void finish_record(struct ring_reader *reader, uint64_t position, size_t length, int bell_fd)
{
	position += span_of(length);
	atomic_store_explicit(&reader->position, position, memory_order_relaxed);
	/* Release, paired with the acquire in ring_is_drained: our copies are done before the pages are given back. */
	atomic_store_explicit(&reader->ring.control->consumed, position, memory_order_release);
	if (unlikely(position - reader->released >= reader->ring.size / RELEASE_SHARE))
		release_space(reader, position, bell_fd);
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
			finish_record(reader, position, (size_t)length, bell_fd);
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
}
