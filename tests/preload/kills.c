/* A peer killed at any moment gives what TCP would have, or a reset: never a hang or a silently short stream. */
#include "preload/harness/suite.h"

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

/* Gives the count, and whether any call reported the reset. */
static size_t read_until_stopped(int fd, int kind, bool *reset)
{
	static uint8_t bytes[PIECE_MAX];
	for (size_t total = 0;;) {
		if (kind != IN_RECV)
			assert_int_equal(wait_for_any(kind, &fd, 1, POLLIN, patience_ms()), 1);
		ssize_t count = recv(fd, bytes, sizeof bytes, 0);
		if (count < 0) {
			assert_fails(count, ECONNRESET);
			*reset = true;
		}
		if (count <= 0)
			return total;
		check_pattern(bytes, total, (size_t)count);
		total += (size_t)count;
		if (habit != STREAMING && send(fd, "x", 1, 0) < 0) {
			assert_true(errno == ECONNRESET || errno == EPIPE);
			*reset |= errno == ECONNRESET;
		}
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
	assert_int_equal(reap_child(peer.pid, patience_ms()), SIGKILL);
	assert_ok(close(peer.fd));
}

static void a_killed_sender_never_shortens_the_stream_silently(int how)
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
		bool reset = false;
		size_t received = read_until_stopped(peer.fd, round % IN_SPIN, &reset);
		saw_ring |= tcp_bytes_received(peer.fd) < received;
		expect_killed(peer, killer);
		assert_true(reset || received >= progress->accepted);
	}
	if (on_preload() && !saw_ring)
		doubt_case();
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
		doubt_case();
}

static void survivors_keep_nothing_of_the_dead(void)
{
	struct peer peer = start_warm_peer(NULL, echo_until_end);
	kill_child(peer.pid);
	expect_end(peer.fd);
	eventually(ring_mappings() == 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_killed_sender_never_shortens_the_stream_silently, STREAMING),
		CASE_WITH(a_killed_sender_never_shortens_the_stream_silently, CONVERSING),
		CASE_WITH(a_killed_sender_never_shortens_the_stream_silently, CLOSING),
		CASE(a_killed_reader_stops_the_sender),
		CASE(survivors_keep_nothing_of_the_dead),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
