/* Counts what CCI's send and receive cost in the steady state, for test_costs.py. */
#include "cci/support/ends.h"
#include "costs/meter.h"

static struct ends ends;
static int failures;
static char bytes[MESSAGE_SIZE];

static void send_one(void)
{
	failures += cci_send(ends.client.connection, bytes, sizeof bytes, NULL, CCI_FLAG_SILENT) != CCI_SUCCESS;
}

static void receive_one(void)
{
	cci_event_t *event;
	while (cci_get_event(ends.server.endpoint, &event) == CCI_EAGAIN)
		;
	failures += cci_return_event(event) != CCI_SUCCESS;
}

static void receive_none(void)
{
	cci_event_t *event;
	failures += cci_get_event(ends.server.endpoint, &event) != CCI_EAGAIN;
}

static void transfers(void)
{
	const struct step steps[] = { { "send", send_one }, { "receive", receive_one }, { "empty", receive_none } };
	ends = open_ends(CCI_CONN_ATTR_RO);
	meter_steps(steps, COUNT_OF(steps), 500);
	assert_int_equal(failures, 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { CASE(transfers) };
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
