/* Atomics here are sequentially consistent unless they say otherwise. Those on the cursor pair with each other. */
#include "paths/shm/plain_ring_layout.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/death_mark.h"
#include "base/pages.h"
#include "base/sealed_memory.h"
#include "paths/shm/ring_budget.h"

enum {
	PAYLOAD_MAX = PIECE_MAX - RING_HEADER,
	USED_WITH_ROOM = PLAIN_RING_SIZE / 3 * 2,
	CLEARED_SPAN_MAX = 2 * KIB, /* since the next record's compare-and-swap waits for the clearing */
	/* Other readers make a compare-and-swap fail now and then. Only a broken peer could do so for ever. */
	TRIES_MAX = 100000,
	HOLDERS_AREA_OFFSET = 2 * KIB,
};
_Static_assert(2 * sizeof(struct plain_ring_control) <= HOLDERS_AREA_OFFSET,
               "death marks keep their list entries before it");
_Static_assert((int)PAYLOAD_MAX <= CURSOR_LOW_MASK, "an offset fits the cursor");

/* The mapping is a page for this end alone, and then the memfd: a page of controls, and the rings. */

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

size_t plain_rings_size(void)
{
	return page_size() + 2 * PLAIN_RING_SIZE;
}

int plain_rings_create(void)
{
	return sealed_memory_create("shunt-upgrade", plain_rings_size());
}

static struct plain_ring lay_out(char *shared, size_t which)
{
	return (struct plain_ring){ .control = (struct plain_ring_control *)(void *)shared + which,
		                    .ring = { .data = shared + page_size() + which * PLAIN_RING_SIZE,
		                              .size = PLAIN_RING_SIZE } };
}

/* Room in the outgoing ring is reused in an order that runs through the peer's process, where ThreadSanitizer cannot
 * follow it. It would report every header that a second thread reads where payload has once been. */
static void exempt_from_race_detection(const struct plain_ring *ring)
{
#ifdef HAS_THREAD_SANITIZER
	void AnnotateBenignRaceSized(const char *file, int line, const volatile void *start, size_t size,
	                             const char *why);
	AnnotateBenignRaceSized(__FILE__, __LINE__, ring->ring.data, PLAIN_RING_SIZE, "ordered by the peer");
#else
	(void)ring;
#endif
}

int plain_rings_map(int fd, bool is_creator, struct plain_rings *out)
{
	if (!ring_budget_take(plain_rings_size()))
		return -EDQUOT;
	char *mapping = pages_map(page_size() + plain_rings_size(), MAP_SHARED);
	int error = mapping ? sealed_memory_map_over(fd, plain_rings_size(), mapping + page_size()) : -ENOMEM;
	if (error) {
		if (mapping)
			pages_unmap(mapping, page_size() + plain_rings_size());
		ring_budget_give(plain_rings_size());
		return error;
	}
	*out = (struct plain_rings){ mapping, mapping + HOLDERS_AREA_OFFSET, lay_out(mapping + page_size(), is_creator),
		                     lay_out(mapping + page_size(), !is_creator) };
	exempt_from_race_detection(&out->out);
	out->out.control->writer_flags |= WRITER_HAS_MAPPED;
	return 0;
}

void plain_rings_unmap(struct plain_rings *rings)
{
	if (rings->mapping) {
		pages_unmap(rings->mapping, page_size() + plain_rings_size());
		ring_budget_give(plain_rings_size());
	}
	rings->mapping = NULL;
}

