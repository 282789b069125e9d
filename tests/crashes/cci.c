/* The crash campaign for CCI. It has no clean end, so a send counts as accepted once it has completed, and all such
 * must come before the keepalive's event that the peer has gone. */
#include "crashes/campaign/face.h"
#include "support/suite.h"

#include <cci/shunt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Longer than the judge waits: a peer's end must be noticed without it. */
enum { KEEPALIVE_US = 2000 * 1000 * 1000, MESSAGE_MAX = 64 * KIB };

struct contact {
	char uri[128];
	cci_rma_handle_t source, landing;
};

static uint8_t landing[STREAM_MAX];

static struct end {
	cci_endpoint_t *endpoint;
	cci_connection_t *connection;
	cci_os_handle_t fd;
	cci_rma_handle_t *source, *landing;
	cci_event_t *messages[STEPS_MAX];
	int message_count, messages_taken;
	bool was_asked, has_answer, is_closed;
} end;

static void configure(void)
{
	char path[64];
	int file = assert_ok(memfd_create("cci.ini", 0));
	assert_ok(dprintf(file, "[test]\ntransport = %s\nip = %s\n", on_path("rdma") ? "verbs" : "tcp", test_host()));
	snprintf(path, sizeof path, "/proc/self/fd/%d", file);
	setenv("CCI_CONFIG", path, 1);
	unsetenv("CCI_CTP");
}

static void open_end(struct role *role, bool listens)
{
	struct contact *contact = (struct contact *)role->contact;
	void *source = (void *)stream_of(role->part);
	char *uri;
	(void)listens;
	end = (struct end){ 0 };
	assert_int_equal(cci_init(CCI_ABI_VERSION, 0, &(uint32_t){ 0 }), 0);
	assert_int_equal(cci_create_endpoint(NULL, 0, &end.endpoint, &end.fd), 0);
	assert_int_equal(cci_set_opt(end.endpoint, CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT, &(uint32_t){ KEEPALIVE_US }), 0);
	assert_int_equal(cci_get_opt(end.endpoint, CCI_OPT_ENDPT_URI, &uri), 0);
	snprintf(contact->uri, sizeof contact->uri, "%s", uri);
	free(uri);
	assert_int_equal(cci_rma_register(end.endpoint, source, role->part->total, CCI_FLAG_READ, &end.source), 0);
	assert_int_equal(cci_rma_register(end.endpoint, landing, role->peers_part->total, CCI_FLAG_WRITE, &end.landing),
	                 0);
	contact->source = *end.source;
	contact->landing = *end.landing;
}

static void take_event(int timeout_ms)
{
	cci_event_t *event;
	int status = cci_get_event(end.endpoint, &event);
	if (status == CCI_EAGAIN) {
		poll(&(struct pollfd){ .fd = end.fd, .events = POLLIN }, 1, timeout_ms);
		return;
	}
	assert_int_equal(status, CCI_SUCCESS);
	switch (event->type) {
	case CCI_EVENT_RECV:
		assert_in_range(end.message_count, 0, STEPS_MAX - 1);
		end.messages[end.message_count++] = event;
		return;
	case CCI_EVENT_CONNECT_REQUEST:
		end.was_asked = true;
		end.has_answer = cci_accept(event, NULL) != CCI_SUCCESS;
		break;
	case CCI_EVENT_CONNECT:
	case CCI_EVENT_ACCEPT:
		end.has_answer = true;
		end.connection =
			event->type == CCI_EVENT_CONNECT ? event->connect.connection : event->accept.connection;
		break;
	default:
		assert_int_equal(event->type, CCI_EVENT_KEEPALIVE_TIMEDOUT);
		end.is_closed = true;
	}
	assert_int_equal(cci_return_event(event), CCI_SUCCESS);
}

static int await_connection(void)
{
	while (!end.has_answer)
		take_event(-1);
	return end.connection ? 0 : -ECONNREFUSED;
}

static int accept_peer(struct role *role)
{
	(void)role;
	take_event(SHORT_WHILE_MS);
	return end.was_asked ? await_connection() : -EAGAIN;
}

static int connect_to_peer(struct role *role)
{
	const struct contact *contact = role->peers_contact;
	int status = cci_connect(end.endpoint, contact->uri, NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, NULL);
	return status ? -status : await_connection();
}

static long send_one(struct role *role, const struct step *step)
{
	const struct contact *contact = role->peers_contact;
	bool is_message = step->transfer_kind == BY_MESSAGE;
	const void *message = is_message ? stream_of(role->part) + step->offset : (const void *)&step->number;
	uint32_t size = (uint32_t)(is_message ? step->size : sizeof step->number);
	int status = step->transfer_kind == BY_PUT
	                     ? cci_rma(end.connection, message, size, end.source, step->offset, &contact->landing,
	                               step->offset, step->size, NULL, CCI_FLAG_WRITE | CCI_FLAG_BLOCKING)
	                     : cci_send(end.connection, message, size, NULL, CCI_FLAG_BLOCKING);
	return status ? -status : (long)step->size;
}

static long receive_one(struct role *role, const struct step *step, const void **bytes)
{
	const struct contact *contact = role->peers_contact;
	while (end.messages_taken == end.message_count && !end.is_closed)
		take_event(-1);
	if (end.messages_taken == end.message_count)
		return 0;
	const cci_event_recv_t *message = &end.messages[end.messages_taken++]->recv;
	if (step->transfer_kind == BY_MESSAGE) {
		assert_int_equal(message->len, step->size);
		*bytes = message->ptr;
		return (long)step->size;
	}
	assert_int_equal(message->len, sizeof step->number);
	assert_memory_equal(message->ptr, &step->number, sizeof step->number);
	*bytes = landing + step->offset;
	int status = step->transfer_kind == BY_PUT
	                     ? CCI_SUCCESS
	                     : cci_rma(end.connection, NULL, 0, end.landing, step->offset, &contact->source,
	                               step->offset, step->size, NULL, CCI_FLAG_READ | CCI_FLAG_BLOCKING);
	return status ? -status : (long)step->size;
}

static bool is_on_path(struct role *role, size_t received)
{
	(void)role;
	(void)received;
	assert_string_equal(cci_shunt_path(end.connection), test_path());
	return true;
}

static int close_end(struct role *role)
{
	(void)role;
	for (int i = 0; i < end.message_count; i++)
		assert_int_equal(cci_return_event(end.messages[i]), CCI_SUCCESS);
	if (end.connection)
		assert_int_equal(cci_disconnect(end.connection), CCI_SUCCESS);
	assert_int_equal(cci_destroy_endpoint(end.endpoint), CCI_SUCCESS);
	assert_int_equal(cci_finalize(), CCI_SUCCESS);
	return 0;
}

int main(int argc, char **argv)
{
	const struct face face = {
		.name = "CCI",
		.quick_rounds = 50,
		.full_rounds = 1000,
		.message_max = MESSAGE_MAX,
		.last_disturbance = REPLACED,
		.prepare = configure,
		.open = open_end,
		.accept = accept_peer,
		.connect = connect_to_peer,
		.send = send_one,
		.receive = receive_one,
		.is_on_path = is_on_path,
		.close = close_end,
	};
	return run_campaign(&face, argc, argv);
}
