/* Threads, signal handlers and child processes lose no store, and see none that they should not. */
#include "in_place/harness.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

enum { BY_FORK, BY_NUMBER, BY_CLONE };

static pid_t fork_by_number(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static int store_and_exit(void *memory)
{
	memset(memory, 2, SMALL);
	return 0;
}

static void a_child_has_its_own_copy(int how)
{
	enum { STACK_SIZE = 1 << 20 };
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose(accessor, malloc(SMALL), SMALL);
	expect_reached(accessor, exposed, 1, SHUNT_WAY_MAPPED);
	if (how == BY_CLONE)
		expect_success(assert_ok(
			clone(store_and_exit, private_pages(STACK_SIZE) + STACK_SIZE, SIGCHLD, exposed.memory)));
	else
		expect_private_across(how == BY_FORK ? fork_child : fork_by_number, exposed.memory, SMALL, 1);
	expect_filled(exposed.memory, 1, SMALL);
	expect_reached(accessor, exposed, 2, SHUNT_WAY_KERNEL);
	use_until_shared(accessor, exposed);
	withdraw(exposed);
	free(exposed.memory);
}

static uint8_t *stored_by_child;
static volatile sig_atomic_t has_forked;

static void fork_in_handler(int number)
{
	(void)number;
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (child == 0)
		*stored_by_child = 2, _exit(0);
	has_forked = waitpid(child, NULL, 0) == child;
}

/* Some of the time in this loop is spent under the lock of the areas. */
static void a_handler_may_fork_at_any_moment(void)
{
	if (sanitized())
		skip_by_design("the sanitizer does not know of that fork");
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose(accessor, stored_by_child = private_pages(SMALL), SMALL);
	assert_ok(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = fork_in_handler }, NULL));
	uint8_t *elsewhere = private_pages(SMALL);
	for (int round = 0; round < scaled(30, 300); round++) {
		use_until_shared(accessor, exposed);
		has_forked = false;
		assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 100 + round }, NULL));
		while (!has_forked)
			assert_ok(madvise(elsewhere, 1, MADV_NORMAL));
		assert_int_equal(*stored_by_child, 0);
	}
}

static void a_spawned_program_changes_nothing(void)
{
	pid_t child;
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose(accessor, private_pages(SMALL), SMALL);
	assert_int_equal(posix_spawnp(&child, "true", NULL, NULL, (char *[]){ "true", NULL }, environ), 0);
	expect_success(child);
	expect_reached(accessor, exposed, 1, SHUNT_WAY_MAPPED);
}

/* Counts in memory, with plain stores, until told to stop. Its own count then shows whether any store was lost. */
struct counter {
	volatile uint64_t *inside, *beside;
	atomic_bool has_begun, must_stop, has_ended;
	uint64_t count;
};

static void *keep_counting(void *argument)
{
	struct counter *counter = argument;
	for (counter->has_begun = true; !counter->must_stop; counter->count++)
		++*counter->inside, ++*counter->beside;
	counter->has_ended = true;
	return NULL;
}

static void expect_every_count(struct counter *counter)
{
	counter->must_stop = true;
	eventually(counter->has_ended);
	assert_int_equal(*counter->inside, counter->count);
	assert_int_equal(*counter->beside, counter->count);
}

static void nothing_is_shared_while_there_is_a_second_thread(void)
{
	pthread_t thread;
	struct accessor *accessor = start_accessor(NULL);
	uint64_t *words = (uint64_t *)private_pages(2 * SMALL);
	struct exposed_region exposed = expose(accessor, words + 1, SMALL);
	struct counter counter = { .inside = words + 1, .beside = words };
	assert_int_equal(shared_areas(), 1);
	assert_int_equal(pthread_create(&thread, NULL, keep_counting, &counter), 0);
	assert_int_equal(shared_areas() + private_views(), 0);
	expect_never_shared(accessor, exposed);
	expect_every_count(&counter);
	assert_int_equal(pthread_join(thread, NULL), 0);
	use_until_shared(accessor, exposed);
}

static void count_on_timer(union sigval counter)
{
	keep_counting(counter.sival_ptr);
}

