/* No seccomp filter kills a program for a call of the preload's, and one that allows enough lets connections move. */
#include "preload/harness/suite.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "base/sandbox_calls.h"

/* A filter is inherited over exec, installed where the preload cannot see it, or installed in its sight. */
enum { INHERITED, UNSEEN, BY_PRCTL, BY_SYSCALL };
enum { KILL = (int)SECCOMP_RET_KILL_PROCESS, TRAP = SECCOMP_RET_TRAP, REFUSE = SECCOMP_RET_ERRNO | EPERM };
enum { ROUNDS = 300 };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, (unsigned)(action))

static long install(int how, int flags, const struct sock_fprog *filter)
{
	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	if (how == BY_PRCTL)
		return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter);
	return how == BY_SYSCALL ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, filter)
	                         : raw_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, (long)filter);
}

static void forbid(int how, int number, int action)
{
	struct sock_filter steps[] = { LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), RETURN(action),
		                       RETURN(SECCOMP_RET_ALLOW) };
	assert_ok(install(how, 0, &(struct sock_fprog){ COUNT_OF(steps), steps }));
}

static void skip_without_filters(void)
{
	if (sanitized())
		skip_on(test_path(), "a sanitizer makes calls of its own");
	if (raw_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, 0) < 0 && errno != EFAULT)
		skip_for_lack_of("seccomp filters");
}

static void expect_no_child(void)
{
	assert_fails(waitpid(-1, NULL, WNOHANG | __WALL), ECHILD);
	assert_int_equal(signals_counted, 0);
}

static void expect_path(bool moves)
{
	handle_signal(SIGSYS, SIG_DFL, 0);
	count_signals(SIGCHLD);
	struct pair pair = moves ? open_pair() : open_cold_pair(); /* the first returns only once it has moved */
	for (int round = 0; !moves && round < ROUNDS; round++)
		expect_working(pair);
	if (!moves)
		assert_int_equal(tcp_bytes_received(pair.client), ROUNDS * strlen("answer"));
	close_pair(pair);
	expect_no_child();
}

static void expect_path_under(int how, int number, int action, bool moves)
{
	pid_t child = fork_child();
	if (child == 0) {
		forbid(how, number, action);
		if (how == INHERITED)
			assert_ok(execl("/proc/self/exe", "filters", "--after-exec", moves ? "moves" : "stays", NULL));
		expect_path(moves);
		exit(EXIT_SUCCESS);
	}
	int status = reap_child(child, wait_limit_ms());
	if (status != 0)
		fail_msg("wait status %#x with action %#x for call %d", status, (unsigned)action, number);
}

static void optional_calls_are_left_out(int how)
{
	const int calls[] = { SYS_acct, SYS_membarrier, SYS_sched_setattr, SYS_sched_getattr, SYS_pidfd_open };
	skip_without_filters();
	for (size_t i = 0; i < COUNT_OF(calls); i++) {
		expect_path_under(how, calls[i], KILL, true);
		expect_path_under(how, calls[i], TRAP, true);
	}
	expect_path_under(how, SYS_clone3, SECCOMP_RET_ERRNO | ENOSYS, true); /* as container runtimes do */
}

static void without_an_essential_call_connections_stay(int how)
{
	const int calls[] = { SYS_memfd_create, SYS_clone3, SYS_epoll_create1, SYS_eventfd2, SYS_sendmsg, SYS_exit };
	skip_without_filters();
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		expect_path_under(how, calls[i], KILL, false);
	expect_path_under(how, SYS_shutdown, REFUSE, false);
}

static void a_program_without_busy_sockets_makes_no_child(void)
{
	skip_without_filters();
	pid_t child = fork_child();
	if (child == 0) {
		forbid(INHERITED, SYS_clone, KILL);
		assert_ok(execl("/proc/self/exe", "filters", "--after-exec", "idles", NULL));
	}
	expect_success(child);
}

