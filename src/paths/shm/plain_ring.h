/* The rings of a plain socket's session, one for each direction, used by core/plain. paths/shm/ring.h describes their
 * records, and docs/internals/plain-sockets.md the protocol.
 *
 * A ring has one writer at a time and any number of readers. Either end can close it at any moment, with no lock and no
 * help from the other. The peer can write all of it at any time, so no answer here can be trusted further than the
 * peer. */
#pragma once

#include "paths/shm/ring_steps.h"

enum { PLAIN_RING_SIZE = 256 * KIB, HOLDERS_AREA_SIZE = 2 * KIB };

/* Each flag is set once and never cleared. */
enum ring_state {
	RING_CONSENTS = 1 << 0, /* the reader polls the ring, and counts in the cursor what it reads from TCP */
	RING_OPEN = 1 << 1,     /* the reader had read all TCP bytes, and the next ones are the ring's */
	RING_CLOSED = 1 << 2,   /* no room is reused, and the ring is sealed or about to be */
	RING_CLAIMED = 1 << 3,  /* the writer's end replays over TCP all that was unread at that moment */
	RING_KEPT = 1 << 4,     /* instead of RING_CLAIMED: the reader wants no replay */
	RING_LIVE = RING_CONSENTS | RING_OPEN,
};

struct plain_ring {
	struct plain_ring_control *control;
	struct ring ring;
	/* The next four fields are the writer's. */
	uint64_t head, read_to; /* the writer's position, and the reader's as last seen */
	size_t reserved;        /* bytes beyond the head that plain_ring_reserve has lent */
	size_t cleared;         /* bytes beyond the head that have a header of 0 in each line */
	struct copy_method copying;
};

/* A place in the ring: a record's position, and an offset into its payload. */
struct ring_place {
	uint64_t position;
	size_t offset;
};

/* Both directions, in a memfd that the second end to reach peer discovery creates and passes to the first. */
struct plain_rings {
	void *mapping;
	void *holders_area; /* HOLDERS_AREA_SIZE zeros that forked children share, and the peer never sees */
	struct plain_ring out, in;
};

/* Returns a memfd for the rings, or a negative errno. */
int plain_rings_create(void);
/* Maps the rings. `is_creator` is true at the end that made the memfd. -EDQUOT if they would exceed the ring budget. */
int plain_rings_map(int fd, bool is_creator, struct plain_rings *out);
void plain_rings_unmap(struct plain_rings *rings);
size_t plain_rings_size(void);
/* For closed rings that this process will not read again: puts private zeros in their place, which are empty rings. */
void plain_rings_discard(struct plain_rings *rings);
/* Whether the peer has mapped the rings. */
bool plain_rings_have_peer(const struct plain_rings *rings);
/* The word for death_mark_add, by which the peer learns that this process has died. */
_Atomic uint32_t *plain_rings_death_mark(struct plain_rings *rings);
bool plain_rings_peer_has_died(const struct plain_rings *rings);
/* Whether an end has begun to leave, or the peer's process has died. */
bool plain_rings_are_ending(const struct plain_rings *rings);

/* The ring's flags, of enum ring_state. */
unsigned plain_ring_state(const struct plain_ring *ring);
/* A number that changes whenever the reader takes bytes, from the ring or from TCP. */
uint64_t plain_ring_progress(const struct plain_ring *ring);

/* Opening, at the reader. */

/* Before consent, from one thread at a time: tells the writer how many bytes have been read from TCP so far. */
void plain_ring_publish_tcp_read(struct plain_ring *ring, uint64_t tcp_read);
/* Sets RING_CONSENTS, which lets the writer open the ring. `tcp_read` is how many bytes have been read from TCP so
 * far. */
void plain_ring_consent(struct plain_ring *ring, uint64_t tcp_read);
/* Call these around a read of TCP that does not block. Once the ring is open or closed, the first does nothing and
 * returns false. */
bool plain_ring_begin_tcp_read(struct plain_ring *ring);
void plain_ring_end_tcp_read(struct plain_ring *ring, size_t count);
/* For an open ring: how many bytes of the stream came over TCP before the ring's first. */
uint64_t plain_ring_tcp_bytes_before(const struct plain_ring *ring);

/* Opening, at the writer. */

/* For a ring that is not open: how many of the `tcp_sent` bytes the reader has yet to read. */
uint64_t plain_ring_tcp_backlog(const struct plain_ring *ring, uint64_t tcp_sent);
/* Tells the reader that the writer's socket has a zero linger which its program did not ask for. Call it before setting
 * that linger, and set none if it returns false: the ring is closed, and the reader may not look again. */
