/* The starvation scenario for datagram rsockets: an echo, which may lose datagrams but must never alter one. */
#include "starvation/harness/scenario.h"

#include <arpa/inet.h>
#include <string.h>

enum { SIZE = 1000, ECHOES = 6, RESEND_MS = 20, SLOW_RESEND_MS = 300 };

struct datagram {
	size_t number;
	uint8_t bytes[SIZE];
};

static int fd = -1;
/* If set, neither end gives up once it has a socket, and both continue until they are on the path under test. */
static bool persists;

static void tear_down(void)
{
	if (fd >= 0)
		assert_ok(rclose(fd));
	fd = -1;
}

static struct sockaddr_in server_address(void)
{
	return (struct sockaddr_in){ AF_INET, htons(fresh_port()), { htonl(INADDR_LOOPBACK) }, { 0 } };
}

/* Returns 1 if a datagram came within `limit_ms`, 0 if none did, or -1. */
static int receive_datagram(struct datagram *datagram, struct sockaddr_in *from, int limit_ms)
{
	socklen_t size = sizeof *from;
	if (!works(rpoll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, limit_ms)))
		return -1;
	ssize_t count = rrecvfrom(fd, datagram, sizeof *datagram, MSG_DONTWAIT, (struct sockaddr *)from, &size);
	if (count < 0)
		return errno == EAGAIN || works(count) ? 0 : -1;
	assert_int_equal(count, sizeof *datagram);
	check_pattern(datagram->bytes, datagram->number, SIZE);
	return 1;
}

static bool send_numbered_datagram(size_t number, struct sockaddr_in to)
{
	struct datagram datagram = { .number = number };
	memcpy(datagram.bytes, pattern_at(number), SIZE);
	return works(rsendto(fd, &datagram, sizeof datagram, 0, (struct sockaddr *)&to, sizeof to));
}

static bool run_server(void)
{
	struct sockaddr_in address = server_address();
	struct datagram datagram;
	if (!works(fd = rsocket(AF_INET, SOCK_DGRAM, 0)) ||
	    !works(rbind(fd, (struct sockaddr *)&address, sizeof address)))
		return false;
	announce_listening("");
	while (!peer_is_finished()) {
		int came = receive_datagram(&datagram, &address, SLICE_MS);
		if ((came < 0 || (came > 0 && !send_numbered_datagram(datagram.number, address))) && !persists)
			return false;
	}
	return true;
}

static bool run_client(void)
{
	struct sockaddr_in address = server_address(), from;
	struct datagram datagram;
	if (!await_listening() || !works(fd = rsocket(AF_INET, SOCK_DGRAM, 0)) ||
	    !works(rconnect(fd, (struct sockaddr *)&address, sizeof address)))
		return false;
	/* Resend slowly: a datagram sent while the peer is answering an offer of shared memory can spoil the handshake,
	 * and each retry backs off further. */
	int limit_ms = must_be_fast() ? wait_limit_ms() : persists ? SLOW_RESEND_MS : RESEND_MS;
	for (size_t number = 0, echoes = 0; echoes < ECHOES; number++) {
		bool counts = (!must_be_fast() && !(persists && shortage_is_temporary())) || datagrams_on_path(fd);
		int came = !peer_gave_up() && send_numbered_datagram(number, address)
		                   ? receive_datagram(&datagram, &from, limit_ms)
		                   : -1;
		if (came < 0 && !persists)
			return false;
		if (came > 0)
			assert_int_equal(from.sin_port, address.sin_port);
		if (persists && (came < 0 || !counts))
			sleep_ms(RETRY_MS);
		echoes += came > 0 && counts;
	}
	return true;
}

static void datagrams_survive_every_shortage(void)
{
	starve(&(struct scenario){ { run_server, run_client }, tear_down });
}

static void a_socket_gets_its_ring_after_every_shortage(void)
{
	skip_unless_on("shm");
	persists = true;
	starve_sparingly(&(struct scenario){ { run_server, run_client }, tear_down });
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(datagrams_survive_every_shortage),
		CASE(a_socket_gets_its_ring_after_every_shortage),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
