/* The starvation scenario for CCI, from cci_init to cci_finalize: a message in each direction, and an RMA write and
 * read. */
#include "starvation/harness/scenario.h"

#include <cci/shunt.h>
#include <string.h>

enum { SIZE = 16 * KIB, BOTH_WAYS = CCI_FLAG_READ | CCI_FLAG_WRITE };

static bool is_initialised;
static cci_endpoint_t *endpoint;
static cci_connection_t *connection;
static cci_event_t *event;
static cci_rma_handle_t *handle;
static cci_os_handle_t descriptor;
static uint8_t memory[2 * SIZE];

#define succeeds(call) check_outcome(as_errno(call), #call)

/* CCI has no status for a lack of descriptors or a broken connection. */
static int as_errno(int status)
{
	if (status == CCI_ERR_RMA_HANDLE && peer_gave_up()) /* the peer has deregistered its memory */
		return ECONNRESET;
	return status == CCI_ERR_DISCONNECTED || status == CCI_ERROR ? ECONNRESET : status;
}

static void return_event(void)
{
	if (event)
		assert_int_equal(cci_return_event(event), CCI_SUCCESS);
	event = NULL;
}

static void tear_down(void)
{
	if (event && event->type != CCI_EVENT_CONNECT_REQUEST)
		return_event();
	if (connection)
		assert_int_equal(cci_disconnect(connection), CCI_SUCCESS);
	if (handle)
		assert_int_equal(cci_rma_deregister(endpoint, handle), CCI_SUCCESS);
	if (endpoint)
		assert_int_equal(cci_destroy_endpoint(endpoint), CCI_SUCCESS);
	if (is_initialised)
		assert_int_equal(cci_finalize(), CCI_SUCCESS);
	memset(memory, 0, sizeof memory);
	is_initialised = false;
	event = NULL;
	connection = NULL;
	handle = NULL;
	endpoint = NULL;
}

static bool open_endpoint(void)
{
	uint32_t capabilities, keepalive_us = UINT32_MAX;
	is_initialised = succeeds(cci_init(CCI_ABI_VERSION, 0, &capabilities));
	return is_initialised && succeeds(cci_create_endpoint(NULL, 0, &endpoint, &descriptor)) &&
	       succeeds(cci_set_opt(endpoint, CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT, &keepalive_us)) &&
	       succeeds(cci_rma_register(endpoint, memory, sizeof memory, BOTH_WAYS, &handle));
}

/* In CCI only a keepalive time-out reports a failed connection. */
static bool expect_event(cci_event_type_t type)
{
	int status;
	bool is_guaranteed = type == CCI_EVENT_CONNECT || type == CCI_EVENT_ACCEPT;
	return_event();
	while ((status = cci_get_event(endpoint, &event)) == CCI_EAGAIN && (is_guaranteed || !peer_gave_up()))
		poll(&(struct pollfd){ .fd = descriptor, .events = POLLIN }, 1, SLICE_MS);
	if (status == CCI_EAGAIN || !succeeds(status))
		return false;
	if (event->type == CCI_EVENT_KEEPALIVE_TIMEDOUT)
		return check_outcome(ECONNRESET, "an early end");
	assert_int_equal(event->type, type);
	if (!is_guaranteed)
		return true;
	connection = type == CCI_EVENT_CONNECT ? event->connect.connection : event->accept.connection;
	if (connection)
		expect_path(cci_shunt_path(connection));
	return succeeds(type == CCI_EVENT_CONNECT ? event->connect.status : event->accept.status);
}

static bool run_server(void)
{
	char *uri;
	if (!open_endpoint() || !succeeds(cci_get_opt(endpoint, CCI_OPT_ENDPT_URI, &uri)))
		return false;
	char announcement[ANNOUNCEMENT_MAX];
	snprintf(announcement, sizeof announcement, "tcp://127.0.0.1%s", strrchr(uri, ':'));
	free(uri);
	announce_listening(announcement);
	if (!expect_event(CCI_EVENT_CONNECT_REQUEST) || !succeeds(cci_accept(event, NULL)) ||
	    !expect_event(CCI_EVENT_ACCEPT) ||
	    !succeeds(cci_send(connection, handle, sizeof *handle, NULL, CCI_FLAG_BLOCKING)) ||
	    !expect_event(CCI_EVENT_RECV))
		return false;
	assert_int_equal(event->recv.len, PING_SIZE);
	check_pattern(event->recv.ptr, 0, PING_SIZE);
	check_pattern(memory, 0, SIZE);
	return finish_together();
}

static bool run_client(void)
{
	const char *uri = await_listening();
	if (!uri || !open_endpoint() ||
	    !succeeds(cci_connect(endpoint, uri, NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, NULL)) ||
	    !expect_event(CCI_EVENT_CONNECT) || !expect_event(CCI_EVENT_RECV))
		return false;
	const cci_rma_handle_t *remote = event->recv.ptr;
	const int writes = CCI_FLAG_WRITE | CCI_FLAG_BLOCKING, reads = CCI_FLAG_READ | CCI_FLAG_BLOCKING;
	memcpy(memory, pattern_at(0), SIZE);
	if (!succeeds(cci_rma(connection, pattern_at(0), PING_SIZE, handle, 0, remote, 0, SIZE, NULL, writes)) ||
	    !succeeds(cci_rma(connection, NULL, 0, handle, SIZE, remote, 0, SIZE, NULL, reads)))
		return false;
	check_pattern(memory + SIZE, 0, SIZE);
	return finish_together();
}

static void cci_survives_every_shortage(void)
{
	starve(&(struct scenario){ { run_server, run_client }, tear_down });
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { CASE(cci_survives_every_shortage) };
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
