/* A peer killed at any moment gives what TCP would have: never a hang or a short stream. */
#include "preload/harness/suite.h"

#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>

enum { SWITCHING_CALLS = 12, LONGEST_DELAY_US = 400, PIECE_MAX = 100 * KIB };
enum { STREAMING, CONVERSING, CLOSING };

static struct progress {
	atomic_size_t accepted; /* by the victim's sends */
	atomic_int calls;
} * progress;

static int habit;
static unsigned round_number;
static atomic_int victim;

static void send_until_killed(int fd)
{
	struct random random = random_start(round_number);
	for (int call = 0; habit != CLOSING || call < SWITCHING_CALLS; call++) {
		size_t size = random_size(&random, habit == STREAMING ? PIECE_MAX : KIB);
		progress->accepted += (size_t)assert_ok(send(fd, pattern_at(progress->accepted), size, 0));
		progress->calls++;
		if (habit != STREAMING && call != SWITCHING_CALLS - 1)
			assert_int_equal(receive_byte(fd), 1);
	}
	close(fd);
	wait_to_be_killed();
}

/* Calls, not time, say how far the switch has come. The delay then falls anywhere within the next few. */
static long kill_after_calls(int calls)
{
	struct random random = random_start(round_number);
	while (progress->calls < calls)
		usleep(20);
	usleep((useconds_t)random_below(&random, LONGEST_DELAY_US));
	return kill(victim, SIGKILL);
}

static size_t read_until_stopped(int fd, int kind)
{
	static uint8_t bytes[PIECE_MAX];
	for (size_t total = 0;;) {
		if (kind != IN_RECV)
			assert_int_equal(wait_for_any(kind, &fd, 1, POLLIN, wait_limit_ms()), 1);
		ssize_t count = recv(fd, bytes, sizeof bytes, 0);
		if (count < 0) {
			assert_int_not_equal(habit, STREAMING); /* that sender has nothing to leave unread */
			assert_fails(count, ECONNRESET);
		}
		if (count <= 0)
			return total;
		check_pattern(bytes, total, (size_t)count);
		total += (size_t)count;
		if (habit != STREAMING && send(fd, "x", 1, 0) < 0)
			assert_true(errno == ECONNRESET || errno == EPIPE);
	}
}

static void start_round(int round)
{
	round_number = (unsigned)round;
	if (!progress)
		progress = shared_memory(sizeof *progress);
	progress->accepted = 0;
	progress->calls = 0;
}

static void expect_killed(struct peer peer, struct task *killer)
{
	assert_ok(finish_task(killer));
	assert_int_equal(reap_child(peer.pid, wait_limit_ms()), SIGKILL);
	assert_ok(close(peer.fd));
}

static void a_killed_sender_never_shortens_the_stream(int how)
{
	struct random random = random_start(0);
	bool saw_ring = false;
	habit = how;
	for (int round = 0; round < scaled(60, 3000); round++) {
		start_round(round);
		struct peer peer = start_peer(NULL, send_until_killed);
		victim = peer.pid;
		int calls =
			how == CLOSING ? SWITCHING_CALLS - 1 : (int)random_below(&random, 2 * (size_t)SWITCHING_CALLS);
		struct task *killer = start_task(kill_after_calls, calls);
		size_t received = read_until_stopped(peer.fd, round % IN_SPIN);
		saw_ring |= tcp_bytes_received(peer.fd) < received;
		expect_killed(peer, killer);
		assert_true(received >= progress->accepted);
	}
	if (on_preload() && !saw_ring)
		mark_inconclusive();
}

static void read_until_killed(int fd)
{
	for (size_t total = 0;; total += KIB) {
		expect_pattern(fd, total, KIB);
		progress->calls++;
	}
}

static void a_killed_reader_stops_the_sender(void)
{
	struct random random = random_start(0);
	bool saw_ring = false;
	for (int round = 0; round < scaled(60, 3000); round++) {
		start_round(round);
		struct peer peer = (round % 2 ? start_warm_peer : start_peer)(NULL, read_until_killed);
		victim = peer.pid;
		struct task *killer = start_task(kill_after_calls, 1 + (int)random_below(&random, SWITCHING_CALLS));
		size_t sent = 0;
		for (ssize_t count;
		     (count = send(peer.fd, pattern_at(sent), random_size(&random, PIECE_MAX), 0)) > 0;) {
			sent += (size_t)count;
			saw_ring |= on_preload() && tcp_bytes_sent(peer.fd) < sent;
		}
		assert_true(errno == ECONNRESET || errno == EPIPE);
		expect_killed(peer, killer);
	}
	if (on_preload() && !saw_ring)
		mark_inconclusive();
}

