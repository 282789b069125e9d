#include "paths/shm/recallable.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/sealed_memory.h"
#include "paths/shm/allowance.h"

enum {
	RECORD_MAX = PIECE_MAX - RING_HEADER,
	USED_WITH_ROOM = RECALLABLE_SIZE / 3 * 2,
	CLEARED_SPAN_MAX = 2 * KIB, /* since our fence waits for the clearing */
	/* Other readers make a compare-and-swap fail now and then. Only the peer could do so for ever. */
	TRIES_MAX = 1000,
};

static size_t controls_size(void)
{
	return round_up(2 * sizeof(struct recallable_control), (size_t)sysconf(_SC_PAGESIZE));
}

size_t recallable_pair_size(void)
{
	return controls_size() + 2 * RECALLABLE_SIZE;
}

int recallable_pair_create(void)
{
	return sealed_memory_create("shunt-upgrade", recallable_pair_size());
}

static void lay_out(struct recallable *lane, void *mapping, size_t which, int bell_fd)
{
	*lane = (struct recallable){ .control = (struct recallable_control *)mapping + which,
		                     .ring = { .data = (char *)mapping + controls_size() + which * RECALLABLE_SIZE,
		                               .size = RECALLABLE_SIZE },
		                     .bell_fd = bell_fd };
}

int recallable_pair_map(int fd, bool is_maker, int bell_fd, struct recallable_pair *out)
{
	if (!allowance_take(recallable_pair_size(), CHILD_LACKS))
		return -EDQUOT;
	int error = sealed_memory_map(fd, recallable_pair_size(), PROT_READ | PROT_WRITE, &out->mapping);
	if (error) {
		allowance_give(recallable_pair_size(), CHILD_LACKS);
		return error;
	}
	sys(SYS_madvise, out->mapping, recallable_pair_size(), MADV_DONTFORK);
	lay_out(&out->out, out->mapping, is_maker, bell_fd);
	lay_out(&out->in, out->mapping, !is_maker, bell_fd);
	return 0;
}

void recallable_pair_unmap(struct recallable_pair *pair)
{
	if (pair->mapping) {
		munmap(pair->mapping, recallable_pair_size());
		allowance_give(recallable_pair_size(), CHILD_LACKS);
	}
	pair->mapping = NULL;
}

/* Looks at the reader only if more than `enough` seems used. A damaged word reads as a full ring. */
static uint64_t used_space(struct recallable *lane, uint64_t enough)
{
	/* Acquire and release, paired with each other: they pass on what recallable_word acquired. */
	uint64_t read_to = atomic_load_explicit(&lane->read_to, memory_order_acquire);
	uint64_t used = ring_distance(ring_position(&lane->head), read_to);
	if (likely(used <= enough))
		return used;
	read_to = place_in_word(recallable_word(lane)).position;
	used = ring_distance(ring_position(&lane->head), read_to);
	if (used <= RECALLABLE_SIZE)
		atomic_store_explicit(&lane->read_to, read_to, memory_order_release);
	/* The reader can pass the head by the record that another thread is just publishing. */
	return used > POSITION_MASK - PIECE_MAX ? 0 : min_size(used, RECALLABLE_SIZE);
}

char *recallable_reserve(struct recallable *lane, size_t *size)
{
	uint64_t head = ring_position(&lane->head);
	size_t span = min_size(span_of(min_size(*size, RECORD_MAX)), bytes_to_end(&lane->ring, head));
	const size_t usable = RECALLABLE_SIZE - RING_ALIGN; /* which leaves the place of the next header */
	uint64_t used = used_space(lane, usable - span);
	if (unlikely(used >= usable))
		return NULL;
	if (unlikely(lane->reserved))
		lane->cleared = 0; /* the last room was not committed, and may have been written to */
	*size = lane->reserved = min_size(*size, min_size(span, usable - used) - RING_HEADER);
	return payload_at(&lane->ring, head);
}

/* As ring_clear_ahead. */
static void clear_ahead(struct recallable *lane, uint64_t head, size_t span)
{
	size_t wanted = min_size(clearing_after(span > CLEARED_SPAN_MAX ? 0 : span),
	                         RECALLABLE_SIZE - used_space(lane, RECALLABLE_SIZE));
	/* Relaxed: a later header's release publishes them. */
	for (; lane->cleared < wanted; lane->cleared += CACHE_LINE)
		atomic_store_explicit(ring_header_at(&lane->ring, head + lane->cleared), 0, memory_order_relaxed);
	prefetch_for_writing(ring_header_at(&lane->ring, head + lane->cleared));
}