static void a_lenient_filter_binds_every_thread_and_the_connection_moves_again(int how)
{
	char bytes[8] = "";
	skip_without_filters();
	struct pair pair = open_pair();
	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	warm_up(pair);
	send_by_ring(pair.client, "unread");
	struct sock_filter steps[] = { LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_setattr, 0, 1),
		                       RETURN(KILL), RETURN(SECCOMP_RET_ALLOW) };
	const struct sock_fprog filter = { COUNT_OF(steps), steps };
	assert_ok(how == BY_PRCTL ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
	                          : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter));
	assert_int_equal(running_threads(), 1);
	assert_int_equal(recv(pair.server, bytes, 6, MSG_WAITALL), 6);
	assert_string_equal(bytes, "unread");
	warm_up(pair);
	send_by_ring(pair.client, "moved");
}

static void a_probe_or_a_failed_installation_changes_nothing(void)
{
	struct sock_filter deadly[] = { RETURN(KILL) }, unfinished[] = { LOAD(nr) };
	skip_without_filters();
	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	struct pair pair = open_pair();
	void *unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_fails(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL), EINVAL);
	assert_fails(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, NULL), EFAULT);
	assert_fails(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, -1, &(struct sock_fprog){ 1, deadly }), EINVAL);
	assert_fails(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, unreadable), EFAULT);
	assert_fails(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 1, unreadable }), EFAULT);
	assert_fails(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 0, deadly }), EINVAL);
	assert_fails(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 1, unfinished }), EINVAL);
	send_by_ring(pair.client, "still");
	send_by_ring(open_pair().client, "new");
}

static void pass_byte_by_write_and_read(int from, int to)
{
	char byte;
	assert_int_equal(write(from, "x", 1), 1);
	assert_int_equal(poll(&(struct pollfd){ .fd = to, .events = POLLIN }, 1, -1), 1);
	assert_int_equal(read(to, &byte, 1), 1);
}

static void pass_byte_by_batches(int from, int to)
{
	char byte = 'x';
	struct mmsghdr batch = { .msg_hdr = { .msg_iov = &(struct iovec){ &byte, 1 }, .msg_iovlen = 1 } };
	assert_int_equal(sendmmsg(from, &batch, 1, 0), 1);
	assert_int_equal(recvmmsg(to, &batch, 1, 0, NULL), 1);
	assert_int_equal(batch.msg_len, 1);
}

static void pass_byte_by_flagged_vectors(int from, int to)
{
	char byte = 'x';
	const struct iovec one = { &byte, 1 };
	assert_int_equal(pwritev2(from, &one, 1, -1, 0), 1);
	assert_int_equal(preadv2(to, &one, 1, -1, 0), 1);
}

/* The other process makes the preload ask whether a holder of the socket is alive. */
static void close_a_shared_member(void)
{
	struct pair pair = open_cold_pair();
	struct gate has_started = new_gate(), gate = new_gate();
	set_watching(pair.server, EPOLLIN);
	pid_t child = fork_child();
	if (child == 0) {
		open_gate(has_started);
		pass_gate(gate);
		exit_child();
	}
	pass_gate(has_started);
	close_pair(pair);
	open_gate(gate);
	expect_success(child);
}

static void pass_bytes(void (*pass_byte)(int from, int to))
{
	struct pair pair = open_cold_pair();
	for (int round = 0; round < ROUNDS; round++) {
		pass_byte(pair.client, pair.server);
		pass_byte(pair.server, pair.client);
	}
	close_pair(pair);
}

static void expect_successor_to_survive(const char *task, int deadly_call)
{
	skip_without_filters();
	pid_t child = fork_child();
	if (child == 0) {
		assert_ok(unsetenv("SHUNT_EAGER")); /* so that many calls come before the trial, and many after */
		forbid(INHERITED, deadly_call, KILL);
		assert_ok(execl("/proc/self/exe", "filters", "--after-exec", task, NULL));
	}
	expect_success(child);
}

