/* After a peer's death, even the unusual calls get TCP's answers: an end if it had read everything, else a reset. */
#include "preload/harness/suite.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

enum { SIZE = 10 };
enum { RING_IS_READ, RING_IS_UNREAD };
enum { READS_ALL, READS_A_PART, ONLY_POLLS };

static struct gate cue, ready;
static int habit;

/* Returns a connection whose peer has been killed, and had read everything. */
static int outlive_peer(int ring)
{
	struct peer sender = start_sender(new_listener(), SIZE);
	send_and_die(sender);
	if (ring == RING_IS_READ)
		expect_pattern(sender.fd, 0, SIZE);
	return sender.fd;
}

static void expect_error_waiting(int fd, bool is_waiting)
{
	assert_int_equal(events_now(fd, 0), POLLHUP | (is_waiting ? POLLERR : 0));
}

static void an_empty_send_fails_only_after_the_last_write(int ring)
{
	int fd = outlive_peer(ring);
	count_signals(SIGPIPE);
	assert_int_equal(send(fd, "", 0, 0), 0);
	send_text(fd, "last");
	await_events(fd, 0);
	assert_int_equal(pwritev2(fd, &(struct iovec){ "", 0 }, 1, -1, 0), 0);
	expect_error_waiting(fd, true);
	assert_fails(send(fd, "", 0, 0), EPIPE);
	assert_int_equal(signals_counted, 1);
	expect_error_waiting(fd, false);
}

static long splice_a_byte_to(int fd)
{
	int ends[2];
	assert_ok(pipe(ends));
	assert_int_equal(write(ends[1], "x", 1), 1);
	return splice(ends[0], NULL, fd, NULL, 1, 0);
}

static void a_splice_may_be_the_last_write(int ring)
{
	int fd = outlive_peer(ring);
	assert_int_equal(splice_a_byte_to(fd), 1);
	await_events(fd, 0);
	assert_fails(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
}

static void sendfile_at_the_end_of_its_file_is_no_write(void)
{
	int fd = outlive_peer(RING_IS_READ);
	assert_int_equal(sendfile(fd, assert_ok(memfd_create("empty", 0)), NULL, 1), 0);
	send_text(fd, "last");
	await_events(fd, 0);
	assert_int_equal(sendfile(fd, assert_ok(memfd_create("empty", 0)), NULL, 1), 0);
	expect_error_waiting(fd, true);
}

static void a_batch_of_urgent_reads_sees_no_reset(void)
{
	char byte;
	struct mmsghdr batch = { .msg_hdr = { .msg_iov = &(struct iovec){ &byte, 1 }, .msg_iovlen = 1 } };
	assert_fails(recvmmsg(outlive_peer(RING_IS_UNREAD), &batch, 1, MSG_OOB, NULL), EINVAL);
}

static void stdio_takes_the_error_of_the_last_write(int ring)
{
	int fd = outlive_peer(ring);
	count_signals(SIGPIPE);
	send_text(fd, "last");
	await_events(fd, 0);
	assert_fails(dprintf(fd, "x"), EPIPE);
	expect_error_waiting(fd, false);
}

static long wait_for_hang_up(int fd)
{
	struct pollfd entry = { .fd = fd };
	return poll(&entry, 1, -1) == 1 ? entry.revents & POLLHUP : -1;
}

static void the_last_write_wakes_a_poll_for_no_events(void)
{
	int fd = outlive_peer(RING_IS_READ);
	struct task *waiter = start_blocked(wait_for_hang_up, fd);
	send_text(fd, "last");
	assert_int_equal(finish_woken(waiter), POLLHUP);
}

static long wait_on_set(int set)
{
	struct epoll_event event;
	return epoll_wait(set, &event, 1, -1) == 1 ? (long)(event.events & EPOLLHUP) : -1;
}

static void a_childs_last_write_wakes_its_parents_set(void)
{
	int fd = outlive_peer(RING_IS_READ);
	cue = new_gate();
	pid_t child = fork_child();
	if (child == 0) {
		pass_gate(cue);
		send_text(fd, "last");
		exit_child();
	}
	struct task *waiter = start_blocked(wait_on_set, set_watching(fd, 0));
	open_gate(cue);
	assert_int_equal(finish_woken(waiter), EPOLLHUP);
	expect_success(child);
}

/* It only reads, so its own ring never opens, and its death sends a FIN. */
static void read_until_cue(int fd)
{
	char byte;
	open_gate(ready);
	while (assert_ok(recv(fd, &byte, 1, 0)) == 1 && byte != '.')
		open_gate(ready);
	open_gate(ready);
	wait_to_be_killed();
}

/* Sends to a peer that does not write, until the bytes go by the ring. */
static struct peer start_silent_reader(void)
{
	ready = new_gate();
	struct peer peer = start_peer(NULL, read_until_cue);
	pass_gate(ready);
	for (int round = 0; round < 100; round++) {
		send_text(peer.fd, "x");
		pass_gate(ready);
	}
	send_text(peer.fd, ".");
	pass_gate(ready);
	return peer;
}

static void kill_with_bytes_unread(struct peer peer)
{
	uint64_t by_tcp = tcp_bytes_sent(peer.fd);
	send_text(peer.fd, "unread");
	if (on_preload() && tcp_bytes_sent(peer.fd) != by_tcp)
		mark_inconclusive();
	kill_child(peer.pid);
	assert_true(await_events(peer.fd, 0) & POLLERR);
}

static void an_empty_receive_gets_the_reset(void)
{
	char byte;
	struct peer peer = start_silent_reader();
	kill_with_bytes_unread(peer);
	assert_fails(recv(peer.fd, &byte, 0, 0), ECONNRESET);
}

static void a_splice_gets_the_reset(void)
{
	struct peer peer = start_silent_reader();
	kill_with_bytes_unread(peer);
	assert_fails(splice_a_byte_to(peer.fd), ECONNRESET);
}

static long wait_in_kernel(int fd)
{
	char bytes[SIZE];
	if (habit == ONLY_POLLS)
		return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1);
	return recv(fd, bytes, habit == READS_ALL ? SIZE : 1, 0);
}

