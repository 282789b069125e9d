/* Counts what a socket's calls cost in the steady state, for test_costs.py: an rsocket, or a plain socket under the
 * preload. */
#include "costs/meter.h"
#include "support/suite.h"

enum { BATCH = 500 };

static struct pair pair;
static int set, failures;
static char bytes[MESSAGE_SIZE];

static void send_one(void)
{
	failures += net.send(pair.client, bytes, sizeof bytes, 0) != sizeof bytes;
}

static void receive_one(void)
{
	failures += net.recv(pair.server, bytes, sizeof bytes, 0) != sizeof bytes;
}

static void receive_none(void)
{
	failures += net.recv(pair.server, bytes, sizeof bytes, MSG_DONTWAIT) != -1;
}

static void transfers(void)
{
	const struct step steps[] = { { "send", send_one }, { "receive", receive_one }, { "empty", receive_none } };
	pair = open_pair();
	meter_steps(steps, COUNT_OF(steps), BATCH);
	assert_int_equal(failures, 0);
	expect_on_path(pair.client);
	expect_on_ring(pair.client);
}

/* What an event loop does for each request. */
static void serve_one(void)
{
	struct epoll_event events[8], in = { .events = EPOLLIN };
	send_one();
	failures += net.epoll_wait(set, events, COUNT_OF(events), 1000) != 1;
	receive_one();
	failures += net.epoll_ctl(set, EPOLL_CTL_MOD, pair.server, &in) != 0;
}

static void event_loop(void)
{
	pair = open_pair();
	set = net.epoll_create(0);
	assert_int_equal(net.epoll_ctl(set, EPOLL_CTL_ADD, pair.server, &(struct epoll_event){ .events = EPOLLIN }), 0);
	meter_steps(&(struct step){ "loop", serve_one }, 1, BATCH);
	assert_int_equal(failures, 0);
	expect_on_ring(pair.client);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { CASE(transfers), CASE(event_loop) };
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
