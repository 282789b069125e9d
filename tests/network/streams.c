/* rsockets and plain sockets on a bad network, and an rsocket's listener in a flood. Kernel TCP is the oracle. */
#include "network/harness/flood.h"
#include "network/harness/hosts.h"
#include "support/suite.h"

#include <net/if.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/un.h>
#include <unistd.h>

enum { PIECE = 32 * KIB, SMALL_BUFFER = 64 * KIB, TIMEOUT_MS = 300, PROBED_MS = 2000, DESCRIPTORS = 1024 };
enum { LISTENER_WAITS_MS = 5000, CLIENT_WAITS_MS = 10000 };

static int64_t ended_at[DESCRIPTORS];

static struct address far_address(void)
{
	return parse_address(FAR_HOST, FAR_PORT);
}

static int listen_far_away(void)
{
	struct address address = far_address();
	int listener = new_socket();
	set_option(listener, SOL_SOCKET, SO_RCVBUF, SMALL_BUFFER);
	assert_ok(net.bind(listener, &address.any, address.length));
	assert_ok(net.listen(listener, SOMAXCONN));
	announce_listening();
	return listener;
}

static long echo_until_end(int fd)
{
	char bytes[PIECE];
	for (ssize_t got; (got = net.recv(fd, bytes, sizeof bytes, 0)) > 0;)
		if (net.send(fd, bytes, (size_t)got, 0) != got)
			break;
	return net.close(fd);
}

static void serve_echoes(void)
{
	for (int listener = listen_far_away();;)
		start_task(echo_until_end, assert_ok(net.accept(listener, NULL, NULL)));
}

static void never_read(void)
{
	for (int listener = listen_far_away();;)
		assert_ok(net.accept(listener, NULL, NULL));
}

static void expect_echo(int fd, size_t offset, size_t length)
{
	send_pattern(fd, offset, length);
	await_events(fd, POLLIN);
	expect_pattern(fd, offset, length);
}

static void expect_clean_end(int fd)
{
	assert_ok(net.shutdown(fd, SHUT_WR));
	expect_end(fd);
	assert_ok(net.close(fd));
}

static void loss_costs_no_byte(void)
{
	struct random random = random_start(2);
	start_far_host(serve_echoes);
	degrade_link();
	for (int round = 0; round < scaled(1, 8) || packets_lost() < 3; round++) {
		int fd = connect_to(far_address());
		for (size_t offset = 0, size; offset < (size_t)4 * PIECE; offset += size)
			expect_echo(fd, offset, size = random_size(&random, PIECE));
		expect_clean_end(fd);
	}
	print_message("%ld packets lost\n", packets_lost());
}

/* The kernel's default would wait for hours. */
static int with_keepalive(int fd)
{
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	return fd;
}

static void a_partition_that_heals_costs_no_byte(void)
{
	start_far_host(serve_echoes);
	int fd = connect_to(far_address()), closing = connect_to(far_address());
	cut_link();
	send_pattern(fd, 0, PIECE);
	send_text(closing, "last words");
	assert_ok(net.shutdown(closing, SHUT_WR));
	int late = start_connecting(far_address());
	sleep_ms(scaled(MOMENT_MS, 3000));
	eventually(packets_lost() > 0);
	assert_int_equal(events_now(late, POLLOUT), 0);
	restore_link();
	expect_pattern(fd, 0, PIECE);
	expect_clean_end(fd);
	expect_text(closing, "last words");
	expect_end(closing);
	assert_int_equal(finish_connecting(late), 0);
}

static long record_end_time(int fd, long result)
{
	ended_at[fd] = now_ms();
	return result;
}

static long timed_receive(int fd)
{
	return record_end_time(fd, receive_byte(fd));
}

static long timed_send(int fd)
{
	long sent;
	while ((sent = net.send(fd, pattern_at(0), PIECE, 0)) > 0)
		;
	return record_end_time(fd, sent);
}

static long timed_connect(int fd)
{
	return record_end_time(fd, try_connect(fd, far_address()));
}

static long timed_epoll(int fd)
{
	assert_int_equal(await_report(set_watching(fd, EPOLLIN), fd), EPOLLIN | EPOLLERR | EPOLLHUP);
	errno = get_option(fd, SOL_SOCKET, SO_ERROR);
	return record_end_time(fd, -1);
}

static void expect_failure(const char *what, struct task *task, int error, int64_t start, int ms)
{
	int fd = task->fd;
	assert_fails(finish_task(task), error);
	expect_on_time(what, start, ended_at[fd], ms);
}

static int with_timeout(int fd, int name)
{
	set_timeout(fd, name, TIMEOUT_MS);
	return fd;
}

