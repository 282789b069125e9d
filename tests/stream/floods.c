/* Floods of small sends, long enough for the locks to gain their bias and for the reader to waive the writer's fence.
 * Only then is the fast path taken. */
#include "support/suite.h"

#include <netinet/tcp.h>

enum { FLOOD = 3000, BURST_MAX = 16, SMALL_MAX = 160, RARE_SIZE_MAX = 1500, RARITY = 32, WAIT_EVERY = 50 };

static struct pair open_flooded_pair(void)
{
	/* Small, so the ring wraps often. */
	struct pair pair = on_path("shm") ? open_sized_pair(32 * KIB) : open_pair();
	set_option(pair.client, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(pair.server, IPPROTO_TCP, TCP_NODELAY, 1);
	return pair;
}

static size_t mixed_size(struct random *random)
{
	return random_size(random, random_below(random, RARITY) ? SMALL_MAX : RARE_SIZE_MAX);
}

/* Sends `count` messages and reads them, mostly in the sizes that were sent. Returns the offset after them. */
static size_t pass_burst(struct pair pair, struct random *random, size_t offset, size_t count)
{
	size_t sizes[BURST_MAX], end = offset;
	for (size_t i = 0; i < count; end += sizes[i++])
		send_pattern(pair.client, end, sizes[i] = mixed_size(random));
	for (size_t i = 0; offset < end; i++) {
		char bytes[RARE_SIZE_MAX];
		size_t room = i < count && random_below(random, RARITY) ? sizes[i] : mixed_size(random);
		size_t got = (size_t)assert_ok(net.recv(pair.server, bytes, room, 0));
		assert_in_range(got, 1, end - offset);
		check_pattern(bytes, offset, got);
		offset += got;
	}
	assert_fails(net.recv(pair.server, sizes, sizeof sizes, MSG_DONTWAIT), EAGAIN);
	return end;
}

/* One thread is both ends, so that the flood never sleeps however busy the host is. */
static void a_sleeper_is_woken_after_each_flood(int kind)
{
	struct pair pair = open_flooded_pair();
	struct random random = random_start(1);
	size_t offset = 0;
	for (int round = 0; round < scaled(4, 100); round++) {
		for (size_t sent = 0, count; sent < FLOOD; sent += count) {
			count = 1 + random_below(&random, BURST_MAX);
			offset = pass_burst(pair, &random, offset, count);
			if (round % 2 && random_below(&random, 2)) { /* a writer that gets answers clears less far */
				send_text(pair.server, "x");
				expect_text(pair.client, "x");
			}
		}
		if (round == 0)
			expect_on_ring(pair.client);
		struct task *sleeper = start_input_wait(kind, pair.server);
		send_text(pair.client, "x");
		assert_int_equal(finish_woken(sleeper), 1);
		expect_text(pair.server, "x");
	}
}

static long send_floods(int fd)
{
	struct random random = random_start(1);
	size_t offset = 0;
	for (int round = 0; round < scaled(4, 200); round++) {
		for (size_t i = 0, size; i < FLOOD; i++, offset += size)
			send_pattern(fd, offset, size = mixed_size(&random));
		expect_text(fd, "x");
	}
	return (long)offset;
}

/* The writer awaits an answer to each flood, so no later send can make up for a lost wake-up. */
static void a_reader_that_races_the_flood_gets_every_byte(int kind)
{
	struct pair pair = open_flooded_pair();
	struct task *writer = start_task(send_floods, pair.client);
	struct random random = random_start(1);
	size_t offset = 0;
	for (int round = 0; round < scaled(4, 200); round++) {
		for (size_t i = 0, size; i < FLOOD; i++, offset += size) {
			if (i % WAIT_EVERY == WAIT_EVERY - 1)
				assert_int_equal(input_wait(kind)(pair.server), 1);
			expect_pattern(pair.server, offset, size = mixed_size(&random));
		}
		send_text(pair.server, "x");
	}
	assert_int_equal(finish_task(writer), offset);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_IN_SLEEPS(a_sleeper_is_woken_after_each_flood),
		CASES_IN_SLEEPS(a_reader_that_races_the_flood_gets_every_byte),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
