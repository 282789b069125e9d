/* A peer can write anything in the shared memory. It may spoil its own connection, but every call that does not block
 * still returns, and the stream still ends when the peer's socket does. On kernel TCP there is nothing to write on. */
#include "preload/harness/suite.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

/* From paths/shm/plain_ring.h: the flags in a cursor's lowest bits. */
enum { CONSENTS = 1, OPEN = 2, CLOSED = 4, CLAIMED = 8, KEPT = 16, ALL_FLAGS = 31 };
enum { CONTROL_WORDS = 64, RING_WORDS = 256 * KIB / 8, RECORDS = 4, RECORD_SIZE = 100, CALLS_MAX = 1000 };
enum { BY_FIN, BY_DEATH };

struct fixture {
	struct peer peer;
	int peers_socket; /* a duplicate that no preload knows of */
	uint64_t *controls, *rings, *cursor;
};

static size_t shared_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE) + 2 * RING_WORDS * sizeof(uint64_t);
}

/* Maps it a second time, since the library's mapping goes when the session does. NULL if there is none. */
static uint64_t *find_shared_memory(void)
{
	char line[512];
	void *found = NULL;
	FILE *maps = fopen("/proc/self/maps", "re");
	assert_non_null(maps);
	while (!found && fgets(line, sizeof line, maps))
		if (strstr(line, "memfd:shunt-upgrade"))
			found = mremap((void *)strtoul(line, NULL, 16), 0, shared_size(), MREMAP_MAYMOVE);
	fclose(maps);
	return found == MAP_FAILED ? NULL : found;
}

/* The incoming ring's cursor is the word that a read changes. NULL if the connection is not on the ring. */
static uint64_t *find_cursor(int fd, uint64_t *controls)
{
	uint64_t before[CONTROL_WORDS], after[CONTROL_WORDS];
	copy_exposed(before, controls, sizeof before);
	expect_pattern(fd, 0, 1);
	copy_exposed(after, controls, sizeof after);
	for (int i = 0; i < CONTROL_WORDS; i++)
		if (before[i] != after[i] && (after[i] & ALL_FLAGS) == (CONSENTS | OPEN))
			return &controls[i];
	return NULL;
}

/* The peer has sent some records, and is stopped. */
static struct fixture open_fixture(void)
{
	static struct gate sent;
	struct pair pair = open_cold_pair();
	struct fixture fixture = { .peers_socket = assert_ok(raw_call(SYS_dup, pair.server)) };
	if (!sent.ends[1])
		sent = new_gate();
	fixture.peer = (struct peer){ fork_child(), pair.client };
	if (fixture.peer.pid == 0) {
		assert_ok(close(pair.client));
		follow_warm_up(pair.server);
		for (size_t i = 0; i < RECORDS; i++)
			send_pattern(pair.server, i * RECORD_SIZE, RECORD_SIZE);
		open_gate(sent);
		wait_to_be_killed();
	}
	assert_ok(close(pair.server));
	lead_warm_up(pair.client);
	pass_gate(sent);
	stop_child(fixture.peer.pid);
	if ((fixture.controls = find_shared_memory())) {
		fixture.rings = fixture.controls + sysconf(_SC_PAGESIZE) / 8;
		fixture.cursor = find_cursor(pair.client, fixture.controls);
	}
	set_nonblocking(pair.client, true);
	return fixture;
}

static void set_flags(const struct fixture *fixture, uint64_t flags)
{
	uint64_t cursor;
	if (!fixture->cursor)
		return;
	copy_exposed(&cursor, fixture->cursor, sizeof cursor);
	cursor = (cursor & ~(uint64_t)ALL_FLAGS) | flags;
	copy_exposed(fixture->cursor, &cursor, sizeof cursor);
}

/* Whatever they give, they return. */
static void make_calls(int fd)
{
	char bytes[RECORD_SIZE];
	int unread = 0;
	recv(fd, bytes, sizeof bytes, MSG_PEEK);
	recv(fd, bytes, sizeof bytes, 0);
	events_now(fd, POLLIN | POLLOUT);
	assert_ok(ioctl(fd, FIONREAD, &unread));
	assert_in_range(unread, 0, MIB);
}