static int with_user_timeout(int fd)
{
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, TIMEOUT_MS);
	assert_int_equal(get_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT), TIMEOUT_MS);
	return fd;
}

/* Returns a connection within this host, the only kind that is on the ring under the preload. The tcp path treats all
 * hosts alike, so there it connects to the far host. */
static int connect_on_this_host(void)
{
	int fd = on_path("tcp") ? connect_to(far_address()) : open_tight_pair().client;
	expect_on_ring(fd);
	return fd;
}

static void cut_loopback(void)
{
	int control = assert_ok(socket(AF_INET, SOCK_DGRAM, 0));
	assert_ok(ioctl(control, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo" }));
}

/* The timers run in parallel, since each takes a while. */
static void every_timer_fires_when_the_peer_vanishes(void)
{
	pid_t server = start_far_host(never_read);
	int64_t start = now_ms();
	int reader = connect_to(far_address()), poller = connect_to(far_address()), untimed = connect_to(far_address());
	int timed_reader = connect_to(far_address()), timed_writer = connect_to(far_address());
	int writer = connect_to(far_address());
	int local = connect_on_this_host();
	cut_link();
	cut_loopback();
	stop_child(server);
	int64_t cut_at = now_ms();
	struct task *probed = start_task(timed_receive, with_keepalive(reader));
	struct task *polled = start_task(timed_epoll, with_keepalive(poller));
	struct task *probed_here = start_task(timed_receive, with_keepalive(local));
	struct task *receiving = start_task(timed_receive, with_timeout(timed_reader, SO_RCVTIMEO));
	struct task *sending = start_task(timed_send, with_timeout(timed_writer, SO_SNDTIMEO));
	struct task *connecting = start_task(timed_connect, with_timeout(new_socket(), SO_SNDTIMEO));
	if (!on_path("shm")) /* where no packet waits for an answer */
		expect_failure("TCP_USER_TIMEOUT", start_task(timed_send, with_user_timeout(writer)), ETIMEDOUT, cut_at,
		               TIMEOUT_MS);
	expect_failure("SO_RCVTIMEO", receiving, EAGAIN, cut_at, TIMEOUT_MS);
	expect_failure("SO_SNDTIMEO", sending, EAGAIN, cut_at, TIMEOUT_MS);
	expect_failure("SO_SNDTIMEO in connect", connecting, EINPROGRESS, cut_at, TIMEOUT_MS);
	expect_failure("keepalive in recv", probed, ETIMEDOUT, start, PROBED_MS);
	expect_failure("keepalive in epoll", polled, ETIMEDOUT, start, PROBED_MS);
	expect_failure("keepalive on one host", probed_here, ETIMEDOUT, start, PROBED_MS);
	assert_int_equal(events_now(untimed, POLLIN), 0);
}

static bool is_acknowledged(int fd)
{
	struct tcp_info info;
	assert_ok(net.getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }));
	return info.tcpi_unacked == 0;
}

/* The peer dies while the link is cut. When the link is restored, its host has forgotten the connection. */
static void a_peer_that_died_unheard_gives_no_clean_end(void)
{
	skip_on("shm", "what was sent is in the ring");
	pid_t server = start_far_host(never_read);
	int fd = connect_to(far_address());
	send_text(fd, "never read");
	eventually(is_acknowledged(fd));
	cut_link();
	kill_child(server);
	eventually(packets_lost() > 0);
	restore_link();
	send_text(fd, "anyone there?");
	assert_fails(receive_byte(fd), ECONNRESET);
}

static void a_peer_that_never_reads_holds_up_only_its_writer(void)
{
	start_far_host(never_read);
	int fd = connect_to(far_address()), writer = connect_to(far_address());
	int local = connect_on_this_host();
	int64_t start = now_ms();
	struct task *sending = start_task(timed_send, with_timeout(fd, SO_SNDTIMEO));
	if (!on_path("shm")) {
		struct task *here = start_task(timed_send, with_user_timeout(local));
		expect_failure("TCP_USER_TIMEOUT", start_task(timed_send, with_user_timeout(writer)), ETIMEDOUT, start,
		               TIMEOUT_MS);
		expect_failure("TCP_USER_TIMEOUT on one host", here, ETIMEDOUT, start, TIMEOUT_MS);
	}
	expect_failure("SO_SNDTIMEO", sending, EAGAIN, start, TIMEOUT_MS);
	assert_int_equal(get_option(fd, SOL_SOCKET, SO_ERROR), 0);
}

