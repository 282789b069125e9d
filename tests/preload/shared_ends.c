/* A parent and its forked child that both keep a socket, which was on the ring until the fork. */
#include "preload/harness/suite.h"
#include "preload/harness/tracing.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { ALL_READ, BYTES_UNREAD };

static int unread;
static struct gate ready, may_fork, may_call, may_end;
static atomic_int *calls_made;

static struct peer start_parent(int bytes, void (*act)(int fd))
{
	unread = bytes;
	ready = new_gate();
	may_fork = new_gate();
	may_call = new_gate();
	may_end = new_gate();
	calls_made = shared_memory(sizeof *calls_made);
	struct peer parent = start_warm_peer(NULL, act);
	if (unread == BYTES_UNREAD)
		send_by_ring(parent.fd, "request");
	pass_gate(ready);
	return parent;
}

static void await_turn_to_fork(int fd)
{
	if (unread == BYTES_UNREAD)
		await_bytes(fd, strlen("request"));
	open_gate(ready);
	pass_gate(may_fork);
}

/* Reading SO_LINGER takes the session's lock and never ends the session, so every such call needs that lock. */
static _Noreturn void call_when_asked(int fd)
{
	assert_ok(prctl(PR_SET_PDEATHSIG, SIGKILL));
	for (;; ++*calls_made) {
		struct linger linger;
		pass_gate(may_call);
		assert_ok(getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){ sizeof linger }));
		assert_false(linger.l_onoff);
	}
}

static void fork_a_caller(int fd)
{
	await_turn_to_fork(fd);
	const pid_t child = assert_ok(fork()); /* fork_child would wait for the traced thread to sleep */
	if (child == 0)
		call_when_asked(fd);
	open_gate(ready);
	pass_gate(may_end);
	if (unread == BYTES_UNREAD)
		expect_text(fd, "request");
	assert_int_equal(ring_mappings(), 0);
	kill_child(child);
}

static void expect_child_to_get_through(void)
{
	const int before = *calls_made;
	open_gate(may_call);
	eventually(*calls_made > before);
}

static void a_parents_service_thread_holds_up_no_child_wherever_it_is_stopped(int bytes)
{
	struct peer parent = start_parent(bytes, fork_a_caller);
	const pid_t service = service_thread_of(parent.pid);
	if (on_preload() && !service)
		mark_inconclusive();
	if (service) {
		begin_tracing(service);
		while (run_to_next_stop(service) != SYS_epoll_pwait) /* anywhere else it could hold up the fork */
			;
	}
	expect_on_ring(parent.fd);
	open_gate(may_fork);
	pass_gate(ready);
	do
		expect_child_to_get_through();
	while (service && run_to_next_stop(service) != THREAD_ENDED);
	open_gate(may_end);
	finish_peer(parent);
}

static void answer_after_a_raw_read(int fd)
{
	char request[sizeof "request"] = "";
	await_turn_to_fork(fd);
	const pid_t child = fork_child();
	if (child == 0)
		wait_to_be_killed();
	assert_int_equal(raw_call(SYS_read, fd, (long)request, sizeof request), strlen("request"));
	assert_string_equal(request, "request");
	send_text(fd, "reply");
	kill_child(child);
	raise(SIGKILL);
}

static void a_reply_to_bytes_read_round_libc_ends_cleanly_at_a_kill(void)
{
	struct peer parent = start_parent(BYTES_UNREAD, answer_after_a_raw_read);
	open_gate(may_fork);
	assert_int_equal(reap_child(parent.pid, wait_limit_ms()), SIGKILL);
	expect_text(parent.fd, "reply");
	expect_end(parent.fd);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_parents_service_thread_holds_up_no_child_wherever_it_is_stopped, ALL_READ),
		CASE_WITH(a_parents_service_thread_holds_up_no_child_wherever_it_is_stopped, BYTES_UNREAD),
		CASE(a_reply_to_bytes_read_round_libc_ends_cleanly_at_a_kill),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
