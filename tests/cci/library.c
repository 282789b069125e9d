/* Starting and stopping the library, its devices, and the layout that built programs depend on. */
#include "support/ends.h"

static void init_checks_its_arguments(void)
{
	uint32_t capabilities = 77;
	configure("[a]\ntransport = sm\n");
	assert_status(cci_init(CCI_ABI_VERSION + 1, 0, &capabilities), CCI_EINVAL);
	assert_status(cci_init(CCI_ABI_VERSION, 0, NULL), CCI_EINVAL);
	assert_status(cci_finalize(), CCI_ERROR);
	assert_success(cci_init(CCI_ABI_VERSION, 0, &capabilities));
	assert_int_equal(capabilities, 77);
	assert_status(cci_init(CCI_ABI_VERSION, 1, &capabilities), CCI_ERR_NOT_IMPLEMENTED);
	assert_success(cci_finalize());
	assert_status(cci_finalize(), CCI_ERROR);
}

static void only_the_last_finalize_frees(void)
{
	struct ends ends = open_ends(CCI_CONN_ATTR_RO);
	cci_endpoint_t *endpoint;
	assert_success(try_init());
	assert_success(cci_finalize());
	expect_ends_working(ends);
	assert_success(cci_finalize());
	assert_status(cci_create_endpoint(NULL, 0, &endpoint, NULL), CCI_ENODEV);
	expect_ends_working(open_ends(CCI_CONN_ATTR_RO));
}

/* With a connection, a registration, an OS handle, a held message, an unanswered request and a connect under way. */
static void use_everything_and_finalize(void)
{
	static char memory[64];
	cci_rma_handle_t *handle;
	cci_endpoint_t *server, *client;
	cci_os_handle_t os_handle;
	assert_success(try_init());
	assert_success(cci_create_endpoint(NULL, 0, &server, &os_handle));
	struct ends ends = join_ends(client = new_endpoint(), server, CCI_CONN_ATTR_RO);
	assert_success(cci_rma_register(server, memory, sizeof memory, CCI_FLAG_READ, &handle));
	assert_success(cci_send(ends.client.connection, "held", 4, NULL, 0));
	await_event(server, CCI_EVENT_RECV);
	start_connect(client, uri_of(server).text, CCI_CONN_ATTR_RU);
	await_event(server, CCI_EVENT_CONNECT_REQUEST);
	assert_success(cci_finalize());
}

static void finalize_leaves_nothing_behind(void)
{
	configure("[test]\ntransport = %s\nip = %s\n", test_transport(), test_host());
	int before = open_descriptors();
	for (int round = 0; round < 4; round++)
		use_everything_and_finalize();
	/* The service thread keeps two. So do rdma-core and we for an open device, and its connection manager one. */
	eventually(open_descriptors() <= before + 2 + (on_path("rdma") ? 5 : 0));
	eventually(ring_mappings() == 0);
}

static void an_unreadable_file_fails_init(void)
{
	configure("[a]\ntransport = tcp\n[b]\ntransport = tcp\nport = many\n");
	assert_status(try_init(), CCI_ERROR);
	assert_status(cci_finalize(), CCI_ERROR);
}

static void a_device_shows_its_section(void)
{
	configure("[First]\nTransport = TCP\nip = %s\nmtu = 1500\nOwn = Value\n", test_host());
	assert_success(try_init());
	cci_device_t *device = device_at(0);
	assert_null(device_at(1));
	assert_string_equal(device->name, "First");
	assert_string_equal(device->transport, "tcp");
	assert_true(device->up);
	assert_int_equal(device->max_send_size, 1500);
	assert_string_equal(device->conf_argv[0], "transport=tcp");
	assert_string_equal(device->conf_argv[3], "own=Value");
	assert_null(device->conf_argv[4]);
	assert_ptr_equal(new_endpoint()->device, device);
}

static void a_device_that_is_down_opens_nothing(void)
{
	cci_endpoint_t *endpoint;
	configure("[gone]\ntransport = tcp\ninterface = no-such-one\n");
	assert_success(try_init());
	assert_false(device_at(0)->up);
	assert_int_equal(device_at(0)->pci.domain, UINT32_MAX);
	assert_status(cci_create_endpoint(NULL, 0, &endpoint, NULL), CCI_ENODEV);
	assert_status(cci_create_endpoint(device_at(0), 0, &endpoint, NULL), CCI_ENETDOWN);
	assert_status(cci_create_endpoint_at(device_at(0), "0", 0, &endpoint, NULL), CCI_ENETDOWN);
}

static void statuses_and_events_have_names(void)
{
	assert_string_equal(cci_strerror(NULL, CCI_SUCCESS), "CCI_SUCCESS");
	assert_string_equal(cci_strerror(NULL, (cci_status_t)3), "CCI_ERR_RNR");
	assert_string_equal(cci_strerror(NULL, (cci_status_t)ECONNREFUSED), "CCI_ECONNREFUSED");
	assert_string_equal(cci_strerror(NULL, (cci_status_t)9), "unknown error");
	assert_string_equal(cci_strerror(NULL, (cci_status_t)-1), "unknown error");
	assert_string_equal(cci_event_type_str(CCI_EVENT_CONNECT_REQUEST), "CCI_EVENT_CONNECT_REQUEST");
	assert_string_equal(cci_event_type_str(CCI_EVENT_ENDPOINT_DEVICE_FAILED), "CCI_EVENT_ENDPOINT_DEVICE_FAILED");
	assert_string_equal(cci_event_type_str((cci_event_type_t)8), "Unknown event");
}

_Static_assert(sizeof(cci_event_t) == 24 && sizeof(cci_device_t) == 72 && sizeof(cci_connection_t) == 32, "ABI 2");
_Static_assert(offsetof(cci_event_t, send.context) == 16 && offsetof(cci_event_t, connect.context) == 8, "ABI 2");

static void a_forked_child_cannot_use_an_endpoint(void)
{
	struct ends ends = open_ends(CCI_CONN_ATTR_RO);
	cci_event_t *event;
	pid_t child = fork_child();
	if (child == 0) {
		assert_status(cci_get_event(ends.client.endpoint, &event), CCI_EINVAL);
		assert_status(cci_send(ends.client.connection, "x", 1, NULL, 0), CCI_EINVAL);
		assert_success(cci_finalize());
		exit_child();
	}
	expect_success(child);
	expect_ends_working(ends);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(init_checks_its_arguments),      CASE(only_the_last_finalize_frees),
		CASE(finalize_leaves_nothing_behind), CASE(an_unreadable_file_fails_init),
		CASE(a_device_shows_its_section),     CASE(a_device_that_is_down_opens_nothing),
		CASE(statuses_and_events_have_names), CASE(a_forked_child_cannot_use_an_endpoint),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
