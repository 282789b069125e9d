/* However a stream is cut up for sending and receiving, it arrives once and in order. */
#include "support/suite.h"

#include <string.h>
#include <sys/uio.h>

enum { PIECES_MAX = 6, CALL_MAX = 512 * KIB };
enum { DEFAULT_BUFFERS = 0, TINY_BUFFERS = 4096, ODD_BUFFERS = 100001, LARGE_BUFFERS = MIB };

struct scatter {
	struct iovec pieces[PIECES_MAX];
	struct msghdr message;
};

static struct pair open_pair_with(int buffers)
{
	return buffers == DEFAULT_BUFFERS ? open_pair() : open_sized_pair(buffers);
}

static size_t stream_length(void)
{
	return (size_t)scaled(8 * KIB, 256 * KIB) * KIB;
}

/* Cuts bytes into pieces, some of them empty. */
static struct msghdr *cut(struct scatter *scatter, struct random *random, const uint8_t *bytes, size_t length)
{
	size_t count = 1 + random_below(random, PIECES_MAX);
	for (size_t i = 0; i < count; i++) {
		size_t piece = i + 1 < count ? random_below(random, length + 1) : length;
		scatter->pieces[i] = (struct iovec){ (void *)bytes, piece };
		bytes += piece;
		length -= piece;
	}
	scatter->message = (struct msghdr){ .msg_iov = scatter->pieces, .msg_iovlen = count };
	return &scatter->message;
}

static size_t next_size(struct random *random, size_t done)
{
	size_t size = random_size(random, CALL_MAX), left = stream_length() - done;
	return size < left ? size : left;
}

/* Returns `count` if it is positive. Otherwise the call must have failed with EAGAIN: waits for `event` and returns
 * 0. */
static size_t count_or_wait(int fd, ssize_t count, int flags, short event)
{
	if (count > 0)
		return (size_t)count;
	assert_fails(count, EAGAIN);
	assert_true(flags & MSG_DONTWAIT);
	await_events(fd, event);
	return 0;
}

static long send_randomly(int fd)
{
	struct random random = random_start(1);
	struct scatter scatter;
	for (size_t sent = 0; sent < stream_length();) {
		size_t size = next_size(&random, sent);
		int flags = random_below(&random, 2) ? MSG_DONTWAIT : 0;
		ssize_t count = random_below(&random, 2)
		                        ? net.send(fd, pattern_at(sent), size, flags)
		                        : net.sendmsg(fd, cut(&scatter, &random, pattern_at(sent), size), flags);
		if (!flags)
			assert_int_equal(count, size);
		sent += count_or_wait(fd, count, flags, POLLOUT);
	}
	return net.shutdown(fd, SHUT_WR);
}

static void random_calls_keep_the_stream(int buffers)
{
	static const int choices[] = { 0, MSG_WAITALL, MSG_DONTWAIT, MSG_PEEK, MSG_PEEK | MSG_DONTWAIT };
	static uint8_t bytes[CALL_MAX + 1];
	struct pair pair = open_pair_with(buffers);
	struct task *sender = start_task(send_randomly, pair.client);
	struct random random = random_start(2);
	struct scatter scatter;
	for (size_t received = 0; received < stream_length();) {
		size_t size = next_size(&random, received);
		int flags = choices[random_below(&random, COUNT_OF(choices))];
		uint8_t guard = bytes[size] = (uint8_t) ~*pattern_at(received + size);
		ssize_t result = random_below(&random, 2)
		                         ? net.recv(pair.server, bytes, size, flags)
		                         : net.recvmsg(pair.server, cut(&scatter, &random, bytes, size), flags);
		size_t count = count_or_wait(pair.server, result, flags, POLLIN);
		assert_in_range(count, flags == MSG_WAITALL ? size : 0, size);
		assert_int_equal(bytes[size], guard);
		check_pattern(bytes, received, count);
		received += flags & MSG_PEEK ? 0 : count;
	}
	assert_ok(finish_task(sender));
	expect_end(pair.server);
}

static void every_small_size_arrives_alone(void)
{
	struct pair pair = open_pair();
	for (size_t size = 1; size <= (size_t)scaled(1100, 9000); size++) {
		send_pattern(pair.client, size, size);
		expect_pattern(pair.server, size, size);
		expect_nothing_to_read(pair.server);
	}
}

/* A ring is reused lap after lap. Whatever small numbers an earlier lap left in it, none may pass for a length. */
static void old_payload_is_never_read_again(void)
{
	static uint32_t words[KIB], copy[KIB];
	struct pair pair = open_pair();
	struct random random = random_start(3);
	for (int round = 0; round < scaled(4000, 100000); round++) {
		size_t size = random_size(&random, sizeof words);
		uint32_t word = (uint32_t)random_size(&random, 256) | (uint32_t)random_below(&random, 4) << 30;
		for (size_t i = 0; i * sizeof word < size; i++)
			words[i] = word;
		assert_int_equal(net.send(pair.client, words, size, 0), size);
		assert_int_equal(net.recv(pair.server, copy, size, MSG_WAITALL), size);
		assert_int_equal(memcmp(copy, words, size), 0);
		expect_nothing_to_read(pair.server);
	}
}

static void single_bytes_fill_and_drain(void)
{
	struct pair pair = open_tight_pair();
	size_t sent = 0;
	while (net.send(pair.client, pattern_at(sent), 1, MSG_DONTWAIT) == 1)
		sent++;
	assert_int_equal(errno, EAGAIN);
	assert_true(sent > 100);
	expect_pattern(pair.server, 0, sent);
	expect_working(pair);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(random_calls_keep_the_stream, DEFAULT_BUFFERS),
		CASE_WITH(random_calls_keep_the_stream, TINY_BUFFERS),
		CASE_WITH(random_calls_keep_the_stream, ODD_BUFFERS),
		CASE_WITH(random_calls_keep_the_stream, LARGE_BUFFERS),
		CASE(every_small_size_arrives_alone),
		CASE(old_payload_is_never_read_again),
		CASE(single_bytes_fill_and_drain),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