bool recallable_commit(struct recallable *lane, size_t size, uint64_t *position)
{
	struct recallable_control *control = lane->control;
	uint64_t head = *position = ring_position(&lane->head);
	size_t span = span_of(size);
	if (unlikely(span >= lane->cleared || size != lane->reserved)) {
		clear_next_header(&lane->ring, head, size);
		lane->cleared = span + CACHE_LINE;
	}
	lane->cleared -= span;
	lane->reserved = 0;
	/* Release, paired with the acquire in length_at: whoever sees it sees the payload and the 0 after. */
	atomic_store_explicit(ring_header_at(&lane->ring, head), header_for(head, (uint32_t)size),
	                      memory_order_release);
	/* Release, paired with the acquire in the replay: it finds every header before the head. */
	atomic_store_explicit(&lane->head, (head + span) & POSITION_MASK, memory_order_release);
	clear_ahead(lane, head + span, span);
	/* This fence also pairs with the one in recallable_close: it sees our record, or we see its note. */
	if (unlikely(alarm_is_set(&control->data_alarm, ALARM_FOR_ANY_NEWS)))
		alarm_ring(&control->data_alarm, lane->bell_fd);

	return !(recallable_notes(lane) & NOTE_RECALLED);
}

bool recallable_has_room(struct recallable *lane)
{
	return used_space(lane, USED_WITH_ROOM) <= USED_WITH_ROOM;
}

uint32_t recallable_ask_for_room(struct recallable *lane, uint32_t request)
{
	lane->control->room_at = ring_distance(ring_position(&lane->head), USED_WITH_ROOM);
	return alarm_set(&lane->control->room_alarm, request);
}

/* The bytes of the record at that place: 0 if there is none, or -EPROTO. */
static ssize_t rest_at(const struct recallable *lane, struct ring_place place)
{
	ssize_t length = length_at(&lane->ring, place.position);
	if (length <= 0)
		return length;
	return length > RECORD_MAX || place.offset >= (size_t)length ? -EPROTO : length - (ssize_t)place.offset;
}

static void pass_record(struct ring_place *place, size_t rest)
{
	*place = (struct ring_place){ (place->position + span_of(place->offset + rest)) & POSITION_MASK, 0 };
}

/* Copies whole records until `enough` is reached, or as much as fits. *has_more says that it left some. */
static ssize_t copy_records(struct recallable *lane, struct ring_place *place, struct iov_cursor *to, size_t enough,
                            bool discards, bool *has_more)
{
	size_t total = 0;
	ssize_t rest;
	while ((rest = rest_at(lane, *place)) > 0 && to->left > 0 && total < enough) {
		size_t count = min_size((size_t)rest, to->left);
		if (unlikely(discards))
			iov_skip(to, count);
		else
			scatter_from_ring(&lane->copying, to, payload_at(&lane->ring, place->position) + place->offset,
			                  count);
		total += count;
		if (count == (size_t)rest)
			pass_record(place, count);
		else
			place->offset += count;
	}
	*has_more = rest != 0;
	return total ? (ssize_t)total : rest < 0 ? rest : 0;
}

static void offer_room(struct recallable *lane, uint64_t position)
{
	struct recallable_control *control = lane->control;
	/* Sequentially consistent like the compare-and-swap before it, and paired with the fence in alarm_set. */
	if (unlikely(control->room_alarm & ALARM_FOR_ANY_NEWS) &&
	    ring_distance(position, control->room_at) <= POSITION_MASK / 2)
		alarm_ring(&control->room_alarm, lane->bell_fd);
}

/* Whether what was just read from the ring belongs to this word, and not to a later lap. */
static bool word_still_is(const struct recallable *lane, uint64_t word)
{
	atomic_thread_fence(memory_order_acquire); /* paired with the release of a header in a later lap */
	return recallable_word(lane) == word;
}

static uint64_t word_for(struct ring_place place, uint64_t flags)
{
	return place.position / RING_ALIGN << WORD_POSITION_SHIFT | place.offset << WORD_OFFSET_SHIFT | WORD_CONSENTS |
	       flags;
}

