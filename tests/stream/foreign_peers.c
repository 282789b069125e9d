/* A peer that is not shunt costs one connection, with a clear reason, and holds up no other. */
#include "support/suite.h"

#include <string.h>
#include <unistd.h>

enum { HELLO_MAX = 1024, GARBAGE_SIZE = 2048, LISTENER_WAITS_MS = 5000, CLIENT_WAITS_MS = 10000 };

struct hello {
	uint8_t bytes[HELLO_MAX];
	size_t length;
};

static void await_plain(int fd, int extra_ms)
{
	assert_int_equal(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, extra_ms + wait_limit_ms()), 1);
}

/* The listener may say why before it hangs up. */
static void expect_dropped(int fd)
{
	char bytes[HELLO_MAX];
	do
		await_plain(fd, LISTENER_WAITS_MS);
	while (read(fd, bytes, sizeof bytes) > 0);
	assert_ok(close(fd));
}

static void expect_still_serving(int listener)
{
	assert_int_equal(events_now(listener, POLLIN), 0);
	expect_working(join(new_socket(), listener));
}

/* A real client that has sent its hello to a plain server, and waits for the answer. */
static struct pair dial_plain_server(struct hello *hello)
{
	struct address address;
	int listener = plain_listener(&address), client = start_connecting(address);
	int server = assert_ok(accept(listener, NULL, NULL));
	await_plain(server, 0);
	hello->length = (size_t)assert_ok(read(server, hello->bytes, sizeof hello->bytes));
	assert_ok(close(listener));
	return (struct pair){ client, server };
}

static void expect_failure(int client, int error)
{
	assert_int_equal(finish_connecting(client), error);
	assert_string_not_equal(shunt_text(client, SHUNT_SO_REASON), "");
}

static void garbage_is_dropped(void)
{
	static const char request[] = "GET / HTTP/1.0\r\n\r\n";
	int listener = new_listener(), browser = plain_client(local_address(listener));
	assert_ok(write(browser, request, strlen(request)));
	expect_dropped(browser);
	for (int round = 0; round < scaled(50, 1000); round++) {
		int plain = plain_client(local_address(listener));
		assert_ok(write(plain, pattern_at((size_t)round), GARBAGE_SIZE));
		expect_dropped(plain);
	}
	expect_still_serving(listener);
}

static void a_hello_cut_anywhere_is_dropped(void)
{
	struct hello hello;
	dial_plain_server(&hello);
	int listener = new_listener();
	for (size_t length = 0; length < hello.length; length++) {
		int plain = plain_client(local_address(listener));
		assert_ok(write(plain, hello.bytes, length));
		assert_ok(shutdown(plain, SHUT_WR));
		expect_dropped(plain);
	}
	expect_still_serving(listener);
}

static void silent_clients_hold_up_nobody_and_are_dropped(void)
{
	int listener = new_listener(), silent[20];
	assert_ok(net.listen(listener, 2 * COUNT_OF(silent)));
	for (size_t i = 0; i < COUNT_OF(silent); i++)
		silent[i] = plain_client(local_address(listener));
	expect_still_serving(listener);
	/* Served while they were still there, not after waiting them out. */
	assert_int_equal(poll(&(struct pollfd){ .fd = silent[0], .events = POLLRDHUP }, 1, 0), 0);
	for (size_t i = 0; i < COUNT_OF(silent); i++)
		expect_dropped(silent[i]);
	expect_still_serving(listener);
}

static void a_server_that_speaks_garbage_is_a_protocol_error(void)
{
	static const char banner[] = "SSH-2.0-OpenSSH_9.2\r\n";
	struct hello hello;
	struct pair pair = dial_plain_server(&hello);
	assert_ok(write(pair.server, banner, strlen(banner)));
	expect_failure(pair.client, EPROTO);
}

static void an_echo_is_no_answer(void)
{
	struct hello hello;
	struct pair pair = dial_plain_server(&hello);
	assert_ok(write(pair.server, hello.bytes, hello.length));
	expect_failure(pair.client, EPROTO);
}

/* Every version's hello begins with six bytes of magic, then its number, low byte first. */
static void send_as_version_99(int fd, struct hello hello)
{
	enum { VERSION_OFFSET = 6 };
	hello.bytes[VERSION_OFFSET] = 99;
	assert_ok(write(fd, hello.bytes, hello.length));
}

static void a_server_of_another_version_is_named(void)
{
	struct hello hello;
	struct pair pair = dial_plain_server(&hello);
	send_as_version_99(pair.server, hello);
	expect_failure(pair.client, EPROTONOSUPPORT);
	assert_non_null(strstr(shunt_text(pair.client, SHUNT_SO_REASON), "version 99"));
}

static void a_client_of_another_version_is_dropped(void)
{
	struct hello hello;
	dial_plain_server(&hello);
	int listener = new_listener(), plain = plain_client(local_address(listener));
	send_as_version_99(plain, hello);
	expect_dropped(plain);
	expect_still_serving(listener);
}

static void a_server_that_hangs_up_fails_the_connect(void)
{
	struct hello hello;
	struct pair pair = dial_plain_server(&hello);
	assert_ok(close(pair.server));
	assert_int_not_equal(finish_connecting(pair.client), 0);
	assert_string_not_equal(shunt_text(pair.client, SHUNT_SO_REASON), "");
}

static void a_silent_server_times_out(void)
{
	struct address address;
	plain_listener(&address);
	int waiting = start_connecting(address), blocking = new_socket();
	assert_int_equal(events_now(waiting, POLLIN | POLLOUT), 0);
	assert_fails(try_connect(waiting, address), EALREADY);
	assert_fails(net.send(waiting, "x", 1, 0), EAGAIN);
	int64_t start = now_ms();
	assert_fails(try_connect(blocking, address), ETIMEDOUT);
	assert_in_range(now_ms() - start, CLIENT_WAITS_MS - MOMENT_MS, CLIENT_WAITS_MS + wait_limit_ms());
	expect_failure(waiting, ETIMEDOUT);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(garbage_is_dropped),
		CASE(a_hello_cut_anywhere_is_dropped),
		CASE(silent_clients_hold_up_nobody_and_are_dropped),
		CASE(a_server_that_speaks_garbage_is_a_protocol_error),
		CASE(an_echo_is_no_answer),
		CASE(a_server_of_another_version_is_named),
		CASE(a_client_of_another_version_is_dropped),
		CASE(a_server_that_hangs_up_fails_the_connect),
		CASE(a_silent_server_times_out),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
