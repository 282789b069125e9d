/* Services, URIs, and the paths that each transport allows. */
#include "support/ends.h"

#include <unistd.h>

static cci_endpoint_t *endpoint_on(size_t device)
{
	cci_endpoint_t *endpoint;
	assert_success(cci_create_endpoint(device_at(device), 0, &endpoint, NULL));
	return endpoint;
}

static void a_service_is_a_port(void)
{
	cci_endpoint_t *first = new_endpoint(), *second;
	struct uri uri = uri_of(first);
	const char *port = strrchr(uri.text, ':') + 1;
	assert_status(cci_create_endpoint_at(device_at(0), port, 0, &second, NULL), CCI_EBUSY);
	assert_success(cci_destroy_endpoint(first));
	assert_success(cci_create_endpoint_at(device_at(0), port, 0, &second, NULL));
	assert_string_equal(uri_of(second).text, uri.text);
	expect_ends_working(join_ends(new_endpoint(), second, CCI_CONN_ATTR_RO));
}

static void the_file_can_fix_the_port(void)
{
	struct uri uri = uri_of(new_endpoint());
	assert_success(cci_finalize());
	configure("[a]\ntransport = %s\nip = %s\nport = %s\n", test_transport(), test_host(),
	          strrchr(uri.text, ':') + 1);
	assert_success(try_init());
	assert_string_equal(uri_of(new_endpoint()).text, uri.text);
}

static void a_wrong_service_is_refused(void)
{
	static const char *const wrong[] = { NULL, "", "65536", "-1", "80x", "1/", "/2", "1/2/3", "1/4294967296" };
	cci_endpoint_t *endpoint;
	configure("[a]\ntransport = tcp\nip = %s\n[b]\ntransport = sm\n", test_host());
	assert_success(try_init());
	assert_status(cci_create_endpoint_at(NULL, "0", 0, &endpoint, NULL), CCI_EINVAL);
	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		for (size_t device = 0; device < 2; device++)
			assert_status(cci_create_endpoint_at(device_at(device), wrong[i], 0, &endpoint, NULL),
			              CCI_EINVAL);
}

static void every_scheme_with_a_port_reaches_the_endpoint(void)
{
	static const char *const schemes[] = { "tcp", "sock", "verbs", "shunt", "TCP" };
	cci_endpoint_t *client = new_endpoint(), *server = new_endpoint();
	struct uri own = uri_of(server), other;
	const char *rest = own.text + strlen(test_transport());
	assert_memory_equal(own.text, test_transport(), strlen(test_transport()));
	assert_memory_equal(rest, "://", 3);
	for (size_t i = 0; i < COUNT_OF(schemes); i++) {
		assert_true(snprintf(other.text, URI_MAX, "%s%s", schemes[i], rest) < URI_MAX);
		expect_ends_working(join_at(client, server, other.text, CCI_CONN_ATTR_RO));
	}
}

static void a_wrong_uri_is_refused(void)
{
	static const char *const wrong[] = { NULL, "", "127.0.0.1:1", "gni://127.0.0.1:1", "tcp://127.0.0.1:port" };
	cci_endpoint_t *endpoint = new_endpoint();
	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		assert_status(cci_connect(endpoint, wrong[i], NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, NULL), CCI_EINVAL);
	expect_no_event(endpoint);
}

static void an_sm_name_can_be_worked_out(void)
{
	char host[128] = "", service[32], uri[URI_MAX];
	cci_endpoint_t *server, *twin;
	skip_unless_on("shm");
	configure("[a]\ntransport = sm\n");
	assert_success(try_init());
	assert_ok(gethostname(host, sizeof host - 1));
	snprintf(service, sizeof service, "%d/7", getpid());
	snprintf(uri, sizeof uri, "sm:///tmp/cci/sm/%s/%s", host, service);
	assert_success(cci_create_endpoint_at(device_at(0), service, 0, &server, NULL));
	assert_status(cci_create_endpoint_at(device_at(0), service, 0, &twin, NULL), CCI_EBUSY);
	assert_string_equal(uri_of(server).text, uri);
	expect_ends_working(join_at(new_endpoint(), server, uri, CCI_CONN_ATTR_RO));
}

static void sm_names_count_up_and_pass_over_taken_ones(void)
{
	cci_endpoint_t *taken;
	configure("[a]\ntransport = sm\npath = /run/%d\npid = 5\nid = 32\n", getpid());
	assert_success(try_init());
	assert_success(cci_create_endpoint_at(device_at(0), "5/33", 0, &taken, NULL));
	assert_memory_equal(uri_of(taken).text, "sm:///run/", 10);
	assert_non_null(strstr(uri_of(new_endpoint()).text, "/5/32"));
	assert_non_null(strstr(uri_of(new_endpoint()).text, "/5/34"));
}

static void expect_own_paths_only(const char *transport, bool has_test_path)
{
	configure("[a]\ntransport = %s\nip = %s\n[b]\ntransport = shunt\nip = %s\npriority = 0\n", transport,
	          test_host(), test_host());
	assert_success(try_init());
	cci_endpoint_t *narrow = endpoint_on(0), *wide = endpoint_on(1);
	if (has_test_path) {
		expect_ends_working(join_ends(narrow, wide, CCI_CONN_ATTR_RO));
		return;
	}
	start_connect(narrow, uri_of(wide).text, CCI_CONN_ATTR_RO);
	assert_status(await_failed_connect(narrow, NULL), CCI_ECONNREFUSED);
}

static void sm_never_takes_tcp(void)
{
	expect_own_paths_only("sm", on_path("shm"));
}

static void verbs_never_takes_tcp(void)
{
	expect_own_paths_only("verbs", !on_path("tcp"));
}

static void tcp_never_takes_rdma(void)
{
	expect_own_paths_only("tcp", !on_path("rdma"));
}

static void sock_takes_either_path(void)
{
	skip_on("rdma", "sock has no such path");
	configure("[a]\ntransport = sock\ninterface = lo\n");
	assert_success(try_init());
	struct ends ends = open_ends(CCI_CONN_ATTR_UU);
	assert_memory_equal(uri_of(ends.server.endpoint).text, "sock://127.0.0.1:", 17);
	assert_non_null(strstr(cci_shunt_reason(ends.client.connection), on_path("shm") ? "one host" : "not shm"));
	expect_ends_working(ends);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_service_is_a_port),
		CASE(the_file_can_fix_the_port),
		CASE(a_wrong_service_is_refused),
		CASE(every_scheme_with_a_port_reaches_the_endpoint),
		CASE(a_wrong_uri_is_refused),
		CASE(an_sm_name_can_be_worked_out),
		CASE(sm_names_count_up_and_pass_over_taken_ones),
		CASE(sm_never_takes_tcp),
		CASE(verbs_never_takes_tcp),
		CASE(tcp_never_takes_rdma),
		CASE(sock_takes_either_path),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
