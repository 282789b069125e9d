/* Connections come and go on every face, beside one that lasts, and memory and descriptors must stay flat. Each face
 * has a process, with both ends in one thread: nothing then spins for a peer, and other tests can run beside it. */
#include "scale/harness/footprint.h"
#include "scale/soak/face.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	BEAT_MS = 200,
	SPELLS = 3,
	/* Queue pair numbers go round a table of 128 KiB. The smallest block lost with each connection of the long form
	 * would pass this. */
	GROWTH_MAX = 192 * KIB,
	MAPPINGS_GROWTH_MAX = 8,
};
#define PAST_32_BITS ((UINT64_C(1) << 32) + (1 << 20))

struct random chance;
static int lasting_mappings;

/* Once rings have rested and the service thread has done with what was closed. */
static struct footprint settled_footprint(void)
{
	sleep_ms(scaled(1, 4000));
	eventually(ring_mappings() <= lasting_mappings);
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
	int place = (int)random_below(&chance, LASTING);
	face->close(place);
	face->open(place);
	for (place = 0; place < LASTING; place++)
		if (random_below(&chance, LASTING) == 0)
			face->pass(place, 0, random_size(&chance, PIECE));
	uint64_t goal = (is_full ? PAST_32_BITS : 8 * MIB) * (uint64_t)++progress->beats / (uint64_t)beats;
	if (face->pass_numbers) {
		face->pass_numbers(progress->messages, goal);
		progress->messages = goal;
	}
	for (; progress->bytes < goal; progress->bytes += PIECE)
		face->pass(LASTING, progress->bytes, PIECE);
	if (now_ms() - began < BEAT_MS)
		sleep_ms((int)(BEAT_MS - (now_ms() - began)));
}

/* Gives the footprint with only the lasting connection left. */
static struct footprint run_spell(const struct face *face, struct progress *progress, int beats, int until)
{
	for (int place = 0; place < LASTING; place++)
		face->open(place);
	while (progress->beats < until)
		keep_beat(face, progress, beats);
	for (int place = 0; place < LASTING; place++)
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
	face->open(LASTING);
	face->pass(LASTING, 0, 1);
	lasting_mappings = ring_mappings();
	struct footprint first = run_spell(face, &progress, beats, beats / 5);
	for (int spell = 1; spell <= SPELLS; spell++)
		expect_flat(face, first, run_spell(face, &progress, beats, beats / 5 + beats * 4 / 5 * spell / SPELLS));
	if (face->prove_path)
		face->prove_path(progress.bytes);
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
			chance = random_start(i + 1);
			soak(faces[i], seconds * 1000 / BEAT_MS);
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
