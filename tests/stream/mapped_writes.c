/* How riowrite's bytes reach another process, in each way that the access can be done. */
#include "support/suite.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { SIZE = MIB, ROOM = 16 * BEYOND_BUFFERS, VALUE = 0x5a };
enum { ONE_USER, COPIES_REFUSED, TWO_USERS };
enum { BY_CLOSE, BY_EXIT, ABRUPTLY };
enum { NO_RESTART = 0 };

#define CASES_BY_EVERY_WAY(function)                                                                                   \
	CASE_WITH(function, ONE_USER), CASE_WITH(function, COPIES_REFUSED), CASE_WITH(function, TWO_USERS)

static uint8_t own_memory[SIZE];

struct end {
	int fd;
	pid_t child; /* 0 in the child */
};

/* Returns in two processes, each of which can write to the other's `memory` at offset 0. */
static struct end fork_mapped(int way, uint8_t *memory, size_t size)
{
	if (way == TWO_USERS)
		skip_without_another_user();
	if (way == COPIES_REFUSED)
		refuse_cross_process_copies();
	allow_sibling_ptrace();
	int listener = start_listening(new_writing_socket(1));
	struct address address = local_address(listener);
	struct end end = { .child = fork_child() };
	if (end.child) {
		end.fd = accept_from(listener);
	} else {
		if (way == TWO_USERS)
			become_another_user();
		end.fd = new_writing_socket(1);
		assert_ok(try_connect(end.fd, address));
		expect_on_path(end.fd);
	}
	map_at(end.fd, memory, size, 0);
	sync_stream(end.fd, end.fd);
	return end;
}

static void finish(struct end end)
{
	sync_stream(end.fd, end.fd);
	if (!end.child)
		exit_child();
	expect_success(end.child);
}

/* As riostream does: each end spins on the last byte, and overwrites it as soon as it has come. */
static void a_write_lands_unaided_with_its_last_byte_last(int way)
{
	struct end end = fork_mapped(way, own_memory, SIZE);
	struct random random = random_start(1);
	for (int round = 0; round < scaled(100, 5000); round++) {
		size_t size = random_size(&random, SIZE);
		uint8_t value = (uint8_t)(1 + round % UINT8_MAX);
		if (round % 2 == !end.child) {
			expect_filled(own_memory + SIZE - 1, 0, 1); /* it came only once */
			write_value_at(end.fd, (off_t)(SIZE - size), value, size);
			continue;
		}
		await_byte(own_memory + SIZE - 1, value);
		expect_filled(own_memory + SIZE - size, value, size);
		fill_exposed(own_memory + SIZE - 1, 0, 1);
	}
	finish(end);
}

static void a_write_is_in_place_before_later_bytes(int way)
{
	struct end end = fork_mapped(way, own_memory, SIZE);
	struct random random = random_start(2);
	for (int round = 0; round < scaled(60, 3000); round++) {
		size_t size = random_size(&random, SIZE - 2), at = 1 + random_below(&random, SIZE - 1 - size);
		if (end.child) {
			expect_text(end.fd, "ready");
			send_text(end.fd, "before");
			write_value_at(end.fd, (off_t)at, VALUE, size); /* which must not overtake the next */
			assert_int_equal(try_write_at(end.fd, (off_t)at, size, 0), size);
			send_text(end.fd, "after");
			continue;
		}
		fill_exposed(own_memory + at - 1, 0, size + 2);
		send_text(end.fd, "ready");
		expect_text(end.fd, "beforeafter");
		expect_filled(own_memory + at + size, 0, 1);
		expect_written(own_memory + at, at, size);
		expect_filled(own_memory + at - 1, 0, 1);
	}
	finish(end);
}

static void a_write_passes_unread_stream_bytes(int way)
{
	enum { UNREAD = 20 * KIB };
	struct end end = fork_mapped(way, own_memory, SIZE);
	send_pattern(end.fd, 0, UNREAD);
	write_value_at(end.fd, 0, VALUE, SIZE);
	await_byte(own_memory + SIZE - 1, VALUE);
	expect_filled(own_memory, VALUE, SIZE);
	expect_pattern(end.fd, 0, UNREAD);
	finish(end);
}

/* Returns once the child has returned from every call of the library, and has been stopped. */
static struct end fork_stopped_target(int way, uint8_t *memory, size_t size)
{
	struct gate idle = new_gate();
	struct end end = fork_mapped(way, memory, size);
	if (!end.child) {
		open_gate(idle);
		wait_to_be_killed();
	}
	pass_gate(idle);
	stop_child(end.child);
	return end;
}

