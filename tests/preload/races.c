/* Narrow moments in leaving shared memory, held open so that a call can be made within them. */
#include "preload/harness/suite.h"

#include <linux/filter.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/ptrace.h>

#include "preload/harness/replay.h"
#include "support/raw.h"

enum { CALLS_TO_MOVE = 200 };
enum { URGENT_SEND, EXCLUSIVE_WAIT, SIGNAL_DRIVEN };

static struct gate sent;

static void read_reply(int fd)
{
	assert_ok(shutdown(fd, SHUT_WR)); /* so that a FIN follows the replay */
	assert_int_equal(count_until_clean_end(fd), replay_notes->reply_size);
}

static void read_end(int fd)
{
	expect_end(fd);
	assert_int_equal(get_option(fd, SOL_SOCKET, SO_ERROR), 0);
	assert_int_equal(events_now(fd, 0), 0);
}

/* A socket that is shut both ways answers bytes with a reset, and these were sent before it was. */
static void a_late_replay_does_not_reset_a_socket_that_is_shut_down(int is_read_first)
{
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, read_end);
	if (is_read_first)
		expect_text(peer.fd, "request");
	assert_ok(shutdown(peer.fd, SHUT_RDWR));
	finish_replay(peer);
	if (!is_read_first)
		expect_text(peer.fd, "request");
	expect_success(peer.pid);
	expect_end(peer.fd);
}

static void stdio_gets_the_bytes_whose_replay_a_shutdown_has_refused(void)
{
	char text[16] = { 0 };
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, read_end);
	expect_text(peer.fd, "req");
	assert_ok(shutdown(peer.fd, SHUT_RDWR));
	FILE *stream = fdopen(peer.fd, "r");
	assert_non_null(stream);
	assert_int_equal(fread(text, 1, sizeof text - 1, stream), strlen("uest"));
	assert_string_equal(text, "uest");
	assert_false(ferror(stream));
}

static void a_late_replay_does_not_discard_the_reply(int shuts_down)
{
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, read_reply);
	expect_text(peer.fd, "request");
	replay_notes->reply_size = fill(peer.fd);
	assert_ok(shuts_down ? shutdown(peer.fd, SHUT_RDWR) : close(peer.fd));
	finish_replay(peer);
	expect_success(peer.pid);
}

/* In the peer's socket. */
static int bytes_unsent(pid_t pid)
{
	int unsent = 0, fd = (int)raw_call(SYS_pidfd_getfd, raw_call(SYS_pidfd_open, pid), replay_notes->peers_fd);
	if (fd < 0)
		skip_for_lack_of("pidfd_getfd");
	assert_ok(raw_call(SYS_ioctl, fd, SIOCOUTQNSD, (long)&unsent));
	return unsent;
}

/* Each takes the connection off shared memory for good, but brings no reader that could mistake copies for new bytes.
 */
static void a_call_that_adds_no_reader_does_not_wait_for_the_replay(int kind)
{
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, wait_for_ever);
	expect_text(peer.fd, "req");
	if (kind == URGENT_SEND)
		assert_int_equal(send(peer.fd, "!", 1, MSG_OOB | MSG_DONTWAIT), 1);
	else if (kind == EXCLUSIVE_WAIT)
		set_watching(peer.fd, EPOLLIN | EPOLLEXCLUSIVE);
	else
		assert_ok(fcntl(peer.fd, F_SETFL, O_ASYNC));
	if (kind != URGENT_SEND) /* for the kernel's events now govern the reads */
		finish_replay(peer);
	expect_text(peer.fd, "uest");
	if (kind == URGENT_SEND)
		finish_replay(peer);
	expect_nothing_to_read(peer.fd);
	kill_child(peer.pid);
	expect_end_or_reset(peer.fd);
}

/* A thread is likeliest to be stopped or preempted as a system call returns, so that call must hold nothing back. */
static void a_short_replay_holds_nothing_back(void)
{
	struct peer peer = start_peer_in_mid_replay(AFTER_SENDING, wait_for_ever);
	assert_int_equal(bytes_unsent(peer.pid), 0);
	expect_text(peer.fd, "request");
}

static struct gate in_handler, may_return;

static void wait_in_handler(int number)
{
	(void)number;
	open_gate(in_handler);
	pass_gate(may_return);
}

static void read_much_and_answer(int fd)
{
	open_gate(sent);
	for (int call = 0; call < CALLS_TO_MOVE; call++) {
		expect_text(fd, "b");
		open_gate(sent);
	}
	send_text(fd, "!");
	open_gate(sent);
	wait_to_be_killed();
}

