/* What people type: URIs, settings, and CCI's configuration file. The first byte says which. */
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/settings.h"
#include "core/endpoint/endpoint.h"
#include "faces/cci/devices/catalog.h"
#include "faces/cci/devices/config.h"
#include "faces/cci/devices/device.h"
#include "faces/cci/uri.h"
#include "fuzz/harness/target.h"

int __real_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **out);

/* No name is ever looked up. */
int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **out)
{
	struct addrinfo numeric = *hints;
	numeric.ai_flags |= AI_NUMERICHOST;
	return __real_getaddrinfo(host, service, &numeric, out);
}

/* An address that is written out as a URI reads back as the same. */
static void check_uri(const char *uri, bool to_listen)
{
	struct sockaddr_storage first = { 0 }, second = { 0 };
	socklen_t size;
	char text[ADDRESS_TEXT_MAX], again[URI_MAX];
	int error = uri_parse(uri, to_listen, &first, &size);
	require(!error || error == -EINVAL || error == -EHOSTUNREACH);
	if (error)
		return;
	const union ip_address address = ip_address_from((struct sockaddr *)&first, size);
	require(size == ip_address_size(&address) && (to_listen || address.v4.sin_port != 0));
	snprintf(again, sizeof again, "shunt://%s", address_text(&address.any, text));
	require(uri_parse(again, to_listen, &second, &size) == 0);
	const union ip_address same = ip_address_from((struct sockaddr *)&second, size);
	require(ip_address_same_host(&address, &same) && address.v4.sin_port == same.v4.sin_port);
}

static void check_uris(struct input *input)
{
	char *uri = take_line(input), translated[CORE_URI_MAX];
	struct sockaddr_storage place;
	socklen_t size;
	check_uri(uri, true);
	check_uri(uri, false);
	if (uri_for_core(uri, translated)) {
		check_uri(translated, false);
		if (strncmp(uri, "sm://", strlen("sm://")) == 0) { /* whatever the name, it is on this host */
			require(uri_parse(translated, false, &place, &size) == 0);
			const union ip_address address = ip_address_from((struct sockaddr *)&place, size);
			require(ip_address_is_loopback(&address));
		}
	}
	free(uri);
}

static void check_subnets(const struct subnets *subnets)
{
	require(subnets->count <= SUBNETS_MAX);
	for (size_t i = 0; i < subnets->count; i++) {
		const struct subnet *subnet = &subnets->each[i];
		union ip_address address = { .v6.sin6_family = subnet->family };
		if (subnet->family == AF_INET)
			memcpy(&address.v4.sin_addr, subnet->bytes, sizeof address.v4.sin_addr);
		else
			memcpy(&address.v6.sin6_addr, subnet->bytes, sizeof address.v6.sin6_addr);
		require(subnet->bits <= (subnet->family == AF_INET ? 32 : 128));
		require(subnets_hold(subnets, &address) || IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr));
	}
}

/* libc never frees what setenv copies, so the environment is swapped for one of a single line. */
static void read_settings(char *assignment, struct settings *out)
{
	char **original = environ;
	environ = (char *[]){ assignment, NULL };
	settings_read(out);
	environ = original;
}

static void check_setting(struct input *input)
{
	static struct settings found;
	char *assignment = take_line(input), list[PATH_LIST_MAX];
	unsigned paths = 0;
	read_settings(assignment, &found);
	require(is_harmless_text(found.problem) &&
	        strncmp(found.problem, assignment, strcspn(found.problem, "=")) == 0);
	path_list_format(found.paths, list);
	require(path_list_parse(list, strlen(list), &paths) && paths == found.paths);
	require(found.spin_ns <= SECOND && found.log_level <= LOG_DEBUG && found.faults.drop_percent <= 100);
	require(found.first_slot_port > 0 && found.first_slot_port + ADAPTER_SLOTS <= UINT16_MAX);
	require(strlen(found.rdma_device) < sizeof found.rdma_device && strlen(found.log_file) < sizeof found.log_file);
	require(found.dir[0] == '\0' || found.dir[0] == '/');
	check_subnets(&found.rdma_peers);
	free(assignment);
}

static void check_configuration(struct input *input)
{
	struct catalog catalog = { 0 };
	struct capture capture;
	capture_begin(&capture, &stderr);
	int status = config_read(file_holding(0, input->at, input->left), &catalog);
	char *end_state = capture_end(&capture);
	require(status == CCI_SUCCESS || (status == CCI_ERROR && strstr(end_state, ": line ")));
	require(!*end_state || strchr(end_state, '\n') == end_state + strlen(end_state) - 1);
	for (size_t i = 0; status == CCI_SUCCESS && i < catalog.count; i++) {
		const struct device *device = device_of(catalog.devices[i]);
		require(*device->visible.name && *device->visible.transport && device->visible.max_send_size > 0);
		require(device->priority >= UNSET && device->priority <= 100 && device->port <= UINT16_MAX);
	}
	catalog_free(&catalog);
	free(end_state);
}

static void run(struct input *input)
{
	static void (*const checks[])(struct input *) = { check_uris, check_setting, check_configuration };
	checks[take_below(input, COUNT_OF(checks))](input);
}

static void make_seeds(void)
{
	static const char *const seeds[] = {
		"0shunt://192.0.2.1:80",
		"0SHUNT://[2001:db8::1]:65535",
		"0shunt://",
		"0tcp://192.0.2.1:5000",
		"0verbs://[::ffff:192.0.2.1]:1",
		"0sm:///tmp/cci/sm//host/12/0",
		"1SHUNT_PATH=shm, RDMA,tcp",
		"1SHUNT_EAGER=yes",
		"1SHUNT_REPORT=0",
		"1SHUNT_REPORT_PID=2147483647",
		"1SHUNT_SPIN=1000000",
		"1SHUNT_LOG=debug:log.txt",
		"1SHUNT_DIR=/tmp/.",
		"1SHUNT_RDMA_DEVICE=mlx5_0:255",
		"1SHUNT_RDMA_PEERS=192.0.2.0/24, 2001:db8::/32,::ffff:198.51.100.7/127",
		"1SHUNT_VERBS_PORTS=64511, 65535",
		"1SHUNT_VERBS_FAULTS=seed=7,delay=500,drop=100,break=1000",
		"2[storage] # a comment\ntransport = tcp\ninterface = eth0\ndefault = 1\npriority = 100\nport: 65535\n",
		"2\xef\xbb\xbf[ a ]\r\nTransport = \"sm\"\r\npath = '/tmp' ; b\rpid=1\nid=2\n",
		"2[a]\ntransport=sock\n[b]\ntransport=gni\nip=::1\nmtu=9000\nx=y",
	};
	for (size_t i = 0; i < COUNT_OF(seeds); i++)
		add_text_seed(seeds[i]);
	for (size_t i = 0; settings_name(i); i++) {
		char seed[80];
		snprintf(seed, sizeof seed, "1%s=1", settings_name(i));
		add_text_seed(seed);
	}
}

const struct target target = { .make_seeds = make_seeds, .run = run, .short_runs = 20000 };