static void only_the_kernels_copy_reaches_a_stopped_target(int way)
{
	skip_unless_on("shm");
	if (way == ONE_USER)
		skip_without_cross_process_copies();
	uint8_t *memory = shared_memory(KIB);
	struct end end = fork_stopped_target(way, memory, KIB);
	write_value_at(end.fd, 0, VALUE, KIB);
	expect_filled(memory, way == ONE_USER ? VALUE : 0, KIB);
	continue_child(end.child);
	await_byte(memory + KIB - 1, VALUE);
	expect_filled(memory, VALUE, KIB);
	kill_child(end.child);
}

static void a_device_reaches_a_stopped_target(void)
{
	skip_unless_on("rdma");
	uint8_t *memory = shared_memory(SIZE);
	struct end end = fork_stopped_target(ONE_USER, memory, SIZE);
	write_value_at(end.fd, 0, VALUE, SIZE);
	await_byte(memory + SIZE - 1, VALUE);
	expect_filled(memory, VALUE, SIZE);
	kill_child(end.child);
}

/* Only mapped writes pass, so no read processes the announcements. The child answers each of the parent's writes by
 * mapping the same offset to other memory, and then writing back. */
static void a_write_goes_to_the_mapping_that_a_write_told_of(int way)
{
	enum { ROUNDS = 100 };
	uint8_t *mapped = own_memory;
	struct end end = fork_mapped(way, mapped, 1);
	for (int round = 1; round <= ROUNDS; round++) {
		if (end.child)
			write_value_at(end.fd, 0, (uint8_t)round, 1);
		await_byte(mapped, (uint8_t)round);
		if (end.child)
			continue;
		assert_ok(riounmap(end.fd, mapped, 1));
		map_at(end.fd, ++mapped, 1, 0);
		write_value_at(end.fd, 0, (uint8_t)round, 1);
	}
	finish(end);
}

static void a_stopped_target_gives_back_pressure_and_no_loss(void)
{
	skip_on("rdma", "the device needs no help from the target");
	uint8_t *memory = shared_memory(ROOM);
	struct end end = fork_stopped_target(COPIES_REFUSED, memory, ROOM);
	size_t total = 0;
	long count;
	while ((count = try_write_at(end.fd, (off_t)total, SIZE, MSG_DONTWAIT)) > 0)
		total += (size_t)count;
	assert_fails(count, EAGAIN);
	continue_child(end.child);
	write_value_at(end.fd, (off_t)total, VALUE, 1);
	await_byte(memory + total, VALUE);
	for (size_t at = 0; at < total; at += SIZE)
		expect_written(memory + at, at, total - at < SIZE ? total - at : SIZE);
	kill_child(end.child);
}

/* Stops the child, fills its buffers with a few stream bytes and then mapped writes, and continues it. Returns how many
 * bytes the mapped writes took. */
static size_t write_behind_unread_bytes(int fd, pid_t child)
{
	size_t total = 0;
	stop_child(child);
	send_text(fd, "unread");
	for (long count; (count = try_write_at(fd, (off_t)total, SIZE, MSG_DONTWAIT)) > 0;)
		total += (size_t)count;
	continue_child(child);
	return total;
}

static struct gate handler_entered, handler_may_return;

static void linger_in_handler(int number)
{
	(void)number;
	open_gate(handler_entered);
	pass_gate(handler_may_return);
}

/* A full buffer arrives while a reader counts as asleep, where a signal handler keeps it. The reader then takes one
 * byte or none, and the target makes no further call. */
static void a_write_passes_bytes_that_a_sleeper_left_unread(int signal_flags)
{
	skip_unless_on("tcp");
	if (signal_flags == SA_RESTART && sanitized())
		skip_by_design("ThreadSanitizer holds a handler back until the call returns");
	uint8_t *memory = shared_memory(ROOM);
	handler_entered = new_gate();
	handler_may_return = new_gate();
	struct end end = fork_mapped(ONE_USER, memory, ROOM);
	if (!end.child) {
		struct sigaction action = { .sa_handler = linger_in_handler, .sa_flags = signal_flags };
		assert_ok(sigaction(SIGUSR1, &action, NULL));
		struct task *reader = start_blocked(receive_byte, end.fd);
		assert_int_equal(pthread_kill(reader->thread, SIGUSR1), 0);
		wait_to_be_killed();
	}
	pass_gate(handler_entered);
	size_t total = write_behind_unread_bytes(end.fd, end.child);
	await_byte(memory + 1, *pattern_at(1));
	sleep_ms(MOMENT_MS);
	open_gate(handler_may_return);
	await_byte(memory + total - 1, *pattern_at(total - 1));
	kill_child(end.child);
}

static void a_write_passes_unread_bytes_after_the_parent_polled(void)
{
	skip_unless_on("tcp");
	uint8_t *memory = shared_memory(ROOM);
	struct pair pair = open_mapped_pair(1);
	assert_int_equal(wait_for_any(IN_POLL, &pair.server, 1, POLLIN, MOMENT_MS), 0);
	struct gate idle = new_gate();
	pid_t child = fork_child();
	if (!child) {
		map_at(pair.server, memory, ROOM, 0);
		send_text(pair.server, "mapped");
		open_gate(idle);
		wait_to_be_killed();
	}
	expect_text(pair.client, "mapped");
	pass_gate(idle);
	size_t total = write_behind_unread_bytes(pair.client, child);
	await_byte(memory + total - 1, *pattern_at(total - 1));
	kill_child(child);
}