/* The handler keeps the reader from seeing the copies, as a busy processor might. It then sleeps on in the kernel. */
static void a_reader_that_sleeps_from_one_session_into_the_next_is_woken(void)
{
	skip_under_thread_sanitizer("it holds a handler back until the call returns");
	sent = new_gate();
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, read_much_and_answer);
	in_handler = new_gate();
	may_return = new_gate();
	expect_text(peer.fd, "request");
	handle_signal(SIGUSR1, wait_in_handler, SA_RESTART);
	struct task *reader = start_blocked(receive_byte, peer.fd);
	assert_int_equal(pthread_kill(reader->thread, SIGUSR1), 0);
	pass_gate(in_handler);
	finish_replay(peer);
	pass_gate(sent);
	expect_nothing_to_read(peer.fd);
	open_gate(may_return);
	for (int call = 0; call < CALLS_TO_MOVE; call++) {
		send_text(peer.fd, "b");
		pass_gate(sent);
	}
	pass_gate(sent);
	stop_child(peer.pid);
	assert_int_equal(finish_woken(reader), 1);
}

static void send_and_wait(int fd)
{
	send_by_ring(fd, "unread");
	open_gate(sent);
	wait_to_be_killed();
}

static long await_hang_up(int fd)
{
	return poll(&(struct pollfd){ .fd = fd }, 1, -1);
}

static void a_poll_on_a_closed_descriptor_takes_nothing_from_its_duplicate(void)
{
	sent = new_gate();
	struct peer peer = start_warm_peer(NULL, send_and_wait);
	pass_gate(sent);
	stop_child(peer.pid);
	int duplicate = assert_ok(dup(peer.fd));
	assert_ok(shutdown(peer.fd, SHUT_WR));
	struct task *poller = start_blocked(await_hang_up, duplicate);
	assert_ok(close(duplicate));
	kill_child(peer.pid);
	assert_int_equal(finish_woken(poller), 1);
	expect_text(peer.fd, "unread");
	expect_end(peer.fd);
}

/* The filter goes round the library, so that the ring stays open. */
static void send_and_ignore_packets(int fd)
{
	const struct sock_fprog drop_all = { 1, &(struct sock_filter){ .code = BPF_RET | BPF_K } };
	send_by_ring(fd, "last");
	assert_ok(raw_call(SYS_setsockopt, fd, SOL_SOCKET, SO_ATTACH_FILTER, (long)&drop_all, sizeof drop_all));
	open_gate(sent);
	wait_to_be_killed();
}

/* The peer's zero linger is still in force when our socket dies, as it would be had the peer been killed. */
static void a_keepalive_that_fails_is_not_taken_for_the_peers_death(void)
{
	char byte;
	sent = new_gate();
	struct peer peer = start_warm_peer(NULL, send_and_ignore_packets);
	pass_gate(sent);
	stop_child(peer.pid);
	expect_text(peer.fd, "last");
	set_option(peer.fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
	set_option(peer.fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	set_option(peer.fd, IPPROTO_TCP, TCP_KEEPCNT, 1);
	set_option(peer.fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	assert_int_equal(poll(&(struct pollfd){ .fd = peer.fd }, 1, -1), 1);
	assert_fails(recv(peer.fd, &byte, 1, 0), ETIMEDOUT);
	kill_child(peer.pid);
}

/* Until the ring has been read, the error stays in the socket, and cannot be told from a reset that must be hidden. */
static void a_poll_for_a_hang_up_ends_once_a_keepalive_is_found_to_have_failed(void)
{
	sent = new_gate();
	struct peer peer = start_warm_peer(NULL, send_and_ignore_packets);
	pass_gate(sent);
	stop_child(peer.pid);
	set_option(peer.fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
	set_option(peer.fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	set_option(peer.fd, IPPROTO_TCP, TCP_KEEPCNT, 1);
	set_option(peer.fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	await_events(peer.fd, POLLRDHUP);
	struct task *poller = start_task(await_hang_up, peer.fd);
	task_blocks(poller);
	expect_text(peer.fd, "last");
	assert_int_equal(finish_woken(poller), 1);
	kill_child(peer.pid);
}

static void send_more(int fd)
{
	send_text(fd, "more");
	wait_to_be_killed();
}

static int edge_set;

static long read_at_next_edge(int fd)
{
	char bytes[16];
	await_report(edge_set, fd);
	return recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
}

static void copies_of_bytes_already_read_give_no_edge(void)
{
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, send_more);
	expect_text(peer.fd, "request");
	uint64_t tcp_bytes_before = tcp_bytes_received(peer.fd);
	edge_set = set_watching(peer.fd, EPOLLIN | EPOLLET);
	struct task *reader = start_blocked(read_at_next_edge, peer.fd);
	assert_ok(ptrace(PTRACE_DETACH, peer.pid, NULL, NULL));
	eventually(tcp_bytes_received(peer.fd) > tcp_bytes_before || !on_preload());
	sleep_ms(MOMENT_MS);
	let_replayer_go_on();
	assert_int_equal(finish_woken(reader), strlen("more"));
}

static long receive_batch_of_two(int fd)
{
	char byte;
	const struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 }, .msg_iovlen = 1 };
	return recvmmsg(fd, (struct mmsghdr[]){ { .msg_hdr = message }, { .msg_hdr = message } }, 2, 0, NULL);
}

/* The library has taken the reset from the kernel, whose own answer to the read is then end-of-file. */
static void a_recvmsg_that_fails_leaves_its_message_alone(void)
{
	char byte, control[64];
	struct pair pair = open_cold_pair();
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 }, .msg_iovlen = 1 };
	send_text(pair.client, "x");
	struct task *batch = start_blocked(receive_batch_of_two, pair.server);
	assert_ok(setsockopt(pair.client, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger)));
	assert_ok(close(pair.client));
	assert_int_equal(finish_woken(batch), 1);
	message.msg_control = control;
	message.msg_controllen = sizeof control;
	message.msg_flags = -1;
	assert_fails(recvmsg(pair.server, &message, 0), ECONNRESET);
	assert_int_equal(message.msg_controllen, sizeof control);
	assert_int_equal(message.msg_flags, -1);
}

