/* The steps of writing and reading a record, inline so that a small transfer is one straight run of code. */
#pragma once

#include "paths/shm/ring.h"

enum {
	/* Large writes go in pieces, so that the reader's copy overlaps the writer's. */
	PIECE_MAX = 32 * KIB,
	/* The reader releases each eighth, so a drained ring always has the quarter free that counts as room. */
	RELEASE_SHARE = 8,
	ROOM_SHARE = 4,
	LOOK_AHEAD = 2 * KIB,
};

void ring_release_space(struct ring_reader *reader, uint64_t position, int bell_fd);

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

static inline void clear_next_header(const struct ring *ring, uint64_t position, size_t length)
{
	atomic_store_explicit(ring_header_at(ring, position + span_of(length)), 0, memory_order_relaxed);
}

static inline void publish(struct ring_writer *writer, const struct ring *ring, uint64_t position, size_t length,
                           int bell_fd)
{
	uint64_t next = position + span_of(length);

	/* Release, paired with the acquire in length_at: whoever sees the header sees the payload and the 0 after. */
	atomic_store_explicit(ring_header_at(ring, position), header_for(position, (uint32_t)length),
	                      memory_order_release);
	atomic_store_explicit(&writer->position, next, memory_order_relaxed);
	/* Release, paired with the acquire in ring_lost_records: `written` never runs ahead of the headers. */
	atomic_store_explicit(&ring->control->written, next, memory_order_release);
	if (unlikely(alarm_is_set(&ring->control->data_alarm)))
		alarm_ring(&ring->control->data_alarm, bell_fd);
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

static inline void finish_record(struct ring_reader *reader, const struct ring *ring, uint64_t position, size_t length,
                                 int bell_fd)
{
	position += span_of(length);
	atomic_store_explicit(&reader->position, position, memory_order_relaxed);
	/* Release, paired with the acquire in ring_is_drained: our copies are done before the pages are given back. */
	atomic_store_explicit(&ring->control->consumed, position, memory_order_release);
	if (unlikely(position - reader->released >= ring->size / RELEASE_SHARE))
		ring_release_space(reader, position, bell_fd);
}

/* A call of memcpy costs more than copying a line or two.  */
static inline __attribute__((always_inline)) void copy_small(char *to, const char *from, size_t size)
{
	if (size - 33 < 32) {
		memcpy(to + size - 32, from + size - 32, 32);
		memcpy(to, from, 32);
	} else if (size - 16 <= 16) {
		memcpy(to + size - 16, from + size - 16, 16);
		memcpy(to, from, 16);
	} else if (size - 8 < 8) {
		memcpy(to + size - 8, from + size - 8, 8);
		memcpy(to, from, 8);
	} else {
		memcpy(to, from, size);
	}
}

static inline void prefetch_for_writing(const void *address)
{
#if defined(__x86_64__)
	__asm__("prefetchw %0" : : "m"(*(const char *)address)); /* which compilers emit only for a named processor */
#else
	__builtin_prefetch(address, 1);
#endif
}

/* Writes one whole record if there is room already known, before the end of the ring. */
static inline __attribute__((always_inline)) bool ring_write_quickly(struct ring_writer *writer, const char *bytes,
                                                                     size_t size, int bell_fd)
{
	enum { BESIDE_HEADER = CACHE_LINE - RING_HEADER };
	const struct ring ring = writer->ring;
	uint64_t position = ring_position(&writer->position);
	if (unlikely(span_of(size) >= min_size(writer->limit - position, bytes_to_end(&ring, position) + 1)))
		return false;
	char *payload = payload_at(&ring, position);
	clear_next_header(&ring, position, size);
	/* The header's line last, and all at once: the reader takes that line away whenever it looks, and each store to
	 * it that had to wait for another line would pay for fetching it again. */
	if (size > BESIDE_HEADER) {
		copy_small(payload + BESIDE_HEADER, bytes + BESIDE_HEADER, size - BESIDE_HEADER);
		memcpy(payload, bytes, BESIDE_HEADER);
	} else {
		copy_small(payload, bytes, size);
	}
	publish(writer, &ring, position, size, bell_fd);
	/* The fence in publish waits for every line that the record needs, so take later ones from the reader now. */
	prefetch_for_writing(ring_header_at(&ring, position + LOOK_AHEAD));
	prefetch_for_writing(ring_header_at(&ring, position + LOOK_AHEAD + CACHE_LINE));
	return true;
}

/* Reads one whole record if that is all that ring_read would return. Else 0. */
static inline __attribute__((always_inline)) size_t ring_read_quickly(struct ring_reader *reader, char *buffer,
                                                                      size_t room, int bell_fd)
{
	const struct ring ring = reader->ring;
	uint64_t position = ring_position(&reader->position);
	size_t length = (size_t)length_at(&ring, position);
	if (unlikely(length - 1 >= min_size(room, PIECE_MAX) || reader->length != 0) ||
	    (length < room &&
	     atomic_load_explicit(ring_header_at(&ring, position + span_of(length)), memory_order_relaxed)))
		return 0;
	copy_small(buffer, payload_at(&ring, position), length);
	finish_record(reader, &ring, position, length, bell_fd);
	return length;
}