static void write_poll_and_read_survive_without(int call)
{
	expect_successor_to_survive("writes", call);
}

static void batches_survive_without(int call)
{
	expect_successor_to_survive("batches", call);
}

static void flagged_vectors_survive_without(int call)
{
	expect_successor_to_survive("vectors", call);
}

static void a_shared_socket_closes_without(int call)
{
	expect_successor_to_survive("shares", call);
}

static void allow_only(int how, const int *calls, unsigned count)
{
	struct sock_filter steps[32] = { LOAD(nr) };
	for (unsigned i = 0; i < count; i++)
		steps[i + 1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i], count - i, 0);
	steps[count + 1] = (struct sock_filter)RETURN(KILL);
	steps[count + 2] = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);
	assert_ok(install(how, SECCOMP_FILTER_FLAG_TSYNC, &(struct sock_fprog){ (unsigned short)(count + 3), steps }));
}

enum { WAITING, CLOSING, REPLACING, EXECUTING, FORKING };

/* In a new child, of which the preload has learnt nothing yet, not even the thread's id. */
static void a_set_costs_no_call_under_a_tight_filter(int use)
{
	const int calls[] = { SYS_epoll_pwait, SYS_close,           SYS_dup3,  SYS_execve,
		              SYS_clone,       SYS_set_robust_list, SYS_wait4, SYS_exit_group };
	int status = 0;
	skip_without_filters();
	pid_t child = fork_child();
	if (child != 0) {
		expect_success(child);
		return;
	}
	int set = new_set();
	allow_only(BY_PRCTL, calls, COUNT_OF(calls));
	if (use == WAITING)
		assert_int_equal(epoll_pwait(set, &(struct epoll_event){ 0 }, 1, 0, NULL), 0);
	else if (use == CLOSING)
		assert_ok(close(set));
	else if (use == REPLACING)
		assert_ok(dup3(STDERR_FILENO, set, 0));
	else if (use == EXECUTING)
		assert_fails(execl("/dev/null/none", "none", NULL), ENOTDIR);
	else if ((child = assert_ok(fork())) != 0)
		assert_ok(waitpid(child, &status, 0));
	_exit(status != 0);
}

static void *do_nothing(void *unused)
{
	return unused;
}

static void a_child_makes_a_thread_without_getpid(void)
{
	pthread_t thread;
	int status = 0;
	skip_without_filters();
	forbid(BY_PRCTL, SYS_getpid, KILL);
	pid_t child = assert_ok(fork());
	if (child == 0)
		_exit(pthread_create(&thread, NULL, do_nothing, NULL) != 0 || pthread_join(thread, NULL) != 0);
	assert_ok(waitpid(child, &status, 0));
	_exit(status != 0);
}

static long read_and_exit(int fd)
{
	char byte;
	_exit(read(fd, &byte, 1) != 1);
}

/* The reader's call is the last to hold what the preload knew of the socket. */
static void a_blocked_call_returns_under_a_tight_filter(void)
{
	const int calls[] = { SYS_read, SYS_write, SYS_exit_group };
	skip_without_filters();
	struct pair pair = open_pair();
	struct gate never = new_gate();
	struct task *reader = start_blocked(read_and_exit, pair.server);
	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	await_blocked(reader);
	allow_only(BY_SYSCALL, calls, COUNT_OF(calls));
	assert_int_equal(write(pair.client, "x", 1), 1);
	assert_int_equal(read(never.ends[0], &(char){ 0 }, 1), 1);
}