/* A one-shot member of an epoll set keeps its socket from reading the ring until it is armed again. */
static void read_a_little_beside_a_one_shot_wait(int fd)
{
	set_watching(fd, EPOLLIN | EPOLLONESHOT);
	ping(fd, 100);
	open_gate(sent);
	expect_text(fd, "read");
	open_gate(sent);
	wait_to_be_killed();
}

static void a_peer_that_never_read_the_ring_still_resets_for_unread_bytes(void)
{
	char bytes[PING_SIZE];
	sent = new_gate();
	struct peer peer = start_peer(NULL, read_a_little_beside_a_one_shot_wait);
	for (int round = 0; round < 100; round++) {
		assert_int_equal(recv(peer.fd, bytes, sizeof bytes, MSG_WAITALL), sizeof bytes);
		assert_int_equal(send(peer.fd, bytes, sizeof bytes, 0), sizeof bytes);
	}
	pass_gate(sent);
	send_text(peer.fd, "read, and unread");
	pass_gate(sent);
	kill_child(peer.pid);
	assert_fails(recv(peer.fd, bytes, sizeof bytes, 0), ECONNRESET);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_late_replay_does_not_reset_a_socket_that_is_shut_down, false),
		CASE_WITH(a_late_replay_does_not_reset_a_socket_that_is_shut_down, true),
		CASE(stdio_gets_the_bytes_whose_replay_a_shutdown_has_refused),
		CASE_WITH(a_late_replay_does_not_discard_the_reply, false),
		CASE_WITH(a_late_replay_does_not_discard_the_reply, true),
		CASE_WITH(a_call_that_adds_no_reader_does_not_wait_for_the_replay, URGENT_SEND),
		CASE_WITH(a_call_that_adds_no_reader_does_not_wait_for_the_replay, EXCLUSIVE_WAIT),
		CASE_WITH(a_call_that_adds_no_reader_does_not_wait_for_the_replay, SIGNAL_DRIVEN),
		CASE(a_short_replay_holds_nothing_back),
		CASE(a_reader_that_sleeps_from_one_session_into_the_next_is_woken),
		CASE(a_poll_on_a_closed_descriptor_takes_nothing_from_its_duplicate),
		CASE(a_keepalive_that_fails_is_not_taken_for_the_peers_death),
		CASE(copies_of_bytes_already_read_give_no_edge),
		CASE(a_recvmsg_that_fails_leaves_its_message_alone),
		CASE(a_peer_that_never_read_the_ring_still_resets_for_unread_bytes),
		CASE(a_poll_for_a_hang_up_ends_once_a_keepalive_is_found_to_have_failed),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
