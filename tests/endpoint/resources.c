/* What endpoints cost in memory, CPU, descriptors and instructions. */
#include "endpoint/harness/suite.h"

#include <limits.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static struct ends ends;

static long await_message(int unused)
{
	expect_numbered(ends.server, 0, PING_SIZE);
	return unused;
}

static void an_idle_endpoint_holds_under_a_mebibyte(void)
{
	if (sanitized())
		skip_by_design("a sanitizer holds memory of its own");
	struct peer *peer = start_peer();
	pattern_at(0);
	size_t before = resident_bytes();
	expect_heard(connect_to_peer(open_endpoint(), peer, ORDERED), peer);
	assert_in_range(resident_bytes(), 0, before + MIB - 1);
}

static void an_idle_endpoint_uses_no_cpu(void)
{
	ends = open_ends(ORDERED);
	expect_talking(ends);
	assert_ok(shunt_descriptor(ends.client.endpoint));
	/* Nor does one whose peer has left, or one that waits for room. */
	shunt_close(open_ends(ORDERED).client.endpoint);
	send_until_refused(open_ends(ORDERED).client, SHUNT_MESSAGE_MAX, SHUNT_QUIET);
	struct task *sleeper = start_blocked(await_message, 0);
	expect_idle();
	assert_gives(send_numbered(ends.client, 0, PING_SIZE, SHUNT_QUIET), 0);
	finish_woken(sleeper);
}

static void use_one_of_everything(void)
{
	shunt_region *remote;
	struct shunt_access access = { .size = KIB, .flags = SHUNT_WAIT };
	ends = open_ends(ORDERED);
	assert_ok(shunt_descriptor(ends.server.endpoint));
	assert_gives(shunt_allocate(ends.server.endpoint, KIB, SHUNT_WRITE, &remote), 0);
	assert_gives(shunt_allocate(ends.client.endpoint, KIB, 0, &access.local), 0);
	access.remote = shunt_handle_of(remote);
	assert_gives(shunt_put(ends.client.connection, &access), 0);
	assert_gives(send_numbered(ends.client, 0, PING_SIZE, 0), 0);
	hold_event(ends.server.endpoint, SHUNT_EVENT_MESSAGE);
	start_connect(ends.client.endpoint, shunt_uri(ends.server.endpoint), ORDERED);
	shunt_close(ends.client.endpoint);
	shunt_close(ends.server.endpoint);
}

static void closing_gives_everything_back(void)
{
	enum { ROUNDS = 30, THE_PROCESSES_OWN = 8 };
	int before = open_descriptors();
	for (int round = 0; round < ROUNDS; round++)
		use_one_of_everything();
	eventually(open_descriptors() <= before + THE_PROCESSES_OWN);
	eventually(ring_mappings() == 0);
}

static void an_initiator_lets_go_of_regions_that_are_gone(void)
{
	enum { ROUNDS = 300, KEPT_MAX = 100 };
	struct initiator initiator = start_initiator(ALLOCATED);
	for (int round = 0; round < scaled(ROUNDS, ROUNDS); round++) {
		assert_gives(withdraw_region(initiator.target), 0);
		expose_region(initiator.target, ALL_RIGHTS);
		learn_region(&initiator);
	}
	eventually(ring_mappings() <= KEPT_MAX && open_descriptors() <= KEPT_MAX);
}

static long be_traced(struct peer *peer, long unused)
{
	(void)peer, (void)unused;
	return ptrace(PTRACE_TRACEME, 0, NULL, NULL);
}

/* The last look finds nothing, and so has to consider every connection that might have something. */
static long fetch_between_stops(struct peer *peer, long unused)
{
	struct shunt_event *event;
	raise(SIGSTOP);
	shunt_release(hold_any_event(peer->end.endpoint));
	assert_gives(shunt_next(peer->end.endpoint, &event, 0), -EAGAIN);
	raise(SIGSTOP);
	return unused;
}

/* Never sleeps, which would arm every connection. */
static long poll_for_a_moment(struct peer *peer, long unused)
{
	struct shunt_event *event;
	for (int64_t start = now_ms(); now_ms() - start < MOMENT_MS;)
		assert_gives(shunt_next(peer->end.endpoint, &event, 0), -EAGAIN);
	return unused;
}

static int next_stop(pid_t pid)
{
	int status;
	assert_ok(waitpid(pid, &status, 0));
	assert_true(WIFSTOPPED(status));
	return WSTOPSIG(status);
}

/* The fewest of several tries, since now and then a fetch also does some housekeeping. */
static long instructions_to_fetch(struct end end, struct peer *peer)
{
	enum { TRIES = 5 };
	long fewest = LONG_MAX;
	in_peer(peer, poll_for_a_moment, 0);
	for (int try = 0; try < TRIES; try++) {
		long steps = 0;
		assert_gives(send_numbered(end, 0, PING_SIZE, SHUNT_WAIT), 0);
		begin_in_peer(peer, fetch_between_stops, 0);
		assert_int_equal(next_stop(peer->pid), SIGSTOP);
		do {
			assert_ok(ptrace(PTRACE_SINGLESTEP, peer->pid, NULL, NULL));
			steps++;
		} while (next_stop(peer->pid) == SIGTRAP);
		assert_ok(ptrace(PTRACE_CONT, peer->pid, NULL, NULL));
		finish_in_peer(peer);
		fewest = steps < fewest ? steps : fewest;
	}
	return fewest;
}

static void idle_connections_add_nothing_to_a_fetch(void)
{
#ifndef __x86_64__
	skip_by_design("stepping through a load-linked, store-conditional loop never ends");
#endif
	enum { IDLE = 1000 };
	int idle = scaled(IDLE, IDLE);
	limit_descriptors(4 * idle + 1000);
	struct peer *peer = start_peer();
	if (sanitized())
		skip_by_design("a sanitizer adds instructions of its own");
	if (in_peer(peer, be_traced, 0) < 0)
		skip_for_lack_of("ptrace");
	struct end active = connect_to_peer(open_endpoint(), peer, ORDERED);
	long alone = instructions_to_fetch(active, peer);
	for (int i = 0; i < idle; i++)
		expect_heard(connect_to_peer(active.endpoint, peer, ORDERED), peer);
	/* The least work for each would be an instruction. They may take a moment to count as idle. A slow host has
	 * fewer of them, but no less noise. */
	eventually(instructions_to_fetch(active, peer) < alone + IDLE / 2);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(an_idle_endpoint_holds_under_a_mebibyte), CASE(an_idle_endpoint_uses_no_cpu),
		CASE(closing_gives_everything_back),           CASE(an_initiator_lets_go_of_regions_that_are_gone),
		CASE(idle_connections_add_nothing_to_a_fetch),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
