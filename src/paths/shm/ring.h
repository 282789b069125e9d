/* One direction of the shm path: records in a ring, with one writer and one reader at a time.
 *
 * A record is a header word and then its payload, padded to RING_ALIGN. The reader spins on the header, which shares
 * its cache line with the first bytes. A header of 0 means "nothing yet": the writer clears the place of the next
 * header before it publishes a record, so old payload never passes for a header. A header also holds a check made from
 * its position and length, so that corruption is noticed.
 *
 * The peer can write all of the ring at any time. Each word is read once and checked; positions are kept elsewhere. */
#pragma once

#include "paths/shm/copy.h"
#include "paths/shm/wakeup_flag.h"

enum {
	RING_ALIGN = CACHE_LINE,
	RING_HEADER = sizeof(uint64_t),
	RING_SIZE_MIN = 16 * KIB,
	RING_SIZE_MAX = 1 * MIB,
};

/* In shared memory. Positions count bytes of ring since the start, and never wrap. */
struct ring_control {
	/* Read by the writer after every record; changes only around a sleep. */
	_Alignas(FALSE_SHARING_RANGE) _Atomic uint32_t data_wakeup;
	/* The writer may reuse what lies before `released`. It moves rarely, since a waiting writer spins on it. */
	_Alignas(FALSE_SHARING_RANGE) _Atomic uint64_t released;
	_Atomic uint32_t room_wakeup;
	/* Exact positions, each on a line that the other side leaves alone in steady state. */
	_Alignas(FALSE_SHARING_RANGE) _Atomic uint64_t written;
	_Atomic uint64_t final_value; /* see set_final_value in paths/link.h */
	_Alignas(FALSE_SHARING_RANGE) _Atomic uint64_t consumed;
};

struct ring {
	struct ring_control *control;
	char *data;
	uint32_t size; /* a power of two */
};

/* A run is a stretch of ring, within one lap, in which a record needs no further check of bounds or room. */
struct ring_run {
	uintptr_t origin; /* origin + position is that position's address */
	uint64_t end;
};

/* The positions are atomic only so that they can be looked at without the owner's lock. */
struct ring_writer {
	struct ring ring;
	_Atomic uint64_t position;
	uint64_t limit; /* `released` as last seen, plus the size */
	/* The position at which the pages were last given back. */
	uint64_t given_back_at;
	struct ring_run run;  /* free, with a header of 0 in every line */
	uint64_t own_reading; /* this end's read position at the last ring_clear_ahead */
	struct copy_method copying;
};

struct ring_reader {
	struct ring ring;
	_Atomic uint64_t position;
	struct ring_run run;     /* at its end the reader releases what it has read */
	uint32_t length, offset; /* of a record that is partly read; else 0 */
	struct copy_method copying;

	/* For ring_back_off. */
	_Atomic uint64_t back_off_from, own_writing;
	_Atomic uint32_t back_off_gap, last_length;
	/* For waiving the writer's fence: see paths/shm/wakeup_flag.h. */
	_Atomic uint32_t waiver_enders;
	atomic_bool has_slept;
};

static inline _Atomic uint64_t *ring_header_at(const struct ring *ring, uint64_t position)
{
	return (_Atomic uint64_t *)(void *)(ring->data + (position & (ring->size - 1)));
}

static inline uint64_t ring_position(const _Atomic uint64_t *position)
{
	return atomic_load_explicit(position, memory_order_relaxed);
}

/* Whether the next header is set. Needs no lock. */
static inline bool ring_has_record(const struct ring_reader *reader)
{
	uint64_t position = ring_position(&reader->position), before;
	/* Fetched together, a record's two lines take little longer than one. */
	__builtin_prefetch(ring_header_at(&reader->ring, position + CACHE_LINE));
	do {
		/* Acquire, paired with the writer's release of a header; it also keeps the second look at the position
		 * behind this one, in case another reader has moved on and the place was reused. */
		if (atomic_load_explicit(ring_header_at(&reader->ring, position), memory_order_acquire))
			return true;
		before = position;
		position = ring_position(&reader->position);
	} while (unlikely(position != before));
	return false;
}

void ring_writer_init(struct ring_writer *writer, struct ring ring);
void ring_reader_init(struct ring_reader *reader, struct ring ring);

/* Write or read bytes, cut into records as they fit. Each returns a count, which may be 0, or -EPROTO for a damaged
 * ring. `doorbell_fd` is for waking the other end. */
ssize_t ring_write(struct ring_writer *writer, struct iov_cursor *from, int doorbell_fd);
ssize_t ring_read(struct ring_reader *reader, struct iov_cursor *to, int doorbell_fd);
/* Copies without consuming. With no cursor it only counts, up to `limit`. */
ssize_t ring_peek(const struct ring_reader *reader, struct iov_cursor *to, size_t limit);

/* Call between wakeup_request on `data_wakeup` and the second check of the ring. Needs no lock. */
void ring_prepare_sleep(struct ring_reader *reader);

/* Backs off, for a reader that has found the ring empty. In a one-way flood of small records, a reader that keeps up
 * takes each cache line from the writer while it is still being written, and both crawl. So in a flood this waits a few
 * microseconds, and returns whether records have come. `own` is this end's writer: a reader that sends replies never
 * waits. Needs no lock. */
bool ring_back_off(struct ring_reader *reader, const struct ring_writer *own);

/* After a record of `span`: lengthens the writer's run, by clearing the place of a header in each of its lines. So the
 * next record waits for no line but its own, and those are the writer's already: some processors ignore a prefetch of a
 * line that they share. `own` is this end's reader. A one-way flood gets long runs, whose misses overlap; a writer that
 * gets replies gets short runs, which are cleared before the reply comes. */
void ring_clear_ahead(struct ring_writer *writer, const struct ring_reader *own, size_t span);

/* Whether enough is free to be worth waking a writer for. Needs no lock. */
bool ring_has_room(const struct ring_writer *writer);
/* Whether the writer says that it published records which are not there. */
bool ring_lost_records(const struct ring_reader *reader);
/* Whether the reader says that it has read everything. Needs no lock. */
bool ring_is_drained(const struct ring_writer *writer);
/* Gives the pages of a drained ring back to the system. They return as zeros, which is an empty ring. */
void ring_give_back(struct ring_writer *writer);
