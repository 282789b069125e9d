/* A dead sender's bytes are put into the socket for a reader that cannot see the ring. It stays the same socket. */
#include "preload/harness/suite.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

/* The ring's 256 KiB, less its records' headers. */
enum { FULL_RING = 255 * KIB, SENT = 20000, HEAD = 1000 };
/* The default of net.core.rmem_max on most kernels. */
enum { USUAL_BUFFER_MAX = 212992 };
enum { AUTOMATIC, FIXED_SMALL, AUTOMATIC_AND_CAPPED, FIXED_AT_THE_CAP };
enum { IPV4, IPV6, IPV4_MAPPED };
enum { LEVEL, EDGE };
enum { NO_LISTENER, NO_CONNECTION, NO_ROUTE };

/* From here on the library must expect reads that it cannot see. */
static void hand_over(int fd)
{
	static FILE *volatile stream; /* kept, so that it is not reported as a leak */
	assert_non_null(stream = fdopen(fd, "r"));
}

static long read_unseen(int fd, void *bytes, size_t size)
{
	return raw_call(SYS_read, fd, (long)bytes, (long)size);
}

static void expect_unseen(int fd, size_t from, size_t to)
{
	char bytes[16 * KIB];
	for (size_t count; from < to; from += count) {
		count = (size_t)assert_ok(read_unseen(fd, bytes, to - from < sizeof bytes ? to - from : sizeof bytes));
		assert_true(count > 0);
		check_pattern(bytes, from, count);
	}
}

static void expect_rest_unseen(int fd, size_t from, size_t to)
{
	expect_unseen(fd, from, to);
	assert_int_equal(read_unseen(fd, &(char){ 0 }, 1), 0);
}

/* The library does not learn of the filter, so to it the answer is the kernel's. */
static void install_unseen(struct sock_filter *steps, unsigned short count)
{
	assert_ok(raw_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1));
	assert_ok(raw_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&(struct sock_fprog){ count, steps }));
}

/* As for a socket that has reached net.core.rmem_max. That setting is the whole host's, so no test may lower it. */
static void ignore_requests_for_a_larger_buffer(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setsockopt, 0, 5),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SOL_SOCKET, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SO_RCVBUF, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	install_unseen(steps, COUNT_OF(steps));
}

static void refuse_call(unsigned number)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOBUFS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	install_unseen(steps, COUNT_OF(steps));
}

static struct peer outlive_sender(size_t size)
{
	struct peer sender = start_sender(new_listener(), size);
	send_and_die(sender);
	return sender;
}

/* The reader's write draws a reset, which would destroy any byte that had not arrived. On TCP some have not. */
static void a_full_ring_arrives_whole(int buffer)
{
	int listener = new_listener();
	if (buffer == FIXED_SMALL || buffer == FIXED_AT_THE_CAP)
		set_option(listener, SOL_SOCKET, SO_RCVBUF, buffer == FIXED_SMALL ? 16 * KIB : USUAL_BUFFER_MAX);
	struct peer sender = start_sender(listener, FULL_RING);
	send_and_die(sender);
	if (buffer == AUTOMATIC_AND_CAPPED || buffer == FIXED_AT_THE_CAP)
		ignore_requests_for_a_larger_buffer();
	hand_over(sender.fd);
	if (on_preload()) {
		assert_int_equal(bytes_in_kernel(sender.fd), FULL_RING);
		send_text(sender.fd, "x");
	}
	expect_rest_unseen(sender.fd, 0, FULL_RING);
}

static void a_program_without_shunt_reads_the_rest(void)
{
	struct peer sender = outlive_sender(FULL_RING);
	struct gate output = new_gate();
	expect_pattern(sender.fd, 0, HEAD);
	pid_t cat = fork_child();
	if (cat == 0) {
		assert_ok(dup2(sender.fd, STDIN_FILENO));
		assert_ok(dup2(output.ends[1], STDOUT_FILENO));
		_exit(execlp("cat", "cat", NULL));
	}
	assert_ok(close(output.ends[1]));
	expect_rest_unseen(output.ends[0], HEAD, FULL_RING);
	expect_success(cat);
	expect_end(sender.fd);
}

