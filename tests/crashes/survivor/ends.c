/* What the victim and the survivor both do. */
#include "crashes/survivor/board.h"
#include "support/suite.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct board *board;

void sleep_us(int microseconds)
{
	usleep((useconds_t)microseconds);
}

void expect(bool holds, const char *fault)
{
	if (holds)
		return;
	if (!atomic_exchange(&board->round.has_fault, true))
		snprintf(board->round.fault, sizeof board->round.fault, "%s", fault);
	_exit(EXIT_FAILURE);
}

static int new_stream(const char *host)
{
	int fd = assert_ok(socket(parse_address(host, 0).any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	/* BBR would pace even the smallest burst. */
	if (plan()->arrives_at_once)
		assert_ok(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno"));
	if (plan()->buffer_size) {
		set_option(fd, SOL_SOCKET, SO_SNDBUF, plan()->buffer_size);
		set_option(fd, SOL_SOCKET, SO_RCVBUF, plan()->buffer_size);
	}
	return fd;
}

/* The listener stays open, as a server's does. */
int make_connection(bool listens)
{
	struct round *round = &board->round;
	const char *host = plan()->prefers_ipv6 && board->has_ipv6 ? "::1" : "127.0.0.1";
	int fd = new_stream(host);
	if (listens) {
		round->address = bind_to(fd, host);
		assert_ok(listen(fd, 1));
		round->is_listening = true;
		fd = assert_ok(accept4(fd, NULL, NULL, SOCK_CLOEXEC));
		round->is_accepted = true;
	} else {
		await(round->is_listening);
		assert_ok(try_connect(fd, round->address));
		await(round->is_accepted);
	}
	return fd;
}

void send_next(int fd, struct counts *counts, size_t size, int flags)
{
	size_t offset = counts->accepted;
	counts->offered = offset + size;
	ssize_t count = send(fd, pattern_at(plan()->salt + offset), size, flags | MSG_NOSIGNAL);
	expect(count > 0 || (count < 0 && errno == EAGAIN && flags & MSG_DONTWAIT), "a send failed");
	counts->accepted += count > 0 ? (size_t)count : 0;
	counts->offered = counts->accepted;
}

void check_next(const void *bytes, size_t size, const struct counts *counts, const struct counts *peers)
{
	expect(memcmp(bytes, pattern_at(plan()->salt + counts->received), size) == 0, "a wrong byte");
	expect(counts->received + size <= peers->offered, "bytes that were never sent");
}