/* One copy and its commit. -EAGAIN if the word moved meanwhile. */
static ssize_t read_once(struct recallable *lane, struct iov_cursor *to, int flags, bool *has_more)
{
	uint64_t word = recallable_word(lane);
	if (unlikely(word & WORD_CLOSED))
		return -EPIPE;
	struct ring_place place = place_in_word(word);
	struct iov_cursor cursor = *to;
	ssize_t count = copy_records(lane, &place, &cursor, flags & MSG_PEEK ? RECALLABLE_SIZE : RECORD_MAX,
	                             flags & MSG_TRUNC, has_more);
	if (count <= 0)
		return word_still_is(lane, word) ? count : -EAGAIN;
	uint64_t next = word_for(place, *has_more ? WORD_NOTICED : 0);
	/* Paired with recallable_word in the writer, and with recallable_close: these bytes are ours or the replay's.
	 */
	if (!atomic_compare_exchange_strong(&lane->control->word, &word, flags & MSG_PEEK ? word | WORD_NOTICED : next))
		return -EAGAIN;
	*to = cursor;
	if (flags & MSG_PEEK)
		*has_more = false;
	else
		offer_room(lane, place.position);
	return count;
}

ssize_t recallable_read(struct recallable *lane, struct iov_cursor *to, int flags)
{
	size_t total = 0;
	bool has_more = true;
	for (int tries = 0; has_more && to->left > 0 && total < RECALLABLE_SIZE;) {
		ssize_t count = read_once(lane, to, flags, &has_more);
		if (unlikely(count == -EAGAIN) && ++tries < TRIES_MAX)
			has_more = true;
		else if (count <= 0)
			return total ? (ssize_t)total : count == -EAGAIN ? -EPIPE : count;
		else
			total += (size_t)count;
	}
	return (ssize_t)total;
}

ssize_t recallable_read_one(struct recallable *lane, struct iov_cursor *to)
{
	uint64_t word = recallable_word(lane);
	struct ring_place place = place_in_word(word), next = place;
	ssize_t rest = word & WORD_CLOSED ? 0 : rest_at(lane, place);
	if (rest <= 0 || (size_t)rest > to->left)
		return 0;
	pass_record(&next, (size_t)rest);
	if (length_at(&lane->ring, next.position) != 0)
		return 0;
	copy_from_ring(&lane->copying, to->at, payload_at(&lane->ring, place.position) + place.offset, (size_t)rest);
	/* As in read_once. */
	if (!atomic_compare_exchange_strong(&lane->control->word, &word, word_for(next, 0)))
		return 0;
	offer_room(lane, next.position);
	return rest;
}

bool recallable_has_record(const struct recallable *lane)
{
	uint64_t word = recallable_word(lane), position = place_in_word(word).position;
	__builtin_prefetch(ring_header_at(&lane->ring, position + CACHE_LINE));
	/* If another reader has moved on, the answer that makes the caller look again is the safe one. */
	return length_at(&lane->ring, position) != 0 || place_in_word(recallable_word(lane)).position != position;
}

/* Moves past all records, of one lap at most, and returns their bytes. */
static size_t pass_all(const struct recallable *lane, struct ring_place *place)
{
	size_t total = 0;
	ssize_t rest;
	for (uint64_t from = place->position;
	     ring_distance(place->position, from) < RECALLABLE_SIZE && (rest = rest_at(lane, *place)) > 0;
	     total += (size_t)rest)
		pass_record(place, (size_t)rest);
	return total;
}

bool recallable_has_grown(const struct recallable *lane, uint64_t *seen_to)
{
	uint64_t before = *seen_to, read_to = place_in_word(recallable_word(lane)).position;
	struct ring_place place = { ring_distance(before, read_to) < RECALLABLE_SIZE ? before : read_to, 0 };
	pass_all(lane, &place);
	*seen_to = place.position;
	return place.position != before;
}

size_t recallable_unread(const struct recallable *lane)
{
	struct ring_place place = place_in_word(recallable_word(lane));
	return pass_all(lane, &place);
}

struct ring_place recallable_close(struct recallable *lane)
{
	uint64_t word = atomic_fetch_or(&lane->control->word, WORD_CLOSED);
	recallable_note(lane, NOTE_RECALLED);
	atomic_thread_fence(memory_order_seq_cst); /* paired with the fence in recallable_commit */
	return place_in_word(word);
}

int recallable_describe(const struct recallable *lane, struct ring_place *place, struct iovec *pieces, int room)
{
	int used = 0;
	ssize_t rest = 0;
	while (used < room && (rest = rest_at(lane, *place)) > 0) {
		pieces[used++] =
			(struct iovec){ payload_at(&lane->ring, place->position) + place->offset, (size_t)rest };
		pass_record(place, (size_t)rest);
	}
	return rest < 0 ? -EPROTO : used;
}
