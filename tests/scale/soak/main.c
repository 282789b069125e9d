/* The soak test. On every face, connections are opened and closed beside a long-lived one, and memory and descriptors
 * must not grow. Each face has a process with both ends in one thread, so nothing spins waiting for a peer, and other
 * tests can run beside it. */
#include "scale/harness/footprint.h"
#include "scale/soak/face.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	TICK_MS = 200,
	PHASES = 3,
	/* Allows for queue pair numbers, which cycle through a table of 128 KiB. In the long form, leaking even the
	 * smallest block with each connection would exceed this. */
	GROWTH_MAX = 192 * KIB,
	MAPPINGS_GROWTH_MAX = 8,
};
#define PAST_32_BITS ((UINT64_C(1) << 32) + (1 << 20))

struct random rng;
static int long_lived_mappings;

/* The footprint once idle rings have been released and the service thread has freed the closed connections. */
static struct footprint idle_footprint(void)
{
	sleep_ms(scaled(1, 4000));
	eventually(ring_mappings() <= long_lived_mappings);
	await_others_asleep();
	return footprint_of(getpid());
}

struct progress {
	uint64_t bytes, messages;
	int ticks;
};

static void run_tick(const struct face *face, struct progress *progress, int ticks)
{
	const bool is_full = scaled(1, 2) == 2;
	int64_t began = now_ms();
	int slot = (int)random_below(&rng, LONG_LIVED);
	face->close(slot);
	face->open(slot);
	for (slot = 0; slot < LONG_LIVED; slot++)
		if (random_below(&rng, LONG_LIVED) == 0)
			face->pass(slot, 0, random_size(&rng, PIECE));
	uint64_t goal = (is_full ? PAST_32_BITS : 8 * MIB) * (uint64_t)++progress->ticks / (uint64_t)ticks;
	if (face->pass_numbers) {
		face->pass_numbers(progress->messages, goal);
		progress->messages = goal;
	}
	for (; progress->bytes < goal; progress->bytes += PIECE)
		face->pass(LONG_LIVED, progress->bytes, PIECE);
	if (now_ms() - began < TICK_MS)
		sleep_ms((int)(TICK_MS - (now_ms() - began)));
}

/* Runs until tick number `until`, and returns the footprint with only the long-lived connection left. */
static struct footprint run_phase(const struct face *face, struct progress *progress, int ticks, int until)
{
	for (int slot = 0; slot < LONG_LIVED; slot++)
		face->open(slot);
	while (progress->ticks < until)
		run_tick(face, progress, ticks);
	for (int slot = 0; slot < LONG_LIVED; slot++)
		face->close(slot);
	return idle_footprint();
}

static void expect_flat(const struct face *face, struct footprint first, struct footprint now)
{
	/* In the short form the long-lived connection is never idle for long enough to release its rings. */
	const long rings = scaled(1, 2) == 2 ? 0 : 2 * MIB;
	struct footprint growth = footprint_add(now, -1, first);
	printf("%s: %+ld private bytes, %+ld shared, %+ld mappings, %+ld descriptors\n", face->name,
	       growth.private_bytes, growth.shared_bytes, growth.mappings, growth.descriptors);
	assert_true(growth.private_bytes + growth.page_table_bytes <= GROWTH_MAX);
	assert_true(growth.shared_bytes <= GROWTH_MAX + rings);
	assert_true(growth.mappings <= MAPPINGS_GROWTH_MAX);
	eventually(footprint_of(getpid()).descriptors <= first.descriptors);
}

static void soak(const struct face *face, int ticks)
{
	struct progress progress = { 0 };
	choose_calls();
	face->open(LONG_LIVED);
	face->pass(LONG_LIVED, 0, 1);
	long_lived_mappings = ring_mappings();
	struct footprint first = run_phase(face, &progress, ticks, ticks / 5);
	for (int phase = 1; phase <= PHASES; phase++)
		expect_flat(face, first, run_phase(face, &progress, ticks, ticks / 5 + ticks * 4 / 5 * phase / PHASES));
	if (face->prove_path)
		face->prove_path(progress.bytes);
	printf("%s: %d connections came and went beside one of %" PRIu64 " bytes and %" PRIu64
	       " small messages, in %ld ms of CPU\n",
	       face->name, progress.ticks, progress.bytes, progress.messages, cpu_used_ms());
}

/* Runs one face in a new program image, since the preload reads the settings when it is loaded. */
static pid_t start_face(const struct face *face, const char *program)
{
	pid_t pid = fork_child();
	if (pid == 0) {
		setenv("SHUNT_TEST_PATH", face->path, 1);
		setenv("SHUNT_PATH", strcmp(face->path, "tcp") == 0 ? "tcp" : "shm", 1);
		setenv("SHUNT_EAGER", "1", 1);
		/* malloc keeps a few freed blocks of each size, and random sizes fill that cache as slowly as a leak.
		 */
		setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", 1);
		assert_ok(execl("/proc/self/exe", program, face->name, NULL));
	}
	return pid;
}

int main(int argc, char **argv)
{
	static const struct face *const faces[] = { &plain_sockets,    &rsockets_on_shm,  &rsockets_on_tcp,
		                                    &datagram_sockets, &endpoints_on_shm, &endpoints_on_tcp,
		                                    &cci_connections,  &queue_pairs };
	const int seconds = scaled(3, 30 * 60);
	enum { FACES = sizeof faces / sizeof(void *) };
	pid_t pids[FACES];
	int failures = 0;
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (unsigned i = 0; argc > 1 && i < FACES; i++)
		if (strcmp(argv[1], faces[i]->name) == 0) {
			rng = random_start(i + 1);
			soak(faces[i], seconds * 1000 / TICK_MS);
			return EXIT_SUCCESS;
		}
	printf("seed %u, %d s\n", test_seed(), seconds);
	for (size_t i = 0; i < FACES; i++)
		pids[i] = start_face(faces[i], argv[0]);
	for (size_t i = 0; i < FACES; i++)
		if (reap_child(pids[i], seconds * 1500 + case_limit_ms()) != 0 && ++failures)
			printf("%s: FAILED\n", faces[i]->name);
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
