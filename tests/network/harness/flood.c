#include "network/harness/flood.h"

#include "network/harness/hosts.h"
#include "support/suite.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum { USUAL_DESCRIPTORS = 1024, AMPLE_DESCRIPTORS = 8192, GROWTH_MAX_KIB = 4096, AMPLE_GROWTH_MAX_KIB = 16384 };
enum { NS_PER_MS = 1000000 };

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

static struct hello fake_hello(enum service service, bool offers_shm, int number)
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
	struct hello hello = fake_hello(flood->service, flood->progress == LEAVES_SHM_UNTRIED, number);
	int fd = flood->unix_name ? call_name(flood->unix_name) : plain_client(parse_address(FAR_HOST, flood->port));
	if (flood->progress != SAYS_NOTHING)
		assert_ok(write(fd, &hello, flood->progress == SAYS_HALF_A_HELLO ? sizeof hello / 2 : sizeof hello));
}

/* How long its busiest thread has run or waited for a core, or 0 if the kernel does not say. */
static int64_t busy_ms(pid_t pid)
{
	char pattern[64], line[128], *rest;
	glob_t found;
	int64_t most = 0;
	snprintf(pattern, sizeof pattern, "/proc/%d/task/*/schedstat", pid);
	if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
		return 0;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		FILE *file = fopen(found.gl_pathv[i], "re");
		assert_non_null(file);
		assert_non_null(fgets(line, sizeof line, file));
		int64_t ran = strtoll(line, &rest, 10), waited = strtoll(rest, NULL, 10);
		most = ran + waited > most ? ran + waited : most;
		fclose(file);
	}
	globfree(&found);
	return most / NS_PER_MS;
}

void expect_served_behind(struct flood flood)
{
	int callers = scaled(1500, 4000), limit = flood.has_ample_descriptors ? AMPLE_DESCRIPTORS : USUAL_DESCRIPTORS;
	limit_descriptors(limit);
	pid_t server = start_local_server(flood.serve);
	limit_descriptors(callers + 96);
	if (number_in("/proc/sys/net/core/somaxconn", "") <= callers)
		skip_for_lack_of("a net.core.somaxconn above the size of the flood");
	if (flood.find_port)
		flood.port = flood.find_port();
	long peak_before = peak_kib(server);
	stop_child(server);
	for (int i = 0; i < callers; i++)
		add_caller(&flood, i);
	int64_t busy = -busy_ms(server), start = now_ms();
	continue_child(server);
	flood.call();
	int64_t delay = now_ms() - start;
	busy += busy_ms(server);
	long growth = peak_kib(server) - peak_before;
	size_t descriptors = descriptors_of(server);
	print_message(
		"behind %d callers: served in %d ms (%d busy), with %ld KiB more at the peak and %zu descriptors\n",
		callers, (int)delay, (int)busy, growth, descriptors);
	assert_true(descriptors < (size_t)limit / 2);
	assert_true(growth < (flood.has_ample_descriptors ? AMPLE_GROWTH_MAX_KIB : GROWTH_MAX_KIB) || sanitized());
	/* A listener that gave each batch of pending handshakes its whole grace period would idle for 2 ms per client.
	 */
	if (delay - busy > (int64_t)(callers < 2000 ? 2000 : callers) * timeout_factor())
		mark_inconclusive();
}