static void close_fixture(const struct fixture *fixture, int how)
{
	char bytes[RECORD_SIZE];
	int fd = fixture->peer.fd, calls = 0;
	if (how == BY_FIN) {
		raw_call(SYS_shutdown, fixture->peers_socket, SHUT_WR); /* which fails if we have reset it */
	} else {
		assert_ok(raw_call(SYS_close, fixture->peers_socket));
		kill_child(fixture->peer.pid);
	}
	for (ssize_t count = 1; count > 0 || (count < 0 && errno == EAGAIN); count = recv(fd, bytes, sizeof bytes, 0)) {
		assert_true(++calls < CALLS_MAX);
		await_events(fd, POLLIN);
	}
	send(fd, "x", 1, MSG_NOSIGNAL);
	assert_ok(close(fd));
	if (how == BY_FIN) {
		assert_ok(raw_call(SYS_close, fixture->peers_socket));
		kill_child(fixture->peer.pid);
	}
	if (fixture->controls)
		assert_ok(munmap(fixture->controls, shared_size()));
	eventually(ring_mappings() == 0);
}

/* Gives whether there was a ring to write on. */
static bool play_flags(uint64_t first, uint64_t second, int how)
{
	struct fixture fixture = open_fixture();
	set_flags(&fixture, first);
	make_calls(fixture.peer.fd);
	set_flags(&fixture, second);
	make_calls(fixture.peer.fd);
	close_fixture(&fixture, how);
	return fixture.cursor;
}

static void expect_ring_if_preloaded(bool had_ring)
{
	if (on_preload() && !had_ring)
		mark_inconclusive();
}

static void a_ring_that_is_no_longer_open_is_not_read_for_ever(void)
{
	expect_ring_if_preloaded(play_flags(CONSENTS | CLOSED, CONSENTS | CLOSED, BY_FIN));
}

static void a_fin_ends_the_wait_for_copies(void)
{
	const uint64_t claimed = CONSENTS | OPEN | CLOSED | CLAIMED;
	expect_ring_if_preloaded(play_flags(claimed, claimed, BY_FIN));
}

static void a_claim_that_is_taken_back_leaves_nothing_owed(void)
{
	const uint64_t closed = CONSENTS | OPEN | CLOSED;
	expect_ring_if_preloaded(play_flags(closed | CLAIMED, closed | KEPT, BY_DEATH));
}

static void no_flags_hold_a_call_up(int how)
{
	struct random random = random_start(0);
	bool had_ring = false;
	for (int round = 0; round < scaled(1, 32) * (ALL_FLAGS + 1); round++)
		had_ring |= play_flags((uint64_t)round & ALL_FLAGS, random_below(&random, ALL_FLAGS + 1), how);
	expect_ring_if_preloaded(had_ring);
}

/* One bit at a time keeps most of a word plausible. Records and their headers are at the start of each ring. */
static void flip_a_bit(const struct fixture *fixture, struct random *random)
{
	uint64_t value, *word = fixture->cursor;
	size_t place = random_below(random, 4);
	if (place == 1)
		word = fixture->controls + random_below(random, CONTROL_WORDS);
	else if (place > 1)
		word = fixture->rings + (place - 2) * RING_WORDS + random_below(random, 32) * 8;
	copy_exposed(&value, word, sizeof value);
	value ^= UINT64_C(1) << random_below(random, random_below(random, 2) ? 64 : 24);
	copy_exposed(word, &value, sizeof value);
}

static void no_flipped_bits_hold_a_call_up(void)
{
	struct random random = random_start(0);
	bool had_ring = false;
	for (int round = 0; round < scaled(60, 3000); round++) {
		struct fixture fixture = open_fixture();
		had_ring |= fixture.cursor != NULL;
		for (int flip = 0; flip < RECORDS && fixture.cursor; flip++)
			flip_a_bit(&fixture, &random);
		send(fixture.peer.fd, pattern_at(0), RECORD_SIZE, MSG_NOSIGNAL);
		make_calls(fixture.peer.fd);
		close_fixture(&fixture, round % 2 ? BY_FIN : BY_DEATH);
	}
	expect_ring_if_preloaded(had_ring);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_ring_that_is_no_longer_open_is_not_read_for_ever),
		CASE(a_fin_ends_the_wait_for_copies),
		CASE(a_claim_that_is_taken_back_leaves_nothing_owed),
		CASE_WITH(no_flags_hold_a_call_up, BY_FIN),
		CASE_WITH(no_flags_hold_a_call_up, BY_DEATH),
		CASE(no_flipped_bits_hold_a_call_up),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