/* libc starts a timer's thread by a call of its own, which no preload sees. */
static void a_thread_that_started_unseen_loses_no_store(void)
{
	timer_t timer;
	if (sanitized())
		skip_by_design("the sanitizer does not know that thread either");
	struct accessor *accessor = start_accessor(NULL);
	uint64_t *words = (uint64_t *)private_pages(2 * SMALL);
	struct exposed_region exposed = expose(accessor, words + 1, SMALL);
	struct counter counter = { .inside = words + 1, .beside = words };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD,
		                  .sigev_notify_function = count_on_timer,
		                  .sigev_value.sival_ptr = &counter };
	assert_ok(timer_create(CLOCK_MONOTONIC, &event, &timer));
	assert_ok(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 }, NULL));
	eventually(counter.has_begun);
	assert_int_equal(shared_areas(), 1);
	withdraw(exposed);
	assert_int_equal(shared_areas(), 0);
	expect_every_count(&counter);
	memset(words, 1, SMALL);
	expect_private_across(fork_amid_threads, (uint8_t *)words, SMALL, 1);
	assert_ok(madvise(words, SMALL, MADV_DONTNEED));
	expect_filled(words, 0, SMALL);
}

/* The words of a region that is being shared and made private all the time. */
enum { ADDED_TO, PUT_TO, BY_HANDLER, WORDS };
static volatile uint64_t *churned;
static volatile uint64_t handler_runs;

static void count_in_handler(int number)
{
	(void)number;
	churned[BY_HANDLER]++;
	handler_runs++;
}

/* Each put is read back, so that one which landed in pages that were being replaced is missed. */
static long access_until_stopped(struct peer *peer, long unused)
{
	struct accessor *accessor = accessor_of(peer);
	uint64_t *word = (uint64_t *)accessor->local, adds = (uint64_t)unused;
	accessor->access.size = sizeof *word;
	for (uint64_t round = 1; !accessor->must_stop; round++) {
		accessor->access.remote_offset = PUT_TO * sizeof *word;
		*word = round;
		access_now(accessor, PUT);
		access_now(accessor, GET);
		assert_int_equal(*word, round);
		accessor->access.remote_offset = ADDED_TO * sizeof *word;
		if (round % 64 == 0)
			access_now(accessor, ADD), adds++;
	}
	return (long)adds;
}

static void *do_nothing(void *unused)
{
	return unused;
}

static void make_private_somehow(int round)
{
	pthread_t thread;
	pid_t child;
	if (round % 3 == 0)
		assert_ok(madvise((void *)churned, 1, MADV_NORMAL));
	else if (round % 3 == 1)
		assert_true(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
	else if ((child = fork_amid_threads()) == 0)
		churned[ADDED_TO] = churned[PUT_TO] = 0, _exit(0);
	else
		expect_success(child);
}

static void no_access_is_lost_while_the_mapping_changes(void)
{
	const struct itimerval often = { { 0, 100 }, { 0, 100 } };
	struct accessor *accessor = start_accessor(NULL);
	churned = (uint64_t *)private_pages(SMALL);
	aim_at(accessor, expose(accessor, (void *)churned, SMALL), 0, 0);
	assert_ok(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = count_in_handler, .sa_flags = SA_RESTART },
	                    NULL));
	begin_in_peer(&accessor->peer, access_until_stopped, 0);
	for (int round = 0; round < scaled(12, 300); round++) {
		assert_ok(setitimer(ITIMER_REAL, &often, NULL));
		while (shared_areas() == 0)
			for (int i = 0; i < 100; i++) {
				struct shunt_event *event;
				assert_gives(shunt_next(accessor->target_end.endpoint, &event, 0), -EAGAIN);
			}
		if (round % 3 != 0) /* a second thread or a child must not run the handler */
			assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
		make_private_somehow(round);
	}
	assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
	accessor->must_stop = true;
	const long adds = finish_in_peer(&accessor->peer);
	assert_int_equal(churned[ADDED_TO], adds);
	assert_int_equal(churned[BY_HANDLER], handler_runs);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_child_has_its_own_copy, BY_FORK),
		CASE_WITH(a_child_has_its_own_copy, BY_NUMBER),
		CASE_WITH(a_child_has_its_own_copy, BY_CLONE),
		CASE(a_handler_may_fork_at_any_moment),
		CASE(a_spawned_program_changes_nothing),
		CASE(nothing_is_shared_while_there_is_a_second_thread),
		CASE(a_thread_that_started_unseen_loses_no_store),
		CASE(no_access_is_lost_while_the_mapping_changes),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