/* A thread that waits in the kernel from the start keeps this end from consenting, so its input stays on TCP. */
static void write_beside_a_waiting_thread(int fd)
{
	struct task *waiter = start_blocked(wait_in_kernel, fd);
	for (int round = 0; round < 100; round++) {
		send_text(fd, "x");
		pass_gate(cue);
	}
	finish_task(waiter);
	open_gate(ready);
	wait_to_be_killed();
}

static void a_peer_that_never_consented_resets_only_for_unread_bytes(int how)
{
	habit = how;
	cue = new_gate();
	ready = new_gate();
	struct peer peer = start_peer(NULL, write_beside_a_waiting_thread);
	for (int round = 0; round < 100; round++) {
		expect_text(peer.fd, "x");
		open_gate(cue);
	}
	if (on_preload() && tcp_bytes_received(peer.fd) == 100)
		mark_inconclusive();
	send_pattern(peer.fd, 0, SIZE);
	pass_gate(ready);
	kill_child(peer.pid);
	if (how == READS_ALL)
		expect_end(peer.fd);
	else
		assert_fails(receive_byte(peer.fd), ECONNRESET);
}

/* The first write races with the service thread, which frees the rings of a dead peer. */
static void only_one_write_succeeds_after_the_death(void)
{
	for (int round = 0; round < scaled(100, 3000); round++) {
		struct peer peer = start_warm_peer(NULL, echo_until_end);
		kill_child(peer.pid);
		send_text(peer.fd, "last");
		await_events(peer.fd, 0);
		assert_fails(send(peer.fd, "x", 1, MSG_NOSIGNAL), EPIPE);
		assert_ok(close(peer.fd));
	}
}

/* The peer dies within its first calls, perhaps before its service thread has run. */
static int calls_before_death;

static void echo_and_die(int fd)
{
	char byte;
	for (int call = 0; call < calls_before_death; call++) {
		assert_int_equal(recv(fd, &byte, 1, 0), 1);
		assert_int_equal(send(fd, &byte, 1, 0), 1);
	}
	assert_ok(raise(SIGKILL));
}

