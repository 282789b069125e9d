/* A program that confines itself, or turns to io_uring, finds the preload's thread gone and its bytes on TCP. One that
 * only probes, or only gives up new threads, goes on moving. */
#include "preload/harness/suite.h"

#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { UNSHARE, SYSCALL_UNSHARE, SETNS, PRCTL_SECCOMP, SYSCALL_SECCOMP, IO_URING_SETUP };

/* A filter that ends the process if it starts a thread or makes a socket, as a strict one would. */
static struct sock_fprog *strict_filter(void)
{
	static struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	static struct sock_fprog filter = { COUNT_OF(steps), steps };
	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	return &filter;
}

/* The kernel refuses the first three to a process that has a second thread. */
static long confine_by(int how)
{
	switch (how) {
	case UNSHARE:
		return unshare(CLONE_NEWUSER);
	case SYSCALL_UNSHARE:
		return syscall(SYS_unshare, CLONE_NEWUSER);
	case SETNS:
		return setns(open("/proc/self/ns/mnt", O_RDONLY), CLONE_NEWNS);
	case PRCTL_SECCOMP:
		return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, strict_filter());
	case SYSCALL_SECCOMP:
		return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, strict_filter());
	default:
		return syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ .flags = IORING_SETUP_CLAMP });
	}
}

static struct gate limited;

static void skip_unless_allowed(int how)
{
	skip_under_thread_sanitizer("it has a thread of its own");
	pid_t child = fork_child();
	if (child == 0)
		_exit(confine_by(how) < 0);
	if (reap_child(child, wait_limit_ms()) != 0)
		skip_for_lack_of("the right to make this call");
}

static void the_process_returns_to_tcp_for_good(int how)
{
	enum { ROUNDS = 300 };
	skip_unless_allowed(how);
	struct pair pair = open_pair(), later = open_cold_pair();
	char bytes[8] = "";
	send_by_ring(pair.client, "unread");
	assert_ok(confine_by(how));
	assert_int_equal(running_threads(), 1);
	assert_int_equal(raw_call(SYS_recvfrom, pair.server, (long)bytes, 6, MSG_WAITALL), 6);
	assert_string_equal(bytes, "unread");
	uint64_t before = tcp_bytes_received(pair.client);
	for (int round = 0; round < ROUNDS; round++) {
		expect_working(pair);
		expect_working(later);
	}
	assert_int_equal(tcp_bytes_received(pair.client) - before, ROUNDS * strlen("answer"));
	assert_int_equal(tcp_bytes_received(later.client), ROUNDS * strlen("answer"));
	exit_child(); /* the search for leaks would need what has just been given up */
}

/* The new namespace has no loopback through which the socket could be refilled. */
static void a_dead_senders_bytes_survive_a_new_network_namespace(void)
{
	enum { SIZE = 1000 };
	char bytes[SIZE + 1];
	skip_under_thread_sanitizer("its own thread makes the kernel refuse a user namespace");
	struct peer sender = start_sender(new_listener(), SIZE);
	send_and_die(sender);
	if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0)
		skip_for_lack_of("user namespaces");
	assert_int_equal(recv(sender.fd, bytes, sizeof bytes, MSG_WAITALL), SIZE);
	assert_int_equal(recv(sender.fd, bytes, sizeof bytes, 0), 0);
	exit_child(); /* the search for leaks would need what has just been given up */
}

static long probe_by(int how)
{
	switch (how) {
	case UNSHARE:
		return unshare(CLONE_NEWNET | CLONE_PARENT);
	case SYSCALL_UNSHARE:
		return syscall(SYS_unshare, CLONE_NEWNET | CLONE_PARENT);
	case SETNS:
		return setns(-1, 0);
	case SYSCALL_SECCOMP:
		return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL);
	default:
		assert_true(syscall(SYS_io_uring_enter, -1, 1, 0, 0, NULL, 0) < 0);
		return syscall(SYS_io_uring_setup, 0, NULL);
	}
}

static void a_call_that_fails_changes_nothing(int how)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "unread");
	assert_true(probe_by(how) < 0);
	expect_text(pair.server, "unread");
	warm_up(pair);
	send_by_ring(pair.client, "x");
}

/* As each of HAProxy's threads does, once it has dropped root. */
static long give_up_new_threads(int unused)
{
	(void)unused;
	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	return setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0 });
}

static long give_up_at_gate(int unused)
{
	pass_gate(limited);
	return give_up_new_threads(unused);
}

static void a_process_that_may_start_no_thread_moves(void)
{
	if (sanitized())
		skip_by_design("its search for leaks starts a thread");
	if (getuid() == 0)
		become_another_user();
	limited = new_gate();
	struct pair pair = open_cold_pair();
	struct task *second = start_task(give_up_at_gate, -1);
	assert_ok(give_up_new_threads(-1));
	open_gate(limited);
	assert_ok(finish_task(second));
	warm_up(pair);
	send_by_ring(pair.client, "x");
}

static void such_a_process_ends_with_its_last_thread(void)
{
	if (sanitized())
		skip_by_design("its search for leaks starts a thread");
	pid_t child = fork_child();
	if (child == 0) {
		new_socket();
		assert_ok(give_up_new_threads(-1));
		pthread_exit(NULL);
	}
	expect_success(child);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_dead_senders_bytes_survive_a_new_network_namespace),
		CASE_WITH(the_process_returns_to_tcp_for_good, UNSHARE),
		CASE_WITH(the_process_returns_to_tcp_for_good, SYSCALL_UNSHARE),
		CASE_WITH(the_process_returns_to_tcp_for_good, SETNS),
		CASE_WITH(the_process_returns_to_tcp_for_good, PRCTL_SECCOMP),
		CASE_WITH(the_process_returns_to_tcp_for_good, SYSCALL_SECCOMP),
		CASE_WITH(the_process_returns_to_tcp_for_good, IO_URING_SETUP),
		CASE_WITH(a_call_that_fails_changes_nothing, UNSHARE),
		CASE_WITH(a_call_that_fails_changes_nothing, SYSCALL_UNSHARE),
		CASE_WITH(a_call_that_fails_changes_nothing, SETNS),
		CASE_WITH(a_call_that_fails_changes_nothing, SYSCALL_SECCOMP),
		CASE_WITH(a_call_that_fails_changes_nothing, IO_URING_SETUP),
		CASE(a_process_that_may_start_no_thread_moves),
		CASE(such_a_process_ends_with_its_last_thread),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
