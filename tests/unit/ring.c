/* The ring alone, against a model: a count of bytes. */
#include "paths/shm/ring.h"

#include <stdlib.h>

#include "unit.h"

enum { SIZE = RING_SIZE_MIN, NO_BELL = -1 };

static struct ring_control control;
static struct ring_writer writer;
static struct ring_reader reader;
static char *data;
static uint8_t buffer[2 * SIZE];
static size_t sent, received;

static int open_ring(__attribute__((unused)) void **state)
{
	/* On the heap and no larger than it must be, so that AddressSanitizer sees any access outside it. */
	free(data);
	data = aligned_alloc(CACHE_LINE, SIZE);
	memset(data, 0, SIZE);
	memset(&control, 0, sizeof control);
	ring_writer_init(&writer, (struct ring){ &control, data, SIZE });
	ring_reader_init(&reader, (struct ring){ &control, data, SIZE });
	sent = received = 0;
	return 0;
}

/* Never 0, so that old payload would not pass for an empty header by luck. */
static uint8_t byte_at(size_t offset)
{
	return (uint8_t)(1 + offset % 251);
}

static ssize_t put(size_t size)
{
	for (size_t i = 0; i < size; i++)
		buffer[i] = byte_at(sent + i);
	struct iov_cursor from = iov_of_buffer(buffer, size);
	ssize_t count = ring_write(&writer, &from, NO_BELL);
	sent += count > 0 ? (size_t)count : 0;
	return count;
}

static void take(size_t size, bool peek)
{
	struct iov_cursor to = iov_of_buffer(buffer, size);
	ssize_t count = peek ? ring_peek(&reader, &to, size) : ring_read(&reader, &to, NO_BELL);
	assert_int_equal(count, min_size(size, sent - received));
	for (size_t i = 0; i < (size_t)count; i++)
		assert_int_equal(buffer[i], byte_at(received + i));
	received += peek ? 0 : (size_t)count;
}

UNIT_TEST(bytes_arrive_once_and_in_order)
{
	uint64_t seed = 1;
	for (int step = 0; step < 20000; step++) {
		size_t size = 1 + next_random(&seed) % ((size_t)2 << next_random(&seed) % 15);
		unsigned action = next_random(&seed) % 5;
		if (action < 2) {
			bool had_room = ring_has_room(&writer);
			assert_true(put(size) >= (had_room ? 1 : 0));
		} else {
			take(size, action == 2);
		}
		assert_int_equal(ring_has_record(&reader), sent != received);
		assert_int_equal(ring_is_drained(&writer), sent == received);
		assert_true(sent != received || ring_has_room(&writer));
		assert_false(ring_lost_records(&reader));
	}
	assert_true(sent > 100 * (size_t)SIZE);
}

UNIT_TEST(any_flipped_bit_of_a_header_is_noticed)
{
	assert_int_equal(put(100), 100);
	for (int bit = 0; bit < 64; bit++) {
		struct iov_cursor to = iov_of_buffer(buffer, sizeof buffer);
		*ring_header_at(&reader.ring, 0) ^= UINT64_C(1) << bit;
		assert_int_equal(ring_read(&reader, &to, NO_BELL), -EPROTO);
		*ring_header_at(&reader.ring, 0) ^= UINT64_C(1) << bit;
	}
	take(100, false);
}

UNIT_TEST(a_zeroed_header_is_noticed)
{
	assert_int_equal(put(100), 100);
	*ring_header_at(&reader.ring, 0) = 0;
	assert_true(ring_lost_records(&reader));
}

UNIT_TEST(a_release_of_what_was_never_written_is_refused)
{
	assert_true(put(sizeof buffer) < SIZE);
	control.released = writer.position + RING_ALIGN;
	assert_true(ring_has_room(&writer));
	assert_int_equal(put(1), -EPROTO);
}

UNIT_TEST(scribbles_never_lead_outside_the_ring)
{
	uint64_t seed = 2;
	int refusals = 0;
	for (int step = 0; step < 20000; step++) {
		uint64_t value = next_random(&seed) >> next_random(&seed) % 64;
		if (step % 7 == 0)
			control.released = value;
		else
			*ring_header_at(&reader.ring, next_random(&seed) * RING_ALIGN) = value;
		struct iov_cursor to = iov_of_buffer(buffer, 1 + next_random(&seed) % 3000);
		if (put(1 + next_random(&seed) % 3000) < 0 || ring_read(&reader, &to, NO_BELL) < 0) {
			refusals++;
			open_ring(NULL);
		}
	}
	assert_true(refusals > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(bytes_arrive_once_and_in_order, open_ring),
		cmocka_unit_test_setup(any_flipped_bit_of_a_header_is_noticed, open_ring),
		cmocka_unit_test_setup(a_zeroed_header_is_noticed, open_ring),
		cmocka_unit_test_setup(a_release_of_what_was_never_written_is_refused, open_ring),
		cmocka_unit_test_setup(scribbles_never_lead_outside_the_ring, open_ring),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
