/* Whatever goes round the preload gets plain TCP: its own bytes, and nothing more. */
#include "preload/harness/suite.h"

enum { ROUNDS = 600 };
enum { BY_READ, BY_POLL };

static int raw_client(struct address to)
{
	int fd = assert_ok(raw_call(SYS_socket, to.any.sa_family, SOCK_STREAM, 0));
	assert_ok(raw_call(SYS_connect, fd, (long)&to.any, to.length));
	return fd;
}

static void raw_write(int fd, const char *text)
{
	assert_int_equal(raw_call(SYS_write, fd, (long)text, (long)strlen(text)), strlen(text));
}

static void raw_expect(int fd, const char *text)
{
	char bytes[32] = "";
	assert_ok(raw_call(SYS_recvfrom, fd, (long)bytes, (long)strlen(text), MSG_WAITALL));
	assert_string_equal(bytes, text);
}

static void exchange(int preloaded, int plain)
{
	send_text(preloaded, "ask");
	raw_expect(plain, "ask");
	raw_write(plain, "reply");
	expect_text(preloaded, "reply");
}

static void expect_plain_tcp(int preloaded, int plain)
{
	int threads = running_threads();
	for (int round = 0; round < ROUNDS; round++)
		exchange(preloaded, plain);
	assert_int_equal(tcp_bytes_received(plain), ROUNDS * strlen("ask"));
	assert_int_equal(running_threads(), threads);
	assert_ok(close(preloaded));
	assert_int_equal(raw_call(SYS_read, plain, (long)&(char){ 0 }, 1), 0);
}

static void a_plain_client(void)
{
	int listener = new_listener(), client = raw_client(local_address(listener));
	expect_plain_tcp(accept_from(listener), client);
}

static void a_plain_server(void)
{
	int listener = new_listener(), client = connect_to(local_address(listener));
	expect_plain_tcp(client, assert_ok(raw_call(SYS_accept4, listener)));
}

static void a_socket_made_by_libc_and_used_raw(void)
{
	struct pair pair = open_cold_pair();
	expect_plain_tcp(pair.server, pair.client);
}

static void a_program_without_the_preload(void)
{
	int listener = new_listener(), client = raw_client(local_address(listener));
	pid_t pid = fork_child();
	if (pid == 0) {
		assert_ok(dup2(client, STDIN_FILENO));
		assert_ok(dup2(client, STDOUT_FILENO));
		_exit(execlp("cat", "cat", NULL));
	}
	assert_ok(close(client));
	struct peer peer = { pid, accept_from(listener) };
	ping(peer.fd, ROUNDS);
	assert_int_equal(tcp_bytes_received(peer.fd), ROUNDS * PING_SIZE);
	finish_peer(peer);
}

static void a_server_serves_both_kinds_at_once(void)
{
	int listener = new_listener(), plain = raw_client(local_address(listener)), served = accept_from(listener);
	struct pair fast = join(new_socket(), listener);
	int set = set_watching(served, EPOLLIN);
	assert_ok(control_set(set, EPOLL_CTL_ADD, fast.server, EPOLLIN));
	for (int round = 0; round < 100; round++) {
		raw_write(plain, "p");
		assert_int_equal(await_report(set, served), EPOLLIN);
		expect_text(served, "p");
		send_text(fast.client, "f");
		assert_int_equal(await_report(set, fast.server), EPOLLIN);
		expect_text(fast.server, "f");
	}
	expect_on_ring(fast.server);
}

/* Both far ends have the preload, but neither is the other's peer. */
static void a_relay_is_not_bypassed(void)
{
	int front = new_listener(), back = new_listener(), client = connect_to(local_address(front));
	int in = assert_ok(raw_call(SYS_accept4, front)), out = raw_client(local_address(back));
	int server = accept_from(back);
	for (int round = 0; round < ROUNDS; round++) {
		send_text(client, "ask");
		raw_expect(in, "ask");
		raw_write(out, "ASK");
		expect_text(server, "ASK");
		send_text(server, "reply");
		raw_expect(out, "reply");
		raw_write(in, "REPLY");
		expect_text(client, "REPLY");
	}
}

static void a_raw_reader_after_the_switch_gets_its_bytes(int how)
{
	struct pair pair = open_pair();
	struct pollfd entry = { .fd = pair.server, .events = POLLIN };
	send_by_ring(pair.client, "libc raw libc");
	expect_text(pair.server, "libc ");
	if (how == BY_POLL)
		assert_int_equal(raw_call(SYS_ppoll, (long)&entry, 1), 1);
	raw_expect(pair.server, "raw ");
	expect_text(pair.server, "libc");
	for (int round = 0; round < 20; round++)
		expect_working(pair);
}

static void raw_writes_before_the_switch_keep_their_place(void)
{
	struct pair pair = open_cold_pair();
	for (int round = 0; round < 100; round++) {
		raw_write(pair.client, "raw");
		expect_text(pair.server, "raw");
		expect_working(pair);
	}
}

static void a_raw_write_on_the_ring_arrives_or_resets(void)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "x");
	expect_text(pair.server, "x");
	struct task *reader = start_blocked(receive_byte, pair.server);
	raw_write(pair.client, "y");
	long result = finish_woken(reader);
	if (result != 1)
		assert_fails(result, ECONNRESET);
}

static void a_raw_write_on_the_ring_is_never_misplaced(void)
{
	struct pair pair = open_pair();
	char bytes[8] = "";
	size_t total = 0;
	ssize_t count;
	send_by_ring(pair.client, "a");
	raw_write(pair.client, "B");
	bool refused = send(pair.client, "c", 1, 0) < 0;
	assert_ok(close(pair.client));
	while ((count = read(pair.server, bytes + total, sizeof bytes - 1 - total)) > 0)
		total += (size_t)count;
	if (count == 0) {
		assert_string_equal(bytes, refused ? "aB" : "aBc");
		return;
	}
	assert_fails(count, ECONNRESET);
	if (strchr(bytes, 'B'))
		assert_memory_equal(bytes, "aBc", total);
}

static void other_kinds_of_socket_are_left_alone(void)
{
	int ends[2], threads = running_threads(), udp = assert_ok(socket(AF_INET, SOCK_DGRAM, 0));
	assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	assert_ok(try_connect(udp, bind_to(udp, "127.0.0.1")));
	for (int round = 0; round < ROUNDS; round++) {
		exchange(ends[0], ends[1]);
		exchange(udp, udp);
	}
	assert_int_equal(running_threads(), threads);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_plain_client),
		CASE(a_plain_server),
		CASE(a_socket_made_by_libc_and_used_raw),
		CASE(a_program_without_the_preload),
		CASE(a_server_serves_both_kinds_at_once),
		CASE(a_relay_is_not_bypassed),
		CASE_WITH(a_raw_reader_after_the_switch_gets_its_bytes, BY_READ),
		CASE_WITH(a_raw_reader_after_the_switch_gets_its_bytes, BY_POLL),
		CASE(raw_writes_before_the_switch_keep_their_place),
		CASE(a_raw_write_on_the_ring_arrives_or_resets),
		CASE(a_raw_write_on_the_ring_is_never_misplaced),
		CASE(other_kinds_of_socket_are_left_alone),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
