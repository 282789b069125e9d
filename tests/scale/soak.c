/* Connections come and go on every face, beside one that lasts, and memory and descriptors must stay flat. Each face
 * has a process, with both ends in one thread: nothing then spins for a peer, and other tests can run beside it. */
#include "endpoint/harness/suite.h"
#include "scale/harness/footprint.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	BEAT_MS = 200,
	LIVING = 8, /* of the connections that come and go */
	PIECE = 32 * KIB,
	SPELLS = 3,
	GROWTH_MAX = 128 * KIB, /* which 24 bytes lost with each connection of the long form would pass */
	MAPPINGS_GROWTH_MAX = 8,
};
#define PAST_32_BITS ((UINT64_C(1) << 32) + (1 << 20))

struct face {
	const char *name, *path;
	void (*open)(int place); /* place LIVING is the lasting one's */
	void (*pass)(int place, size_t offset, size_t size);
	void (*close)(int place);
	bool counts_messages;
};

static struct random chance;
static struct pair pairs[LIVING + 1];
static struct ends ends[LIVING + 1];

static void open_stream(int place)
{
	pairs[place] = open_pair();
}

static void pass_stream(int place, size_t offset, size_t size)
{
	send_pattern(pairs[place].client, offset, size);
	expect_pattern(pairs[place].server, offset, size);
}

static void close_sockets(int place)
{
	close_pair(pairs[place]);
}

/* In order or by a reset, and with bytes unread or not. */
static void close_stream(int place)
{
	struct pair pair = pairs[place];
	int set = set_watching(pair.client, EPOLLIN);
	send_pattern(pair.server, 0, PING_SIZE);
	await_report(set, pair.client);
	if (random_below(&chance, 2))
		expect_pattern(pair.client, 0, PING_SIZE);
	if (random_below(&chance, 4) == 0)
		set_zero_linger(pair.server);
	close_pair(random_below(&chance, 2) ? pair : (struct pair){ pair.server, pair.client });
	assert_ok(net.close(set));
}

static void open_datagrams(int place)
{
	struct pair pair = pairs[place] =
		(struct pair){ new_datagram_socket(test_host()), new_datagram_socket(test_host()) };
	assert_ok(try_connect(pair.client, local_address(pair.server)));
	settle_datagrams(pair);
}

static void pass_datagrams(int place, size_t offset, size_t size)
{
	enum { DATAGRAM = 2000 };
	for (size_t at = 0; at < size; at += DATAGRAM) {
		size_t length = size - at < DATAGRAM ? size - at : DATAGRAM;
		send_datagram(pairs[place].client, offset + at, length);
		expect_datagram(pairs[place].server, offset + at, length);
	}
}

/* Those that come and go share their endpoints. */
static void open_connection(int place)
{
	static shunt_endpoint *client, *server;
	if (place == LIVING) {
		ends[place] = open_ends(ORDERED);
		client = open_endpoint();
		server = open_endpoint();
	} else {
		ends[place] = join_endpoints(client, server, ORDERED);
	}
}

static void pass_message(int place, size_t offset, size_t size)
{
	assert_gives(send_numbered(ends[place].client, offset, size, SHUNT_QUIET), 0);
	expect_numbered(ends[place].server, offset, size);
}

static void close_connection(int place)
{
	shunt_disconnect(ends[place].client.connection);
	take_event(ends[place].server.endpoint, SHUNT_EVENT_CLOSED);
	shunt_disconnect(ends[place].server.connection);
}

/* Numbered ones, flat out. One at a time keeps both ends on their short cuts. */
static void pass_messages_until(uint64_t *passed, uint64_t goal)
{
	const struct ends lasting = ends[LIVING];
	const int patience = patience_ms();
	for (uint64_t number = *passed; number < goal; number++) {
		struct shunt_event *event = NULL;
		if (shunt_send(lasting.client.connection, &number, sizeof number, NULL, SHUNT_QUIET) != 0 ||
		    shunt_next(lasting.server.endpoint, &event, patience) != 0 || event->type != SHUNT_EVENT_MESSAGE ||
		    event->size != sizeof number || memcmp(event->data, &number, sizeof number) != 0)
			fail_msg("message %" PRIu64 " did not come next", number);
		shunt_release(event);
	}
	*passed = goal;
}

/* Once rings have rested and the service thread has done with what was closed. */
static struct footprint settled_footprint(void)
{
	sleep_ms(scaled(1, 4000));
	eventually(ring_mappings() <= 2);
	await_others_asleep();
	return footprint_of(getpid());
}

struct progress {
	uint64_t bytes, messages;
	int beats;
};

