#include "support/upgraded.h"

#include "support/check.h"
#include "support/clock.h"
#include "support/environment.h"
#include "support/raw.h"
#include "support/runner.h"

#include <linux/tcp.h>
#include <poll.h>
#include <stdatomic.h>

enum { MARKED_FDS = 1024, ROUNDS_WITHOUT_PAUSE = 1000, AGAIN = 'a', DONE = 'd' };

/* Each descriptor's traffic at the end of its warm-up. */
static _Atomic uint64_t marks[MARKED_FDS];

static struct tcp_info kernel_info(int fd)
{
	struct tcp_info info = { 0 };
	socklen_t length = sizeof info;
	assert_ok(raw_call(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, (long)&info, (long)&length));
	return info;
}

uint64_t tcp_bytes_sent(int fd)
{
	struct tcp_info info = kernel_info(fd);
	return info.tcpi_bytes_sent - info.tcpi_bytes_retrans + info.tcpi_notsent_bytes;
}

uint64_t tcp_bytes_received(int fd)
{
	return kernel_info(fd).tcpi_bytes_received;
}

static uint64_t traffic(int fd)
{
	return tcp_bytes_sent(fd) + tcp_bytes_received(fd);
}

static uint64_t mark(int fd)
{
	uint64_t now = traffic(fd);
	if (fd < MARKED_FDS)
		marks[fd] = now;
	return now;
}

static void put(int fd, char byte)
{
	assert_int_equal(assert_ok(send(fd, &byte, 1, 0)), 1);
}

static char take(int fd)
{
	char byte;
	ssize_t count;
	while ((count = recv(fd, &byte, 1, 0)) < 0 && errno == EAGAIN)
		assert_int_equal(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, wait_limit_ms()), 1);
	assert_int_equal(assert_ok(count), 1);
	return byte;
}

/* If echoing_end is -1, another process echoes, in follow_warm_up. */
static void exchange_until_off_tcp(int fd, int echoing_end)
{
	int64_t began = now_ms();
	for (int round = 0;; round++) {
		uint64_t before = mark(fd);
		put(fd, AGAIN);
		if (echoing_end >= 0)
			put(echoing_end, take(echoing_end));
		assert_int_equal(take(fd), AGAIN);
		if (traffic(fd) == before)
			return;
		if (round >= ROUNDS_WITHOUT_PAUSE)
			pause_or_give_up(began, "the connection is on the ring", __FILE__, __LINE__);
	}
}

void warm_up(struct pair pair)
{
	if (!on_preload())
		return;
	exchange_until_off_tcp(pair.client, pair.server);
	mark(pair.server);
}

void lead_warm_up(int fd)
{
	if (!on_preload())
		return;
	exchange_until_off_tcp(fd, -1);
	put(fd, DONE);
	assert_int_equal(take(fd), DONE);
}

void follow_warm_up(int fd)
{
	if (!on_preload())
		return;
	for (char byte = AGAIN; byte != DONE; put(fd, byte)) {
		byte = take(fd);
		mark(fd);
	}
}

void check_on_ring(int fd, const char *file, int line)
{
	assert_in_range(fd, 0, MARKED_FDS - 1);
	if (!on_preload() || traffic(fd) == marks[fd])
		return;
	print_error("%s:%d: descriptor %d has used TCP\n", file, line, fd);
	mark_inconclusive();
}
