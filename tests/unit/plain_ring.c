/* A plain socket's ring alone: every accepted byte is either read before the claim or left for the replay, exactly
 * once. */
#include "paths/shm/plain_ring_layout.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "unit.h"

enum { PIECES = 16, NEAR_THE_WRAP = 3 * PLAIN_RING_SIZE / 2 };

static struct plain_rings creator, joiner;
static struct plain_ring *const writer = &creator.out, *const reader = &joiner.in;
static atomic_size_t sent;
static size_t received;

static int map_ring(__attribute__((unused)) void **state)
{
	int memory = plain_rings_create();
	plain_rings_unmap(&creator);
	plain_rings_unmap(&joiner);
	assert_int_equal(plain_rings_map(memory, true, &creator), 0);
	assert_int_equal(plain_rings_map(memory, false, &joiner), 0);
	close(memory);
	sent = received = 0;
	return 0;
}

static int open_ring(void **state)
{
	map_ring(state);
	plain_ring_consent(reader, 0);
	assert_true(plain_ring_open(writer, 0));
	return 0;
}

static uint8_t byte_at(size_t offset)
{
	return (uint8_t)(1 + offset % 251);
}

/* False if the ring is full or sealed. */
static bool put(size_t size)
{
	char *room = plain_ring_reserve(writer, &size);
	if (!room)
		return false;
	for (size_t i = 0; i < size; i++)
		room[i] = (char)byte_at(sent + i);
	if (plain_ring_commit(writer, size) == COMMIT_REFUSED)
		return false;
	sent += size;
	return true;
}

static void expect_bytes(const uint8_t *bytes, size_t count, size_t offset)
{
	for (size_t i = 0; i < count; i++)
		assert_int_equal(bytes[i], byte_at(offset + i));
}

static ssize_t take(size_t size, int flags, unsigned state)
{
	static uint8_t buffer[PLAIN_RING_SIZE];
	struct iov_cursor to = iov_of_buffer(buffer, size);
	ssize_t count = plain_ring_read(reader, &to, flags, state);
	if (count > 0 && !(flags & MSG_TRUNC))
		expect_bytes(buffer, (size_t)count, received);
	if (count > 0 && !(flags & MSG_PEEK))
		received += (size_t)count;
	return count;
}

static size_t any_size(uint64_t *seed)
{
	return 1 + next_random(seed) % ((size_t)2 << next_random(seed) % 17);
}

/* Checks what a replay would send, and returns the offset at which it ends. */
static size_t replay(struct ring_place place, size_t offset)
{
	struct iovec pieces[PIECES];
	for (int count; (count = plain_ring_describe(writer, &place, pieces, PIECES)) != 0;) {
		assert_true(count > 0);
		for (int i = 0; i < count; offset += pieces[i++].iov_len)
			expect_bytes(pieces[i].iov_base, pieces[i].iov_len, offset);
	}
	return offset;
}

UNIT_TEST(a_ring_opens_only_for_a_reader_that_has_read_everything)
{
	assert_false(plain_ring_open(writer, 0));
	plain_ring_consent(reader, 5);
	assert_int_equal(plain_ring_tcp_backlog(writer, 12), 7);
	assert_false(plain_ring_open(writer, 12));
	assert_true(plain_ring_begin_tcp_read(reader));
	assert_false(plain_ring_open(writer, 5));
	plain_ring_end_tcp_read(reader, 7);
	assert_true(plain_ring_open(writer, 12));
	assert_false(plain_ring_begin_tcp_read(reader));
	assert_int_equal(plain_ring_tcp_bytes_before(reader), 12);
}

UNIT_TEST(a_closed_ring_never_opens)
{
	plain_ring_consent(reader, 0);
	assert_true(plain_ring_close(reader));
	assert_false(plain_ring_announce_zero_linger(writer));
	assert_false(plain_ring_open(writer, 0));
}

UNIT_TEST(a_ring_is_either_claimed_or_kept)
{
	struct ring_place place;
	assert_true(put(10) && plain_ring_close(reader));
	plain_ring_keep(reader);
	assert_false(plain_ring_claim(writer, &place));
	open_ring(NULL);
	assert_true(put(10) && plain_ring_close(writer) && plain_ring_claim(writer, &place));
	plain_ring_keep(reader);
	assert_int_equal(plain_ring_state(reader), RING_LIVE | RING_CLOSED | RING_CLAIMED);
}

