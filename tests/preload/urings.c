/* An io_uring that only batches epoll_ctl leaves connections on the ring. Any other use returns them to TCP. */
#include "preload/harness/suite.h"

#include <linux/io_uring.h>
#include <stdio.h>
#include <sys/mman.h>

enum { ENTRIES = 32, ROUNDS = 300, LIBUV_IDLE_MS = 10, LONG_IDLE_MS = 60000 };

static struct uring {
	int fd;
	struct io_uring_params layout;
	char *queues;
	struct io_uring_sqe *submissions;
	unsigned waiting;
} uring;

static _Atomic unsigned *word_at(size_t offset)
{
	return (_Atomic unsigned *)(void *)(uring.queues + offset);
}

static void *map_part(size_t size, off_t offset)
{
	void *part = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, uring.fd, offset);
	assert_ptr_not_equal(part, MAP_FAILED);
	return part;
}

static void open_uring(void)
{
	uring.fd = (int)syscall(SYS_io_uring_setup, ENTRIES, &uring.layout);
	if (uring.fd < 0)
		skip_for_lack_of("io_uring");
	uring.queues = map_part(uring.layout.sq_off.array + ENTRIES * sizeof(unsigned), IORING_OFF_SQ_RING);
	uring.submissions = map_part(ENTRIES * sizeof *uring.submissions, IORING_OFF_SQES);
}

/* The slots are used in reverse, so that a position in the queue is not taken for an index. */
static void queue(struct io_uring_sqe request)
{
	unsigned position = *word_at(uring.layout.sq_off.tail) % ENTRIES, index = ENTRIES - 1 - position;
	request.user_data = uring.waiting++;
	uring.submissions[index] = request;
	word_at(uring.layout.sq_off.array)[position] = index;
	++*word_at(uring.layout.sq_off.tail);
}

static void queue_change(int set, int operation, int fd, const struct epoll_event *event)
{
	queue((struct io_uring_sqe){ .opcode = IORING_OP_EPOLL_CTL,
	                             .fd = set,
	                             .len = (unsigned)operation,
	                             .off = (unsigned)fd,
	                             .addr = (uintptr_t)event });
}

static void submit_expecting(const int *results)
{
	const struct io_uring_cqe *completions = (const void *)(uring.queues + uring.layout.cq_off.cqes);
	assert_int_equal(
		syscall(SYS_io_uring_enter, uring.fd, uring.waiting, uring.waiting, IORING_ENTER_GETEVENTS, NULL, 0),
		uring.waiting);
	for (; uring.waiting > 0; uring.waiting--) {
		const struct io_uring_cqe *next =
			&completions[(*word_at(uring.layout.cq_off.head))++ % uring.layout.cq_entries];
		assert_int_equal(next->res, results[next->user_data]);
	}
	assert_int_equal(*word_at(uring.layout.cq_off.head), *word_at(uring.layout.cq_off.tail));
}

static void batched_changes_hold_on_the_ring(void)
{
	open_uring();
	struct pair pair = open_pair();
	const struct epoll_event in = { EPOLLIN, { .u64 = (unsigned)pair.server } }, out = { EPOLLOUT, in.data };
	int set = new_set();
	for (int round = 0; round < 2 * ENTRIES; round++) {
		queue_change(set, EPOLL_CTL_MOD, pair.server, &in);
		queue_change(set, EPOLL_CTL_ADD, pair.server, &out);
		queue_change(set, EPOLL_CTL_ADD, pair.server, &in);
		queue_change(set, EPOLL_CTL_MOD, pair.server, &in);
		queue_change(set, EPOLL_CTL_ADD, uring.fd + 100, &in);
		submit_expecting((const int[]){ -ENOENT, 0, -EEXIST, 0, -EBADF });
		expect_no_report(set);
		send_by_ring(pair.client, "x");
		assert_int_equal(await_report(set, pair.server), EPOLLIN);
		queue_change(set, EPOLL_CTL_DEL, pair.server, NULL);
		submit_expecting((const int[]){ 0 });
		expect_no_report(set);
		expect_text(pair.server, "x");
	}
}

static void a_large_batch_is_served_whole(void)
{
	open_uring();
	struct pair pair = open_pair();
	const struct epoll_event in = { EPOLLIN, { .u64 = (unsigned)pair.server } };
	int set = new_set(), results[ENTRIES] = { 0 };
	for (int i = 0; i < ENTRIES; i++)
		queue_change(set, i ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, pair.server, &in);
	submit_expecting(results);
	send_by_ring(pair.client, "x");
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
}

static void expect_on_tcp(struct pair pair)
{
	uint64_t before = tcp_bytes_received(pair.client);
	for (int round = 0; round < ROUNDS; round++)
		expect_working(pair);
	assert_int_equal(tcp_bytes_received(pair.client) - before, ROUNDS * strlen("answer"));
}

static void a_send_by_the_ring_follows_the_bytes_before_it(void)
{
	open_uring();
	struct pair pair = open_pair();
	send_by_ring(pair.client, "first ");
	queue((struct io_uring_sqe){
		.opcode = IORING_OP_SEND, .fd = pair.client, .addr = (uintptr_t) "second", .len = 6 });
	submit_expecting((const int[]){ 6 });
	expect_text(pair.server, "first second");
	expect_on_tcp(pair);
}

static void open_polled_uring(unsigned idle_ms)
{
	uring.layout = (struct io_uring_params){ .flags = IORING_SETUP_SQPOLL, .sq_thread_idle = idle_ms };
	open_uring();
}

