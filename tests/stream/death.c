/* A peer that is killed, or exits without closing. */
#include "support/suite.h"

#include <stdatomic.h>
#include <stdlib.h>

struct peer {
	pid_t pid;
	int fd; /* our end */
};

/* How much the peer's sends have accepted. */
static atomic_size_t *accepted;

/* The peer makes its own socket, so that no other process ever held it. */
static struct peer start_peer(void (*act)(int fd))
{
	int listener = new_listener();
	struct address address = local_address(listener);
	struct gate connected = new_gate();
	accepted = shared_memory(sizeof *accepted);
	pid_t pid = fork_child();
	if (pid == 0) {
		assert_ok(net.close(listener));
		int fd = connect_to(address);
		follow_warm_up(fd);
		open_gate(connected);
		if (act)
			act(fd);
		wait_to_be_killed();
	}
	struct peer peer = { pid, accept_from(listener) };
	lead_warm_up(peer.fd);
	pass_gate(connected);
	assert_ok(net.close(listener));
	return peer;
}

static void a_reader_notices(int kind)
{
	struct peer peer = start_peer(NULL);
	struct task *waiter = start_input_wait(kind, peer.fd);
	kill_child(peer.pid);
	assert_int_equal(finish_woken(waiter), 1);
	expect_end_or_reset(peer.fd);
}

static void polling_without_sleeping_notices(int kind)
{
	struct peer peer = start_peer(NULL);
	assert_int_equal(wait_for_any(kind, &peer.fd, 1, POLLIN, 0), 0);
	kill_child(peer.pid);
	eventually(wait_for_any(kind, &peer.fd, 1, POLLIN, 0) == 1);
	expect_end_or_reset(peer.fd);
}

static long send_until_refused(int fd)
{
	while (send_beyond_buffers(fd) > 0)
		continue;
	return -1;
}

static void a_blocked_sender_notices(void)
{
	struct peer peer = start_peer(NULL);
	struct task *sender = start_blocked(send_until_refused, peer.fd);
	kill_child(peer.pid);
	finish_woken(sender);
	assert_true(errno == ECONNRESET || (on_kernel() && errno == EPIPE));
}

static void a_wait_for_room_notices(int kind)
{
	struct peer peer = start_peer(NULL);
	fill(peer.fd);
	struct task *waiter = start_room_wait(kind, peer.fd);
	kill_child(peer.pid);
	assert_int_equal(finish_woken(waiter), 1);
	expect_sends_refused(peer.fd);
}

static void a_sender_that_never_waits_notices(void)
{
	struct peer peer = start_peer(NULL);
	kill_child(peer.pid);
	expect_sends_refused(peer.fd);
}

static void send_for_ever(int fd)
{
	struct random random = random_start(1);
	for (;;)
		*accepted += (size_t)assert_ok(net.send(fd, pattern_at(*accepted), random_size(&random, MIB), 0));
}

static void a_killed_sender_never_gives_a_false_clean_end(void)
{
	struct random random = random_start(2);
	for (int round = 0; round < scaled(20, 300); round++) {
		struct peer peer = start_peer(send_for_ever);
		/* A reader that races the sender, or one that leaves the buffers full; with or without a byte unread.
		 */
		struct task *reader = round % 2 ? start_task(count_until_clean_end, peer.fd) : NULL;
		if (round % 4 >= 2)
			send_text(peer.fd, "x");
		sleep_ms((int)random_below(&random, 10));
		kill_child(peer.pid);
		long received = reader ? finish_task(reader) : count_until_clean_end(peer.fd);
		if (received < 0)
			assert_fails(received, ECONNRESET);
		else
			assert_true((size_t)received >= *accepted);
		assert_ok(net.close(peer.fd));
	}
}

static void fill_and_exit(int fd)
{
	*accepted = fill(fd);
	exit(EXIT_SUCCESS);
}

static void data_sent_before_exit_arrives(void)
{
	struct peer peer = start_peer(fill_and_exit);
	expect_success(peer.pid);
	assert_int_equal(count_until_clean_end(peer.fd), *accepted);
}

static void a_death_ends_only_its_own_connection(void)
{
	struct peer peer = start_peer(NULL);
	struct pair other = open_pair();
	int set = set_watching(peer.fd, EPOLLIN);
	assert_ok(control_set(set, EPOLL_CTL_ADD, other.server, EPOLLIN));
	kill_child(peer.pid);
	assert_true(await_report(set, peer.fd) & EPOLLIN);
	expect_working(other);
}

static void a_killed_server_frees_its_clients_and_its_port(void)
{
	struct address *address = shared_memory(sizeof *address);
	struct gate listening = new_gate();
	pid_t server = fork_child();
	if (server == 0) {
		int listener = new_socket();
		set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
		*address = local_address(start_listening(listener));
		open_gate(listening);
		wait_to_be_killed();
	}
	pass_gate(listening);
	int unaccepted = connect_to(*address), successor = new_socket();
	kill_child(server);
	set_option(successor, SOL_SOCKET, SO_REUSEADDR, 1);
	assert_ok(net.bind(successor, &address->any, address->length));
	assert_ok(net.listen(successor, 1));
	expect_end_or_reset(unaccepted);
	expect_working(join(new_socket(), successor));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_IN_EVERY_WAIT(a_reader_notices),
		CASES_IN_MULTIPLEXERS(polling_without_sleeping_notices),
		CASE(a_blocked_sender_notices),
		CASES_IN_MULTIPLEXERS(a_wait_for_room_notices),
		CASE(a_sender_that_never_waits_notices),
		CASE(a_killed_sender_never_gives_a_false_clean_end),
		CASE(data_sent_before_exit_arrives),
		CASE(a_death_ends_only_its_own_connection),
		CASE(a_killed_server_frees_its_clients_and_its_port),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
