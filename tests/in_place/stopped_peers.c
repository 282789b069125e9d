/* An initiator that is stopped or killed in the middle of a put to memory that is shared in place. */
#include "in_place/harness.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* The put fills the first half. The target keeps the second for itself. */
enum { HALF = 128 << 10, OLD = 1, NEW = 9, OWN = 20 };
enum { ALONE, WITH_A_THREAD, PARTLY_LOCKED };

static uint8_t *source;

static void stop_here(int number)
{
	(void)number;
	raise(SIGSTOP);
	mprotect(source, HALF, PROT_READ | PROT_WRITE);
}

static long put_and_stop_midway(struct peer *peer, long unused)
{
	(void)unused;
	source = accessor_of(peer)->local;
	memset(source, NEW, HALF);
	assert_ok(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = stop_here }, NULL));
	assert_ok(mprotect(source + HALF / 2, 1, PROT_NONE));
	return access_now(accessor_of(peer), PUT);
}

static long get_and_stop_midway(struct peer *peer, long unused)
{
	(void)unused;
	source = accessor_of(peer)->local;
	assert_ok(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = stop_here }, NULL));
	assert_ok(mprotect(source, 1, PROT_NONE));
	return access_now(accessor_of(peer), GET);
}

static void await_stop(const struct accessor *accessor)
{
	siginfo_t stop;
	assert_ok(waitid(P_PID, (id_t)accessor->peer.pid, &stop, WSTOPPED));
}

static struct exposed_region expose_and_stop_peer(struct accessor *accessor)
{
	struct exposed_region exposed = expose(accessor, private_pages(2 * HALF), 2 * HALF);
	expect_reached(accessor, exposed, OLD, SHUNT_WAY_MAPPED);
	aim_at(accessor, exposed, 0, HALF);
	begin_in_peer(&accessor->peer, put_and_stop_midway, 0);
	await_stop(accessor);
	assert_int_equal(exposed.memory[HALF - 1], OLD);
	return exposed;
}

static void expect_put_to_finish(struct accessor *accessor, struct exposed_region exposed)
{
	continue_child(accessor->peer.pid);
	assert_int_equal(finish_in_peer(&accessor->peer), SHUNT_WAY_MAPPED);
	expect_filled(exposed.memory, NEW, HALF);
}

static void *wait_for_ever(void *unused)
{
	pause();
	return unused;
}

static uint8_t *stored_at_fork;

/* The preload's handlers run inside any that it sees registered, so this one runs before the child's copy. */
static void store_before_fork(void)
{
	*stored_at_fork = OWN;
}

static void the_put_lands_after_a_fork(int state)
{
	pthread_t thread;
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose_and_stop_peer(accessor);
	if (state == WITH_A_THREAD)
		assert_int_equal(pthread_create(&thread, NULL, wait_for_ever, NULL), 0);
	if (state == PARTLY_LOCKED)
		assert_ok(syscall(SYS_mlock, exposed.memory, 1));
	memset(exposed.memory + HALF + 1, OWN, HALF - 1);
	stored_at_fork = exposed.memory + HALF;
	assert_int_equal(pthread_atfork(store_before_fork, NULL, NULL), 0);
	for (int round = 0; round < 2; round++)
		expect_private_across(fork_child, exposed.memory + HALF, HALF, OWN);
	expect_put_to_finish(accessor, exposed);
	expect_filled(exposed.memory + HALF, OWN, HALF);
	withdraw(exposed);
	assert_int_equal(shared_areas(), 0);
	expect_filled(exposed.memory, NEW, HALF);
}

/* Before any handler runs in a child, glibc resets the lock of each open stream. */
static void a_child_finds_the_heap_beside_the_region(void)
{
	pthread_t thread;
	if (sanitized())
		skip_by_design("the sanitizer's allocator keeps blocks of different sizes apart");
	struct accessor *accessor = start_accessor(NULL);
	FILE *stream = fopen("/dev/null", "re");
	assert_non_null(stream);
	const struct exposed_region beside = expose(accessor, stream, 1);
	/* A first access waits for its grant, and may then be made by the service thread, which runs no handler. */
	use_until_shared(accessor, beside);
	begin_in_peer(&accessor->peer, get_and_stop_midway, 0);
	await_stop(accessor);
	assert_int_equal(pthread_create(&thread, NULL, wait_for_ever, NULL), 0);
	assert_int_equal(shared_areas(), 1);
	pid_t child = fork_child();
	if (child == 0)
		_exit(shared_areas() || fgetc(stream) != EOF);
	expect_success(child);
}

static void discarded_pages_are_zeros_all_the_same(void)
{
	struct shunt_event *event;
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose_and_stop_peer(accessor);
	assert_ok(mprotect(exposed.memory + HALF, 1, PROT_READ));
	assert_ok(madvise(exposed.memory + HALF, HALF, MADV_DONTNEED));
	expect_filled(exposed.memory + HALF, 0, HALF);
	expect_put_to_finish(accessor, exposed);
	while (shared_areas() > 0)
		assert_gives(shunt_next(accessor->target_end.endpoint, &event, 0), -EAGAIN);
	expect_filled(exposed.memory, NEW, HALF);
}

static void deregistering_is_refused_until_the_put_has_landed(void)
{
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose_and_stop_peer(accessor);
	assert_gives(shunt_deregister(exposed.region), -EBUSY);
	expect_put_to_finish(accessor, exposed);
	withdraw(exposed);
	assert_int_equal(shared_areas(), 0);
	expect_filled(exposed.memory, NEW, HALF);
}

static void a_killed_peer_holds_nothing_up(void)
{
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = expose_and_stop_peer(accessor);
	kill_child(accessor->peer.pid);
	expect_private_across(fork_child, exposed.memory + HALF, HALF, OLD);
	assert_int_equal(shared_areas() + private_views(), 0);
	withdraw(exposed);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(the_put_lands_after_a_fork, ALONE),
		CASE_WITH(the_put_lands_after_a_fork, WITH_A_THREAD),
		CASE(discarded_pages_are_zeros_all_the_same),
		CASE(deregistering_is_refused_until_the_put_has_landed),
		CASE_WITH(the_put_lands_after_a_fork, PARTLY_LOCKED),
		CASE(a_child_finds_the_heap_beside_the_region),
		CASE(a_killed_peer_holds_nothing_up),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