static void duplicates_share_the_one_stream(void)
{
	struct peer sender = start_sender(new_listener(), SENT);
	int seen = assert_ok(dup(sender.fd)), unseen = assert_ok(raw_call(SYS_dup, sender.fd));
	send_and_die(sender);
	hand_over(sender.fd);
	expect_unseen(sender.fd, 0, HEAD);
	expect_pattern(seen, HEAD, HEAD);
	expect_rest_unseen(unseen, 2 * HEAD, SENT);
	expect_end(seen);
}

static void a_holder_in_another_process_shares_it_too(void)
{
	struct peer sender = outlive_sender(SENT);
	struct gate refilled = new_gate();
	struct address own = local_address(sender.fd), peers = peer_address(sender.fd);
	pid_t holder = fork_child();
	if (holder == 0) {
		pass_gate(refilled);
		expect_pattern(sender.fd, HEAD, HEAD);
		expect_same_address(local_address(sender.fd), own);
		expect_same_address(peer_address(sender.fd), peers);
		exit_child();
	}
	hand_over(sender.fd);
	expect_unseen(sender.fd, 0, HEAD);
	open_gate(refilled);
	expect_success(holder);
	expect_rest_unseen(sender.fd, 2 * HEAD, SENT);
}

static void an_epoll_entry_reports_the_bytes_and_a_clean_end(int trigger)
{
	struct peer sender = start_sender(new_listener(), SENT);
	int set = set_watching(sender.fd, EPOLLIN | EPOLLRDHUP | (trigger == EDGE ? EPOLLET : 0));
	expect_no_report(set);
	send_and_die(sender);
	hand_over(sender.fd);
	assert_int_equal(await_events(sender.fd, POLLRDHUP), POLLRDHUP);
	assert_int_equal(await_report(set, sender.fd), EPOLLIN | EPOLLRDHUP);
	expect_rest_unseen(sender.fd, 0, SENT);
	assert_ok(control_set(set, EPOLL_CTL_DEL, sender.fd, 0));
	expect_no_report(set);
}

static void flags_and_options_are_kept(int is_nonblocking)
{
	struct peer sender = start_sender(new_listener(), SENT);
	struct timeval limit;
	set_nonblocking(sender.fd, is_nonblocking);
	assert_ok(fcntl(sender.fd, F_SETFD, FD_CLOEXEC));
	set_timeout(sender.fd, SO_SNDTIMEO, 7000);
	send_and_die(sender);
	hand_over(sender.fd);
	assert_int_equal(!!(raw_call(SYS_fcntl, sender.fd, F_GETFL) & O_NONBLOCK), is_nonblocking);
	assert_true(is_close_on_exec(sender.fd));
	assert_ok(getsockopt(sender.fd, SOL_SOCKET, SO_SNDTIMEO, &limit, &(socklen_t){ sizeof limit }));
	assert_int_equal(limit.tv_sec, 7);
	assert_int_equal(get_option(sender.fd, SOL_SOCKET, SO_RCVLOWAT), 1);
	assert_int_equal(get_option(sender.fd, SOL_SOCKET, SO_ERROR), 0);
	assert_int_equal(await_events(sender.fd, POLLRDHUP), POLLRDHUP);
	expect_rest_unseen(sender.fd, 0, SENT);
}

static int listen_on(int family)
{
	static const char *const hosts[] = { [IPV4] = "127.0.0.2", [IPV6] = "::1", [IPV4_MAPPED] = "::ffff:127.0.0.2" };
	if (family != IPV4)
		skip_without_ipv6_loopback();
	int listener = assert_ok(socket(family == IPV4 ? AF_INET : AF_INET6, SOCK_STREAM, 0));
	bind_to(listener, hosts[family]);
	assert_ok(listen(listener, 1));
	return listener;
}

