/* One direction of an upgraded TCP connection: a ring (paths/shm/ring.h has its records) whose unread bytes can be
 * taken back at any moment, by either end and with no lock. docs/upgrade.md argues the protocol.
 *
 * It has one writer at a time, and any number of readers. The peer can write all of it at any time. */
#pragma once

#include "paths/shm/ring_steps.h"

enum { RECALLABLE_SIZE = 256 * KIB };

/* The word holds these, then how much of the next record has been read, then that record's position. */
enum {
	WORD_CONSENTS = 1 << 0,
	WORD_CLOSED = 1 << 1,
	WORD_NOTICED = 1 << 2, /* the reading program has been told that bytes wait */
	WORD_FLAGS = 0xf,
	WORD_OFFSET_SHIFT = 4,
	WORD_POSITION_SHIFT = 20,
};
#define POSITION_MASK (UINT64_MAX >> WORD_POSITION_SHIFT << 6 | 63) /* positions wrap here */

enum {
	NOTE_RECALLED = 1 << 0,  /* by either end */
	NOTE_REPLAYED = 1 << 1,  /* by the writer: all that was unread is in its socket */
	NOTE_ABORTS = 1 << 2,    /* by the writer: its program has asked for a zero linger itself */
	NOTE_ABANDONED = 1 << 3, /* by the reader: it is about to reset the connection, and wants no replay */
	NOTE_BROKEN = 1 << 4,    /* by the writer: it is resetting the connection, and no replay will come */
	NOTE_SHARED = 1 << 5,    /* by the writer: other processes hold its socket, which its death does not close */
};

/* In shared memory. */
struct recallable_control {
	_Alignas(FALSE_SHARING_RANGE) _Atomic uint64_t word;
	_Atomic uint64_t tcp_read; /* the reader's count of TCP bytes, from its consent on */
	_Atomic uint64_t room_at;  /* the position at which the room alarm is worth ringing */
	_Atomic uint32_t room_alarm;
	/* Read by the writer after every record. */
	_Alignas(FALSE_SHARING_RANGE) _Atomic uint32_t data_alarm;
	_Atomic uint32_t notes;
	_Atomic uint64_t opened_at; /* 0, or one more than the count of TCP bytes that come before the ring's */
};

struct recallable {
	struct recallable_control *control;
	struct ring ring;
	int bell_fd;
	_Atomic uint64_t head, read_to; /* the writer's position, and the reader's as it last saw it */
	size_t reserved,
		cleared; /* the writer's: beyond the head, the bytes lent, and those with a header of 0 in each line */
	struct copy_habit copying;
};

/* A place among the bytes. */
struct ring_place {
	uint64_t position;
	size_t offset;
};

/* The two directions, in memory that the second end to come makes and passes to the first. */
struct recallable_pair {
	void *mapping;
	struct recallable out, in;
};

int recallable_pair_create(void);
int recallable_pair_map(int fd, bool is_maker, int bell_fd, struct recallable_pair *out);
void recallable_pair_unmap(struct recallable_pair *pair);
size_t recallable_pair_size(void);

static inline uint64_t ring_distance(uint64_t to, uint64_t from)
{
	return (to - from) & POSITION_MASK;
}

static inline struct ring_place place_in_word(uint64_t word)
{
	return (struct ring_place){ (word >> WORD_POSITION_SHIFT) * RING_ALIGN, (uint16_t)(word >> WORD_OFFSET_SHIFT) };
}

static inline uint64_t recallable_word(const struct recallable *lane)
{
	/* Acquire, paired with the compare-and-swap in recallable_read: that reader's copy is done. */
	return atomic_load_explicit(&lane->control->word, memory_order_acquire);
}

static inline uint32_t recallable_notes(const struct recallable *lane)
{
	/* Acquire, paired with recallable_note: what a note tells of has happened. */
	return atomic_load_explicit(&lane->control->notes, memory_order_acquire);
}

static inline void recallable_note(struct recallable *lane, uint32_t notes)
{
	atomic_fetch_or(&lane->control->notes, notes); /* paired with recallable_notes */
}

/* The writer's. Room for a record of up to *size bytes, which it lowers; NULL if the ring is full. */
char *recallable_reserve(struct recallable *lane, size_t *size);
/* False if the ring has been recalled. The record at *position then counts only if the replay went past it. */
bool recallable_commit(struct recallable *lane, size_t size, uint64_t *position);
/* Whether a third is free, as TCP has it. This and the rest need no lock. */
bool recallable_has_room(struct recallable *lane);
/* As alarm_set, for when there is room. */
uint32_t recallable_ask_for_room(struct recallable *lane, uint32_t request);

/* The reader's. `flags` may have MSG_PEEK and MSG_TRUNC. Returns a count, which is 0 if the ring is empty; -EPIPE if
 * it is closed; or -EPROTO if it is damaged. */
ssize_t recallable_read(struct recallable *lane, struct iov_cursor *to, int flags);
/* The same in one step, for one buffer, if there is just one record and it fits. Else 0, and nothing is done. */
ssize_t recallable_read_one(struct recallable *lane, struct iov_cursor *to);
/* Whether a record waits, closed or not. */
bool recallable_has_record(const struct recallable *lane);
/* Whether records have come since the last call with this *seen_to, which starts as 0. */
bool recallable_has_grown(const struct recallable *lane, uint64_t *seen_to);
size_t recallable_unread(const struct recallable *lane);

/* Stops the reader for good, and the writer after one more record at most. Returns where the reader stands. */
struct ring_place recallable_close(struct recallable *lane);
/* Describes the bytes from *place on, and moves past them. Returns how many entries it used, or -EPROTO. */
int recallable_describe(const struct recallable *lane, struct ring_place *place, struct iovec *pieces, int room);