#ifdef SYS_epoll_wait
/* The filter allows the program's very calls, and nothing else. */
static void no_call_turns_into_another(void)
{
	const int calls[] = { SYS_epoll_wait, SYS_poll, SYS_read, SYS_write, SYS_rt_sigaction, SYS_exit_group };
	skip_without_filters();
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN);
	struct epoll_event event;
	char byte;
	warm_up(pair);
	allow_only(BY_PRCTL, calls, COUNT_OF(calls));
	assert_int_equal(write(pair.client, "x", 1), 1);
	assert_int_equal(epoll_wait(set, &event, 1, -1), 1);
	assert_int_equal(syscall(SYS_epoll_wait, set, &event, 1, -1), 1);
	assert_int_equal(poll(&(struct pollfd){ .fd = pair.server, .events = POLLIN }, 1, -1), 1);
	assert_int_equal(read(pair.server, &byte, 1), 1);
	signal(SIGUSR1, SIG_IGN);
	_exit(EXIT_SUCCESS);
}
#endif

static atomic_int supervised = -1, calls_seen, calls_unlisted;

static bool matches(const struct sandbox_call *row, const struct seccomp_data *call)
{
	for (int i = 0; i < CALL_ARGUMENTS; i++)
		if (argument_is_known(row->arguments[i]) && (uint32_t)row->arguments[i] != (uint32_t)call->args[i])
			return false;
	return row->number == call->nr;
}

/* Those of this test's own that the library has no use for. */
static bool is_the_tests(const struct seccomp_data *call)
{
	switch (call->nr) {
#ifdef SYS_poll
	case SYS_poll:
	case SYS_epoll_wait:
#endif
	case SYS_pselect6:
	case SYS_sendfile:
	case SYS_clock_nanosleep:
	case SYS_epoll_create1:
	case SYS_exit_group:
		return true;
	case SYS_prctl:
		return call->args[0] == PR_SET_KEEPCAPS;
	default:
		return false;
	}
}