static bool needs_wakeup(void)
{
	return *word_at(uring.layout.sq_off.flags) & IORING_SQ_NEED_WAKEUP;
}

static void send_by_polled_uring(int fd, const char *text)
{
	queue((struct io_uring_sqe){
		.opcode = IORING_OP_SEND, .fd = fd, .addr = (uintptr_t)text, .len = (unsigned)strlen(text) });
	if (needs_wakeup())
		assert_ok(syscall(SYS_io_uring_enter, uring.fd, 0, 0, IORING_ENTER_SQ_WAKEUP, NULL, 0));
}

/* As libuv 1.45 to 1.48 sets one up, for files. */
static void a_polled_ring_does_no_harm_until_its_first_request(void)
{
	open_polled_uring(LIBUV_IDLE_MS);
	while (!needs_wakeup())
		usleep(1000);
	struct pair pair = open_pair();
	send_by_ring(pair.client, "first ");
	send_by_polled_uring(pair.client, "second");
	expect_text(pair.server, "first second");
	expect_on_tcp(pair);
}

static void a_new_polled_ring_sends_after_the_bytes_before_it(int idle_ms)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "first ");
	open_polled_uring((unsigned)idle_ms);
	send_by_polled_uring(pair.client, "second");
	expect_text(pair.server, "first second");
}

/* Whether the thread starts awake is the kernel's choice, so the test wakes it round libc. */
static void a_polled_ring_that_is_awake_keeps_connections_on_tcp(void)
{
	open_polled_uring(LONG_IDLE_MS);
	for (int turn = 0; turn < 10 || needs_wakeup(); turn++) {
		assert_ok(raw_call(SYS_io_uring_enter, uring.fd, 0, 0, IORING_ENTER_SQ_WAKEUP));
		usleep(1000);
	}
	expect_on_tcp(open_cold_pair());
}

static void send_by_polled_uring_after_a_stop(int fd)
{
	enum { IDLE_MS = 300 };
	open_polled_uring(IDLE_MS);
	eventually(needs_wakeup());
	ping(fd, ROUNDS);
	send_text(fd, "first ");
	assert_ok(raise(SIGSTOP));
	for (int waited = 0; waited < IDLE_MS && needs_wakeup(); waited++)
		sleep_ms(1);
	send_by_polled_uring(fd, "second");
	eventually(*word_at(uring.layout.cq_off.tail) == 1);
	send_text(fd, " third");
	expect_end(fd);
}

/* A signal wakes the ring's thread too, and it then takes requests with no call. */
static void a_polled_ring_sends_in_order_after_its_process_is_continued(void)
{
	open_polled_uring(LIBUV_IDLE_MS); /* to skip here, and not in the peer */
	assert_ok(close(uring.fd));
	struct peer peer = start_peer(NULL, send_by_polled_uring_after_a_stop);
	for (int round = 0; round < ROUNDS; round++) {
		char bytes[PING_SIZE];
		assert_int_equal(recv(peer.fd, bytes, sizeof bytes, MSG_WAITALL), sizeof bytes);
		assert_int_equal(send(peer.fd, bytes, sizeof bytes, 0), sizeof bytes);
	}
	await_stop(peer.pid);
	continue_child(peer.pid);
	expect_text(peer.fd, "first second third");
	finish_peer(peer);
}

/* Its thread is woken round libc, as a signal would wake it. */
static void a_request_that_needed_no_call_keeps_later_connections_on_tcp(void)
{
	open_polled_uring(LIBUV_IDLE_MS);
	queue((struct io_uring_sqe){ .opcode = IORING_OP_NOP });
	assert_ok(raw_call(SYS_io_uring_enter, uring.fd, 0, 0, IORING_ENTER_SQ_WAKEUP));
	eventually(*word_at(uring.layout.cq_off.tail) == 1 && needs_wakeup());
	expect_on_tcp(open_cold_pair());
}

/* As liburing does. */
static void a_ring_that_was_made_round_libc_is_found(void)
{
	if (raw_call(SYS_io_uring_setup, 1, (long)&uring.layout) < 0)
		skip_for_lack_of("io_uring");
	expect_on_tcp(open_cold_pair());
}

static int count_mappings(void)
{
	char line[512];
	int count = 0;
	FILE *maps = fopen("/proc/self/maps", "re");
	while (fgets(line, sizeof line, maps))
		count += strstr(line, "[io_uring]") != NULL;
	fclose(maps);
	return count;
}

static void a_closed_ring_is_unmapped(void)
{
	open_uring();
	int copy = assert_ok(dup(uring.fd));
	assert_ok(close(uring.fd));
	assert_ok(close(copy));
	assert_int_equal(count_mappings(), 2); /* the program's own */
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(batched_changes_hold_on_the_ring),
		CASE(a_large_batch_is_served_whole),
		CASE(a_send_by_the_ring_follows_the_bytes_before_it),
		CASE(a_polled_ring_does_no_harm_until_its_first_request),
		CASE_WITH(a_new_polled_ring_sends_after_the_bytes_before_it, LIBUV_IDLE_MS),
		CASE_WITH(a_new_polled_ring_sends_after_the_bytes_before_it, LONG_IDLE_MS),
		CASE(a_polled_ring_that_is_awake_keeps_connections_on_tcp),
		CASE(a_polled_ring_sends_in_order_after_its_process_is_continued),
		CASE(a_request_that_needed_no_call_keeps_later_connections_on_tcp),
		CASE(a_ring_that_was_made_round_libc_is_found),
		CASE(a_closed_ring_is_unmapped),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