bool plain_ring_announce_zero_linger(struct plain_ring *ring);
void plain_ring_withdraw_zero_linger(struct plain_ring *ring);
bool plain_ring_has_zero_linger(const struct plain_ring *ring);
/* Tells the reader that the writer's end is about to disconnect its socket for a refill, and so to cause a reset that
 * its program did not ask for. */
void plain_ring_announce_refill(struct plain_ring *ring);
bool plain_ring_writer_refills(const struct plain_ring *ring);
/* Opens the ring. Fails unless the reader has read all of `tcp_sent` and is not reading TCP now. */
bool plain_ring_open(struct plain_ring *ring, uint64_t tcp_sent);

/* Writing. */

/* Room for a record of up to *size bytes, which it lowers; NULL if the ring is full. */
char *plain_ring_reserve(struct plain_ring *ring, size_t *size);
enum commit { COMMIT_DONE, COMMIT_MUST_WAKE, COMMIT_REFUSED };
/* Publishes the record, unless the ring is sealed. After COMMIT_MUST_WAKE, call plain_ring_wake_reader. */
enum commit plain_ring_commit(struct plain_ring *ring, size_t size);
/* Wakes a sleeping reader. With a negative `doorbell_fd`, only a reader that sleeps on the futex. */
void plain_ring_wake_reader(struct plain_ring *ring, int doorbell_fd);
/* Whether a third of the ring is free, which is as much as a writer waits for. */
bool plain_ring_has_room(struct plain_ring *ring);
/* Publishes whether the writer is waiting for room, so that a peer which is waiting too can see the deadlock. */
void plain_ring_set_writer_waits(struct plain_ring *ring, bool waits);
bool plain_ring_writer_waits(const struct plain_ring *ring);
/* Sleeps until the ring has room, the ring closes or the deadline passes; it may also return early. Not a cancellation
 * point. */
void plain_ring_await_room(struct plain_ring *ring, uint64_t deadline);

/* Reading. */

/* `flags` may have MSG_PEEK and MSG_TRUNC. Returns a count, which is 0 if the ring is empty; -ESTALE if it is not in
 * `state`; or -EPROTO if it is damaged. */
ssize_t plain_ring_read(struct plain_ring *ring, struct iov_cursor *to, int flags, unsigned state);
/* The fast path of plain_ring_read: reads one record if the ring is live and that record is the last or fills the
 * buffer. Otherwise does nothing and returns 0. */
size_t plain_ring_read_one(struct plain_ring *ring, void *buffer, size_t size);
/* Whether a read would find a record or damage. */
bool plain_ring_has_record(const struct plain_ring *ring);
/* Whether records have come since the last call with this *seen_to, which starts as 0. */
bool plain_ring_has_grown(const struct plain_ring *ring, uint64_t *seen_to);
size_t plain_ring_unread(const struct plain_ring *ring);
/* Has the writer wake us at its next record: `request` is WAKEUP_FUTEX or WAKEUP_DOORBELL. Then check the ring again
 * before sleeping. */
uint32_t plain_ring_ask_for_data(struct plain_ring *ring, uint32_t request);
/* The word to sleep on, while it holds what plain_ring_ask_for_data returned. */
const void *plain_ring_data_futex(const struct plain_ring *ring);
/* Wakes this end's threads that sleep on that word, whatever the peer has written to it. */
void plain_ring_wake_own_readers(struct plain_ring *ring);

/* Leaving. */

/* Closes and seals the ring, so that no record can be added. False if the ring is damaged, so that its end could not be
 * found. */
bool plain_ring_close(struct plain_ring *ring);
/* At the writer, for a closed ring: claims the unread bytes for a replay. *from, the first of them, is set before the
 * claim takes effect, so that it is right even if the caller dies. False if the reader has set RING_KEPT. */
bool plain_ring_claim(struct plain_ring *ring, struct ring_place *from);
/* At the reader, for a closed ring: sets RING_KEPT, unless the ring has been claimed. */
void plain_ring_keep(struct plain_ring *ring);
/* The writer's word on why it leaves, which it gives before it closes the rings; or 0. It is only ever shown. */
void plain_ring_set_leaving_reason(struct plain_ring *ring, uint8_t reason);
uint8_t plain_ring_leaving_reason(const struct plain_ring *ring);
/* The place of the first unread byte. */
struct ring_place plain_ring_place(const struct plain_ring *ring);
/* Describes the bytes from *place on, and moves past them. Returns how many entries it used, or -EPROTO. */
int plain_ring_describe(const struct plain_ring *ring, struct ring_place *place, struct iovec *pieces, int room);
