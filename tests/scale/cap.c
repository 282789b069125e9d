/* Tests the SHUNT_MEMORY cap on the faces that choose a path as they connect. */
#include "endpoint/harness/suite.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* CAP is just enough for FITTING rsockets. */
#define CAP "2128K"
enum { FITTING = 4, BEYOND = 3 };
enum capped { DIALER, LISTENER };

static void set_cap(const char *cap)
{
	setenv("SHUNT_PATH", "shm,tcp", 1);
	setenv("SHUNT_MEMORY", cap, 1);
}

static void expect_capped(const char *path, const char *reason)
{
	assert_string_equal(path, "tcp");
	assert_non_null(strstr(reason, "SHUNT_MEMORY"));
}

static int dial(struct address address)
{
	int fd = new_socket();
	assert_ok(try_connect(fd, address));
	return fd;
}

static void expect_socket_capped(int fd)
{
	char path[SHUNT_SO_TEXT_MAX];
	memcpy(path, shunt_text(fd, SHUNT_SO_PATH), sizeof path);
	expect_capped(path, shunt_text(fd, SHUNT_SO_REASON));
}

static long echo_and_close(int fd)
{
	echo(fd);
	return net.close(fd);
}

/* Starts an echo server, which accepts nothing until the gate `accepting` is opened. */
static struct address start_server(const char *cap, struct gate accepting)
{
	struct address *address = shared_memory(sizeof *address);
	struct gate listening = new_gate();
	if (fork_child() == 0) {
		set_cap(cap);
		int listener = new_listener();
		*address = local_address(listener);
		open_gate(listening);
		pass_gate(accepting);
		for (;;)
			start_task(echo_and_close, (int)assert_ok(accept_one(listener)));
	}
	pass_gate(listening);
	return *address;
}

static bool dials_shm(struct address address)
{
	int fd = dial(address);
	bool is_shm = strcmp(shunt_text(fd, SHUNT_SO_PATH), "shm") == 0;
	ping(fd, 1);
	assert_ok(net.close(fd));
	return is_shm;
}

static void rsockets_past_the_cap_use_tcp_until_there_is_room(int capped)
{
	struct gate accepting = new_gate();
	struct address address = start_server(capped == LISTENER ? CAP : "", accepting);
	int fds[FITTING + BEYOND];
	set_cap(capped == DIALER ? CAP : "");
	for (int i = 0; i < FITTING + BEYOND; i++) {
		fds[i] = dial(address);
		(i < FITTING ? expect_on_path : expect_socket_capped)(fds[i]);
	}
	assert_non_null(strstr(shunt_text(fds[FITTING], SHUNT_SO_REASON),
	                       capped == DIALER ? "this end reached its cap" : "the peer reached its cap"));
	open_gate(accepting);
	for (int i = 0; i < FITTING + BEYOND; i++)
		ping(fds[i], 1);
	assert_false(dials_shm(address));
	assert_ok(net.close(fds[0]));
	for (int round = 0; round < 2 * FITTING; round++)
		eventually(dials_shm(address));
}

static void a_closed_listener_gives_back_the_room_of_those_that_waited(void)
{
	set_cap(CAP);
	for (int round = 0; round < 2 * FITTING; round++) {
		int listener = new_listener(), client = connect_to(local_address(listener));
		assert_ok(net.close(listener));
		assert_ok(net.close(client));
	}
}

static void a_connection_that_may_only_use_shm_is_refused(void)
{
	setenv("SHUNT_MEMORY", "0", 1);
	int client = new_socket();
	assert_fails(try_connect(client, local_address(new_listener())), ECONNREFUSED);
	assert_non_null(strstr(shunt_text(client, SHUNT_SO_REASON), "SHUNT_MEMORY"));
}

static struct ends join_on_any_path(shunt_endpoint *client, shunt_endpoint *server)
{
	struct ends ends = { .client = start_connect(client, shunt_uri(server), ORDERED), .server.endpoint = server };
	ends.server.connection = take_event(server, SHUNT_EVENT_REQUEST).connection;
	assert_gives(shunt_accept(ends.server.connection, NULL), 0);
	assert_int_equal(take_event(server, SHUNT_EVENT_CONNECTED).status, 0);
	assert_int_equal(take_event(client, SHUNT_EVENT_CONNECTED).status, 0);
	return ends;
}

static void endpoints_past_the_cap_use_tcp_until_there_is_room(void)
{
	set_cap(CAP);
	shunt_endpoint *client = open_endpoint(), *server = open_endpoint();
	struct ends first = join_endpoints(client, server, ORDERED), second = join_on_any_path(client, server);
	expect_capped(shunt_path(second.client.connection), shunt_reason(second.client.connection));
	expect_talking(second);
	shunt_disconnect(first.client.connection);
	take_event(server, SHUNT_EVENT_CLOSED);
	shunt_disconnect(first.server.connection);
	eventually(ring_mappings() == 0);
	await_others_asleep();
	expect_talking(join_endpoints(client, server, ORDERED));
}

static void datagrams_past_the_cap_use_udp_until_there_is_room(void)
{
	enum { DATAGRAMS = 100 };
	set_cap(CAP);
	struct pair streams[] = { open_pair(), open_pair() };
	struct pair pair = { new_datagram_socket(test_host()), new_datagram_socket(test_host()) };
	assert_ok(try_connect(pair.client, local_address(pair.server)));
	for (size_t i = 0; i < DATAGRAMS; i++) {
		send_datagram(pair.client, i, PING_SIZE);
		expect_datagram(pair.server, i, PING_SIZE);
	}
	assert_false(datagrams_on_path(pair.client));
	close_pair(streams[0]);
	close_pair(streams[1]);
	warm_up_datagrams(pair);
}

static void a_wrong_cap_is_refused(void)
{
	static const char *const wrong[] = { "-1", "1.5G", "12Q", "G", "99999999999T", "99999999999999999999" };
	for (size_t i = 0; i < COUNT_OF(wrong); i++) {
		pid_t pid = fork_child();
		if (pid == 0) {
			set_cap(wrong[i]);
			assert_fails(net.socket(AF_INET, SOCK_STREAM, 0), EINVAL);
			exit_child();
		}
		expect_success(pid);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(rsockets_past_the_cap_use_tcp_until_there_is_room, DIALER),
		CASE_WITH(rsockets_past_the_cap_use_tcp_until_there_is_room, LISTENER),
		CASE(a_closed_listener_gives_back_the_room_of_those_that_waited),
		CASE(a_connection_that_may_only_use_shm_is_refused),
		CASE(endpoints_past_the_cap_use_tcp_until_there_is_room),
		CASE(datagrams_past_the_cap_use_udp_until_there_is_room),
		CASE(a_wrong_cap_is_refused),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
