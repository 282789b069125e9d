/* Each system call of sharing in place fails in turn, alone or with all that follow it. The other scenarios have
 * threads, and so share nothing; this one stands in for harness/shortage.c. */
#include "in_place/harness.h"
#include "starvation/harness/calls.h"
#include "starvation/harness/shortage.h"

enum { QUICK_ONE_IN = 4 };

static struct trial {
	struct shortage shortage;
	atomic_bool is_on;
	_Atomic int requests;
} * trial;

bool shortage_refuses(const char *request, const void *caller)
{
	(void)caller;
	if (!trial->is_on || strcmp(request, "sendto") == 0) /* a doorbell waits for the shortage to end */
		return false;
	const int number = trial->requests++;
	return trial->shortage.kind == ONE_REQUEST ? number == trial->shortage.degree
	                                           : number >= trial->shortage.degree;
}

int shortage_forbids(long number, uint64_t first_argument)
{
	(void)number, (void)first_argument;
	return 0;
}

static pid_t fork_starved(void)
{
	trial->is_on = true;
	pid_t child = fork();
	trial->is_on = false;
	return child >= 0 ? child : fork();
}

static void run_trial(void)
{
	struct shunt_event *event;
	struct accessor *accessor = start_accessor(NULL);
	struct exposed_region exposed = { private_pages(SMALL), SMALL, NULL };
	supervise_calls_from_child();
	const int descriptors = open_descriptors();
	memset(exposed.memory, 1, SMALL);
	trial->is_on = true;
	int error = shunt_register(accessor->target_end.endpoint, exposed.memory, SMALL, ALL_RIGHTS, &exposed.region);
	trial->is_on = false;
	if (error) {
		assert_int_equal(error, -ENOMEM);
		exposed = expose(accessor, exposed.memory, SMALL);
	}
	expect_filled(exposed.memory, 1, SMALL);
	use_until_shared(accessor, exposed);
	expect_reached(accessor, exposed, 2, SHUNT_WAY_MAPPED);
	expect_private_across(fork_starved, exposed.memory, SMALL, 2);
	use_until_shared(accessor, exposed);
	expect_reached(accessor, exposed, 3, SHUNT_WAY_MAPPED);
	trial->is_on = true;
	withdraw(exposed);
	trial->is_on = false;
	while (shared_areas() > 0)
		assert_gives(shunt_next(accessor->target_end.endpoint, &event, 0), -EAGAIN);
	expect_filled(exposed.memory, 3, SMALL);
	assert_int_equal(private_views(), 0);
	assert_int_equal(open_descriptors(), descriptors);
}

static void no_byte_is_lost_in_a_shortage(int kind)
{
	const int step = scaled(1, 2) == 1 ? QUICK_ONE_IN : 1;
	int degree = (int)(test_seed() % (unsigned)step);
	if (!can_supervise_calls())
		skip_for_lack_of("seccomp notifications");
	trial = shared_memory(sizeof *trial);
	do {
		*trial = (struct trial){ .shortage = { kind, degree } };
		pid_t child = fork_child();
		if (child == 0) {
			run_trial();
			exit_child();
		}
		if (reap_child(child, wait_limit_ms()) != 0)
			fail_msg("the trial that refuses request %d has failed", degree);
		degree += step;
	} while (trial->requests > trial->shortage.degree);
	assert_true(trial->requests > 10);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(no_byte_is_lost_in_a_shortage, ONE_REQUEST),
		CASE_WITH(no_byte_is_lost_in_a_shortage, LATER_REQUESTS),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
