/* A socket that passes to another program or process takes its unread bytes along. Forks are in the stream suite. */
#include "preload/harness/suite.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* The new program has no preload. It sends back the first eight bytes that it finds. */
#define SCRIPT "head -c 8 <&9 >&9"
#define SHELL "/bin/sh"
enum { INHERITED_FD = 9 };

enum { EXECVE, EXECV, EXECVP, EXECVPE, EXECL, EXECLE, EXECLP, FEXECVE, EXECVEAT, SYSCALL_EXECVE };
enum { FORK, VFORK, POSIX_SPAWN, POSIX_SPAWNP, SPAWN_ACTION, SYSTEM, POPEN, CLONE };
enum { SENDMSG, SENDMMSG };

static char *const arguments[] = { "sh", "-c", SCRIPT, NULL };
static int spelling;
static struct gate ready;

static void exec_by(int how)
{
	switch (how) {
	case EXECVE:
		execve(SHELL, arguments, environ);
		break;
	case EXECV:
		execv(SHELL, arguments);
		break;
	case EXECVP:
		execvp("sh", arguments);
		break;
	case EXECVPE:
		execvpe("sh", arguments, environ);
		break;
	case EXECL:
		execl(SHELL, "sh", "-c", SCRIPT, NULL);
		break;
	case EXECLE:
		execle(SHELL, "sh", "-c", SCRIPT, NULL, environ);
		break;
	case EXECLP:
		execlp("sh", "sh", "-c", SCRIPT, NULL);
		break;
	case FEXECVE:
		fexecve(open(SHELL, O_RDONLY), arguments, environ);
		break;
	case EXECVEAT:
		execveat(AT_FDCWD, SHELL, arguments, environ, 0);
		break;
	default:
		syscall(SYS_execve, SHELL, arguments, environ);
	}
	fail_msg("exec failed: %s", strerror(errno));
}

/* Leaves bytes unread both ways. */
static void greet_and_await_reply(int fd)
{
	send_text(fd, "old ");
	await_bytes(fd, 4);
	expect_on_ring(fd);
}

static void greet_and_exec(int fd)
{
	assert_ok(dup2(fd, INHERITED_FD));
	greet_and_await_reply(fd);
	open_gate(ready);
	exec_by(spelling);
}

static void expect_successor(struct peer peer)
{
	send_text(peer.fd, "ring");
	pass_gate(ready);
	expect_text(peer.fd, "old ");
	send_text(peer.fd, "late");
	expect_text(peer.fd, "ringlate");
	expect_end(peer.fd);
}

static void a_socket_carries_on_across_exec(int how)
{
	spelling = how;
	ready = new_gate();
	struct peer peer = start_warm_peer(NULL, greet_and_exec);
	expect_successor(peer);
	expect_success(peer.pid);
}

static void send_and_exec(int fd)
{
	assert_ok(fcntl(fd, F_SETFD, FD_CLOEXEC));
	send_by_ring(fd, "last words");
	execl(SHELL, "sh", "-c", ":", NULL);
	fail_msg("exec failed: %s", strerror(errno));
}

static void a_socket_that_exec_closes_delivers_first(void)
{
	struct peer peer = start_warm_peer(NULL, send_and_exec);
	expect_success(peer.pid);
	expect_text(peer.fd, "last words");
	expect_end(peer.fd);
}

static void a_failed_exec_loses_nothing(void)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "unread");
	assert_fails(execv("/nonexistent", arguments), ENOENT);
	expect_text(pair.server, "unread");
	expect_working(pair);
	expect_working(open_pair());
}

/* The child also rearranges descriptors, which must not reach the parent's tables. */
static pid_t vfork_successor(int fd, int other)
{
	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): as real programs do */
	pid_t pid = vfork();
	if (pid == 0) {
		dup2(fd, INHERITED_FD);
		close(fd);
		close(other);
		execv(SHELL, arguments);
		_exit(EXIT_FAILURE);
	}
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	return assert_ok(pid);
}

static void run_successor(int how, struct pair pair)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	pid_t pid = 0;
	if (how == SPAWN_ACTION)
		posix_spawn_file_actions_adddup2(&actions, pair.server, INHERITED_FD);
	else if (how != VFORK)
		assert_ok(dup2(pair.server, INHERITED_FD));
	switch (how) {
	case FORK:
		if ((pid = fork_child()) == 0)
			exec_by(EXECV);
		break;
	case VFORK:
		pid = vfork_successor(pair.server, pair.client);
		break;
	case SYSTEM:
		assert_int_equal(system(SCRIPT), 0); /* NOLINT(cert-env33-c): it is what is tested */
		break;
	case POPEN:
		assert_int_equal(pclose(popen(SCRIPT, "r")), 0); /* NOLINT(cert-env33-c): it is what is tested */
		break;
	case POSIX_SPAWNP:
		assert_int_equal(posix_spawnp(&pid, "sh", NULL, NULL, arguments, environ), 0);
		break;
	default:
		assert_int_equal(posix_spawn(&pid, SHELL, &actions, NULL, arguments, environ), 0);
	}
	posix_spawn_file_actions_destroy(&actions);
	if (pid)
		expect_success(pid);
}

