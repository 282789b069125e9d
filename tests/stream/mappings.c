/* What riomap and riounmap accept, and which memory an offset then names. */
#include "support/suite.h"

#include <sys/mman.h>

enum { SIZE = 1000, AT = 5000, VALUE = 0x5a };
enum { LEFT_EMPTY, MAPPED_AGAIN };

static uint8_t first[SIZE], second[SIZE];

static struct pair open_with_first_mapped(int slots)
{
	struct pair pair = open_mapped_pair(slots);
	map_at(pair.server, first, SIZE, AT);
	sync_stream(pair.server, pair.client);
	return pair;
}

static void the_table_size_is_rounded(void)
{
	static const int asked_and_given[][2] = { { 1, 1 },     { 128, 128 }, { 129, 128 },     { 255, 128 },
		                                  { 256, 256 }, { 767, 512 }, { 32512, 32512 }, { 100000, 32512 } };
	assert_int_equal(get_option(new_socket(), SOL_RDMA, RDMA_IOMAPSIZE), 0);
	for (size_t i = 0; i < COUNT_OF(asked_and_given); i++)
		assert_int_equal(get_option(new_writing_socket(asked_and_given[i][0]), SOL_RDMA, RDMA_IOMAPSIZE),
		                 asked_and_given[i][1]);
}

static void the_writer_sets_the_limit(int slots)
{
	struct pair pair = open_mapped_pair(slots);
	for (int i = 0; i < slots; i++)
		map_at(pair.server, first + i, 1, i);
	assert_fails(riomap(pair.server, second, SIZE, PROT_WRITE, 0, AT), ENOMEM);
	assert_fails(riomap(pair.client, second, SIZE, PROT_WRITE, 0, AT), ENOMEM);
	sync_stream(pair.server, pair.client);
	for (int i = 0; i < slots; i++)
		write_value_at(pair.client, i, VALUE, 1);
	sync_stream(pair.client, pair.server);
	expect_filled(first, VALUE, (size_t)slots);
}

static void unmapping_frees_the_slot(void)
{
	struct pair pair = open_mapped_pair(1);
	/* More rounds than a stock queue has credits. */
	for (int round = 1; round <= scaled(500, 20000); round++) {
		uint8_t *memory = round % 2 ? first : second;
		map_at(pair.server, memory, SIZE, AT);
		sync_stream(pair.server, pair.client);
		write_value_at(pair.client, AT, (uint8_t)round, SIZE);
		sync_stream(pair.client, pair.server);
		expect_filled(memory, (uint8_t)round, SIZE);
		assert_ok(riounmap(pair.server, memory, SIZE));
	}
}

static void the_default_offset_is_the_address(void)
{
	struct pair pair = open_mapped_pair(1);
	off_t offset = riomap(pair.server, first, SIZE, PROT_WRITE, 0, -1);
	assert_int_equal(offset, (uintptr_t)first);
	sync_stream(pair.server, pair.client);
	write_value_at(pair.client, offset, VALUE, SIZE);
	sync_stream(pair.client, pair.server);
	expect_filled(first, VALUE, SIZE);
}

static void prot_none_exposes_nothing_and_takes_no_slot(void)
{
	struct pair pair = open_mapped_pair(1);
	assert_int_equal(riomap(pair.server, second, SIZE, PROT_NONE, 0, 0), 0);
	map_at(pair.server, first, SIZE, AT);
	sync_stream(pair.server, pair.client);
	assert_int_equal(try_write_at(pair.client, 0, SIZE, 0), 0);
	assert_ok(riounmap(pair.server, second, SIZE));
	assert_fails(riounmap(pair.server, second, SIZE), EINVAL);
}

static void wrong_arguments_are_refused(void)
{
	struct pair pair = open_with_first_mapped(2);
	assert_fails(riomap(pair.server, second, SIZE, PROT_READ, 0, 0), EINVAL);
	assert_fails(riomap(pair.server, second, SIZE, PROT_READ | PROT_WRITE, 0, 0), EINVAL);
	assert_int_equal(riomap(pair.server, second, SIZE_MAX, PROT_WRITE, 0, 0), -1);
	assert_fails(riomap(new_writing_socket(1), second, SIZE, PROT_WRITE, 0, 0), ENOTCONN);
	assert_fails(try_write_at(new_writing_socket(1), AT, SIZE, 0), ENOTCONN);
	assert_fails(riomap(-1, second, SIZE, PROT_WRITE, 0, 0), EBADF);
	assert_fails(riounmap(-1, first, SIZE), EBADF);
	assert_fails(try_write_at(-1, AT, SIZE, 0), EBADF);
	assert_fails(riowrite(pair.client, NULL, SIZE, AT, 0), EFAULT);
	expect_working(pair);
}

static void unmapping_needs_the_exact_range(void)
{
	struct pair pair = open_with_first_mapped(1);
	assert_fails(riounmap(pair.server, first, SIZE - 1), EINVAL);
	assert_fails(riounmap(pair.server, first + 1, SIZE), EINVAL);
	assert_fails(riounmap(pair.server, NULL, 0), EINVAL);
	assert_fails(riounmap(pair.client, first, SIZE), EINVAL);
	assert_ok(riounmap(pair.server, first, SIZE));
	assert_fails(riounmap(pair.server, first, SIZE), EINVAL);
}

