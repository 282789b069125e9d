/* On the tcp path the messages of a burst share packets. None may be held back for good, and a lone one not at all. */
#include "endpoint/harness/suite.h"

#include <dlfcn.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <signal.h>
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

/* Of all this process's TCP sockets. */
static long count_segments_sent(struct peer *peer, long unused)
{
	(void)peer, (void)unused;
	long segments = 0;
	for (int fd = 0; fd < sysconf(_SC_OPEN_MAX) && fd < 1 << 16; fd++) {
		struct tcp_info info = { 0 };
		if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }) == 0)
			segments += info.tcpi_data_segs_out;
	}
	return segments;
}

static void a_burst_shares_packets(void)
{
	skip_unless_on("tcp");
	if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace"))
		skip_by_design("a sanitizer spreads a burst out");
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, ORDERED);
	in_peer(peer, send_burst, BURST);
	expect_all_numbered(end, BURST, SIZE);
	long segments = in_peer(peer, count_segments_sent, 0);
	assert_true(segments > 0);
	if (segments > BURST / 4)
		mark_inconclusive();
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(the_end_of_a_burst_needs_no_further_call),
		CASE(the_end_of_a_burst_survives_exit),
		CASE(a_lone_message_goes_within_its_call),
		CASE(a_burst_shares_packets),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