/* A reader that bypasses the library may see other ports, but never another peer's host. */
static void addresses_are_kept(int family)
{
	struct peer sender = start_sender(listen_on(family), SENT);
	struct address own = local_address(sender.fd), peers = peer_address(sender.fd), kernels = peers;
	send_and_die(sender);
	hand_over(sender.fd);
	expect_rest_unseen(sender.fd, 0, SENT);
	expect_same_address(local_address(sender.fd), own);
	expect_same_address(peer_address(sender.fd), peers);
	assert_ok(raw_call(SYS_getpeername, sender.fd, (long)&kernels.any, (long)&kernels.length));
	kernels.v4.sin_port = peers.v4.sin_port; /* which both families have in the same place */
	expect_same_address(kernels, peers);
}

static void a_reset_that_tcp_would_give_follows_the_bytes(void)
{
	struct peer sender = start_stopped_sender(SENT);
	send_by_ring(sender.fd, "unread");
	kill_child(sender.pid);
	hand_over(sender.fd);
	expect_unseen(sender.fd, 0, SENT);
	assert_fails(read_unseen(sender.fd, &(char){ 0 }, 1), ECONNRESET);
}

static void take_loopback_down(void)
{
	int fd = assert_ok(socket(AF_INET, SOCK_DGRAM, 0));
	assert_ok(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo" }));
}

static struct peer fail_to_refill(int obstacle)
{
	if (obstacle == NO_ROUTE)
		enter_private_network();
	struct peer sender = outlive_sender(SENT);
	expect_pattern(sender.fd, 0, HEAD);
	assert_true(await_events(sender.fd, POLLRDHUP) & POLLRDHUP);
	if (obstacle == NO_ROUTE)
		take_loopback_down();
	else
		refuse_call(obstacle == NO_LISTENER ? SYS_listen : SYS_accept4);
	hand_over(sender.fd);
	return sender;
}

static void a_failure_gives_a_reset_and_no_clean_end(int obstacle)
{
	struct peer sender = fail_to_refill(obstacle);
	if (on_preload())
		assert_fails(read_unseen(sender.fd, &(char){ 0 }, 1), ECONNRESET);
	else
		expect_rest_unseen(sender.fd, HEAD, SENT);
}

static void a_failure_leaves_the_bytes_to_readers_under_shunt(int obstacle)
{
	struct peer sender = fail_to_refill(obstacle);
	expect_pattern(sender.fd, HEAD, SENT - HEAD);
	expect_end(sender.fd);
}

#define CASES_FOR_EACH_OBSTACLE(function)                                                                              \
	CASE_WITH(function, NO_LISTENER), CASE_WITH(function, NO_CONNECTION), CASE_WITH(function, NO_ROUTE)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_full_ring_arrives_whole, AUTOMATIC),
		CASE_WITH(a_full_ring_arrives_whole, FIXED_SMALL),
		CASE_WITH(a_full_ring_arrives_whole, AUTOMATIC_AND_CAPPED),
		CASE_WITH(a_full_ring_arrives_whole, FIXED_AT_THE_CAP),
		CASE(a_program_without_shunt_reads_the_rest),
		CASE(duplicates_share_the_one_stream),
		CASE(a_holder_in_another_process_shares_it_too),
		CASE_WITH(an_epoll_entry_reports_the_bytes_and_a_clean_end, LEVEL),
		CASE_WITH(an_epoll_entry_reports_the_bytes_and_a_clean_end, EDGE),
		CASE_WITH(flags_and_options_are_kept, false),
		CASE_WITH(flags_and_options_are_kept, true),
		CASE_WITH(addresses_are_kept, IPV4),
		CASE_WITH(addresses_are_kept, IPV6),
		CASE_WITH(addresses_are_kept, IPV4_MAPPED),
		CASE(a_reset_that_tcp_would_give_follows_the_bytes),
		CASES_FOR_EACH_OBSTACLE(a_failure_gives_a_reset_and_no_clean_end),
		CASES_FOR_EACH_OBSTACLE(a_failure_leaves_the_bytes_to_readers_under_shunt),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