static struct pair open_close_on_exec_pair(void)
{
	struct pair pair = open_pair();
	assert_ok(fcntl(pair.client, F_SETFD, FD_CLOEXEC));
	assert_ok(fcntl(pair.server, F_SETFD, FD_CLOEXEC));
	return pair;
}

static void a_started_program_shares_the_stream(int how)
{
	struct pair pair = open_close_on_exec_pair();
	send_by_ring(pair.server, "before ");
	send_by_ring(pair.client, "for heirfor parent");
	run_successor(how, pair);
	send_text(pair.server, " after");
	expect_text(pair.server, "for parent");
	expect_text(pair.client, "before for heir after");
	expect_working(pair);
}

static pid_t clone_sharing_memory(__typeof__(clone) *by, int (*function)(void *), void *argument)
{
	static _Alignas(16) char stack[256 * KIB];
	if (sanitized())
		skip_by_design("a sanitizer's runtime takes the child for a fork's");
	return by(function, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, argument);
}

/* Its new socket takes the number of one that the parent still has. */
static int close_and_open(void *argument)
{
	const struct pair *pair = argument;
	_exit(close(pair->client) != 0 || close(pair->server) != 0 || socket(AF_INET, SOCK_STREAM, 0) < 0);
}

static void a_vfork_child_leaves_young_sockets_free_to_move(int how)
{
	struct pair pair = open_cold_pair();
	pid_t pid;
	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): as real programs do */
	if (how != VFORK)
		pid = clone_sharing_memory(clone, close_and_open, &pair);
	else if ((pid = vfork()) == 0)
		close_and_open(&pair);
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	expect_success(assert_ok(pid));
	warm_up(pair);
	send_by_ring(pair.client, "x");
	expect_text(pair.server, "x");
}

static int make_standard_input(void *argument)
{
	_exit(dup2(*(int *)argument, STDIN_FILENO));
}

static int shared_socket;

static long clone_and_then_write(int fd)
{
	expect_success(assert_ok(clone_sharing_memory(clone, make_standard_input, &shared_socket)));
	assert_fails(write(fd, "x", 1), EPIPE);
	return signals_counted;
}

/* The preload raises SIGPIPE itself until the peer has left the ring, by the id that it has noted for the thread. */
static void a_vfork_child_leaves_its_id_nowhere(void)
{
	struct peer peer = start_warm_peer(NULL, echo_until_end);
	count_signals(SIGPIPE);
	shared_socket = open_pair().client;
	expect_on_ring(peer.fd);
	stop_child(peer.pid);
	assert_ok(shutdown(peer.fd, SHUT_WR));
	assert_int_equal(finish_task(start_task(clone_and_then_write, peer.fd)), 1);
	kill_child(peer.pid);
}

static int copy_descriptor(void *argument)
{
	int *fd = argument;
	*fd = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
	_exit(*fd < 0);
}

static void an_unseen_vfork_childs_copy_is_not_the_parents(void)
{
	struct pair pair = open_close_on_exec_pair();
	int copy = pair.client;
	void *libcs_own_clone = dlsym(dlopen(LIBC_SO, RTLD_NOW), "clone");
	expect_success(assert_ok(clone_sharing_memory(libcs_own_clone, copy_descriptor, &copy)));
	assert_int_equal(open("/dev/null", O_WRONLY), copy);
	assert_int_equal(write(copy, "for the file", 12), 12);
	send_text(pair.client, "for the peer");
	expect_text(pair.server, "for the peer");
}

static void a_program_that_inherits_nothing_changes_nothing(int how)
{
	struct pair pair = open_close_on_exec_pair();
	char *const nothing[] = { "sh", "-c", ":", NULL };
	pid_t pid;
	if (how == POSIX_SPAWN)
		assert_int_equal(posix_spawn(&pid, SHELL, NULL, NULL, nothing, environ), 0);
	else if ((pid = fork_child()) == 0)
		_exit(execv(SHELL, nothing));
	expect_success(pid);
	warm_up(pair);
	send_by_ring(pair.client, "x");
	expect_text(pair.server, "x");
}

static void greet_and_detach(int fd)
{
	char bytes[8];
	greet_and_await_reply(fd);
	await_others_asleep();
	assert_ok(daemon(1, 1));
	alarm((unsigned)case_limit_ms() / 1000); /* nothing else would end it if the case failed */
	open_gate(ready);
	assert_int_equal(recv(fd, bytes, sizeof bytes, MSG_WAITALL), sizeof bytes);
	assert_int_equal(send(fd, bytes, sizeof bytes, 0), sizeof bytes);
}

static void a_daemon_keeps_its_socket(void)
{
	int status;
	ready = new_gate();
	assert_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
	struct peer peer = start_warm_peer(NULL, greet_and_detach);
	expect_successor(peer);
	expect_success(peer.pid);
	assert_ok(wait(&status));
	assert_int_equal(status, 0);
}

