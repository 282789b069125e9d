/* The starvation scenario for streams, as rsockets and under the preload: an echo, with blocking calls, poll, epoll or
 * mapped I/O, and then a clean shutdown. */
#include "starvation/harness/calls.h"
#include "starvation/harness/scenario.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

/* RETRYING shows that a listener works again once a shortage has passed. */
enum mode { BLOCKING, POLLING, IN_A_SET, MAPPED, RETRYING };
enum { PIECE = 3000, EXCHANGES = 4, UPGRADING_EXCHANGES = 8, FINAL_BYTES = 100, WINDOW = 8 * KIB };

static enum mode mode;
static int listener = -1, fd = -1, set = -1;
static size_t sent, received;
static uint8_t window[WINDOW];

static int keep(int *place, int opened)
{
	exempt_descriptor(opened, true);
	return *place = opened;
}

static void drop(int *place)
{
	if (*place >= 0)
		assert_ok(net.close(*place));
	exempt_descriptor(*place, false);
	*place = -1;
}

static void hang_up(void)
{
	drop(&fd);
	drop(&set);
	sent = received = 0;
}

static void tear_down(void)
{
	hang_up();
	drop(&listener);
	memset(window, 0, sizeof window);
}

static struct sockaddr_in server_address(void)
{
	return (struct sockaddr_in){ AF_INET, htons(fresh_port()), { htonl(INADDR_LOOPBACK) }, { 0 } };
}

static bool open_socket(int *place)
{
	const int slots = 2;
	return works(keep(place, net.socket(AF_INET, SOCK_STREAM, 0))) &&
	       (mode != MAPPED || works(net.setsockopt(*place, SOL_RDMA, RDMA_IOMAPSIZE, &slots, sizeof slots)));
}

static bool get_ready(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	if (mode == IN_A_SET &&
	    !(works(keep(&set, net.epoll_create(0))) && works(net.epoll_ctl(set, EPOLL_CTL_ADD, fd, &event))))
		return false;
	note_descriptors_opened();
	if (!on_preload() && must_be_fast())
		expect_path(shunt_text(fd, SHUNT_SO_PATH));
	return true;
}

static bool await_input(void)
{
	if (mode == POLLING)
		return works(net.poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1));
	return mode != IN_A_SET || works(net.epoll_wait(set, &(struct epoll_event){ 0 }, 1, -1));
}

static bool send_all(size_t size)
{
	for (ssize_t count; size > 0; size -= count, sent += count) {
		if (!works(count = net.send(fd, pattern_at(sent), size, 0)))
			return false;
		count_sent(count);
	}
	return true;
}

/* Returns the bytes received, 0 at end of stream, or -1. */
static ssize_t receive_some(size_t most)
{
	uint8_t bytes[PIECE];
	ssize_t count;
	if (!await_input() || !works(count = net.recv(fd, bytes, most, 0)))
		return -1;
	check_pattern(bytes, received, count);
	received += count;
	if (count == 0 && mode != RETRYING)
		assert_int_equal(received, sent_by_peer()); /* end of stream must not hide lost bytes */
	return count;
}

static bool receive_all(size_t size)
{
	for (ssize_t count; size > 0; size -= count)
		if ((count = receive_some(size)) <= 0)
			return count == 0 && check_outcome(ECONNRESET, "an early end");
	return true;
}

static bool accept_client(void)
{
	if (!works(net.fcntl(listener, F_SETFL, O_NONBLOCK)))
		return false;
	while (keep(&fd, net.accept(listener, NULL, NULL)) < 0 && errno == EAGAIN)
		if (peer_is_finished() ||
		    !works(net.poll(&(struct pollfd){ .fd = listener, .events = POLLIN }, 1, SLICE_MS)))
			return false;
	return works(fd);
}

static bool echo_until_end(void)
{
	ssize_t count;
	while ((count = receive_some(PIECE)) > 0)
		if (!send_all(count))
			return false;
	return count == 0;
}

static bool map_window(void)
{
	if (!works(riomap(fd, window, WINDOW, PROT_WRITE, 0, 0)) || !send_all(1) || !receive_all(1))
		return false;
	check_pattern(window, 0, WINDOW);
	return works(riounmap(fd, window, WINDOW));
}

static bool fill_window(void)
{
	if (!receive_all(1))
		return false;
	for (ssize_t count, done = 0; done < WINDOW; done += count)
		if (!works(count = (ssize_t)riowrite(fd, pattern_at(done), WINDOW - done, done, 0)))
			return false;
	return send_all(1);
}

static bool serve_client(void)
{
	return accept_client() && get_ready() && (mode != MAPPED || map_window()) && echo_until_end() &&
	       send_all(FINAL_BYTES);
}

static bool run_server(void)
{
	struct sockaddr_in address = server_address();
	if (!open_socket(&listener) || !works(net.bind(listener, (struct sockaddr *)&address, sizeof address)) ||
	    !works(net.listen(listener, 1)))
		return false;
	announce_listening("");
	if (mode != RETRYING)
		return serve_client();
	for (; !peer_is_finished(); hang_up())
		if (!serve_client())
			sleep_ms(SLICE_MS);
	return true;
}

static bool exchange_until_upgraded(void)
{
	for (uint64_t before = UINT64_MAX, now; (now = tcp_bytes_sent(fd) + tcp_bytes_received(fd)) != before;
	     before = now, sleep_ms(1))
		if (!send_all(PIECE) || !receive_all(PIECE))
			return false;
	return true;
}

static bool exchange(void)
{
	for (int done = 0; done < (on_preload() ? UPGRADING_EXCHANGES : EXCHANGES); done++) {
		if (!send_all(PIECE) || !receive_all(PIECE))
			return false;
		if (on_preload())
			sleep_ms(1); /* lets the service threads run */
	}
	return true;
}

static bool run_connection(void)
{
	struct sockaddr_in address = server_address();
	return open_socket(&fd) && works(net.connect(fd, (struct sockaddr *)&address, sizeof address)) && get_ready() &&
	       (mode != MAPPED || fill_window()) && exchange() &&
	       (!on_preload() || !must_be_fast() || exchange_until_upgraded()) && send_all(FINAL_BYTES) &&
	       works(net.shutdown(fd, SHUT_WR)) && receive_all(FINAL_BYTES) && receive_all(FINAL_BYTES) &&
	       receive_some(1) == 0;
}

static bool run_client(void)
{
	if (!await_listening())
		return false;
	while (!run_connection()) {
		if (mode != RETRYING)
			return false;
		hang_up();
		sleep_ms(RETRY_MS);
	}
	return true;
}

static void a_stream_survives_every_shortage(int how)
{
	if (how == MAPPED || how == RETRYING)
		skip_on_kernel();
	mode = how;
	starve(&(struct scenario){ { run_server, run_client }, tear_down });
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_stream_survives_every_shortage, BLOCKING),
		CASE_WITH(a_stream_survives_every_shortage, POLLING),
		CASE_WITH(a_stream_survives_every_shortage, IN_A_SET),
		CASE_WITH(a_stream_survives_every_shortage, MAPPED),
		CASE_WITH(a_stream_survives_every_shortage, RETRYING),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
