/* Several threads on one socket, and on many. */
#include "support/suite.h"

enum { THREADS = 4 };

static atomic_int next_writer;

static size_t bulk(void)
{
	return (size_t)scaled(8 * KIB, 256 * KIB) * KIB;
}

static void start_all(struct task *tasks[THREADS], task_call *call, int fd)
{
	for (int i = 0; i < THREADS; i++)
		tasks[i] = start_task(call, fd);
}

static long sum_of_all(struct task *tasks[THREADS])
{
	long sum = 0;
	for (int i = 0; i < THREADS; i++)
		sum += assert_ok(finish_task(tasks[i]));
	return sum;
}

static long send_bulk(int fd)
{
	send_pattern(fd, 0, bulk());
	return net.shutdown(fd, SHUT_WR);
}

static void both_ends_send_and_receive_at_once(void)
{
	struct pair pair = open_tight_pair();
	struct task *tasks[THREADS] = {
		start_task(send_bulk, pair.client),
		start_task(count_until_clean_end, pair.client),
		start_task(send_bulk, pair.server),
		start_task(count_until_clean_end, pair.server),
	};
	assert_int_equal(sum_of_all(tasks), 2 * bulk());
}

static void a_blocked_reader_does_not_hold_up_a_sender(int kind)
{
	struct pair pair = open_tight_pair();
	struct task *waiter = start_input_wait(kind, pair.client);
	struct task *sender = start_blocked(send_beyond_buffers, pair.client);
	expect_pattern(pair.server, 0, BEYOND_BUFFERS);
	assert_int_equal(finish_woken(sender), BEYOND_BUFFERS);
	assert_false(task_done(waiter));
	send_text(pair.server, "x");
	assert_int_equal(finish_woken(waiter), 1);
}

static void a_blocked_call_does_not_block_a_nonblocking_one(void)
{
	struct pair pair = open_tight_pair();
	struct task *reader = start_blocked(receive_byte, pair.client);
	struct task *sender = start_blocked(send_beyond_buffers, pair.client);
	expect_nothing_to_read(pair.client);
	eventually(net.send(pair.client, "x", 1, MSG_DONTWAIT) < 0);
	assert_int_equal(errno, EAGAIN);
	assert_ok(net.shutdown(pair.client, SHUT_RDWR));
	assert_int_equal(finish_woken(reader), 0);
	assert_ok(finish_woken(sender));
}

static void data_wakes_every_kind_of_waiter_together(void)
{
	struct pair pair = open_pair();
	enum { WAITERS = 2 * IN_SPIN };
	struct task *waiters[WAITERS];
	for (int i = 0; i < WAITERS; i++)
		waiters[i] = start_input_wait(i % IN_SPIN, pair.server);
	send_text(pair.client, "x");
	for (int i = 0; i < WAITERS; i++)
		assert_int_equal(finish_woken(waiters[i]), 1);
}

/* Each byte names its writer in the top two bits and counts in the rest, since TCP may interleave sends anywhere. */
static uint8_t marked_byte(size_t writer, size_t count)
{
	return (uint8_t)(writer << 6 | count % 61);
}

static long write_marked_bytes(int fd)
{
	unsigned writer = (unsigned)next_writer++;
	struct random random = random_start(writer);
	uint8_t bytes[4 * KIB];
	size_t sent = 0;
	while (sent < bulk() / 16) {
		size_t size = random_size(&random, sizeof bytes);
		for (size_t i = 0; i < size; i++)
			bytes[i] = marked_byte(writer, sent++);
		assert_int_equal(net.send(fd, bytes, size, 0), size);
	}
	return (long)sent;
}

static long read_marked_bytes(int fd)
{
	size_t seen[THREADS] = { 0 };
	uint8_t bytes[4 * KIB];
	long total = 0;
	for (int count; (count = assert_ok(net.recv(fd, bytes, sizeof bytes, 0))) > 0; total += count)
		for (int i = 0; i < count; i++) {
			size_t writer = bytes[i] >> 6;
			assert_int_equal(bytes[i], marked_byte(writer, seen[writer]++));
		}
	return total;
}

static void several_writers_each_keep_their_order(void)
{
	struct pair pair = open_tight_pair();
	struct task *reader = start_task(read_marked_bytes, pair.server), *writers[THREADS];
	start_all(writers, write_marked_bytes, pair.client);
	long sent = sum_of_all(writers);
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_int_equal(finish_task(reader), sent);
}

static long add_up_bytes(int fd)
{
	uint8_t bytes[1000];
	long sum = 0;
	for (int count; (count = assert_ok(net.recv(fd, bytes, sizeof bytes, 0))) > 0;)
		while (count > 0)
			sum += bytes[--count];
	return sum;
}

static void several_readers_get_each_byte_once(void)
{
	struct pair pair = open_tight_pair();
	struct task *readers[THREADS];
	start_all(readers, add_up_bytes, pair.server);
	send_pattern(pair.client, 0, BEYOND_BUFFERS);
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	const uint8_t *sent = pattern_at(0);
	long sum = 0;
	for (size_t i = 0; i < BEYOND_BUFFERS; i++)
		sum += sent[i];
	assert_int_equal(sum_of_all(readers), sum);
}

static long serve_in_turn(int listener)
{
	long total = 0;
	for (int round = 0; round < scaled(50, 1000); round++) {
		int fd = accept_from(listener);
		total += echo(fd);
		assert_ok(net.close(fd));
	}
	return total;
}

static long connect_in_turn(int listener)
{
	for (int round = 0; round < scaled(50, 1000); round++) {
		int fd = connect_to(local_address(listener));
		ping(fd, 1);
		assert_ok(net.close(fd));
	}
	return 0;
}

/* Descriptor numbers are reused at once, by other threads. */
static void connections_come_and_go_in_parallel(void)
{
	int listener = new_listener();
	struct task *servers[THREADS], *clients[THREADS];
	start_all(servers, serve_in_turn, listener);
	start_all(clients, connect_in_turn, listener);
	sum_of_all(clients);
	assert_int_equal(sum_of_all(servers), THREADS * scaled(50, 1000) * PING_SIZE);
}

/* As in the kernel, the call in progress keeps the socket, and never sees the one that takes its number. */
static void closing_under_a_blocked_reader_is_safe(void)
{
	skip_on_kernel(); /* where ThreadSanitizer calls the close itself a race */
	struct pair pair = open_pair();
	struct task *reader = start_blocked(receive_byte, pair.server);
	sleep_ms(MOMENT_MS);
	assert_ok(net.close(pair.server));
	struct pair next = open_pair();
	expect_working(next);
	assert_ok(net.close(pair.client));
	assert_true(finish_woken(reader) <= 0);
	expect_working(next);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(both_ends_send_and_receive_at_once),
		CASES_IN_SLEEPS(a_blocked_reader_does_not_hold_up_a_sender),
		CASE(a_blocked_call_does_not_block_a_nonblocking_one),
		CASE(data_wakes_every_kind_of_waiter_together),
		CASE(several_writers_each_keep_their_order),
		CASE(several_readers_get_each_byte_once),
		CASE(connections_come_and_go_in_parallel),
		CASE(closing_under_a_blocked_reader_is_safe),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
