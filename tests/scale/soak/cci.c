/* The soak's CCI connections. */
#include "scale/soak/face.h"

#include <cci/shunt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static cci_endpoint_t *client, *server;
static char *server_uri;
static struct {
	cci_connection_t *client, *server;
} slots[SLOTS];

static void start(void)
{
	char path[sizeof "/proc/self/fd/2147483647"];
	uint32_t capabilities;
	int file = assert_ok(memfd_create("cci.ini", MFD_CLOEXEC));
	assert_ok(dprintf(file, "[soak]\ntransport = tcp\nip = %s\n", test_host()));
	snprintf(path, sizeof path, "/proc/self/fd/%d", file);
	setenv("CCI_CONFIG", path, 1);
	assert_int_equal(cci_init(CCI_ABI_VERSION, 0, &capabilities), CCI_SUCCESS);
	assert_int_equal(cci_create_endpoint(NULL, 0, &client, NULL), CCI_SUCCESS);
	assert_int_equal(cci_create_endpoint(NULL, 0, &server, NULL), CCI_SUCCESS);
	assert_int_equal(cci_get_opt(server, CCI_OPT_ENDPT_URI, &server_uri), CCI_SUCCESS);
}

static cci_event_t *await_event(cci_endpoint_t *endpoint, cci_event_type_t type)
{
	cci_event_t *event = NULL;
	eventually(cci_get_event(endpoint, &event) == CCI_SUCCESS);
	assert_int_equal(event->type, type);
	return event;
}

static void open_connection(int slot)
{
	if (slot == LONG_LIVED)
		start();
	assert_int_equal(cci_connect(client, server_uri, NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, NULL), CCI_SUCCESS);
	cci_event_t *request = await_event(server, CCI_EVENT_CONNECT_REQUEST);
	assert_int_equal(cci_accept(request, NULL), CCI_SUCCESS);
	cci_event_t *accepted = await_event(server, CCI_EVENT_ACCEPT),
		    *connected = await_event(client, CCI_EVENT_CONNECT);
	assert_non_null(slots[slot].server = accepted->accept.connection);
	assert_non_null(slots[slot].client = connected->connect.connection);
	assert_string_equal(cci_shunt_path(slots[slot].client), test_path());
	cci_return_event(request);
	cci_return_event(accepted);
	cci_return_event(connected);
}

static void pass_messages(int slot, size_t offset, size_t size)
{
	cci_connection_t *from = slots[slot].client;
	for (size_t at = 0, length; at < size; at += length) {
		length = size - at < from->max_send_size ? size - at : from->max_send_size;
		assert_int_equal(cci_send(from, pattern_at(offset + at), (uint32_t)length, NULL, CCI_FLAG_SILENT),
		                 CCI_SUCCESS);
		cci_event_t *event = await_event(server, CCI_EVENT_RECV);
		assert_ptr_equal(event->recv.connection, slots[slot].server);
		assert_int_equal(event->recv.len, length);
		check_pattern(event->recv.ptr, offset + at, length);
		cci_return_event(event);
	}
}

static void close_connection(int slot)
{
	assert_int_equal(cci_disconnect(slots[slot].server), CCI_SUCCESS);
	assert_int_equal(cci_disconnect(slots[slot].client), CCI_SUCCESS);
}

const struct face cci_connections = { "CCI", "shm", .open = open_connection, .pass = pass_messages,
	                              .close = close_connection };
