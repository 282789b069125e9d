/* The steps of writing and reading a record, for ring.c, records.c, fast_path.c and plain_ring.c. They are inline so
 * that a small transfer is one straight run of code. */
#pragma once

#include "paths/shm/ring.h"

enum {
	/* Large writes go in pieces, so that the reader's copy overlaps the writer's. */
	PIECE_MAX = 32 * KIB,
	/* The reader releases each eighth, so a drained ring always has the quarter free that counts as room. */
	RELEASE_SHARE = 8,
	ROOM_SHARE = 4,
	LOOK_AHEAD = 8 * KIB, /* beyond any run of small records */
	SMALL_RECORD_MAX = KIB,
	FLOOD = 4 * KIB, /* this much read with no reply counts as a one-way flood */
};

void ring_release_space(struct ring_reader *reader, uint64_t position, int doorbell_fd);

static inline uint64_t header_for(uint64_t position, uint32_t length)
{
	uint32_t check = (uint32_t)(position / RING_ALIGN + length) * 0x9e3779b1U | 1;
	return (uint64_t)check << 32 | length;
}

/* The bytes of ring that a record with this payload length takes. */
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

/* Space for records, leaving the place of the header after them. Loads the reader's position only if short of
 * `wanted`. */
static inline ssize_t ring_free_space(struct ring_writer *writer, uint64_t position, size_t wanted)
{
	if (unlikely(writer->limit - position < wanted + RING_ALIGN)) {
		/* Acquire, paired with the release in ring_release_space: the reader has copied what we will overwrite.
		 */
		uint64_t released = atomic_load_explicit(&writer->ring.control->released, memory_order_acquire);
		if (released > position || released + writer->ring.size < writer->limit || released % RING_ALIGN)
			return -EPROTO;
		writer->limit = released + writer->ring.size;
	}
	return (ssize_t)(writer->limit - position - RING_ALIGN);
}

/* Relaxed: the release of the header before it, in publish_at, carries it. */
static inline void clear_next_header(const struct ring *ring, uint64_t position, size_t length)
{
	atomic_store_explicit(ring_header_at(ring, position + span_of(length)), 0, memory_order_relaxed);
}

/* `mark` goes in the header with the length. The caller then checks `data_wakeup`. */
static inline void publish_at(struct ring_writer *writer, _Atomic uint64_t *header, uint64_t position, size_t length,
                              uint32_t mark)
{
	uint64_t next = position + span_of(length);
	/* Release, paired with each acquire of a header: whoever sees it sees the payload and the 0 after. */
	atomic_store_explicit(header, header_for(position, (uint32_t)length | mark), memory_order_release);
	atomic_store_explicit(&writer->position, next, memory_order_relaxed);
	/* Release, paired with the acquire in ring_lost_records: `written` never runs ahead of the headers. */
	atomic_store_explicit(&writer->ring.control->written, next, memory_order_release);
}

static inline void publish(struct ring_writer *writer, const struct ring *ring, uint64_t position, size_t length,
                           int doorbell_fd)
{
	publish_at(writer, ring_header_at(ring, position), position, length, 0);
	if (unlikely(wakeup_is_requested(&ring->control->data_wakeup, WAKEUP_FOR_ANY_EVENT)))
		wakeup_deliver(&ring->control->data_wakeup, doorbell_fd);
}

static inline bool header_is_valid(const struct ring *ring, uint64_t position, uint64_t header, uint32_t length)
{
	return header == header_for(position, (uint32_t)header) && length > 0 &&
	       length <= bytes_to_end(ring, position) - RING_HEADER;
}

/* The length of the record there, 0 if there is none yet, or -EPROTO. */
static inline ssize_t length_at(const struct ring *ring, uint64_t position)
{
	/* Acquire, paired with the release in publish. */
	uint64_t header = atomic_load_explicit(ring_header_at(ring, position), memory_order_acquire);
	uint32_t length = (uint32_t)header;
	if (header == 0)
		return 0;
	if (unlikely(!header_is_valid(ring, position, header, length)))
		return -EPROTO;
	return length;
}

static inline void advance_reader(struct ring_reader *reader, uint64_t next, size_t length)
{
	atomic_store_explicit(&reader->position, next, memory_order_relaxed);
	atomic_store_explicit(&reader->last_length, (uint32_t)length, memory_order_relaxed);
	/* Release, paired with the acquire in ring_is_drained: our copies are done before the pages are given back. */
	atomic_store_explicit(&reader->ring.control->consumed, next, memory_order_release);
}

static inline void finish_record(struct ring_reader *reader, uint64_t position, size_t length, int doorbell_fd)
{
	position += span_of(length);
	advance_reader(reader, position, length);
	if (unlikely(position >= reader->run.end))
		ring_release_space(reader, position, doorbell_fd);
}

static inline void prefetch_for_writing(const void *address)
{
#if defined(__x86_64__)
	__asm__("prefetchw %0" : : "m"(*(const char *)address)); /* which compilers emit only for a named processor */
#else
	__builtin_prefetch(address, 1);
#endif
}

/* Starts to take later lines from the reader, so that no store will wait for them. */
static inline void prefetch_ring_ahead(const struct ring *ring, uint64_t position)
{
	const char *later = (const char *)ring_header_at(ring, position + LOOK_AHEAD);
	prefetch_for_writing(later);
	prefetch_for_writing(later + CACHE_LINE);
}

/* How much to keep cleared beyond a record that may get a reply: enough for another record like it. */
static inline size_t clearing_after(size_t span)
{
	enum { SPARE = 8 * CACHE_LINE };
	return min_size(span, PIECE_MAX) + SPARE;
}

static inline bool reads_small_records(const struct ring_reader *reader)
{
	return atomic_load_explicit(&reader->last_length, memory_order_relaxed) <= SMALL_RECORD_MAX;
}

/* Relaxed: these are hints, and guard nothing. */
static inline void store_hint(_Atomic uint64_t *position, uint64_t value)
{
	atomic_store_explicit(position, value, memory_order_relaxed);
}

/* For a reader that has found the ring empty: whether ring_back_off would wait. */
static ALWAYS_INLINE bool ring_is_due_to_back_off(struct ring_reader *reader, const struct ring_writer *own,
                                                  uint64_t position)
{
	uint64_t own_position = ring_position(&own->position);
	if (own_position != ring_position(&reader->own_writing)) {
		store_hint(&reader->own_writing, own_position);
		store_hint(&reader->back_off_from, position + FLOOD);
	}
	return unlikely(position >= ring_position(&reader->back_off_from)) && reads_small_records(reader);
}