void plain_rings_discard(struct plain_rings *rings)
{
	_Atomic uint32_t *wakeup_flag = &rings->in.control->data_wakeup;
	/* Sleepers are woken in both pages, and the count goes on, so that none can sleep on a value from the old one.
	 */
	wakeup_own_sleepers(wakeup_flag);
	uint32_t value = *wakeup_flag;
	/* Not libc's mmap: other threads may go on reading, and ThreadSanitizer would take that call for a write. */
	sys_call(SYS_mmap, (long)((char *)rings->mapping + page_size()), (long)plain_rings_size(),
	         PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	*wakeup_flag = value;
	wakeup_own_sleepers(wakeup_flag);
}

bool plain_rings_have_peer(const struct plain_rings *rings)
{
	return rings->in.control->writer_flags & WRITER_HAS_MAPPED;
}

_Atomic uint32_t *plain_rings_death_mark(struct plain_rings *rings)
{
	return &rings->in.control->reader_death_mark;
}

ALWAYS_INLINE bool plain_rings_peer_has_died(const struct plain_rings *rings)
{
	return death_mark_is_set(&rings->out.control->reader_death_mark);
}

ALWAYS_INLINE bool plain_rings_are_ending(const struct plain_rings *rings)
{
	return (plain_ring_state(&rings->in) & RING_CLOSED) || plain_rings_peer_has_died(rings);
}

/* The cursor. */

static uint64_t load_cursor(const struct plain_ring *ring)
{
	/* Acquire, paired with the compare-and-swap in commit_read: that reader's copy is done. */
	return atomic_load_explicit(&ring->control->cursor, memory_order_acquire);
}

static struct ring_place place_in(uint64_t cursor)
{
	return (struct ring_place){ (cursor >> CURSOR_HIGH_SHIFT) * RING_ALIGN,
		                    cursor >> CURSOR_LOW_SHIFT & CURSOR_LOW_MASK };
}

static uint64_t cursor_at(struct ring_place place, unsigned state)
{
	return place.position / RING_ALIGN << CURSOR_HIGH_SHIFT | place.offset << CURSOR_LOW_SHIFT | state;
}

static uint64_t distance(uint64_t to, uint64_t from)
{
	return (to - from) & POSITION_MASK;
}

ALWAYS_INLINE unsigned plain_ring_state(const struct plain_ring *ring)
{
	return load_cursor(ring) & CURSOR_FLAGS;
}

uint64_t plain_ring_progress(const struct plain_ring *ring)
{
	uint64_t cursor = load_cursor(ring);
	return cursor >> (cursor & RING_OPEN ? CURSOR_LOW_SHIFT : CURSOR_HIGH_SHIFT);
}

struct ring_place plain_ring_place(const struct plain_ring *ring)
{
	uint64_t cursor = load_cursor(ring);
	return place_in(cursor & RING_OPEN ? cursor : 0);
}

/* Opening. */

/* Of the cursor before consent, the peer changes only RING_CLOSED. Adding the difference keeps that flag. */
void plain_ring_publish_tcp_read(struct plain_ring *ring, uint64_t tcp_read)
{
	ring->control->cursor += (tcp_read - (load_cursor(ring) >> CURSOR_HIGH_SHIFT)) << CURSOR_HIGH_SHIFT;
}

void plain_ring_consent(struct plain_ring *ring, uint64_t tcp_read)
{
	plain_ring_publish_tcp_read(ring, tcp_read);
	ring->control->cursor |= RING_CONSENTS;
}

bool plain_ring_begin_tcp_read(struct plain_ring *ring)
{
	uint64_t cursor = load_cursor(ring);
	return (cursor & CURSOR_FLAGS) == RING_CONSENTS &&
	       atomic_compare_exchange_strong(&ring->control->cursor, &cursor, cursor + (1U << CURSOR_LOW_SHIFT));
}

void plain_ring_end_tcp_read(struct plain_ring *ring, size_t count)
{
	ring->control->cursor += ((uint64_t)count << CURSOR_HIGH_SHIFT) - (1U << CURSOR_LOW_SHIFT);
}

uint64_t plain_ring_tcp_bytes_before(const struct plain_ring *ring)
{
	return ring->control->tcp_bytes_before;
}

uint64_t plain_ring_tcp_backlog(const struct plain_ring *ring, uint64_t tcp_sent)
{
	return (tcp_sent - (load_cursor(ring) >> CURSOR_HIGH_SHIFT)) & UINT64_MAX >> CURSOR_HIGH_SHIFT;
}

bool plain_ring_announce_zero_linger(struct plain_ring *ring)
{
	/* Paired with a reader that closes the ring and then reads writer_flags: it sees the flag, or we see the ring
	 * closed. */
	ring->control->writer_flags |= WRITER_HAS_ZERO_LINGER;
	return !(ring->control->cursor & RING_CLOSED);
}

void plain_ring_withdraw_zero_linger(struct plain_ring *ring)
{
	ring->control->writer_flags &= ~(uint32_t)WRITER_HAS_ZERO_LINGER;
}

bool plain_ring_has_zero_linger(const struct plain_ring *ring)
{
	return ring->control->writer_flags & WRITER_HAS_ZERO_LINGER;
}

void plain_ring_announce_refill(struct plain_ring *ring)
{
	ring->control->writer_flags |= WRITER_REFILLS; /* the reader looks only after the reset that follows */
}

bool plain_ring_writer_refills(const struct plain_ring *ring)
{
	return ring->control->writer_flags & WRITER_REFILLS;
}

bool plain_ring_open(struct plain_ring *ring, uint64_t tcp_sent)
{
	uint64_t all_read = tcp_sent << CURSOR_HIGH_SHIFT | RING_CONSENTS;
	ring->control->tcp_bytes_before = tcp_sent;
	return atomic_compare_exchange_strong(&ring->control->cursor, &all_read, RING_LIVE);
}

/* Writing. */

/* The bytes of ring in use. Loads the reader's cursor only if more than `enough` seems used. Room that is read after
 * the closing is never reused, since the replay and the search for the seal may still be going through it. A damaged
 * cursor frees no room either. */
static uint64_t used_space(struct plain_ring *ring, uint64_t enough)
{
	uint64_t used = distance(ring->head, ring->read_to);
	if (likely(used <= enough))
		return used;
	uint64_t cursor = load_cursor(ring), read_to = place_in(cursor).position;
	if ((cursor & CURSOR_FLAGS) == RING_LIVE && distance(ring->head, read_to) <= used)
		ring->read_to = read_to;
	return distance(ring->head, ring->read_to);
}

ALWAYS_INLINE char *plain_ring_reserve(struct plain_ring *ring, size_t *size)
{
	size_t span = min_size(span_of(min_size(*size, PAYLOAD_MAX)), bytes_to_end(&ring->ring, ring->head));
	const size_t usable = PLAIN_RING_SIZE - RING_ALIGN; /* which leaves the place of the next header */
	uint64_t used = used_space(ring, usable - span);
	/* A write after the peer's death must meet TCP's answer, and not look as if the peer had left it unread. */
	if (unlikely(used >= usable || death_mark_is_set(&ring->control->reader_death_mark)))
		return NULL;
	if (unlikely(ring->reserved))
		ring->cleared = 0; /* the last room was not committed, and may have been written to */
	*size = ring->reserved = min_size(*size, min_size(span, usable - used) - RING_HEADER);
	return payload_at(&ring->ring, ring->head);
}

/* As ring_clear_ahead. It never touches the header at the head, which may have become the seal. */
static void clear_ahead(struct plain_ring *ring, size_t span)
{
	size_t wanted = min_size(clearing_after(span > CLEARED_SPAN_MAX ? 0 : span),
	                         PLAIN_RING_SIZE - distance(ring->head, ring->read_to));
	/* Relaxed: a later header's compare-and-swap publishes them. */
	for (; ring->cleared < wanted; ring->cleared += CACHE_LINE)
		atomic_store_explicit(ring_header_at(&ring->ring, ring->head + ring->cleared), 0, memory_order_relaxed);
	prefetch_for_writing(ring_header_at(&ring->ring, ring->head + ring->cleared));
}

ALWAYS_INLINE enum commit plain_ring_commit(struct plain_ring *ring, size_t size)
{
	uint64_t head = ring->head, empty = 0;
	size_t span = span_of(size);
	if (unlikely(span >= ring->cleared || size != ring->reserved)) {
		clear_next_header(&ring->ring, head, size);
		ring->cleared = span + CACHE_LINE;
	}
	/* Paired with the acquire in record_at: whoever sees the header sees the payload and the 0 after it. */
	if (unlikely(!atomic_compare_exchange_strong(ring_header_at(&ring->ring, head), &empty,
	                                             header_for(head, (uint32_t)size))))
		return COMMIT_REFUSED;
	ring->cleared -= span;
	ring->reserved = 0;
	ring->head = (head + span) & POSITION_MASK;
	/* With the compare-and-swap, paired with the fence in wakeup_request: we see the request, or the reader sees
	 * the record. */
	bool must_wake = ring->control->data_wakeup & WAKEUP_FOR_ANY_EVENT;
	clear_ahead(ring, span);
	return unlikely(must_wake) ? COMMIT_MUST_WAKE : COMMIT_DONE;
}

void plain_ring_wake_reader(struct plain_ring *ring, int doorbell_fd)
{
	wakeup_deliver(&ring->control->data_wakeup, doorbell_fd);
}

bool plain_ring_has_room(struct plain_ring *ring)
{
	return used_space(ring, USED_WITH_ROOM) <= USED_WITH_ROOM;
}

void plain_ring_set_writer_waits(struct plain_ring *ring, bool waits)
{
	if (waits)
		ring->control->writer_flags |= WRITER_WAITS_FOR_ROOM;
	else
		ring->control->writer_flags &= ~(uint32_t)WRITER_WAITS_FOR_ROOM;
}

bool plain_ring_writer_waits(const struct plain_ring *ring)
{
	return ring->control->writer_flags & WRITER_WAITS_FOR_ROOM;
}

void plain_ring_set_leaving_reason(struct plain_ring *ring, uint8_t reason)
{
	if (!plain_ring_leaving_reason(ring))
		ring->control->writer_flags |= (uint32_t)reason << WRITER_REASON_SHIFT;
}

uint8_t plain_ring_leaving_reason(const struct plain_ring *ring)
{
	return (uint8_t)(ring->control->writer_flags >> WRITER_REASON_SHIFT);
}

void plain_ring_await_room(struct plain_ring *ring, uint64_t deadline)
{
	struct timespec at;
	ring->control->room_at = distance(ring->head, USED_WITH_ROOM);
	uint32_t value = wakeup_request(&ring->control->room_wakeup, WAKEUP_FUTEX);
	if (!plain_ring_has_room(ring) && !(plain_ring_state(ring) & RING_CLOSED))
		sys(SYS_futex, &ring->control->room_wakeup, FUTEX_WAIT_BITSET, value, timespec_or_null(deadline, &at),
		    0, FUTEX_BITSET_MATCH_ANY);
}

/* Reading. */

static uint64_t header_at(const struct plain_ring *ring, uint64_t position)
{
	/* Acquire, paired with the compare-and-swap in plain_ring_commit. */
	return atomic_load_explicit(ring_header_at(&ring->ring, position), memory_order_acquire);
}

static bool is_record(uint64_t header)
{
	return header != 0 && header != HEADER_SEAL;
}

/* The unread bytes of the record at that place: 0 if there is none, or -EPROTO. */
static ssize_t record_at(const struct plain_ring *ring, struct ring_place place)
{
	uint64_t header = header_at(ring, place.position);
	uint32_t length = (uint32_t)header;
	if (!is_record(header))
		return 0;
	if (unlikely(!header_is_valid(&ring->ring, place.position, header, length) || length > PAYLOAD_MAX ||
	             place.offset >= length))
		return -EPROTO;
	return (ssize_t)(length - place.offset);
}

static void pass_record(struct ring_place *place, size_t rest)
{
	*place = (struct ring_place){ (place->position + span_of(place->offset + rest)) & POSITION_MASK, 0 };
}

/* Moves past all records, of one lap at most, and returns their bytes. */
static size_t pass_all(const struct plain_ring *ring, struct ring_place *place)
{
	size_t total = 0;
	ssize_t rest;
	for (uint64_t from = place->position;
	     distance(place->position, from) < PLAIN_RING_SIZE && (rest = record_at(ring, *place)) > 0;
	     total += (size_t)rest)
		pass_record(place, (size_t)rest);
	return total;
}

/* Copies whole records until `enough` is reached, or as much as fits. *has_more says that it left some. */
static ssize_t copy_records(struct plain_ring *ring, struct ring_place *place, struct iov_cursor *to, size_t enough,
                            bool discards, bool *has_more)
{
	size_t total = 0;
	ssize_t rest;
	while ((rest = record_at(ring, *place)) > 0 && to->left > 0 && total < enough) {
		size_t count = min_size((size_t)rest, to->left);
		if (unlikely(discards))
			iov_skip(to, count);
		else
			scatter_from_ring(&ring->copying, to, payload_at(&ring->ring, place->position) + place->offset,
			                  count);
		total += count;
		if (count == (size_t)rest)
			pass_record(place, count);
		else
			place->offset += count;
	}
	*has_more = rest != 0;
	return total ? (ssize_t)total : rest;
}

/* Moves the cursor to `next`, which consumes the bytes before it. False if another reader, a close or a claim has
 * changed the cursor first. */
static bool commit_read(struct plain_ring *ring, uint64_t cursor, struct ring_place next)
{
	struct plain_ring_control *control = ring->control;
	if (unlikely(
		    !atomic_compare_exchange_strong(&control->cursor, &cursor, cursor_at(next, cursor & CURSOR_FLAGS))))
		return false;
	/* With the compare-and-swap, paired with the fence in wakeup_request. */
	if (unlikely(control->room_wakeup & WAKEUP_FUTEX) &&
	    distance(next.position, control->room_at) <= POSITION_MASK / 2)
		wakeup_deliver(&control->room_wakeup, -1);
	return true;
}

/* Whether what was just read from the ring belongs to this cursor, and not to a later lap. */
static bool cursor_still_is(const struct plain_ring *ring, uint64_t cursor)
{
	atomic_thread_fence(memory_order_acquire); /* paired with plain_ring_commit in a later lap */
	return load_cursor(ring) == cursor;
}

/* One copy and its commit. -EAGAIN if the cursor moved meanwhile. */
static ssize_t read_once(struct plain_ring *ring, struct iov_cursor *to, int flags, unsigned state, bool *has_more)
{
	uint64_t cursor = load_cursor(ring);
	if (unlikely((cursor & CURSOR_FLAGS) != state))
		return -ESTALE;
	struct ring_place place = place_in(cursor);
	struct iov_cursor moved = *to;
	bool peeks = flags & MSG_PEEK;
	ssize_t count =
		copy_records(ring, &place, &moved, peeks ? PLAIN_RING_SIZE : PAYLOAD_MAX, flags & MSG_TRUNC, has_more);
	if (!(count <= 0 || peeks ? cursor_still_is(ring, cursor) : commit_read(ring, cursor, place)))
		return -EAGAIN;
	*to = moved;
	*has_more &= !peeks;
	return count;
}

ssize_t plain_ring_read(struct plain_ring *ring, struct iov_cursor *to, int flags, unsigned state)
{
	size_t total = 0;
	bool has_more = true;
	for (int tries = 0; has_more && to->left > 0 && total < PLAIN_RING_SIZE;) {
		ssize_t count = read_once(ring, to, flags, state, &has_more);
		if (unlikely(count == -EAGAIN) && ++tries < TRIES_MAX)
			has_more = true;
		else if (count <= 0)
			return total ? (ssize_t)total : count == -EAGAIN ? -EPROTO : count;
		else
			total += (size_t)count;
	}
	return (ssize_t)total;
}

ALWAYS_INLINE size_t plain_ring_read_one(struct plain_ring *ring, void *buffer, size_t size)
{
	uint64_t cursor = load_cursor(ring);
	struct ring_place place = place_in(cursor), next = place;
	ssize_t rest = (cursor & CURSOR_FLAGS) == RING_LIVE ? record_at(ring, place) : 0;
	if (rest <= 0 || (size_t)rest > size)
		return 0;
	pass_record(&next, (size_t)rest);
	if ((size_t)rest < size && header_at(ring, next.position) != 0)
		return 0;
	copy_from_ring(&ring->copying, buffer, payload_at(&ring->ring, place.position) + place.offset, (size_t)rest);
	return commit_read(ring, cursor, next) ? (size_t)rest : 0;
}

ALWAYS_INLINE bool plain_ring_has_record(const struct plain_ring *ring)
{
	uint64_t cursor = load_cursor(ring), position = place_in(cursor).position;
	if (unlikely(!(cursor & RING_OPEN)))
		return false;
	__builtin_prefetch(ring_header_at(&ring->ring, position + CACHE_LINE));
	/* If another reader has moved on, the answer that makes the caller look again is the safe one. */
	return is_record(header_at(ring, position)) || place_in(load_cursor(ring)).position != position;
}

bool plain_ring_has_grown(const struct plain_ring *ring, uint64_t *seen_to)
{
	uint64_t before = *seen_to, read_to = plain_ring_place(ring).position;
	struct ring_place place = { distance(before, read_to) < PLAIN_RING_SIZE ? before : read_to, 0 };
	pass_all(ring, &place);
	*seen_to = place.position;
	return place.position != before;
}

size_t plain_ring_unread(const struct plain_ring *ring)
{
	uint64_t cursor = load_cursor(ring);
	struct ring_place place = place_in(cursor);
	return cursor & RING_OPEN ? pass_all(ring, &place) : 0;
}

uint32_t plain_ring_ask_for_data(struct plain_ring *ring, uint32_t request)
{
	return wakeup_request(&ring->control->data_wakeup, request);
}

const void *plain_ring_data_futex(const struct plain_ring *ring)
{
	return (const void *)&ring->control->data_wakeup;
}

void plain_ring_wake_own_readers(struct plain_ring *ring)
{
	wakeup_own_sleepers(&ring->control->data_wakeup);
}

/* Leaving. */

bool plain_ring_close(struct plain_ring *ring)
{
	uint64_t cursor = atomic_fetch_or(&ring->control->cursor, RING_CLOSED);
	struct ring_place place = place_in(cursor);
	if (!(cursor & RING_OPEN))
		return true;
	for (uint64_t from = place.position; distance(place.position, from) < PLAIN_RING_SIZE;) {
		uint64_t header = 0;
		pass_all(ring, &place);
		/* Paired with the compare-and-swap in plain_ring_commit: the header is a record or the seal, for good.
		 */
		if (atomic_compare_exchange_strong(ring_header_at(&ring->ring, place.position), &header, HEADER_SEAL) ||
		    header == HEADER_SEAL)
			return true;
		ssize_t rest = record_at(ring, place);
		if (rest <= 0)
			break;
		pass_record(&place, (size_t)rest);
	}
	return false;
}

/* Sets RING_CLAIMED or RING_KEPT, unless one is set. Returns the state that results. */
static unsigned decide(struct plain_ring *ring, unsigned flag, struct ring_place *from)
{
	uint64_t cursor = load_cursor(ring);
	for (int tries = 0; !(cursor & (RING_CLAIMED | RING_KEPT)) && tries < TRIES_MAX; tries++) {
		*from = place_in(cursor);
		if (atomic_compare_exchange_strong(&ring->control->cursor, &cursor, cursor | flag))
			cursor |= flag;
	}
	return cursor & CURSOR_FLAGS;
}

bool plain_ring_claim(struct plain_ring *ring, struct ring_place *from)
{
	return decide(ring, RING_CLAIMED, from) & RING_CLAIMED;
}

void plain_ring_keep(struct plain_ring *ring)
{
	decide(ring, RING_KEPT, &(struct ring_place){ 0 });
}

int plain_ring_describe(const struct plain_ring *ring, struct ring_place *place, struct iovec *pieces, int room)
{
	int used = 0;
	ssize_t rest = 0;
	while (used < room && (rest = record_at(ring, *place)) > 0) {
		pieces[used++] =
			(struct iovec){ payload_at(&ring->ring, place->position) + place->offset, (size_t)rest };
		pass_record(place, (size_t)rest);
	}
	return rest < 0 ? -EPROTO : used;
}
