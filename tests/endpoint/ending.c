/* However a connection ends, each operation completes exactly once. */
#include "endpoint/harness/suite.h"

#include <sys/prctl.h>

enum departure { DISCONNECTS, CLOSES, IS_KILLED };

static struct end end;

static long leave(struct peer *peer, long departure)
{
	if (departure == DISCONNECTS)
		shunt_disconnect(peer->end.connection);
	else
		shunt_close(peer->end.endpoint);
	return 0;
}

static void depart(struct peer *peer, enum departure departure)
{
	if (departure == IS_KILLED)
		kill_child(peer->pid);
	else
		in_peer(peer, leave, departure);
}

/* Those numbered from first complete in order, and once one has failed with this status, so do the rest. Gives how
 * many failed. */
static size_t expect_completions(size_t first, size_t count, int failure)
{
	size_t failed = 0;
	for (size_t i = first; i < count; i++) {
		struct shunt_event done = take_event(end.endpoint, SHUNT_EVENT_DONE);
		assert_ptr_equal(done.context, tag(i));
		if (failed || done.status != 0) {
			assert_gives(done.status, failure);
			failed++;
		}
	}
	return failed;
}

static void expect_ended(enum departure departure)
{
	void *buffer;
	expect_event(end, SHUNT_EVENT_CLOSED, departure == IS_KILLED ? -ECONNRESET : 0);
	assert_gives(send_numbered(end, 0, 1, 0), -ECONNRESET);
	assert_gives(shunt_reserve(end.connection, 1, &buffer), -ECONNRESET);
	assert_gives(shunt_fence(end.connection, NULL, SHUNT_WAIT), -ECONNRESET);
	expect_no_event(end.endpoint);
	shunt_close(end.endpoint);
}

static long send_pings(struct peer *peer, long count)
{
	for (long i = 0; i < count; i++)
		assert_gives(send_numbered(peer->end, i, PING_SIZE, SHUNT_WAIT), 0);
	return 0;
}

static void completed_messages_arrive_before_the_end(int departure)
{
	enum { COUNT = 100 };
	struct peer *peer = start_peer();
	end = connect_to_peer(open_endpoint(), peer, ORDERED);
	in_peer(peer, send_pings, COUNT);
	depart(peer, departure);
	expect_all_numbered(end, COUNT, PING_SIZE);
	expect_ended(departure);
}

static void waiting_messages_fail_when_the_peer_leaves(int departure)
{
	struct peer *peer = start_peer();
	end = connect_to_peer(open_endpoint(), peer, ORDERED);
	overfill(end, 0);
	depart(peer, departure);
	assert_int_not_equal(expect_completions(0, OVERFILL, -ECONNRESET), 0);
	expect_ended(departure);
}

static long fence_and_wait(int unused)
{
	(void)unused;
	return shunt_fence(end.connection, NULL, SHUNT_WAIT);
}

static void a_blocked_operation_fails_when_the_peer_leaves(int departure)
{
	struct peer *peer = start_peer();
	end = connect_to_peer(open_endpoint(), peer, ORDERED);
	overfill(end, 0);
	struct task *waiter = start_blocked(fence_and_wait, 0);
	depart(peer, departure);
	assert_gives(finish_woken(waiter), -ECONNRESET);
}

static long overfill_and_leave(struct peer *peer, long departure)
{
	overfill(peer->end, SHUNT_QUIET);
	return leave(peer, departure);
}

static void leaving_lets_operations_finish(int departure)
{
	if (timeout_factor() > 1)
		skip_by_design("a slow host may need more than the second that the operations get");
	struct peer *peer = start_peer();
	end = connect_to_peer(open_endpoint(), peer, ORDERED);
	begin_in_peer(peer, overfill_and_leave, departure);
	sleep_ms(MOMENT_MS);
	expect_all_numbered(end, OVERFILL, SHUNT_MESSAGE_MAX);
	expect_ended(departure);
	finish_in_peer(peer);
}

static void a_disconnect_cancels_what_cannot_finish(void)
{
	struct peer *peer = start_peer();
	end = connect_to_peer(open_endpoint(), peer, ORDERED);
	in_peer(peer, send_pings, 1);
	overfill(end, 0);
	shunt_disconnect(end.connection);
	assert_int_not_equal(expect_completions(0, OVERFILL, -ECANCELED), 0);
	expect_no_event(end.endpoint);
}

static void a_close_gives_up_on_a_stopped_peer(void)
{
	struct peer *peer = start_peer();
	end = connect_to_peer(open_endpoint(), peer, ORDERED);
	stop_child(peer->pid);
	overfill(end, 0);
	int64_t start = now_ms();
	shunt_close(end.endpoint);
	expect_moment_passed(start);
}

