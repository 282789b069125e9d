/* A program that pidfd_spawn starts inherits sockets as from posix_spawn. libraries/newer_libc.c provides the call. */
#include "preload/harness/suite.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>

__typeof__(posix_spawn) pidfd_spawn, pidfd_spawnp;

enum { SPAWN, SPAWNP, BY_DLSYM };

static __typeof__(posix_spawn) *spawner(int how)
{
	if (how == BY_DLSYM)
		return dlsym(RTLD_DEFAULT, "pidfd_spawn");
	return how == SPAWN ? pidfd_spawn : pidfd_spawnp;
}

/* The shell runs without the preload, so its bytes go by TCP. */
static void the_child_writes_between_its_parents_writes(int how)
{
	struct pair pair = open_pair();
	char command[64];
	int pidfd;
	pid_t child;
	assert_in_range(pair.client, 0, 9); /* as far as sh counts */
	snprintf(command, sizeof command, "printf B >&%d", pair.client);
	send_by_ring(pair.client, "A");
	assert_int_equal(spawner(how)(&pidfd, "/bin/sh", NULL, NULL, (char *[]){ "sh", "-c", command, NULL }, environ),
	                 0);
	assert_int_equal(read(pidfd, &child, sizeof child), sizeof child);
	expect_success(child);
	send_text(pair.client, "C");
	expect_text(pair.server, "ABC");
}

static void a_failure_is_the_result(int how)
{
	int pidfd = -1;
	assert_int_equal(spawner(how)(&pidfd, "/dev/null/none", NULL, NULL, (char *[]){ "none", NULL }, environ),
	                 ENOTDIR);
	assert_int_equal(pidfd, -1);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(the_child_writes_between_its_parents_writes, SPAWN),
		CASE_WITH(the_child_writes_between_its_parents_writes, SPAWNP),
		CASE_WITH(the_child_writes_between_its_parents_writes, BY_DLSYM),
		CASE_WITH(a_failure_is_the_result, SPAWN),
		CASE_WITH(a_failure_is_the_result, SPAWNP),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
