/* Counts what shunt.h's send and receive cost in the steady state, for test_costs.py. */
#include "costs/meter.h"
#include "endpoint/harness/suite.h"

static struct ends ends;
static int failures;
static char bytes[MESSAGE_SIZE];

static void send_one(void)
{
	failures += shunt_send(ends.client.connection, bytes, sizeof bytes, NULL, SHUNT_QUIET) != 0;
}

static void receive_one(void)
{
	struct shunt_event *event = NULL;
	/* The first messages of a quiet connection come by the service thread, which may be late. */
	failures +=
		shunt_next(ends.server.endpoint, &event, 0) != 0 && shunt_next(ends.server.endpoint, &event, -1) != 0;
	shunt_release(event);
}

static void receive_none(void)
{
	struct shunt_event *event;
	failures += shunt_next(ends.server.endpoint, &event, 0) != -EAGAIN;
}

static void transfers(void)
{
	const struct step steps[] = { { "send", send_one }, { "receive", receive_one }, { "empty", receive_none } };
	ends = open_ends(ORDERED);
	meter_steps(steps, COUNT_OF(steps), 500);
	assert_int_equal(failures, 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { CASE(transfers) };
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
