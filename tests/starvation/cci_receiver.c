/* CCI has no event for a connection's end, so a receiver that loses a message for want of memory needs an error. */
#include "cci/support/ends.h"

enum { SIZE = 1000 };

void *__libc_malloc(size_t size);

static _Atomic bool is_short;
static _Thread_local bool is_sending;

void *malloc(size_t size)
{
	return is_short && !is_sending && size >= SIZE && size < 2 * SIZE ? NULL : __libc_malloc(size);
}

static void a_lost_message_is_an_error(int attribute)
{
	struct ends ends = open_ends(attribute);
	cci_event_t *event;
	int status = CCI_EAGAIN;
	is_short = is_sending = true;
	assert_success(cci_send(ends.client.connection, pattern_at(0), SIZE, NULL, CCI_FLAG_SILENT));
	is_sending = false;
	eventually(status != CCI_EAGAIN || (status = cci_get_event(ends.server.endpoint, &event)) != CCI_EAGAIN);
	is_short = false;
	assert_status(status, CCI_ENOMEM);
	expect_no_event(ends.server.endpoint);
	assert_status(cci_send(ends.server.connection, "x", 1, NULL, 0), CCI_ENOMEM);
	expect_ends_working(join_ends(new_endpoint(), ends.server.endpoint, attribute));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { CASES_ON_RELIABLE(a_lost_message_is_an_error) };
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