static void both_ends_may_disconnect_at_once(void)
{
	struct peer *peer = start_peer();
	shunt_endpoint *endpoint = open_endpoint();
	for (int round = 0; round < scaled(50, 2000); round++) {
		end = connect_to_peer(endpoint, peer, ORDERED);
		assert_gives(send_numbered(end, 0, PING_SIZE, 0), 0);
		begin_in_peer(peer, leave, DISCONNECTS);
		shunt_disconnect(end.connection);
		expect_completions(0, 1, -ECONNRESET);
		finish_in_peer(peer);
	}
	expect_no_event(endpoint);
}

static long kill_soon(int pid)
{
	sleep_ms(MOMENT_MS);
	kill_child(pid);
	return 0;
}

static void accesses_complete_once_when_the_target_is_killed(int arrangement)
{
	enum { UNDER_WAY = 64 };
	struct initiator initiator = start_initiator(arrangement);
	struct random random = random_start(1);
	struct task *killer = start_task(kill_soon, initiator.target->peer.pid);
	size_t posted = 0, completed = 0;
	end = initiator.end;
	for (int64_t deadline = now_ms() + wait_limit_ms();; posted++) {
		struct shunt_access access = access_to(&initiator, 0, random_size(&random, REGION_SIZE), 0);
		access.context = tag(posted);
		int status = post_access(&initiator, posted % OPERATIONS, access);
		if (status != 0) {
			assert_gives(status, -ECONNRESET);
			break;
		}
		assert_true(now_ms() < deadline);
		if (posted - completed == UNDER_WAY) {
			expect_completions(completed, completed + 1, -ECONNRESET);
			completed++;
		}
	}
	finish_task(killer);
	expect_completions(completed, posted, -ECONNRESET);
	expect_ended(IS_KILLED);
}

static void a_forked_child_has_no_use_of_the_endpoint(void)
{
	struct ends ends = open_ends(ORDERED);
	pid_t child = fork_child();
	if (child == 0) {
		struct shunt_event *event;
		shunt_region *region;
		assert_gives(send_numbered(ends.client, 0, 1, 0), -EBADF);
		assert_gives(shunt_next(ends.client.endpoint, &event, 0), -EBADF);
		assert_gives(shunt_allocate(ends.client.endpoint, 1, 0, &region), -EBADF);
		shunt_disconnect(ends.client.connection);
		shunt_close(ends.server.endpoint);
		expect_talking(open_ends(ORDERED));
		exit_child();
	}
	expect_success(child);
	expect_talking(ends);
}

static long fork_a_survivor(struct peer *peer, long unused)
{
	if (fork_child() == 0) {
		assert_ok(prctl(PR_SET_PDEATHSIG, 0));
		open_gate(peer->answered);
		/* Exits when told to, or after a time-out. */
		poll(&(struct pollfd){ .fd = peer->asked.ends[0], .events = POLLIN }, 1, 2 * wait_limit_ms());
		exit_child();
	}
	return unused;
}

static void a_dead_peers_child_does_not_keep_the_connection(void)
{
	struct peer *peer = start_peer();
	end = connect_to_peer(open_endpoint(), peer, ORDERED);
	in_peer(peer, fork_a_survivor, 0);
	pass_gate(peer->answered);
	kill_child(peer->pid);
	expect_ended(IS_KILLED);
	open_gate(peer->asked);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(completed_messages_arrive_before_the_end, DISCONNECTS),
		CASE_WITH(completed_messages_arrive_before_the_end, CLOSES),
		CASE_WITH(completed_messages_arrive_before_the_end, IS_KILLED),
		CASE_WITH(waiting_messages_fail_when_the_peer_leaves, DISCONNECTS),
		CASE_WITH(waiting_messages_fail_when_the_peer_leaves, CLOSES),
		CASE_WITH(waiting_messages_fail_when_the_peer_leaves, IS_KILLED),
		CASE_WITH(a_blocked_operation_fails_when_the_peer_leaves, DISCONNECTS),
		CASE_WITH(a_blocked_operation_fails_when_the_peer_leaves, CLOSES),
		CASE_WITH(a_blocked_operation_fails_when_the_peer_leaves, IS_KILLED),
		CASE_WITH(leaving_lets_operations_finish, DISCONNECTS),
		CASE_WITH(leaving_lets_operations_finish, CLOSES),
		CASE(a_disconnect_cancels_what_cannot_finish),
		CASE(a_close_gives_up_on_a_stopped_peer),
		CASE(both_ends_may_disconnect_at_once),
		CASES_BY_EVERY_WAY(accesses_complete_once_when_the_target_is_killed),
		CASE(a_forked_child_has_no_use_of_the_endpoint),
		CASE(a_dead_peers_child_does_not_keep_the_connection),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
