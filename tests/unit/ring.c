/* The ring alone, against a model: a count of bytes. */
#include "paths/shm/ring.h"

#include <stdlib.h>

#include "base/clock.h"
#include "unit.h"

enum { SIZE = RING_SIZE_MIN, NO_DOORBELL = -1 };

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
	ssize_t count = ring_write(&writer, &from, NO_DOORBELL);
	sent += count > 0 ? (size_t)count : 0;
	return count;
}

static void take(size_t size, bool peek)
{
	struct iov_cursor to = iov_of_buffer(buffer, size);
	ssize_t count = peek ? ring_peek(&reader, &to, size) : ring_read(&reader, &to, NO_DOORBELL);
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
		assert_int_equal(ring_read(&reader, &to, NO_DOORBELL), -EPROTO);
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
		if (put(1 + next_random(&seed) % 3000) < 0 || ring_read(&reader, &to, NO_DOORBELL) < 0) {
			refusals++;
			open_ring(NULL);
		}
	}
	assert_true(refusals > 100);
}

typedef void copier(struct copy_method *method, char *to, const char *from, size_t size);
enum { COPY_MAX = 33 * KIB, COPY_ROOM = COPY_MAX + 3 * CACHE_LINE };

/* The source ends where its allocation does, for AddressSanitizer. */
static void check_copy(copier *copy, struct copy_method *method, size_t size, size_t to_offset, size_t from_offset)
{
	static _Alignas(CACHE_LINE) char target[COPY_ROOM], source[COPY_ROOM];
	static const char zeros[CACHE_LINE];
	char *to = target + CACHE_LINE + to_offset, *from = malloc(from_offset + size + 1);
	for (size_t i = source[0] ? COPY_ROOM : 0; i < COPY_ROOM; i++)
		source[i] = (char)byte_at(i);
	memcpy(from + from_offset + 1, source, size);
	memset(to - CACHE_LINE, 0, size + 2 * CACHE_LINE);
	copy(method, to, from + from_offset + 1, size);
	assert_int_equal(memcmp(to, source, size), 0);
	assert_memory_equal(to - CACHE_LINE, zeros, CACHE_LINE);
	assert_memory_equal(to + size, zeros, CACHE_LINE);
	free(from);
}

static copier *const copiers[] = { copy_into_ring, copy_from_ring };

UNIT_TEST(each_method_copies_exactly_its_bytes)
{
	enum { OUTSIDE_TRIALS = 100 * MIB, EACH_UP_TO = 2 * INLINE_COPY_MAX };
	uint64_t seed = 3;
	for (size_t way = 0; way < 2 * COUNT_OF(copiers); way++)
		for (size_t step = 0; step < 8 * EACH_UP_TO; step++) {
			struct copy_method method = { .bytes = OUTSIDE_TRIALS, .uses_alternative = way % 2 };
			size_t size = step <= EACH_UP_TO ? step : next_random(&seed) % COPY_MAX;
			check_copy(copiers[way / 2], &method, size, step % CACHE_LINE, next_random(&seed) % CACHE_LINE);
			/* Only a copy that has had the choice is counted. Not every processor has one for writing. */
			if (size >= 16 * KIB && copiers[way / 2] == copy_from_ring)
				assert_int_equal(method.bytes, OUTSIDE_TRIALS + size);
		}
}

UNIT_TEST(a_trial_times_both_methods_and_chooses_one)
{
	struct copy_method method = { .bytes = UINT32_MAX - MIB }; /* and the count wraps on the way */
	bool has_timed_both = false;
	for (size_t copied = 0; copied < 12 * MIB; copied += COPY_MAX) {
		check_copy(copy_from_ring, &method, COPY_MAX, copied % 7, 0);
		has_timed_both |= method.time_by_default > 0 && method.time_by_alternative > 0;
	}
	assert_true(has_timed_both);
	assert_int_equal(method.time_by_default + method.time_by_alternative, 0);
}

static bool is_waived(void)
{
	return control.data_wakeup & WAKEUP_FENCE_WAIVED;
}

static void pass_lap(void)
{
	for (int i = 0; i < SIZE / RING_ALIGN; i++) {
		assert_int_equal(put(1), 1);
		take(1, false);
	}
}

UNIT_TEST(only_a_busy_reader_waives_the_fence_and_a_sleep_ends_that)
{
	barrier_set_up();
	if (!barriers_are_split())
		skip();
	for (uint64_t end = writer.position + SIZE; writer.position < end; assert_false(is_waived())) {
		assert_int_equal(put(1), 1);
		ring_prepare_sleep(&reader);
		take(1, false);
	}
	for (int round = 0; round < 3; round++) {
		/* A process lets some time pass between waivers. */
		for (uint64_t deadline = deadline_after(60 * SECOND); !is_waived(); pass_lap())
			assert_true(clock_now() < deadline);
		assert_false(wakeup_is_requested_unless_waived(&control.data_wakeup));
		wakeup_request(&control.data_wakeup, WAKEUP_FUTEX);
		assert_true(wakeup_is_requested_unless_waived(&control.data_wakeup));
		ring_prepare_sleep(&reader);
		assert_false(is_waived());
		assert_int_equal(reader.waiver_enders, 0);
		assert_true(wakeup_is_requested_unless_waived(&control.data_wakeup));
	}
}

UNIT_TEST(a_run_is_clear_and_spares_what_is_unread)
{
	uint64_t seed = 4;
	struct ring_reader own = { 0 };
	int runs = 0;
	for (int step = 0; step < 20000; step++) {
		size_t size = 1 + next_random(&seed) % ((size_t)2 << next_random(&seed) % 13);
		if (next_random(&seed) % 5 < 2)
			take(size, false);
		else
			assert_true(put(size) >= 0);
		own.position += next_random(&seed) % 2; /* an answer */
		ring_clear_ahead(&writer, &own, round_up(size, RING_ALIGN));
		assert_true(writer.run.end < control.released + SIZE);
		for (uint64_t at = writer.position; at < writer.run.end; at += CACHE_LINE) {
			assert_ptr_equal(writer.run.origin + at, ring_header_at(&writer.ring, at));
			assert_int_equal(*ring_header_at(&writer.ring, at), 0);
		}
		runs += writer.run.end > writer.position;
	}
	assert_true(runs > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(bytes_arrive_once_and_in_order, open_ring),
		cmocka_unit_test_setup(any_flipped_bit_of_a_header_is_noticed, open_ring),
		cmocka_unit_test_setup(a_zeroed_header_is_noticed, open_ring),
		cmocka_unit_test_setup(a_release_of_what_was_never_written_is_refused, open_ring),
		cmocka_unit_test_setup(scribbles_never_lead_outside_the_ring, open_ring),
		cmocka_unit_test(each_method_copies_exactly_its_bytes),
		cmocka_unit_test(a_trial_times_both_methods_and_chooses_one),
		cmocka_unit_test_setup(only_a_busy_reader_waives_the_fence_and_a_sleep_ends_that, open_ring),
		cmocka_unit_test_setup(a_run_is_clear_and_spares_what_is_unread, open_ring),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