static void an_early_death_shows_at_once(void)
{
	char byte;
	for (int round = 0; round < scaled(100, 3000); round++) {
		calls_before_death = 1 + round % 4;
		struct peer peer = start_peer(NULL, echo_and_die);
		for (int call = 0; call < calls_before_death; call++) {
			send_text(peer.fd, "x");
			expect_text(peer.fd, "x");
		}
		assert_int_equal(reap_child(peer.pid, wait_limit_ms()), SIGKILL);
		assert_int_equal(recv(peer.fd, &byte, 1, MSG_DONTWAIT), 0);
		assert_ok(close(peer.fd));
	}
}

static atomic_bool *is_leaving;
static int delay;

static void read_amid_the_replay_and_die(int fd)
{
	char byte;
	open_gate(ready);
	while (!*is_leaving)
		;
	for (volatile int round = 0; round < delay; round++)
		;
	assert_int_equal(recv(fd, &byte, 1, 0), 1);
	assert_ok(raise(SIGKILL));
}

/* If the peer read the byte from the ring while its copy was on the way, that copy would draw a reset. A sender that is
 * held up in mid-replay counts as stopped, and may get one. */
static void a_peer_that_reads_amid_the_replay_and_dies_leaves_a_clean_end(void)
{
	is_leaving = shared_memory(sizeof *is_leaving);
	ready = new_gate();
	for (int round = 0; round < scaled(200, 5000); round++) {
		*is_leaving = false;
		delay = round % 100 * 600;
		struct peer peer = start_warm_peer(NULL, read_amid_the_replay_and_die);
		pass_gate(ready);
		int64_t began = now_ms();
		send_text(peer.fd, "x");
		*is_leaving = true;
		leave_ring(peer.fd);
		bool was_held_up = now_ms() - began > 3;
		assert_int_equal(reap_child(peer.pid, wait_limit_ms()), SIGKILL);
		(was_held_up ? expect_end_or_reset : expect_end)(peer.fd);
		assert_ok(close(peer.fd));
	}
}

static void shut_down_and_hand_over(int fd)
{
	pass_gate(cue);
	assert_ok(shutdown(fd, SHUT_RDWR));
	assert_int_equal(fgetc(fdopen(fd, "r")), 'x');
	open_gate(ready);
	wait_to_be_killed();
}

/* The peer can give stdio the unread byte only by a refill, which resets this end. */
static void a_peers_refill_is_no_reset(void)
{
	cue = new_gate();
	ready = new_gate();
	struct peer peer = start_warm_peer(NULL, shut_down_and_hand_over);
	send_by_ring(peer.fd, "x");
	open_gate(cue);
	pass_gate(ready);
	expect_end(peer.fd);
	assert_int_equal(get_option(peer.fd, SOL_SOCKET, SO_ERROR), 0);
	send_text(peer.fd, "last");
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(an_empty_send_fails_only_after_the_last_write, RING_IS_READ),
		CASE_WITH(an_empty_send_fails_only_after_the_last_write, RING_IS_UNREAD),
		CASE_WITH(a_splice_may_be_the_last_write, RING_IS_READ),
		CASE_WITH(a_splice_may_be_the_last_write, RING_IS_UNREAD),
		CASE_WITH(stdio_takes_the_error_of_the_last_write, RING_IS_READ),
		CASE_WITH(stdio_takes_the_error_of_the_last_write, RING_IS_UNREAD),
		CASE(sendfile_at_the_end_of_its_file_is_no_write),
		CASE(a_batch_of_urgent_reads_sees_no_reset),
		CASE(the_last_write_wakes_a_poll_for_no_events),
		CASE(a_childs_last_write_wakes_its_parents_set),
		CASE(an_empty_receive_gets_the_reset),
		CASE(a_splice_gets_the_reset),
		CASE_WITH(a_peer_that_never_consented_resets_only_for_unread_bytes, READS_ALL),
		CASE_WITH(a_peer_that_never_consented_resets_only_for_unread_bytes, READS_A_PART),
		CASE_WITH(a_peer_that_never_consented_resets_only_for_unread_bytes, ONLY_POLLS),
		CASE(only_one_write_succeeds_after_the_death),
		CASE(an_early_death_shows_at_once),
		CASE(a_peers_refill_is_no_reset),
		CASE(a_peer_that_reads_amid_the_replay_and_dies_leaves_a_clean_end),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