static void survivors_keep_nothing_of_the_dead(void)
{
	struct peer peer = start_warm_peer(NULL, echo_until_end);
	kill_child(peer.pid);
	expect_end(peer.fd);
	eventually(ring_mappings() == 0);
}

static void send_and_wait(int fd)
{
	send_by_ring(fd, "unread");
	wait_to_be_killed();
}

static void unread_bytes_of_the_dead_cost_no_work(void)
{
	struct peer peer = start_warm_peer(NULL, send_and_wait);
	await_bytes(peer.fd, strlen("unread"));
	kill_child(peer.pid);
	sleep_ms(MOMENT_MS);
	expect_idle();
	expect_text(peer.fd, "unread");
	expect_end(peer.fd);
}

/* As a server's child does, whose parent has closed its own copy. */
static void a_killed_sole_holder_gives_a_clean_end(void)
{
	struct pair pair = open_cold_pair();
	pid_t child = fork_child();
	if (child == 0) {
		assert_ok(close(pair.client));
		follow_warm_up(pair.server);
		send_and_wait(pair.server);
	}
	assert_ok(close(pair.server));
	lead_warm_up(pair.client);
	expect_text(pair.client, "unread");
	kill_child(child);
	expect_end(pair.client);
}

/* The program may get the kernel's edge, and read, before the service thread has heard of the death. That is likely
 * when they share a core, and the service thread has inherited a policy under which it preempts nobody. */
static void an_edge_triggered_reader_learns_of_a_death(void)
{
	cpu_set_t one_core;
	CPU_ZERO(&one_core);
	CPU_SET(sched_getcpu(), &one_core);
	assert_ok(sched_setaffinity(0, sizeof one_core, &one_core));
	for (int round = 0; round < scaled(40, 1000); round++) {
		assert_ok(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 }));
		struct peer peer = start_warm_peer(NULL, echo_until_end);
		assert_ok(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 }));
		int set = set_watching(peer.fd, EPOLLIN | EPOLLET);
		set_nonblocking(peer.fd, true);
		assert_ok(kill(peer.pid, SIGKILL));
		do
			await_report(set, peer.fd);
		while (receive_byte(peer.fd) < 0 && errno == EAGAIN);
		assert_int_equal(reap_child(peer.pid, wait_limit_ms()), SIGKILL);
		assert_ok(close(peer.fd));
		assert_ok(close(set));
	}
}

static long receive_two_messages(int fd)
{
	char byte;
	struct iovec piece = { &byte, 1 };
	struct mmsghdr one = { .msg_hdr = { .msg_iov = &piece, .msg_iovlen = 1 } }, batch[] = { one, one };
	return recvmmsg(fd, batch, COUNT_OF(batch), 0, NULL);
}

static void an_error_that_a_batch_left_shows_in_waits(int is_barred)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN);
	if (is_barred)
		assert_non_null(fdopen(pair.server, "r"));
	send_text(pair.client, "x");
	await_bytes(pair.server, 1);
	struct task *reader = start_blocked(receive_two_messages, pair.server);
	set_zero_linger(pair.client);
	assert_ok(close(pair.client));
	assert_int_equal(finish_woken(reader), 1);
	assert_int_equal(events_now(pair.server, POLLIN), POLLIN | POLLERR | POLLHUP);
	assert_int_equal(await_report(set, pair.server), EPOLLIN | EPOLLERR | EPOLLHUP);
	assert_fails(receive_byte(pair.server), ECONNRESET);
	assert_int_equal(events_now(pair.server, POLLIN), POLLIN | POLLHUP);
	assert_int_equal(await_report(set, pair.server), EPOLLIN | EPOLLHUP);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_killed_sender_never_shortens_the_stream, STREAMING),
		CASE_WITH(a_killed_sender_never_shortens_the_stream, CONVERSING),
		CASE_WITH(a_killed_sender_never_shortens_the_stream, CLOSING),
		CASE(a_killed_reader_stops_the_sender),
		CASE(survivors_keep_nothing_of_the_dead),
		CASE(unread_bytes_of_the_dead_cost_no_work),
		CASE(a_killed_sole_holder_gives_a_clean_end),
		CASE(an_edge_triggered_reader_learns_of_a_death),
		CASE_WITH(an_error_that_a_batch_left_shows_in_waits, false),
		CASE_WITH(an_error_that_a_batch_left_shows_in_waits, true),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