UNIT_TEST(bytes_arrive_once_and_in_order_past_the_wrap_of_positions)
{
	static const int flags[] = { 0, 0, MSG_PEEK, MSG_TRUNC };
	uint64_t seed = 1, start = POSITION_MASK + 1 - NEAR_THE_WRAP, seen_to = start;
	writer->head = writer->read_to = start;
	writer->control->cursor = start / RING_ALIGN << CURSOR_HIGH_SHIFT | RING_LIVE;
	for (int step = 0; step < 4000; step++) {
		size_t size = any_size(&seed), before = sent, waiting = sent - received;
		bool had_room = plain_ring_has_room(writer);
		if (next_random(&seed) % 3)
			assert_true(put(size) || !had_room);
		else
			assert_int_equal(take(size, flags[next_random(&seed) % COUNT_OF(flags)], RING_LIVE),
			                 min_size(size, waiting));
		assert_int_equal(plain_ring_has_grown(reader, &seen_to), sent != before);
		assert_int_equal(plain_ring_unread(reader), sent - received);
		assert_int_equal(plain_ring_has_record(reader), sent != received);
		assert_true(sent != received || plain_ring_has_room(writer));
	}
	assert_true(writer->head < start);
}

static atomic_bool is_sealed;

static void *write_until_sealed(void *seed)
{
	while (put(1 + next_random(seed) % 300) || !is_sealed)
		;
	return NULL;
}

static void *read_until_claimed(void *seed)
{
	for (unsigned state; !((state = plain_ring_state(reader)) & RING_CLAIMED);)
		if (take(1 + next_random(seed) % 500, 0, state) <= 0)
			sched_yield();
	return NULL;
}

UNIT_TEST(a_closing_at_any_moment_loses_and_repeats_nothing)
{
	for (uint64_t round = 0; round < 100; round++) {
		uint64_t seeds[] = { round, round + 1 };
		pthread_t writing, reading;
		struct ring_place from;
		open_ring(NULL);
		is_sealed = false;
		assert_int_equal(pthread_create(&writing, NULL, write_until_sealed, &seeds[0]), 0);
		assert_int_equal(pthread_create(&reading, NULL, read_until_claimed, &seeds[1]), 0);
		while (sent < round * KIB)
			sched_yield();
		assert_true(plain_ring_close(round % 2 ? writer : reader) && plain_ring_claim(writer, &from));
		is_sealed = true;
		pthread_join(writing, NULL);
		pthread_join(reading, NULL);
		size_t claimed_at = received;
		/* The reader may go on through the ring, and the replay still finds its bytes. */
		assert_true(take(PLAIN_RING_SIZE, 0, plain_ring_state(reader)) >= 0);
		assert_false(put(1));
		assert_int_equal(received, sent);
		assert_int_equal(replay(from, claimed_at), sent);
	}
}

UNIT_TEST(scribbles_never_lead_outside_the_ring)
{
	uint64_t seed = 2;
	int refusals = 0;
	for (int step = 0; step < 5000; step++) {
		struct iovec pieces[PIECES];
		uint64_t value = next_random(&seed) >> next_random(&seed) % 64;
		put(1 + next_random(&seed) % 3000);
		if (step % 2)
			writer->control->cursor = (value & ~(uint64_t)CURSOR_FLAGS) | RING_LIVE;
		else
			*ring_header_at(&reader->ring, plain_ring_place(reader).position) = value;
		struct ring_place place = plain_ring_place(writer);
		int count = plain_ring_describe(writer, &place, pieces, PIECES);
		for (int i = 0; i < count; i++)
			assert_true((size_t)((char *)pieces[i].iov_base - writer->ring.data) + pieces[i].iov_len <=
			            PLAIN_RING_SIZE);
		assert_true(plain_ring_unread(reader) <= 2 * PLAIN_RING_SIZE);
		if (take(3000, MSG_TRUNC, RING_LIVE) == -EPROTO) {
			assert_false(plain_ring_close(reader));
			refusals++;
			open_ring(NULL);
		}
	}
	assert_true(refusals > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_ring_opens_only_for_a_reader_that_has_read_everything, map_ring),
		cmocka_unit_test_setup(a_closed_ring_never_opens, map_ring),
		cmocka_unit_test_setup(a_ring_is_either_claimed_or_kept, open_ring),
		cmocka_unit_test_setup(bytes_arrive_once_and_in_order_past_the_wrap_of_positions, open_ring),
		cmocka_unit_test(a_closing_at_any_moment_loses_and_repeats_nothing),
		cmocka_unit_test_setup(scribbles_never_lead_outside_the_ring, open_ring),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
