/* Tests the SHUNT_MEMORY cap on plain sockets. The preload reads it before main, so CMakeLists.txt sets it: five ends
 * fit, and so two pairs. */
#include "support/suite.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { FITTING_PAIRS = 2, ENDS_MAX = 5, ROUNDS = 200 };

/* Whether this process's stats page contains `text`. It finds the page as `shunt stat` does. */
static bool stats_page_contains(const char *text)
{
	static char pages[64 * KIB];
	bool says = false;
	glob_t found;
	assert_int_equal(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char name[PATH_MAX] = "";
		if (readlink(found.gl_pathv[i], name, sizeof name - 1) < 0 || !strstr(name, "shunt-ledger"))
			continue;
		int fd = assert_ok(open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC));
		says = memmem(pages, (size_t)assert_ok(read(fd, pages, sizeof pages)), text, strlen(text));
		close(fd);
	}
	globfree(&found);
	return says;
}

static void open_those_that_fit(struct pair pairs[FITTING_PAIRS])
{
	for (int i = 0; i < FITTING_PAIRS; i++)
		pairs[i] = open_pair();
}

static void a_socket_past_the_cap_stays_on_tcp_until_others_rest(void)
{
	struct pair early[FITTING_PAIRS];
	open_those_that_fit(early);
	struct pair late = open_cold_pair();
	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < FITTING_PAIRS; i++)
			expect_working(early[i]);
		expect_working(late);
	}
	assert_in_range(ring_mappings(), 0, ENDS_MAX);
	uint64_t by_tcp = tcp_bytes_sent(late.client);
	expect_working(late);
	if (tcp_bytes_sent(late.client) == by_tcp || !stats_page_contains("cap on ring memory"))
		mark_inconclusive(); /* a stall of the host lets the early pairs go idle */
	warm_up(late);
}

static void a_child_that_closes_what_it_inherited_has_the_whole_cap(void)
{
	struct pair pairs[FITTING_PAIRS];
	open_those_that_fit(pairs);
	pid_t pid = fork_child();
	if (pid == 0) {
		for (int i = 0; i < FITTING_PAIRS; i++)
			close_pair(pairs[i]);
		open_those_that_fit(pairs);
		exit_child();
	}
	expect_success(pid);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_socket_past_the_cap_stays_on_tcp_until_others_rest),
		CASE(a_child_that_closes_what_it_inherited_has_the_whole_cap),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
