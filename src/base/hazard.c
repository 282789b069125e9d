#include "base/hazard.h"

#include <stdlib.h>

#include "base/spin.h"

FAST_THREAD_LOCAL struct hazard *thread_hazard;
/* The list of all records, which only grows. A record is used again after its thread has ended. */
static _Atomic(struct hazard *) hazards;
static pthread_key_t key;
static bool has_key;

static void release_record(void *hazard)
{
	thread_hazard = NULL;
	/* Sequentially consistent, paired with has_other_threads: a thread that skips our record sees that our uses
	 * have ended. */
	((struct hazard *)hazard)->in_use = NULL;
	((struct hazard *)hazard)->taken = false;
}

static void forget_other_threads(void)
{
	for (struct hazard *hazard = hazards; hazard; hazard = hazard->next)
		if (hazard != thread_hazard) {
			hazard->in_use = NULL;
			hazard->taken = false;
		}
}

static void set_up(void)
{
	static struct fork_action on_fork = { .run = forget_other_threads };
	has_key = pthread_key_create(&key, release_record) == 0;
	process_on_fork(&on_fork);
}

static struct hazard *take_record(void)
{
	struct hazard *hazard;
	/* Sequentially consistent, like the push below, and paired with has_other_threads. */
	for (hazard = hazards; hazard; hazard = hazard->next)
		if (!atomic_exchange(&hazard->taken, true))
			return hazard;
	if (!(hazard = aligned_alloc(FALSE_SHARING_RANGE, sizeof *hazard)))
		return NULL;
	*hazard = (struct hazard){ .taken = true, .next = hazards };
	while (!atomic_compare_exchange_weak(&hazards, &hazard->next, hazard))
		;
	return hazard;
}

void hazard_register_thread(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, set_up);
	struct hazard *hazard = has_key ? take_record() : NULL;
	/* Paired with the loads in has_other_threads: it sees our record taken, or we see the retirement. */
	atomic_thread_fence(memory_order_seq_cst);
	if (hazard && pthread_setspecific(key, hazard) != 0)
		release_record(hazard);
	else
		thread_hazard = hazard;
}

/* Whether any other thread has a record. A thread that registers after this check will see the retirement. */
static bool has_other_threads(void)
{
	for (struct hazard *hazard = hazards; hazard; hazard = hazard->next)
		if (hazard != thread_hazard && hazard->taken)
			return true;
	return false;
}

void hazard_wait(const void *object)
{
	if (!has_other_threads())
		return;
	barrier_heavy(); /* paired with the light barrier in hazard_begin */
	for (struct hazard *hazard = hazards; hazard; hazard = hazard->next)
		/* Acquire, paired with the release in hazard_end. */
		for (unsigned round = 0;
		     hazard != thread_hazard && atomic_load_explicit(&hazard->in_use, memory_order_acquire) == object;
		     round++)
			spin_back_off(round);
}
