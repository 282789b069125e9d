/* An upgraded connection's ring alone: every byte is either read or left for the replay, exactly once. */
#include "paths/shm/recallable.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "unit.h"

enum { NO_BELL = -1, PIECES = 16, NEAR_THE_WRAP = 3 * RECALLABLE_SIZE / 2 };

static struct recallable_pair maker, taker;
static struct recallable *const writer = &maker.out, *const reader = &taker.in;
static size_t sent, received;
static uint64_t late_position; /* of a record that was committed after the recall */
static size_t late_size;

static int open_ring(__attribute__((unused)) void **state)
{
	int memory = recallable_pair_create();
	recallable_pair_unmap(&maker);
	recallable_pair_unmap(&taker);
	assert_int_equal(recallable_pair_map(memory, true, NO_BELL, &maker), 0);
	assert_int_equal(recallable_pair_map(memory, false, NO_BELL, &taker), 0);
	close(memory);
	sent = received = late_size = 0;
	return 0;
}

static uint8_t byte_at(size_t offset)
{
	return (uint8_t)(1 + offset % 251);
}

/* False if the ring is full or recalled. */
static bool put(size_t size)
{
	char *room = recallable_reserve(writer, &size);
	if (!room)
		return false;
	for (size_t i = 0; i < size; i++)
		room[i] = (char)byte_at(sent + i);
	bool counts = recallable_commit(writer, size, &late_position);
	*(counts ? &sent : &late_size) += size;
	return counts;
}

static void expect_bytes(const uint8_t *bytes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		assert_int_equal(bytes[i], byte_at(received + i));
}

static ssize_t take(size_t size, int flags)
{
	static uint8_t buffer[RECALLABLE_SIZE];
	struct iov_cursor to = iov_of_buffer(buffer, size);
	ssize_t count = recallable_read(reader, &to, flags);
	if (count > 0 && !(flags & MSG_TRUNC))
		expect_bytes(buffer, (size_t)count);
	if (count > 0 && !(flags & MSG_PEEK))
		received += (size_t)count;
	return count;
}

static size_t any_size(uint64_t *seed)
{
	return 1 + next_random(seed) % ((size_t)2 << next_random(seed) % 17);
}

/* Takes what a replay would send, and returns where it stopped. */
static uint64_t replay(struct ring_place place, struct iovec *pieces, int *count)
{
	*count = recallable_describe(writer, &place, pieces, RECALLABLE_SIZE / RING_ALIGN);
	assert_true(*count >= 0);
	return place.position;
}

static void expect_replayed(const struct iovec *pieces, int count)
{
	for (int i = 0; i < count; i++) {
		expect_bytes(pieces[i].iov_base, pieces[i].iov_len);
		received += pieces[i].iov_len;
	}
}

UNIT_TEST(bytes_arrive_once_and_in_order_past_the_wrap_of_positions)
{
	static const int flags[] = { 0, 0, MSG_PEEK, MSG_TRUNC };
	uint64_t seed = 1, start = POSITION_MASK + 1 - NEAR_THE_WRAP, seen_to = start;
	writer->head = writer->read_to = start;
	writer->control->word = start / RING_ALIGN << WORD_POSITION_SHIFT;
	for (int step = 0; step < 4000; step++) {
		size_t size = any_size(&seed), before = sent, waiting = sent - received;
		bool had_room = recallable_has_room(writer);
		if (next_random(&seed) % 3)
			assert_true(put(size) || !had_room);
		else
			assert_int_equal(take(size, flags[next_random(&seed) % COUNT_OF(flags)]),
			                 min_size(size, waiting));
		assert_int_equal(recallable_has_grown(reader, &seen_to), sent != before);
		assert_int_equal(recallable_unread(reader), sent - received);
		assert_int_equal(recallable_has_record(reader), sent != received);
		assert_true(sent != received || recallable_has_room(writer));
	}
	assert_true(writer->head < start);
}

static void *write_until_recalled(void *seed)
{
	while (!late_size)
		if (!put(1 + next_random(seed) % 300) && (recallable_notes(writer) & NOTE_RECALLED))
			break;
	return NULL;
}

static void *read_until_closed(void *seed)
{
	for (ssize_t count; (count = take(1 + next_random(seed) % 500, 0)) != -EPIPE;)
		if (count <= 0)
			sched_yield();
	return NULL;
}

UNIT_TEST(a_recall_at_any_moment_loses_and_repeats_nothing)
{
	static struct iovec pieces[RECALLABLE_SIZE / RING_ALIGN];
	for (uint64_t round = 0; round < 100; round++) {
		uint64_t seeds[] = { round, round + 1 };
		pthread_t writing, reading;
		int count;
		open_ring(NULL);
		assert_int_equal(pthread_create(&writing, NULL, write_until_recalled, &seeds[0]), 0);
		assert_int_equal(pthread_create(&reading, NULL, read_until_closed, &seeds[1]), 0);
		while (ring_position(&writer->head) < round * KIB)
			sched_yield();
		uint64_t stop = replay(recallable_close(writer), pieces, &count);
		pthread_join(writing, NULL);
		pthread_join(reading, NULL);
		expect_replayed(pieces, count);
		assert_int_equal(received, sent + (stop != late_position ? late_size : 0));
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
			writer->control->word = value & ~(uint64_t)WORD_CLOSED;
		else
			*ring_header_at(&reader->ring, place_in_word(writer->control->word).position) = value;
		struct ring_place place = place_in_word(recallable_word(writer));
		int count = recallable_describe(writer, &place, pieces, PIECES);
		for (int i = 0; i < count; i++)
			assert_true((size_t)((char *)pieces[i].iov_base - writer->ring.data) + pieces[i].iov_len <=
			            RECALLABLE_SIZE);
		assert_true(recallable_unread(reader) <= 2 * RECALLABLE_SIZE);
		if (take(3000, MSG_TRUNC) == -EPROTO) {
			refusals++;
			open_ring(NULL);
		}
	}
	assert_true(refusals > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(bytes_arrive_once_and_in_order_past_the_wrap_of_positions, open_ring),
		cmocka_unit_test(a_recall_at_any_moment_loses_and_repeats_nothing),
		cmocka_unit_test_setup(scribbles_never_lead_outside_the_ring, open_ring),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
