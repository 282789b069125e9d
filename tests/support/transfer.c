#include "support/transfer.h"

#include "support/calls.h"
#include "support/check.h"
#include "support/clock.h"
#include "support/environment.h"
#include "support/random.h"

#include <pthread.h>
#include <string.h>

/* The period is a prime, so stale bytes from an earlier lap of a ring never match. */
enum { PERIOD = 65521, CHUNK = 32 * KIB, SHORT_MAX = 256 };

static uint8_t pattern[PERIOD + BEYOND_BUFFERS];

static size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

static void make_pattern(void)
{
	struct random random = random_start(0);
	for (size_t at = 0; at < PERIOD; at++)
		pattern[at] = (uint8_t)random_below(&random, 256);
	for (size_t at = PERIOD; at < sizeof pattern; at += PERIOD)
		memcpy(pattern + at, pattern, least(PERIOD, sizeof pattern - at));
}

const uint8_t *pattern_at(size_t offset)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_pattern);
	return pattern + offset % PERIOD;
}

void check_pattern(const void *bytes, size_t offset, size_t length)
{
	if (memcmp(bytes, pattern_at(offset), length) != 0)
		fail_msg("the %zu bytes at offset %zu of the stream are not the ones sent", length, offset);
}

void send_pattern(int fd, size_t offset, size_t length)
{
	for (size_t end = offset + length; offset < end;) {
		size_t piece = least(end - offset, BEYOND_BUFFERS);
		assert_int_equal(assert_ok(net.send(fd, pattern_at(offset), piece, 0)), piece);
		offset += piece;
	}
}

static ssize_t receive_pattern(int fd, size_t offset, size_t most)
{
	uint8_t bytes[CHUNK];
	ssize_t count = net.recv(fd, bytes, least(most, sizeof bytes), 0);
	if (count > 0)
		check_pattern(bytes, offset, (size_t)count);
	return count;
}

void expect_pattern(int fd, size_t offset, size_t length)
{
	for (size_t end = offset + length; offset < end;) {
		int count = assert_ok(receive_pattern(fd, offset, end - offset));
		if (count == 0)
			fail_msg("end-of-file at offset %zu, before %zu", offset, end);
		offset += (size_t)count;
	}
}

long count_until_clean_end(int fd)
{
	size_t total = 0;
	ssize_t count;
	while ((count = receive_pattern(fd, total, CHUNK)) > 0)
		total += (size_t)count;
	return count == 0 ? (long)total : -1;
}

size_t fill(int fd)
{
	size_t total = 0;
	/* Room comes back while bytes are still in flight, so stop only when a send fails again after a pause. */
	for (int refusals = 0; refusals < 2;) {
		ssize_t count = net.send(fd, pattern_at(total), CHUNK, MSG_DONTWAIT);
		if (count > 0) {
			total += (size_t)count;
			refusals = 0;
			continue;
		}
		assert_fails(count, EAGAIN);
		if (++refusals == 1)
			sleep_ms(MOMENT_MS);
	}
	return total;
}

void send_text(int fd, const char *text)
{
	assert_int_equal(assert_ok(net.send(fd, text, strlen(text), 0)), strlen(text));
}

void expect_text(int fd, const char *text)
{
	char bytes[SHORT_MAX] = "";
	assert_ok(net.recv(fd, bytes, least(strlen(text), sizeof bytes - 1), MSG_WAITALL));
	assert_string_equal(bytes, text);
}

void await_bytes(int fd, size_t length)
{
	char bytes[SHORT_MAX];
	assert_in_range(length, 1, sizeof bytes);
	eventually(net.recv(fd, bytes, length, MSG_PEEK | MSG_DONTWAIT) == (ssize_t)length);
}

void expect_nothing_to_read(int fd)
{
	char byte;
	assert_fails(net.recv(fd, &byte, 1, MSG_DONTWAIT), EAGAIN);
}

void expect_working(struct pair pair)
{
	send_text(pair.client, "question");
	expect_text(pair.server, "question");
	send_text(pair.server, "answer");
	expect_text(pair.client, "answer");
}

void expect_end(int fd)
{
	assert_int_equal(assert_ok(receive_byte(fd)), 0);
}

void expect_end_or_reset(int fd)
{
	long result = receive_byte(fd);
	if (result != 0 || on_path("rdma"))
		assert_fails(result, ECONNRESET);
}

void expect_sends_refused(int fd)
{
	eventually(net.send(fd, "x", 1, MSG_DONTWAIT) < 0 && errno != EAGAIN);
	assert_fails(net.send(fd, "x", 1, 0), on_kernel() ? EPIPE : ECONNRESET);
}

long receive_byte(int fd)
{
	char byte;
	return net.recv(fd, &byte, 1, 0);
}

long send_beyond_buffers(int fd)
{
	return net.send(fd, pattern_at(0), BEYOND_BUFFERS, 0);
}

long accept_one(int listener)
{
	return net.accept(listener, NULL, NULL);
}

long echo(int fd)
{
	char bytes[CHUNK];
	long total = 0;
	for (int count; (count = assert_ok(net.recv(fd, bytes, sizeof bytes, 0))) > 0; total += count)
		assert_int_equal(net.send(fd, bytes, (size_t)count, 0), count);
	return total;
}

void ping(int fd, int rounds)
{
	for (size_t round = 0; round < (size_t)rounds; round++) {
		send_pattern(fd, round, PING_SIZE);
		expect_pattern(fd, round, PING_SIZE);
	}
}
