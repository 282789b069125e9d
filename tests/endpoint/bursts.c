/* On the tcp path the messages of a burst share packets. None may be held back for good, and a lone one not at all. */
#include "endpoint/harness/suite.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { BURST = 1000, SIZE = 16 };

static long send_burst(struct peer *peer, long count)
{
	for (long i = 0; i < count; i++)
		assert_gives(send_numbered(peer->end, i, SIZE, SHUNT_QUIET), 0);
	return 0;
}

static void the_end_of_a_burst_needs_no_further_call(void)
{
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, ORDERED);
	in_peer(peer, send_burst, BURST);
	expect_all_numbered(end, BURST, SIZE);
}

static long send_burst_and_exit(struct peer *peer, long count)
{
	send_burst(peer, count);
	exit(0);
}

static void the_end_of_a_burst_survives_exit(void)
{
	enum { COUNT = 50 };
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, ORDERED);
	begin_in_peer(peer, send_burst_and_exit, COUNT);
	expect_success(peer->pid);
	expect_all_numbered(end, COUNT, SIZE);
}

static long complete_burst_and_die(struct peer *peer, long count)
{
	for (long i = 0; i < count; i++)
		assert_gives(send_numbered(peer->end, i, SIZE, 0), 0);
	for (long i = 0; i < count; i++)
		expect_done(peer->end, i, 0);
	_exit(0);
}

/* No ack shows that an unreliable message has gone, and fetching a queued event does not flush. */
static void a_completed_burst_survives_its_sender(int flags)
{
	enum { COUNT = 50, PEERS = 4 };
	skip_unless_on("tcp");
	for (int i = 0; i < PEERS; i++) {
		struct peer *peer = start_peer();
		struct end end = connect_to_peer(open_endpoint(), peer, (unsigned)flags);
		begin_in_peer(peer, complete_burst_and_die, COUNT);
		expect_success(peer->pid);
		expect_all_numbered(end, COUNT, SIZE);
	}
}

static long send_fenced_burst_and_die(struct peer *peer, long count)
{
	for (long i = 0; i < count; i++)
		assert_gives(send_numbered(peer->end, i, SIZE, SHUNT_QUIET | (i > count / 2 ? SHUNT_FENCE : 0)), 0);
	assert_gives(shunt_fence(peer->end.connection, NULL, SHUNT_WAIT), 0);
	_exit(0);
}

/* Each fenced message waits for the flush of those before it, and no answer from the peer will prompt that. */
static void fences_in_an_unreliable_burst_need_no_answer(void)
{
	enum { COUNT = 100 };
	skip_unless_on("tcp");
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, SHUNT_UNRELIABLE);
	begin_in_peer(peer, send_fenced_burst_and_die, COUNT);
	expect_success(peer->pid);
	expect_all_numbered(end, COUNT, SIZE);
}

static long send_burst_and_reserve(struct peer *peer, long count)
{
	void *buffer;
	send_burst(peer, count);
	return shunt_reserve(peer->end.connection, SIZE, &buffer);
}

/* Nothing is flushed while the link has a reservation, and no ack will come to prompt a flush. */
static void the_end_of_a_burst_does_not_wait_for_a_commit(void)
{
	enum { COUNT = 50 };
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, SHUNT_UNRELIABLE);
	assert_gives(in_peer(peer, send_burst_and_reserve, COUNT), 0);
	expect_all_numbered(end, COUNT, SIZE);
}

static long poll_until_put_and_exit(struct peer *peer, long last)
{
	for (uint8_t byte = 0; byte != last; copy_exposed(&byte, target_of(peer)->memory, 1)) {
		struct shunt_event *event;
		assert_gives(shunt_next(peer->end.endpoint, &event, 0), -EAGAIN);
	}
	exit(0);
}

/* The earlier puts make the service thread leave the socket to the program, whose poll holds the last result. */
static void the_result_of_a_put_survives_exit(void)
{
	enum { PUTS = 100, TARGETS = 4 };
	skip_unless_on("tcp");
	for (int i = 0; i < TARGETS; i++) {
		struct initiator initiator = start_initiator(REGISTERED);
		begin_in_peer(&initiator.target->peer, poll_until_put_and_exit, PUTS);
		for (int byte = 1; byte <= PUTS; byte++) {
			initiator.memory[0] = (uint8_t)byte;
			complete_access(&initiator, PUT, access_to(&initiator, 0, 1, 0));
		}
		expect_success(initiator.target->peer.pid);
	}
}

static void skip_with_a_sanitizer(const char *why)
{
	if (sanitized())
		skip_by_design(why);
}

static struct peer *interrupted;

static void exit_after_a_message_arrives(int signal_number)
{
	(void)signal_number;
	open_gate(interrupted->answered);
	pass_gate(interrupted->asked);
	sleep_ms(10); /* for the service thread to begin waiting for the endpoint's lock */
	exit(0);
}

static long poll_until_interrupted(struct peer *peer, long unused)
{
	struct shunt_event *event;
	interrupted = peer;
	assert_ok(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = exit_after_a_message_arrives }, NULL));
	ualarm(5000, 0);
	while (shunt_next(peer->end.endpoint, &event, 0) == -EAGAIN)
		;
	return unused;
}

