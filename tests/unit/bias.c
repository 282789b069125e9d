/* The biased lock, as its bias passes among threads. */
#include "base/shared_lock.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "unit.h"

enum { THREADS = LOCK_BIAS_SLOTS + 1, LONG_TURN = 3000, TURNS = 60 };

static struct worker {
	pthread_t thread;
	sem_t start, done;
	unsigned rounds; /* of its next turn; 0 ends it */
	unsigned by_bias, faults;
	uint64_t seed;
} workers[THREADS];

static struct shared_lock lock;
static volatile unsigned guarded;
static unsigned expected;
static uint64_t seed = 1;

static void add_one(struct worker *worker)
{
	if (shared_lock(&lock) != 0) {
		worker->faults++;
		return;
	}
	worker->by_bias += lock.entered_by_bias;
	unsigned before = guarded;
	if (next_random(&worker->seed) % 2048 == 0)
		sys(SYS_nanosleep, &(struct timespec){ .tv_nsec = 1 }); /* lets others come, even on one processor */
	guarded = before + 1;
	shared_unlock(&lock);
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	while (sem_wait(&worker->start) == 0 && worker->rounds > 0) {
		worker->by_bias = 0;
		for (unsigned i = 0; i < worker->rounds; i++)
			add_one(worker);
		sem_post(&worker->done);
	}
	return NULL;
}

static void begin_turn(struct worker *worker, unsigned rounds)
{
	worker->rounds = rounds;
	expected += rounds;
	sem_post(&worker->start);
}

/* Waits for the worker's turn to end, and returns whether the worker entered by the bias. */
static bool end_turn(struct worker *worker)
{
	assert_int_equal(sem_wait(&worker->done), 0);
	assert_int_equal(worker->faults, 0);
	return worker->by_bias > 0;
}

static bool has_bias_in_turn(struct worker *worker, unsigned rounds)
{
	begin_turn(worker, rounds);
	return end_turn(worker);
}

static int start_workers(__attribute__((unused)) void **state)
{
	memset(&lock, 0, sizeof lock);
	shared_lock_init(&lock);
	guarded = expected = 0;
	for (struct worker *worker = workers; worker < workers + THREADS; worker++) {
		*worker = (struct worker){ .seed = next_random(&seed) };
		sem_init(&worker->start, 0, 0);
		sem_init(&worker->done, 0, 0);
		assert_int_equal(pthread_create(&worker->thread, NULL, work, worker), 0);
	}
	return 0;
}

static int stop_workers(__attribute__((unused)) void **state)
{
	for (struct worker *worker = workers; worker < workers + THREADS; worker++) {
		begin_turn(worker, 0);
		pthread_join(worker->thread, NULL);
	}
	return 0;
}

UNIT_TEST(the_bias_passes_among_threads_with_bias_slots)
{
	for (int lap = 0; lap < 2; lap++)
		for (int i = 0; i < THREADS; i++) {
			assert_false(has_bias_in_turn(&workers[i], 1));
			assert_int_equal(has_bias_in_turn(&workers[i], LONG_TURN),
			                 i < LOCK_BIAS_SLOTS && barriers_are_split());
		}
	assert_int_equal(guarded, expected);
}

/* In each turn one thread has earned the bias, if it can, and is using it when the others come. */
UNIT_TEST(one_thread_is_inside_at_a_time)
{
	for (int turn = 0; turn < TURNS; turn++) {
		size_t first = next_random(&seed) % THREADS, count = 2 + next_random(&seed) % (THREADS - 1);
		has_bias_in_turn(&workers[first], LONG_TURN);
		for (size_t i = 0; i < count; i++)
			begin_turn(&workers[(first + i) % THREADS], 1 + (unsigned)(next_random(&seed) % LONG_TURN));
		for (size_t i = 0; i < count; i++)
			end_turn(&workers[(first + i) % THREADS]);
		assert_int_equal(guarded, expected);
	}
}

/* Makes membarrier fail permanently, in every thread. False where there is no seccomp, as under qemu-user. */
static bool refuse_membarrier(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { COUNT_OF(steps), steps };
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	       sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0;
}

UNIT_TEST(a_late_refusal_ends_the_bias_and_every_barrier_for_peers_waits)
{
	if (!has_bias_in_turn(&workers[0], LONG_TURN) || !refuse_membarrier())
		skip();
	assert_false(has_bias_in_turn(&workers[1], LONG_TURN));
	assert_false(has_bias_in_turn(&workers[0], LONG_TURN));
	for (int i = 0; i < 2; i++) {
		uint64_t after_slowest_tick = deadline_after(10 * MILLISECOND);
		barrier_heavy_for_peers();
		assert_true(clock_now() >= after_slowest_tick);
	}
}

#define WITH_WORKERS(test) cmocka_unit_test_setup_teardown(test, start_workers, stop_workers)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_WORKERS(the_bias_passes_among_threads_with_bias_slots),
		WITH_WORKERS(one_thread_is_inside_at_a_time),
		WITH_WORKERS(a_late_refusal_ends_the_bias_and_every_barrier_for_peers_waits),
	};
	const struct CMUnitTest once_refused[] = { tests[0], tests[1] };
	const char *chosen = getenv("SHUNT_TEST_SEED");
	if (chosen)
		seed = strtoull(chosen, NULL, 10);
	printf("seed %llu\n", (unsigned long long)seed);
	barrier_set_up();
	int failures = cmocka_run_group_tests(tests, NULL, NULL);
	barrier_set_up(); /* as in a process that is refused from the start */
	return failures + cmocka_run_group_tests(once_refused, NULL, NULL);
}
