/* A parent and its forked child that both keep a socket, which was on the ring until the fork. */
#include "preload/harness/replay.h"
#include "preload/harness/tracing.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { ALL_READ, BYTES_UNREAD };
/* The service thread gives up on a session after 500 ms. On a host that stalls for so long, a run shows nothing. */
enum { STALL_MS = 400 };

static int unread;
static struct gate ready, may_fork, may_call, may_end;
static struct notes {
	atomic_int calls_made, lowest_free_fd;
} * notes;

static struct peer start_parent(int bytes, void (*act)(int fd))
{
	unread = bytes;
	ready = new_gate();
	may_fork = new_gate();
	may_call = new_gate();
	may_end = new_gate();
	notes = shared_memory(sizeof *notes);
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
	for (;; notes->calls_made++) {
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
	notes->lowest_free_fd = assert_ok(dup(STDERR_FILENO));
	assert_ok(close(notes->lowest_free_fd));
	open_gate(ready);
	pass_gate(may_end);
	if (unread == BYTES_UNREAD)
		expect_text(fd, "request");
	assert_int_equal(ring_mappings(), 0);
	kill_child(child);
}

static void expect_child_to_get_through(void)
{
	const int before = notes->calls_made;
	open_gate(may_call);
	eventually(notes->calls_made > before);
}

static void expect_lowest_descriptor_free(pid_t pid)
{
	char name[64];
	snprintf(name, sizeof name, "/proc/%d/fd/%d", pid, notes->lowest_free_fd);
	assert_fails(lstat(name, &(struct stat){ 0 }), ENOENT);
}

/* Anywhere else, the thread could hold up a fork. Returns its id, or 0 if there is none. */
static pid_t hold_service_thread_at_its_wait(pid_t pid)
{
	const pid_t service = service_thread_of(pid);
	long call = service ? NOT_A_CALL : THREAD_ENDED;
	if (service)
		begin_tracing(service);
	while (call != THREAD_ENDED && call != SYS_epoll_pwait)
		call = run_to_next_stop(service);
	if (on_preload() && call == THREAD_ENDED)
		mark_inconclusive();
	return call == THREAD_ENDED ? 0 : service;
}

static void a_parents_service_thread_is_in_nobodys_way_wherever_it_is_stopped(int bytes)
{
	struct peer parent = start_parent(bytes, fork_a_caller);
	const pid_t service = hold_service_thread_at_its_wait(parent.pid);
	expect_on_ring(parent.fd);
	open_gate(may_fork);
	pass_gate(ready);
	leave_ring(parent.fd); /* or the parent might give up waiting for that, and keep its rings */
	do {
		expect_child_to_get_through();
		expect_lowest_descriptor_free(parent.pid);
	} while (service && run_to_next_stop(service) != THREAD_ENDED);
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

static void say_more(int fd)
{
	send_text(fd, "more");
	wait_to_be_killed();
}

static void copies_of_bytes_read_after_a_fork_reach_no_raw_read(void)
{
	char more[sizeof "requestmore"] = "";
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, say_more);
	const int64_t began_at = now_ms();
	if (fork_child() == 0)
		wait_to_be_killed();
	expect_text(peer.fd, "request");
	finish_replay(peer);
	eventually(bytes_in_kernel(peer.fd) > 0);
	if (now_ms() - began_at > STALL_MS) {
		mark_inconclusive();
		return;
	}
	eventually(bytes_in_kernel(peer.fd) == strlen("more"));
	assert_ok(raw_call(SYS_read, peer.fd, (long)more, sizeof more - 1));
	assert_string_equal(more, "more");
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_parents_service_thread_is_in_nobodys_way_wherever_it_is_stopped, ALL_READ),
		CASE_WITH(a_parents_service_thread_is_in_nobodys_way_wherever_it_is_stopped, BYTES_UNREAD),
		CASE(a_reply_to_bytes_read_round_libc_ends_cleanly_at_a_kill),
		CASE(copies_of_bytes_read_after_a_fork_reach_no_raw_read),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