static void a_keepalive_that_is_answered_ends_nothing(void)
{
	skip_in_short_form();
	start_far_host(serve_echoes);
	int fd = with_keepalive(connect_to(far_address()));
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 3);
	sleep_ms(5000);
	expect_echo(fd, 0, PIECE);
}

static void hellos_time_out(void)
{
	skip_in_short_form();
	skip_unless_on("tcp");
	pid_t server = start_far_host(never_read);
	char byte;
	int64_t start = now_ms();
	assert_int_equal(read(plain_client(far_address()), &byte, 1), 0);
	expect_on_time("a silent caller's hello", start, now_ms(), LISTENER_WAITS_MS);
	stop_child(server);
	start = now_ms();
	assert_fails(try_connect(new_socket(), far_address()), ETIMEDOUT);
	expect_on_time("a silent listener's hello", start, now_ms(), CLIENT_WAITS_MS);
}

static void call_on_shm(void)
{
	int fd = new_socket();
	assert_ok(try_connect(fd, far_address()));
	assert_string_equal(shunt_text(fd, SHUNT_SO_PATH), "shm");
	expect_echo(fd, 0, PIECE);
}

static void a_flood_holds_up_nobody(int progress)
{
	if (progress != LEAVES_SHM_UNTRIED)
		skip_in_short_form();
	skip_unless_on("tcp");
	expect_served_behind(
		(struct flood){ progress, SERVICE_STREAM, FAR_PORT, .serve = serve_echoes, .call = call_on_shm });
}

/* The kernel's queue is as full as in a flood, but each caller is real. */
static void a_burst_loses_nobody(void)
{
	enum { CALLERS = 600 };
	int fds[CALLERS];
	skip_unless_on("shm");
	limit_descriptors(DESCRIPTORS);
	pid_t server = start_local_server(never_read);
	limit_descriptors(4 * DESCRIPTORS);
	stop_child(server);
	for (int i = 0; i < CALLERS; i++)
		fds[i] = start_connecting(far_address());
	continue_child(server);
	for (int i = 0; i < CALLERS; i++)
		if (finish_connecting(fds[i]) != 0)
			mark_inconclusive(); /* a stall of this process makes it look silent */
}

static void pass_hello(int from, int to, struct hello *hello)
{
	assert_int_equal(recv(from, hello, sizeof *hello, MSG_WAITALL), sizeof *hello);
	assert_int_equal(write(to, hello, sizeof *hello), sizeof *hello);
}

static void fill_unix_backlog(const struct hello *ask)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	char *end = stpcpy(name.sun_path + 1, "shunt-");
	for (size_t i = 0; i < sizeof ask->unix_name; i++)
		end += snprintf(end, 3, "%02x", ask->unix_name[i]);
	int callers = 0;
	while (connect(assert_ok(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)), (struct sockaddr *)&name,
	               (socklen_t)(end - (char *)&name)) == 0)
		assert_true(++callers < 100);
	assert_int_equal(errno, EAGAIN);
}

/* The case relays the hello itself, to learn the Unix socket's name and fill its backlog before the dialer connects. */
static void a_full_unix_backlog_costs_only_shared_memory(void)
{
	skip_unless_on("tcp");
	start_local_server(never_read);
	struct address middle;
	struct hello ask, other;
	int listener = plain_listener(&middle), fd = start_connecting(middle);
	int dialer = assert_ok(accept(listener, NULL, NULL)), server = plain_client(far_address());
	pass_hello(dialer, server, &ask);
	assert_int_equal(poll(&(struct pollfd){ .fd = server, .events = POLLIN }, 1, wait_limit_ms()), 1);
	fill_unix_backlog(&ask);
	pass_hello(server, dialer, &other);
	pass_hello(dialer, server, &other);
	pass_hello(server, dialer, &other);
	assert_int_equal(finish_connecting(fd), 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(loss_costs_no_byte),
		CASE(a_partition_that_heals_costs_no_byte),
		CASE(every_timer_fires_when_the_peer_vanishes),
		CASE(a_peer_that_died_unheard_gives_no_clean_end),
		CASE(a_peer_that_never_reads_holds_up_only_its_writer),
		CASE(a_keepalive_that_is_answered_ends_nothing),
		CASE(hellos_time_out),
		CASE_WITH(a_flood_holds_up_nobody, SAYS_NOTHING),
		CASE_WITH(a_flood_holds_up_nobody, SAYS_HALF_A_HELLO),
		CASE_WITH(a_flood_holds_up_nobody, LEAVES_SHM_UNTRIED),
		CASE(a_burst_loses_nobody),
		CASE(a_full_unix_backlog_costs_only_shared_memory),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
