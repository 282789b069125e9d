/* A program that confines itself, or turns to io_uring, finds the preload's thread gone and its bytes on TCP. */
#include "preload/harness/suite.h"

#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>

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
		return syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 });
	}
}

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

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(the_process_returns_to_tcp_for_good, UNSHARE),
		CASE_WITH(the_process_returns_to_tcp_for_good, SYSCALL_UNSHARE),
		CASE_WITH(the_process_returns_to_tcp_for_good, SETNS),
		CASE_WITH(the_process_returns_to_tcp_for_good, PRCTL_SECCOMP),
		CASE_WITH(the_process_returns_to_tcp_for_good, SYSCALL_SECCOMP),
		CASE_WITH(the_process_returns_to_tcp_for_good, IO_URING_SETUP),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
