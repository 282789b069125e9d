/* A pid survives exec, but access to the old program's regions must not reach the new one. */
#include "endpoint/harness/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CANARY_FD = 200, READY_FD, CANARY_SIZE = REGION_SIZE + (128 << 10) };

static const char SUCCESSOR[] = "--successor";

/* Maps the canary memory where the region was. If that address is taken, a stray put has something else to break. */
static _Noreturn void be_the_successor(const char *address)
{
	uintptr_t page = strtoul(address, NULL, 16) & -(uintptr_t)getpagesize();
	(void)mmap((void *)page, CANARY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, CANARY_FD, 0);
	assert_ok(write(READY_FD, "", 1));
	wait_to_be_killed();
}

static long exec_successor(struct peer *peer, long canary)
{
	char address[32];
	snprintf(address, sizeof address, "%p", shunt_address(target_of(peer)->region));
	assert_ok(dup2((int)canary, CANARY_FD));
	assert_ok(dup2(peer->answered.ends[1], READY_FD));
	return assert_ok(execl("/proc/self/exe", "successor", SUCCESSOR, address, NULL));
}

/* Not between two users: the other one may be unable to read this program. */
static void puts_never_reach_the_new_program(int arrangement)
{
	int canary = assert_ok(memfd_create("witness", 0));
	assert_ok(ftruncate(canary, CANARY_SIZE));
	const uint8_t *bytes = mmap(NULL, CANARY_SIZE, PROT_READ, MAP_SHARED, canary, 0);
	assert_ptr_not_equal(bytes, MAP_FAILED);
	struct initiator idle = start_initiator(arrangement), busy = new_initiator(idle.target);
	struct peer *peer = &idle.target->peer;
	learn_region(&busy);

	int status;
	begin_in_peer(peer, exec_successor, canary);
	for (int64_t deadline = now_ms() + wait_limit_ms();
	     (status = post_access(&busy, PUT, access_to(&busy, 0, KIB, SHUNT_WAIT))) == 0;)
		assert_true(now_ms() < deadline);
	assert_gives(status, -ECONNRESET);
	finish_in_peer(peer);
	eventually(post_access(&idle, PUT, access_to(&idle, 0, REGION_SIZE, SHUNT_WAIT)) == -ECONNRESET);
	expect_event(idle.end, SHUNT_EVENT_CLOSED, -ECONNRESET);
	expect_filled(bytes, 0, CANARY_SIZE);
	kill_child(peer->pid);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(puts_never_reach_the_new_program, ALLOCATED),
		CASE_WITH(puts_never_reach_the_new_program, REGISTERED),
		CASE_WITH(puts_never_reach_the_new_program, COPIES_REFUSED),
	};
	if (argc == 3 && strcmp(argv[1], SUCCESSOR) == 0)
		be_the_successor(argv[2]);
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
