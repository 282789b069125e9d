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

/* Space for records, leaving the place of the header after them. Looks at the reader only if short of `wanted`. */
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

/* Relaxed: the release of the header before it, in publish_as, carries it. */
static inline void clear_next_header(const struct ring *ring, uint64_t position, size_t length)
{
	atomic_store_explicit(ring_header_at(ring, position + span_of(length)), 0, memory_order_relaxed);
}

/* `mark` goes in the header with the length. The caller then looks at the data alarm. */
static inline void publish_as(struct ring_writer *writer, const struct ring *ring, uint64_t position, size_t length,
                              uint32_t mark)
{
	uint64_t next = position + span_of(length);
	/* Release, paired with each acquire of a header: whoever sees it sees the payload and the 0 after. */
	atomic_store_explicit(ring_header_at(ring, position), header_for(position, (uint32_t)length | mark),
	                      memory_order_release);
	atomic_store_explicit(&writer->position, next, memory_order_relaxed);
	/* Release, paired with the acquire in ring_lost_records: `written` never runs ahead of the headers. */
	atomic_store_explicit(&ring->control->written, next, memory_order_release);
}

static inline void publish(struct ring_writer *writer, const struct ring *ring, uint64_t position, size_t length,
                           int bell_fd)
{
	publish_as(writer, ring, position, length, 0);
	if (unlikely(alarm_is_set(&ring->control->data_alarm, ALARM_FOR_ANY_NEWS)))
		alarm_ring(&ring->control->data_alarm, bell_fd);
}

static inline bool header_is_sound(const struct ring *ring, uint64_t position, uint64_t header, uint32_t length)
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
	if (unlikely(!header_is_sound(ring, position, header, length)))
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

static inline void prefetch_for_writing(const void *address)
{
#if defined(__x86_64__)
	__asm__("prefetchw %0" : : "m"(*(const char *)address)); /* which compilers emit only for a named processor */
#else
	__builtin_prefetch(address, 1);
#endif
}

/* The fence in publish waits for every line that a record needs, so take later ones from the reader now. */
static inline void prefetch_ring_ahead(const struct ring *ring, uint64_t position)
{
	prefetch_for_writing(ring_header_at(ring, position + LOOK_AHEAD));
	prefetch_for_writing(ring_header_at(ring, position + LOOK_AHEAD + CACHE_LINE));
}

static inline bool ring_is_known_to_fit(const struct ring_writer *writer, uint64_t position, size_t size)
{
	return span_of(size) < min_size(writer->limit - position, bytes_to_end(&writer->ring, position) + 1);
}

/* Writes one whole record if there is room already known, before the end of the ring. It begins with the word `head`
 * if that is not NULL. */
static inline __attribute__((always_inline)) bool ring_write_quickly(struct ring_writer *writer, const uint64_t *head,
                                                                     const char *bytes, size_t size, int bell_fd)
{
	const size_t head_size = head ? sizeof *head : 0, beside_header = CACHE_LINE - RING_HEADER - head_size;
	const struct ring ring = writer->ring;
	uint64_t position = ring_position(&writer->position);
	if (unlikely(!ring_is_known_to_fit(writer, position, head_size + size)))
		return false;
	char *payload = payload_at(&ring, position) + head_size;
	clear_next_header(&ring, position, head_size + size);
	/* The header's line last, and all at once: the reader takes that line away whenever it looks, and each store to
	 * it that had to wait for another line would pay for fetching it again. */
	if (size > beside_header) {
		copy_bytes(payload + beside_header, bytes + beside_header, size - beside_header);
		memcpy(payload, bytes, beside_header);
	} else {
		copy_bytes(payload, bytes, size);
	}
	if (head)
		memcpy(payload - head_size, head, head_size);
	publish(writer, &ring, position, head_size + size, bell_fd);
	prefetch_ring_ahead(&ring, position);
	return true;
}

/* Reads one whole record if that is all that ring_read would return. Else 0. */
static inline __attribute__((always_inline)) size_t ring_read_quickly(struct ring_reader *reader, char *buffer,
                                                                      size_t room, int bell_fd)
{
	const struct ring ring = reader->ring;
	uint64_t position = ring_position(&reader->position);
	size_t length = (size_t)length_at(&ring, position);
	/* The next header is relaxed: nothing behind it is read, and the acquire in length_at has brought its clearing.
	 */
	if (unlikely(length - 1 >= min_size(room, PIECE_MAX) || reader->length != 0) ||
	    (length < room &&
	     atomic_load_explicit(ring_header_at(&ring, position + span_of(length)), memory_order_relaxed)))
		return 0;
	copy_bytes(buffer, payload_at(&ring, position), length);
	finish_record(reader, &ring, position, length, bell_fd);
	return length;
}
