/* Runs a trial of one scenario for every kind of shortage, at each degree, at each end. The short form runs a seeded
 * sample of them. */
#include "starvation/harness/calls.h"
#include "starvation/harness/trial.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

/* A trial mostly sleeps, so several run at once, each worker in a network namespace of its own. */
enum { WORKERS = 8, TRIALS_MAX = 4096, QUICK_ONE_IN = 32, CONTROLS = 2, THREAD_STACK = 256 * KIB };

struct plan {
	struct trial trials[TRIALS_MAX];
	int count;
	_Atomic int next, faults, errors, refused;
};

static int full_one_in = 1;

static int degrees_of(enum shortage_kind kind, int requests)
{
	switch (kind) {
	case ONE_REQUEST:
	case LATER_REQUESTS:
		return requests;
	case DESCRIPTORS:
		return 20;
	case ADDRESS_SPACE:
	case LOCKED_MEMORY:
		return 24;
	case THREADS:
	case PROC:
		return 1;
	default:
		return 2;
	}
}

static long most(long a, long b)
{
	return a > b ? a : b;
}

/* Runs trials with no shortage, to learn how many requests each end makes, and what the library keeps for the life of a
 * process. */
static void run_controls(const struct scenario *scenario, int requests[ROLES], struct resource_usage allowed[ROLES])
{
	for (int control = 0; control < CONTROLS; control++) {
		struct trial trial = { .scenario = scenario, .victim = control % ROLES };
		struct trial_result result = run_trial(&trial);
		assert_true(result.passed);
		requests[trial.victim] = (int)most(requests[trial.victim], result.refusals.requests);
		for (enum role end = SERVER; end < ROLES; end++) {
			struct resource_usage kept = result.kept[end], before = allowed[end];
			allowed[end] = (struct resource_usage){ most(kept.blocks, before.blocks),
				                                most(kept.descriptors, before.descriptors),
				                                most(kept.shared_mappings, before.shared_mappings),
				                                most(kept.threads, before.threads) };
		}
	}
}

static void add_trials(struct plan *plan, struct trial trial, int degrees)
{
	struct random random = random_start((unsigned)plan->count);
	int step = scaled(1, 2) == 1 ? QUICK_ONE_IN : full_one_in;
	int first = (int)random_below(&random, (size_t)(degrees > 2 || step < degrees ? step : degrees));
	for (trial.shortage.degree = first; trial.shortage.degree < degrees; trial.shortage.degree += step) {
		assert_in_range(plan->count, 0, TRIALS_MAX - 1);
		plan->trials[plan->count++] = trial;
	}
}

static _Noreturn void run_worker(struct plan *plan)
{
	enter_private_network();
	for (int index; (index = plan->next++) < plan->count;) {
		struct trial_result result = run_trial(&plan->trials[index]);
		plan->faults += !result.passed;
		plan->errors += result.gave_error;
		plan->refused += result.refusals.count > 0;
	}
	exit_child();
}

static void prepare_process(void)
{
	pthread_attr_t small_stack;
	enter_private_network();
	if (!can_supervise_calls())
		skip_for_lack_of("seccomp notifications");
	setenv("SHUNT_SPIN", "0", 1);
	if (on_path("shm"))
		setenv("SHUNT_PATH", "shm,tcp", 1);
	pattern_at(0);
	/* Freed memory is overwritten, so that a use after free shows. Small stacks and one arena keep the number of
	 * degrees low. */
	mallopt(M_PERTURB, 0xa5);
	mallopt(M_ARENA_MAX, 1);
	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, THREAD_STACK);
	assert_int_equal(pthread_setattr_default_np(&small_stack), 0);
}

void starve(const struct scenario *scenario)
{
	int requests[ROLES] = { 0 };
	struct resource_usage allowed[ROLES] = { 0 };
	struct plan *plan = shared_memory(sizeof *plan);
	pid_t workers[WORKERS];
	prepare_process();
	run_controls(scenario, requests, allowed);
	for (enum shortage_kind kind = ONE_REQUEST; kind < SHORTAGE_KINDS; kind++) {
		if (!can_impose(kind)) {
			print_message("this host cannot withhold %s\n", shortage_name(kind));
			continue;
		}
		for (enum role victim = SERVER; victim < ROLES; victim++)
			add_trials(plan, (struct trial){ scenario, victim, { kind, 0 }, allowed },
			           degrees_of(kind, requests[victim]));
	}
	for (int worker = 0; worker < WORKERS; worker++)
		if ((workers[worker] = fork_child()) == 0)
			run_worker(plan);
	for (int worker = 0; worker < WORKERS; worker++)
		expect_success(workers[worker]);
	print_message("seed %u: %d and %d requests, %d trials, %d with a refusal, %d with a clear error, %d faults\n",
	              test_seed(), requests[SERVER], requests[CLIENT], plan->count, plan->refused, plan->errors,
	              plan->faults);
	assert_int_equal(plan->faults, 0);
	assert_true(plan->refused > 0);
}

void starve_sparingly(const struct scenario *scenario)
{
	full_one_in = 8;
	starve(scenario);
}