static void keep_beat(const struct face *face, struct progress *progress, int beats)
{
	const bool is_full = scaled(1, 2) == 2;
	int64_t began = now_ms();
	int place = (int)random_below(&chance, LIVING);
	face->close(place);
	face->open(place);
	for (place = 0; place < LIVING; place++)
		if (random_below(&chance, LIVING) == 0)
			face->pass(place, 0, random_size(&chance, PIECE));
	uint64_t goal = (is_full ? PAST_32_BITS : 8 * MIB) * (uint64_t)++progress->beats / (uint64_t)beats;
	if (face->counts_messages)
		pass_messages_until(&progress->messages, goal);
	for (; progress->bytes < goal; progress->bytes += PIECE)
		face->pass(LIVING, progress->bytes, PIECE);
	if (now_ms() - began < BEAT_MS)
		sleep_ms((int)(BEAT_MS - (now_ms() - began)));
}

/* Gives the footprint with only the lasting connection left. */
static struct footprint run_spell(const struct face *face, struct progress *progress, int beats, int until)
{
	for (int place = 0; place < LIVING; place++)
		face->open(place);
	while (progress->beats < until)
		keep_beat(face, progress, beats);
	for (int place = 0; place < LIVING; place++)
		face->close(place);
	return settled_footprint();
}

static void expect_flat(const struct face *face, struct footprint first, struct footprint now)
{
	/* In the short form the lasting connection's rings have no time to rest. */
	const long rings = scaled(1, 2) == 2 ? 0 : 2 * MIB;
	struct footprint growth = footprint_add(now, -1, first);
	printf("%s: %+ld private bytes, %+ld shared, %+ld mappings, %+ld descriptors\n", face->name,
	       growth.private_bytes, growth.shared_bytes, growth.mappings, growth.descriptors);
	assert_true(growth.private_bytes + growth.page_table_bytes <= GROWTH_MAX);
	assert_true(growth.shared_bytes <= GROWTH_MAX + rings);
	assert_true(growth.mappings <= MAPPINGS_GROWTH_MAX);
	eventually(footprint_of(getpid()).descriptors <= first.descriptors);
}

static void soak(const struct face *face, int beats)
{
	struct progress progress = { 0 };
	choose_calls();
	face->open(LIVING);
	struct footprint first = run_spell(face, &progress, beats, beats / 5);
	for (int spell = 1; spell <= SPELLS; spell++)
		expect_flat(face, first, run_spell(face, &progress, beats, beats / 5 + beats * 4 / 5 * spell / SPELLS));
	if (on_preload()) /* all but what it took to move there after each rest */
		assert_true(tcp_bytes_sent(pairs[LIVING].client) < progress.bytes / 4);
	printf("%s: %d connections came and went beside one of %" PRIu64 " bytes and %" PRIu64
	       " small messages, in %ld ms of CPU\n",
	       face->name, progress.beats, progress.bytes, progress.messages, cpu_used_ms());
}

/* As a new program, since the preload reads the settings when it is loaded. */
static pid_t start_face(const struct face *face, const char *program)
{
	pid_t pid = fork_child();
	if (pid == 0) {
		setenv("SHUNT_TEST_PATH", face->path, 1);
		setenv("SHUNT_PATH", strcmp(face->path, "tcp") == 0 ? "tcp" : "shm", 1);
		setenv("SHUNT_EAGER", "1", 1);
		assert_ok(execl("/proc/self/exe", program, face->name, NULL));
	}
	return pid;
}

int main(int argc, char **argv)
{
	static const struct face faces[] = {
		{ "plain sockets", "preload", open_stream, pass_stream, close_stream, false },
		{ "rsockets on shm", "shm", open_stream, pass_stream, close_stream, false },
		{ "rsockets on tcp", "tcp", open_stream, pass_stream, close_stream, false },
		{ "datagrams", "shm", open_datagrams, pass_datagrams, close_sockets, false },
		{ "endpoints on shm", "shm", open_connection, pass_message, close_connection, true },
		{ "endpoints on tcp", "tcp", open_connection, pass_message, close_connection, false },
	};
	const int seconds = scaled(3, 30 * 60);
	pid_t pids[COUNT_OF(faces)];
	int failures = 0;
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (unsigned i = 0; argc > 1 && i < COUNT_OF(faces); i++)
		if (strcmp(argv[1], faces[i].name) == 0) {
			chance = random_start(i + 1);
			soak(&faces[i], seconds * 1000 / BEAT_MS);
			return EXIT_SUCCESS;
		}
	printf("seed %u, %d s\n", test_seed(), seconds);
	for (size_t i = 0; i < COUNT_OF(faces); i++)
		pids[i] = start_face(&faces[i], argv[0]);
	for (size_t i = 0; i < COUNT_OF(faces); i++)
		if (reap_child(pids[i], seconds * 1500 + case_limit_ms()) != 0 && ++failures)
			printf("%s: FAILED\n", faces[i].name);
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