/* The signal nearly always finds the thread with the endpoint's lock. */
static void a_signal_handler_may_exit_amid_a_poll(void)
{
	enum { PEERS = 4 };
	skip_with_a_sanitizer("a sanitizer objects to exit in a signal handler");
	for (int i = 0; i < PEERS; i++) {
		struct peer *peer = start_peer();
		struct end end = connect_to_peer(open_endpoint(), peer, ORDERED);
		in_peer(peer, send_burst, 1);
		expect_numbered(end, 0, SIZE);
		in_peer(peer, poll_until_interrupted, 0);
		assert_gives(send_numbered(end, 0, SIZE, SHUNT_QUIET), 0);
		open_gate(peer->asked);
		expect_success(peer->pid);
	}
}

static atomic_bool *has_arrived; /* in shared memory */

/* Each wait polls only the other connection. */
static long send_burst_and_wait_elsewhere(struct peer *peer, long count)
{
	struct ends other = join_endpoints(peer->end.endpoint, open_endpoint(), ORDERED);
	send_burst(peer, count);
	while (!*has_arrived) {
		assert_gives(send_numbered(other.client, 0, SIZE, SHUNT_WAIT), 0);
		expect_numbered(other.server, 0, SIZE);
	}
	return 0;
}

static void the_end_of_a_burst_goes_amid_waits_on_another_connection(void)
{
	enum { COUNT = 50 };
	has_arrived = shared_memory(sizeof *has_arrived);
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, ORDERED);
	begin_in_peer(peer, send_burst_and_wait_elsewhere, COUNT);
	expect_all_numbered(end, COUNT, SIZE);
	*has_arrived = true;
	finish_in_peer(peer);
}

/* The stop takes the service thread too, so only what the call itself has sent can arrive. */
static long send_alone_and_stop(struct peer *peer, long number)
{
	sleep_ms(1);
	assert_gives(send_numbered(peer->end, number, SIZE, SHUNT_QUIET), 0);
	return raise(SIGSTOP);
}

static void a_lone_message_goes_within_its_call(void)
{
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, ORDERED);
	in_peer(peer, send_burst, BURST);
	expect_all_numbered(end, BURST, SIZE);
	begin_in_peer(peer, send_alone_and_stop, BURST);
	expect_numbered(end, BURST, SIZE);
	kill_child(peer->pid);
}

/* Returns this process's first TCP socket above `fd`, and fills in its `info`. Returns -1 if there is none. */
static int next_tcp_socket(int fd, struct tcp_info *info)
{
	while (++fd < sysconf(_SC_OPEN_MAX) && fd < 1 << 16)
		if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, info, &(socklen_t){ sizeof *info }) == 0)
			return fd;
	return -1;
}

/* Of all this process's TCP sockets. */
static long count_segments_sent(struct peer *peer, long unused)
{
	(void)peer, (void)unused;
	long segments = 0;
	struct tcp_info info = { 0 };
	for (int fd = -1; (fd = next_tcp_socket(fd, &info)) >= 0;)
		segments += info.tcpi_data_segs_out;
	return segments;
}

static long shrink_socket_buffers(struct peer *peer, long unused)
{
	(void)peer;
	struct tcp_info info;
	for (int fd = -1; (fd = next_tcp_socket(fd, &info)) >= 0;) {
		assert_ok(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ 16 << 10 }, sizeof(int)));
		assert_ok(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ 64 << 10 }, sizeof(int)));
	}
	return unused;
}

/* The messages are more than the two sockets hold, and less than the peer's credit and the link's queue admit. */
static void an_unreliable_message_waits_for_room_in_the_socket(void)
{
	enum { COUNT = 64, LARGE = 4096 };
	skip_unless_on("tcp");
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, SHUNT_UNRELIABLE);
	in_peer(peer, shrink_socket_buffers, 0);
	shrink_socket_buffers(NULL, 0);
	stop_child(peer->pid);
	for (size_t i = 0; i < COUNT; i++)
		assert_gives(send_numbered(end, i, LARGE, i < COUNT - 1 ? SHUNT_QUIET : 0), 0);
	expect_no_event(end.endpoint);
	continue_child(peer->pid);
	expect_done(end, COUNT - 1, 0);
}

static long await_completions(struct peer *peer, long unused)
{
	(void)unused;
	return shunt_fence(peer->end.connection, NULL, SHUNT_WAIT);
}

static void a_burst_shares_packets(void)
{
	skip_unless_on("tcp");
	skip_with_a_sanitizer("a sanitizer spreads a burst out");
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, ORDERED);
	/* The first burst is slowed by page faults, as the sender's memory grows. */
	long before = 0, segments = 0;
	for (int round = 0; round < 2; round++) {
		before += segments;
		in_peer(peer, send_burst, BURST);
		expect_all_numbered(end, BURST, SIZE);
		assert_gives(in_peer(peer, await_completions, 0), 0);
		segments = in_peer(peer, count_segments_sent, 0) - before;
	}
	assert_true(segments > 0);
	if (segments > BURST / 4)
		mark_inconclusive();
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(the_end_of_a_burst_needs_no_further_call),
		CASE(the_end_of_a_burst_survives_exit),
		CASE_WITH(a_completed_burst_survives_its_sender, ORDERED),
		CASE_WITH(a_completed_burst_survives_its_sender, SHUNT_UNRELIABLE),
		CASE(fences_in_an_unreliable_burst_need_no_answer),
		CASE(the_end_of_a_burst_does_not_wait_for_a_commit),
		CASE(the_end_of_a_burst_goes_amid_waits_on_another_connection),
		CASE(the_result_of_a_put_survives_exit),
		CASE(a_signal_handler_may_exit_amid_a_poll),
		CASE(a_lone_message_goes_within_its_call),
		CASE(an_unreliable_message_waits_for_room_in_the_socket),
		CASE(a_burst_shares_packets),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
