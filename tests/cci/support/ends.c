#include "ends.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

void configure(const char *format, ...)
{
	char path[64];
	va_list arguments;
	int file = assert_ok(memfd_create("cci.ini", MFD_CLOEXEC));
	va_start(arguments, format);
	assert_ok(vdprintf(file, format, arguments));
	va_end(arguments);
	snprintf(path, sizeof path, "/proc/self/fd/%d", file);
	setenv("CCI_CONFIG", path, 1);
	unsetenv("CCI_CTP");
}

int try_init(void)
{
	uint32_t capabilities;
	return cci_init(CCI_ABI_VERSION, 0, &capabilities);
}

const char *test_transport(void)
{
	return on_path("rdma") ? "verbs" : "tcp";
}

void start_cci(void)
{
	configure("[test]\ntransport = %s\nip = %s\n", test_transport(), test_host());
	assert_success(try_init());
}

cci_device_t *device_at(size_t index)
{
	cci_device_t *const *devices;
	assert_success(cci_get_devices(&devices));
	for (size_t i = 0; i < index; i++)
		assert_non_null(devices[i]);
	return devices[index];
}

cci_endpoint_t *new_endpoint(void)
{
	cci_device_t *const *devices;
	cci_endpoint_t *endpoint;
	if (cci_get_devices(&devices) != CCI_SUCCESS)
		start_cci();
	assert_success(cci_create_endpoint(NULL, 0, &endpoint, NULL));
	return endpoint;
}

struct uri uri_of(cci_endpoint_t *endpoint)
{
	struct uri uri;
	char *text;
	assert_success(cci_get_opt(endpoint, CCI_OPT_ENDPT_URI, &text));
	assert_true(snprintf(uri.text, sizeof uri.text, "%s", text) < URI_MAX);
	free(text);
	return uri;
}

void set_number(cci_opt_handle_t *handle, cci_opt_name_t name, uint32_t value)
{
	assert_success(cci_set_opt(handle, name, &value));
}

uint32_t get_number(cci_opt_handle_t *handle, cci_opt_name_t name)
{
	uint32_t value;
	assert_success(cci_get_opt(handle, name, &value));
	return value;
}

cci_event_t *await_any_event(cci_endpoint_t *endpoint)
{
	cci_event_t *event;
	int status;
	for (int64_t began = now_ms(); (status = cci_get_event(endpoint, &event)) == CCI_EAGAIN; sched_yield())
		assert_true(now_ms() - began < wait_limit_ms());
	assert_success(status);
	return event;
}

cci_event_t *await_event(cci_endpoint_t *endpoint, cci_event_type_t type)
{
	cci_event_t *event = await_any_event(endpoint);
	assert_string_equal(cci_event_type_str(event->type), cci_event_type_str(type));
	return event;
}

void expect_no_event(cci_endpoint_t *endpoint)
{
	cci_event_t *event;
	assert_status(cci_get_event(endpoint, &event), CCI_EAGAIN);
	sleep_ms(MOMENT_MS);
	assert_status(cci_get_event(endpoint, &event), CCI_EAGAIN);
}

void expect_completion(struct end end, const void *context, cci_status_t status)
{
	cci_event_t *event = await_event(end.endpoint, CCI_EVENT_SEND);
	assert_status(event->send.status, status);
	assert_ptr_equal(event->send.connection, end.connection);
	assert_ptr_equal(event->send.context, context);
	assert_success(cci_return_event(event));
}

void expect_message(struct end end, const void *bytes, size_t size)
{
	cci_event_t *event = await_event(end.endpoint, CCI_EVENT_RECV);
	assert_ptr_equal(event->recv.connection, end.connection);
	assert_int_equal(event->recv.len, size);
	assert_memory_equal(event->recv.ptr, bytes, size);
	assert_int_equal((uintptr_t)event->recv.ptr % 8, 0);
	assert_int_equal(((const char *)event->recv.ptr)[size], 0);
	assert_success(cci_return_event(event));
}

cci_status_t await_failed_connect(cci_endpoint_t *endpoint, const void *context)
{
	cci_event_t *event = await_event(endpoint, CCI_EVENT_CONNECT);
	cci_status_t status = event->connect.status;
	assert_null(event->connect.connection);
	assert_ptr_equal(event->connect.context, context);
	assert_string_not_equal(cci_shunt_event_reason(event), "");
	assert_success(cci_return_event(event));
	return status;
}

void start_connect(cci_endpoint_t *endpoint, const char *uri, cci_conn_attribute_t attribute)
{
	assert_success(cci_connect(endpoint, uri, NULL, 0, attribute, NULL, 0, NULL));
}

static struct end end_on_path(cci_endpoint_t *endpoint, cci_connection_t *connection)
{
	assert_string_equal(cci_shunt_path(connection), test_path());
	return (struct end){ endpoint, connection };
}

struct end finish_connect(cci_endpoint_t *endpoint)
{
	cci_event_t *event = await_event(endpoint, CCI_EVENT_CONNECT);
	assert_success(event->connect.status);
	struct end end = end_on_path(endpoint, event->connect.connection);
	assert_success(cci_return_event(event));
	return end;
}

struct end accept_next(cci_endpoint_t *endpoint)
{
	cci_event_t *event = await_event(endpoint, CCI_EVENT_CONNECT_REQUEST);
	assert_success(cci_accept(event, NULL));
	assert_success(cci_return_event(event));
	event = await_event(endpoint, CCI_EVENT_ACCEPT);
	assert_success(event->accept.status);
	struct end end = end_on_path(endpoint, event->accept.connection);
	assert_success(cci_return_event(event));
	return end;
}

struct ends join_at(cci_endpoint_t *client, cci_endpoint_t *server, const char *uri, cci_conn_attribute_t attribute)
{
	start_connect(client, uri, attribute);
	struct end accepted = accept_next(server);
	return (struct ends){ finish_connect(client), accepted };
}

struct ends join_ends(cci_endpoint_t *client, cci_endpoint_t *server, cci_conn_attribute_t attribute)
{
	return join_at(client, server, uri_of(server).text, attribute);
}

struct ends open_ends(cci_conn_attribute_t attribute)
{
	cci_endpoint_t *client = new_endpoint();
	return join_ends(client, new_endpoint(), attribute);
}

static void pass_message(struct end from, struct end to)
{
	assert_success(cci_send(from.connection, "hello", 5, CONTEXT(1), 0));
	expect_message(to, "hello", 5);
	expect_completion(from, CONTEXT(1), CCI_SUCCESS);
}

void expect_ends_working(struct ends ends)
{
	pass_message(ends.client, ends.server);
	pass_message(ends.server, ends.client);
}

struct end connect_to_idle_child(cci_conn_attribute_t attribute, pid_t *pid)
{
	struct uri *uri = shared_memory(sizeof *uri);
	struct gate progress = new_gate();
	if ((*pid = fork_child()) == 0) {
		cci_endpoint_t *endpoint = new_endpoint();
		*uri = uri_of(endpoint);
		open_gate(progress);
		accept_next(endpoint);
		open_gate(progress);
		wait_to_be_killed();
	}
	cci_endpoint_t *endpoint = new_endpoint();
	pass_gate(progress);
	start_connect(endpoint, uri->text, attribute);
	struct end end = finish_connect(endpoint);
	pass_gate(progress);
	return end;
}