static void writes_fail_once_the_target_is_killed(int way)
{
	struct end end = fork_stopped_target(way, own_memory, SIZE);
	kill_child(end.child);
	eventually(try_write_at(end.fd, 0, SIZE, 0) < 0);
	assert_fails(try_write_at(end.fd, 0, SIZE, 0), ECONNRESET);
}

/* Forks a child that writes without pause until the connection fails. Returns once it has begun. */
static struct end fork_busy_writer(int way)
{
	fill_exposed(own_memory, 0, SIZE);
	struct end end = fork_mapped(way, own_memory, SIZE);
	if (!end.child) {
		static uint8_t source[SIZE];
		fill_exposed(source, VALUE, SIZE);
		for (int64_t deadline = now_ms() + wait_limit_ms(); (long)riowrite(end.fd, source, SIZE, 0, 0) > 0;)
			assert_true(now_ms() < deadline);
		exit_child();
	}
	await_byte(own_memory + SIZE - 1, VALUE);
	return end;
}

static void nothing_lands_after_unmapping(int way)
{
	struct end end = fork_busy_writer(way);
	assert_ok(riounmap(end.fd, own_memory, SIZE));
	fill_exposed(own_memory, 0, SIZE);
	expect_success(end.child);
	expect_filled(own_memory, 0, SIZE);
}

/* The writer is nearly always in mid-write when it is stopped, but not always. */
static void a_writer_stopped_in_mid_write_gives_ebusy(void)
{
	enum { TRIES = 50 };
	skip_unless_on("shm");
	skip_without_cross_process_copies();
	for (int try = 0; try < TRIES; try++) {
		struct end end = fork_busy_writer(ONE_USER);
		stop_child(end.child);
		int result = riounmap(end.fd, own_memory, SIZE);
		if (result != 0)
			assert_fails(result, EBUSY);
		continue_child(end.child);
		expect_success(end.child); /* it ends only because the mapping has been revoked */
		if (result != 0) {
			assert_ok(riounmap(end.fd, own_memory, SIZE));
			return;
		}
	}
	fail_msg("riounmap never gave EBUSY");
}

static void accepted_bytes_are_never_lost_in_silence(int leaving)
{
	struct gate full = new_gate();
	size_t *accepted = shared_memory(sizeof *accepted);
	struct end end = fork_mapped(ONE_USER, own_memory, SIZE);
	if (!end.child) {
		*accepted = fill(end.fd);
		open_gate(full);
		if (leaving == BY_EXIT)
			exit(EXIT_SUCCESS);
		if (leaving == BY_CLOSE)
			assert_ok(net.close(end.fd));
		exit_child();
	}
	pass_gate(full);
	if (leaving == ABRUPTLY)
		expect_success(end.child);
	long count = count_until_clean_end(end.fd);
	if (count < 0 && leaving == ABRUPTLY && !on_path("shm"))
		assert_fails(count, ECONNRESET);
	else
		assert_int_equal(assert_ok(count), *accepted);
	if (leaving != ABRUPTLY)
		expect_success(end.child);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_BY_EVERY_WAY(a_write_lands_unaided_with_its_last_byte_last),
		CASES_BY_EVERY_WAY(a_write_is_in_place_before_later_bytes),
		CASES_BY_EVERY_WAY(a_write_passes_unread_stream_bytes),
		CASES_BY_EVERY_WAY(only_the_kernels_copy_reaches_a_stopped_target),
		CASE(a_device_reaches_a_stopped_target),
		CASES_BY_EVERY_WAY(a_write_goes_to_the_mapping_that_a_write_told_of),
		CASE(a_stopped_target_gives_back_pressure_and_no_loss),
		CASE_WITH(a_write_passes_bytes_that_a_sleeper_left_unread, SA_RESTART),
		CASE_WITH(a_write_passes_bytes_that_a_sleeper_left_unread, NO_RESTART),
		CASE(a_write_passes_unread_bytes_after_the_parent_polled),
		CASES_BY_EVERY_WAY(writes_fail_once_the_target_is_killed),
		CASES_BY_EVERY_WAY(nothing_lands_after_unmapping),
		CASE(a_writer_stopped_in_mid_write_gives_ebusy),
		CASE_WITH(accepted_bytes_are_never_lost_in_silence, BY_CLOSE),
		CASE_WITH(accepted_bytes_are_never_lost_in_silence, BY_EXIT),
		CASE_WITH(accepted_bytes_are_never_lost_in_silence, ABRUPTLY),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