static long supervise(int unused)
{
	eventually(supervised >= 0);
	for (struct seccomp_notif request = { 0 };; request = (struct seccomp_notif){ 0 }) {
		if (raw_call(SYS_ioctl, supervised, SECCOMP_IOCTL_NOTIF_RECV, (long)&request) != 0)
			continue;
		const struct seccomp_data *call = &request.data;
		bool is_listed = is_the_tests(call);
		for (size_t row = 0; row < SANDBOX_CALL_COUNT; row++)
			is_listed |= matches(&sandbox_calls[row], call);
		calls_seen++;
		if (!is_listed && calls_unlisted++ < 20)
			fprintf(stderr, "base/sandbox_calls.h lacks call %d with %#llx, %#llx, %#llx, %#llx\n",
			        call->nr, call->args[0], call->args[1], call->args[2], call->args[3]);
		struct seccomp_notif_resp response = { .id = request.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
		raw_call(SYS_ioctl, supervised, SECCOMP_IOCTL_NOTIF_SEND, (long)&response);
	}
	return unused;
}

static void use_in_every_way(struct pair pair, int file)
{
	char byte;
	warm_up(pair);
	for (enum wait_kind kind = IN_POLL; kind <= IN_EPOLL; kind++) {
		assert_int_equal(wait_for_any(kind, &pair.server, 1, POLLIN, 1), 0);
		warm_up(pair);
	}
	assert_fails(recv(pair.server, &byte, 1, 0), EAGAIN); /* after a sleep, for its time-out */
	warm_up(pair);
	assert_int_equal(sendfile(pair.client, file, NULL, 1), 1);
	expect_text(pair.server, "\177");
	send_pattern(pair.client, 0, 32 * KIB);
	assert_ok(prctl(PR_SET_KEEPCAPS, 1)); /* which ends the session and the thread */
	expect_pattern(pair.server, 0, 32 * KIB);
	warm_up(pair);
	send_text(pair.client, "last");
	assert_ok(shutdown(pair.client, SHUT_WR));
	expect_text(pair.server, "last");
	expect_end(pair.server);
	close_pair(pair);
}

/* The first connection has the library find that there is no filter, so it makes its optional calls too. */
static void the_list_has_every_call_that_moving_makes(void)
{
	struct sock_filter steps[] = { RETURN(SECCOMP_RET_USER_NOTIF) };
	skip_without_filters();
	close_pair(open_pair());
	struct pair pair = open_cold_pair();
	int file = assert_ok(open("/proc/self/exe", O_RDONLY));
	set_timeout(pair.server, SO_RCVTIMEO, MOMENT_MS);
	pattern_at(0);
	start_task(supervise, 0);
	supervised = (int)install(UNSEEN, SECCOMP_FILTER_FLAG_NEW_LISTENER, &(struct sock_fprog){ 1, steps });
	if (supervised < 0)
		skip_for_lack_of("seccomp notifications");
	use_in_every_way(pair, file);
	assert_true(calls_seen > 0);
	assert_int_equal(calls_unlisted, 0);
	exit_child();
}

#define CASES_FOR_EACH_ORIGIN(function)                                                                                \
	CASE_WITH(function, INHERITED), CASE_WITH(function, UNSEEN), CASE_WITH(function, BY_PRCTL),                    \
		CASE_WITH(function, BY_SYSCALL)

static void act_after_exec(const char *task)
{
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	choose_calls();
	if (strcmp(task, "idles") == 0)
		for (int i = 0; i < 100; i++) /* more than it takes for a process to show its totals */
			close_pair(open_cold_pair());
	else if (strcmp(task, "writes") == 0)
		pass_bytes(pass_byte_by_write_and_read);
	else if (strcmp(task, "batches") == 0)
		pass_bytes(pass_byte_by_batches);
	else if (strcmp(task, "vectors") == 0)
		pass_bytes(pass_byte_by_flagged_vectors);
	else if (strcmp(task, "shares") == 0)
		close_a_shared_member();
	else
		expect_path(strcmp(task, "moves") == 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_FOR_EACH_ORIGIN(optional_calls_are_left_out),
		CASES_FOR_EACH_ORIGIN(without_an_essential_call_connections_stay),
		CASE(a_program_without_busy_sockets_makes_no_child),
		CASE_WITH(a_lenient_filter_binds_every_thread_and_the_connection_moves_again, BY_PRCTL),
		CASE_WITH(a_lenient_filter_binds_every_thread_and_the_connection_moves_again, BY_SYSCALL),
		CASE(a_probe_or_a_failed_installation_changes_nothing),
		CASE_WITH(write_poll_and_read_survive_without, SYS_sendto),
		CASE_WITH(write_poll_and_read_survive_without, SYS_recvfrom),
		CASE_WITH(batches_survive_without, SYS_sendmsg),
		CASE_WITH(batches_survive_without, SYS_recvmsg),
		CASE_WITH(flagged_vectors_survive_without, SYS_writev),
		CASE_WITH(flagged_vectors_survive_without, SYS_readv),
		CASE_WITH(flagged_vectors_survive_without, SYS_recvmsg),
		CASE_WITH(a_shared_socket_closes_without, SYS_kill),
		CASE_WITH(a_set_costs_no_call_under_a_tight_filter, WAITING),
		CASE_WITH(a_set_costs_no_call_under_a_tight_filter, CLOSING),
		CASE_WITH(a_set_costs_no_call_under_a_tight_filter, REPLACING),
		CASE_WITH(a_set_costs_no_call_under_a_tight_filter, EXECUTING),
		CASE_WITH(a_set_costs_no_call_under_a_tight_filter, FORKING),
		CASE(a_child_makes_a_thread_without_getpid),
		CASE(a_blocked_call_returns_under_a_tight_filter),
#ifdef SYS_epoll_wait /* and SYS_poll, without which libc's poll is ppoll */
		CASE_WITH(write_poll_and_read_survive_without, SYS_ppoll),
		CASE(no_call_turns_into_another),
#endif
		CASE(the_list_has_every_call_that_moving_makes),
	};
	if (argc == 3 && strcmp(argv[1], "--after-exec") == 0) {
		act_after_exec(argv[2]);
		return EXIT_SUCCESS;
	}
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