static void an_unknown_offset_takes_nothing(void)
{
	static const off_t offsets[] = { 0, AT - 1, AT + SIZE, INT64_MAX, -1 };
	struct pair pair = open_with_first_mapped(1);
	for (size_t i = 0; i < COUNT_OF(offsets); i++) {
		errno = EDOM;
		assert_int_equal(try_write_at(pair.client, offsets[i], SIZE, 0), 0);
		assert_int_equal(errno, EDOM);
	}
	assert_int_equal(try_write_at(open_pair().client, AT, SIZE, 0), 0);
	expect_working(pair);
	expect_filled(first, 0, SIZE);
}

static void a_write_stops_at_the_mappings_end(int flags)
{
	enum { MAPPED = SIZE / 2, LEFT = 7 };
	struct pair pair = open_mapped_pair(1);
	map_at(pair.server, first, MAPPED, 0);
	sync_stream(pair.server, pair.client);
	assert_int_equal(try_write_at(pair.client, MAPPED - LEFT, SIZE, flags), LEFT);
	expect_working(pair);
	expect_filled(first, 0, MAPPED - LEFT);
	expect_written(first + MAPPED - LEFT, MAPPED - LEFT, LEFT);
	expect_filled(first + MAPPED, 0, SIZE - MAPPED);
}

static void the_lowest_slot_wins_an_overlap(void)
{
	struct pair pair = open_with_first_mapped(2);
	map_at(pair.server, second, SIZE, AT);
	sync_stream(pair.server, pair.client);
	write_value_at(pair.client, AT, VALUE, SIZE);
	sync_stream(pair.client, pair.server);
	expect_filled(first, VALUE, SIZE);
	expect_filled(second, 0, SIZE);
}

static void offsets_belong_to_one_connection_and_direction(void)
{
	struct pair pair = open_with_first_mapped(1), other = open_mapped_pair(1);
	assert_int_equal(try_write_at(other.client, AT, SIZE, 0), 0);
	assert_int_equal(try_write_at(pair.server, AT, SIZE, 0), 0);
	expect_filled(first, 0, SIZE);
}

static void a_mapping_travels_ahead_of_a_write_too(void)
{
	struct pair pair = join(new_writing_socket(1), start_listening(new_writing_socket(1)));
	map_at(pair.server, first, SIZE, AT);
	sync_stream(pair.server, pair.client);
	map_at(pair.client, second, SIZE, AT);
	write_value_at(pair.client, AT, VALUE, SIZE);
	await_byte(first + SIZE - 1, VALUE);
	write_value_at(pair.server, AT, VALUE + 1, SIZE);
	await_byte(second + SIZE - 1, VALUE + 1);
	expect_filled(first, VALUE, SIZE);
}

static void the_target_gets_no_event(void)
{
	struct pair pair = open_with_first_mapped(1);
	write_value_at(pair.client, AT, VALUE, SIZE);
	await_byte(first + SIZE - 1, VALUE);
	assert_int_equal(events_now(pair.server, POLLIN), 0);
	expect_nothing_to_read(pair.server);
}

static void a_stale_write_changes_nothing_and_ends_the_connection(int slot)
{
	struct pair pair = open_with_first_mapped(1);
	assert_ok(riounmap(pair.server, first, SIZE));
	if (slot == MAPPED_AGAIN)
		map_at(pair.server, second, SIZE, AT); /* the writer does not know of this mapping */
	try_write_at(pair.client, AT, SIZE, 0);
	assert_true(await_events(pair.server, POLLIN) & POLLERR);
	assert_int_equal(receive_byte(pair.server), -1);
	eventually(net.send(pair.client, "x", 1, MSG_DONTWAIT) < 0 && errno != EAGAIN);
	expect_filled(first, 0, SIZE);
	expect_filled(second, 0, SIZE);
}

static void nothing_lands_after_close(void)
{
	struct pair pair = open_with_first_mapped(1);
	assert_ok(net.close(pair.server));
	eventually(try_write_at(pair.client, AT, SIZE, 0) < 0);
	assert_fails(try_write_at(pair.client, AT, SIZE, 0), ECONNRESET);
	expect_filled(first, 0, SIZE);
}

static void a_write_after_shutdown_is_refused(void)
{
	struct pair pair = open_with_first_mapped(1);
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_fails(try_write_at(pair.client, AT, SIZE, 0), EPIPE);
	expect_end(pair.server);
	expect_filled(first, 0, SIZE);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(the_table_size_is_rounded),
		CASE_WITH(the_writer_sets_the_limit, 0),
		CASE_WITH(the_writer_sets_the_limit, 3),
		CASE_WITH(the_writer_sets_the_limit, 768),
		CASE(unmapping_frees_the_slot),
		CASE(the_default_offset_is_the_address),
		CASE(prot_none_exposes_nothing_and_takes_no_slot),
		CASE(wrong_arguments_are_refused),
		CASE(unmapping_needs_the_exact_range),
		CASE(an_unknown_offset_takes_nothing),
		CASE_WITH(a_write_stops_at_the_mappings_end, 0),
		CASE_WITH(a_write_stops_at_the_mappings_end, MSG_DONTWAIT),
		CASE(the_lowest_slot_wins_an_overlap),
		CASE(offsets_belong_to_one_connection_and_direction),
		CASE(a_mapping_travels_ahead_of_a_write_too),
		CASE(the_target_gets_no_event),
		CASE_WITH(a_stale_write_changes_nothing_and_ends_the_connection, LEFT_EMPTY),
		CASE_WITH(a_stale_write_changes_nothing_and_ends_the_connection, MAPPED_AGAIN),
		CASE(nothing_lands_after_close),
		CASE(a_write_after_shutdown_is_refused),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
