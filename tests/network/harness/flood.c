#include "network/harness/flood.h"

#include "network/harness/hosts.h"
#include "support/suite.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	CALLERS = 4000,
	SERVER_DESCRIPTORS = 1024, /* the usual limit, which gives a listener the least room */
	GROWTH_MAX_KIB = 4096,
	/* Less than the time for a hello, so that waiting the flood out does not pass. */
	DELAY_MAX_MS = 4000,
};

/* The number after `label`, on the first line that begins with that. */
static long number_in(const char *path, const char *label)
{
	char line[256] = "";
	FILE *file = fopen(path, "re");
	assert_non_null(file);
	do
		assert_non_null(fgets(line, sizeof line, file));
	while (strncmp(line, label, strlen(label)) != 0);
	fclose(file);
	return strtol(line + strlen(label), NULL, 10);
}

static long peak_kib(pid_t pid)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/status", pid);
	return number_in(path, "VmHWM:");
}

static size_t descriptors_of(pid_t pid)
{
	char pattern[64];
	glob_t found;
	snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", pid);
	assert_int_equal(glob(pattern, GLOB_NOSORT, NULL, &found), 0);
	size_t count = found.gl_pathc;
	globfree(&found);
	return count;
}

static struct hello stranger_hello(enum service service, bool offers_shm, int number)
{
	struct hello hello = {
		.magic = { '\x89', 's', 'h', 'u', 'n', 't' },
		.version = { 1 },
		.step = 1,
		.service = (unsigned char)service,
		.shm_obstacle = !offers_shm,
		.rdma_obstacle = true,
	};
	memcpy(hello.unix_name, &number, sizeof number);
	return hello;
}

static int call_name(const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
	int fd = assert_ok(socket(AF_UNIX, SOCK_STREAM, 0));
	assert_ok(connect(fd, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length));
	return fd;
}

static void add_caller(const struct flood *flood, int number)
{
	struct hello hello = stranger_hello(flood->service, flood->progress == LEAVES_SHM_UNTRIED, number);
	int fd = flood->unix_name ? call_name(flood->unix_name) : plain_client(parse_address(FAR_HOST, flood->port));
	if (flood->progress != SAYS_NOTHING)
		assert_ok(write(fd, &hello, flood->progress == SAYS_HALF_A_HELLO ? sizeof hello / 2 : sizeof hello));
}

void expect_served_behind(struct flood flood)
{
	limit_descriptors(SERVER_DESCRIPTORS);
	pid_t server = start_neighbour(flood.serve);
	limit_descriptors(CALLERS + 96);
	if (number_in("/proc/sys/net/core/somaxconn", "") <= CALLERS)
		skip_case();
	long peak_before = peak_kib(server);
	stop_child(server);
	for (int i = 0; i < CALLERS; i++)
		add_caller(&flood, i);
	continue_child(server);
	int64_t start = now_ms();
	flood.call();
	int64_t delay = now_ms() - start;
	long growth = peak_kib(server) - peak_before;
	size_t descriptors = descriptors_of(server);
	print_message("behind %d callers: served in %d ms, with %ld KiB more at the peak and %zu descriptors\n",
	              CALLERS, (int)delay, growth, descriptors);
	assert_true(descriptors < SERVER_DESCRIPTORS / 2);
	assert_true(growth < GROWTH_MAX_KIB || sanitized());
	if (delay > (int64_t)DELAY_MAX_MS * patience_factor())
		doubt_case();
}