struct parcel {
	struct mmsghdr message;
	struct iovec piece;
	char byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct cmsghdr *wrap(struct parcel *parcel)
{
	struct msghdr *header = &parcel->message.msg_hdr;
	*parcel = (struct parcel){ .piece = { &parcel->byte, 1 } };
	*header = (struct msghdr){ NULL, 0, &parcel->piece, 1, parcel->control, sizeof parcel->control, 0 };
	return CMSG_FIRSTHDR(header);
}

static void pass_descriptor(int how, int channel, int fd)
{
	struct parcel parcel;
	struct cmsghdr *rights = wrap(&parcel);
	*rights =
		(struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &fd, sizeof fd);
	assert_ok(how == SENDMSG ? sendmsg(channel, &parcel.message.msg_hdr, 0)
	                         : sendmmsg(channel, &parcel.message, 1, 0));
}

static int take_descriptor(int channel)
{
	struct parcel parcel;
	struct cmsghdr *rights = wrap(&parcel);
	int fd;
	assert_int_equal(recvmsg(channel, &parcel.message.msg_hdr, 0), 1);
	memcpy(&fd, CMSG_DATA(rights), sizeof fd);
	return fd;
}

static void a_passed_socket_keeps_its_unread_bytes(int how)
{
	int channel[2];
	assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
	pid_t child = fork_child();
	if (child == 0) {
		echo(take_descriptor(channel[1]));
		exit_child();
	}
	struct pair pair = open_pair();
	send_by_ring(pair.server, "before ");
	send_by_ring(pair.client, "read unread");
	expect_text(pair.server, "read ");
	pass_descriptor(how, channel[0], pair.server);
	assert_ok(close(pair.server));
	expect_text(pair.client, "before unread");
	ping(pair.client, 100);
	finish_peer((struct peer){ child, pair.client });
}

static void a_socket_passed_and_kept_is_one_stream(void)
{
	int channel[2];
	assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
	struct pair pair = open_pair();
	pass_descriptor(SENDMSG, channel[0], pair.server);
	struct pair passed = { pair.client, take_descriptor(channel[1]) };
	for (int round = 0; round < 200; round++)
		expect_working(round % 20 == 19 ? passed : pair);
}

/* As a server does that forks for each client. */
static void a_child_upgrades_a_socket_that_its_parent_never_used(void)
{
	struct pair pair = open_cold_pair();
	pid_t child = fork_child();
	if (child == 0) {
		assert_ok(close(pair.client));
		follow_warm_up(pair.server);
		echo(pair.server);
		exit_child();
	}
	assert_ok(close(pair.server));
	lead_warm_up(pair.client);
	ping(pair.client, 10);
	expect_on_ring(pair.client);
	finish_peer((struct peer){ child, pair.client });
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_socket_carries_on_across_exec, EXECVE),
		CASE_WITH(a_socket_carries_on_across_exec, EXECV),
		CASE_WITH(a_socket_carries_on_across_exec, EXECVP),
		CASE_WITH(a_socket_carries_on_across_exec, EXECVPE),
		CASE_WITH(a_socket_carries_on_across_exec, EXECL),
		CASE_WITH(a_socket_carries_on_across_exec, EXECLE),
		CASE_WITH(a_socket_carries_on_across_exec, EXECLP),
		CASE_WITH(a_socket_carries_on_across_exec, FEXECVE),
		CASE_WITH(a_socket_carries_on_across_exec, EXECVEAT),
		CASE_WITH(a_socket_carries_on_across_exec, SYSCALL_EXECVE),
		CASE(a_socket_that_exec_closes_delivers_first),
		CASE(a_failed_exec_loses_nothing),
		CASE_WITH(a_started_program_shares_the_stream, FORK),
		CASE_WITH(a_started_program_shares_the_stream, VFORK),
		CASE_WITH(a_started_program_shares_the_stream, POSIX_SPAWN),
		CASE_WITH(a_started_program_shares_the_stream, POSIX_SPAWNP),
		CASE_WITH(a_started_program_shares_the_stream, SPAWN_ACTION),
		CASE_WITH(a_started_program_shares_the_stream, SYSTEM),
		CASE_WITH(a_started_program_shares_the_stream, POPEN),
		CASE_WITH(a_program_that_inherits_nothing_changes_nothing, FORK),
		CASE_WITH(a_program_that_inherits_nothing_changes_nothing, POSIX_SPAWN),
		CASE_WITH(a_vfork_child_leaves_young_sockets_free_to_move, VFORK),
		CASE_WITH(a_vfork_child_leaves_young_sockets_free_to_move, CLONE),
		CASE(a_vfork_child_leaves_its_id_nowhere),
		CASE(an_unseen_vfork_childs_copy_is_not_the_parents),
		CASE(a_daemon_keeps_its_socket),
		CASE_WITH(a_passed_socket_keeps_its_unread_bytes, SENDMSG),
		CASE_WITH(a_passed_socket_keeps_its_unread_bytes, SENDMMSG),
		CASE(a_socket_passed_and_kept_is_one_stream),
		CASE(a_child_upgrades_a_socket_that_its_parent_never_used),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
