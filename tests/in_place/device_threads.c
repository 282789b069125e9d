/* Threads that each have a queue pair and a completion queue of the software device. */
#include "in_place/device.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum { TRIES = 50, HOLD_UP_MS = 200 };

static sem_t is_held_up;
static atomic_bool other_is_done, other_was_done_meanwhile;

static void hold_up(int number)
{
	(void)number;
	sem_post(&is_held_up);
	for (int waited = 0; waited < HOLD_UP_MS && !other_is_done; waited++)
		sleep_ms(1);
	other_was_done_meanwhile = other_is_done;
	mprotect(near[0].bytes, MEMORY_SIZE, PROT_READ | PROT_WRITE);
}

static void *write_meanwhile(void *unused)
{
	sem_wait(&is_held_up);
	for (int i = 0; i < 100; i++)
		perform(&near[1], work_on(1, IBV_WR_RDMA_WRITE, SMALL));
	other_is_done = true;
	return unused;
}

/* A try fails if the loans happen to end in it, which takes every lock. */
static void one_goes_on_while_another_is_held_up_in_its_copy(void)
{
	pthread_t thread;
	skip_under_thread_sanitizer("its own thread keeps every page private");
	start_responder(2);
	assert_ok(sem_init(&is_held_up, 0, 0));
	assert_ok(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = hold_up }, NULL));
	for (int tries = 0; tries < TRIES && !other_was_done_meanwhile; tries++) {
		other_is_done = false;
		assert_int_equal(pthread_create(&thread, NULL, write_meanwhile, NULL), 0);
		for (int pair = 0; pair < 2; pair++)
			make_direct(pair, work_on(pair, IBV_WR_RDMA_WRITE, SMALL));
		assert_ok(mprotect(near[0].bytes, MEMORY_SIZE, PROT_NONE));
		perform(&near[0], work_on(0, IBV_WR_RDMA_WRITE, SMALL));
		assert_int_equal(pthread_join(thread, NULL), 0);
	}
	assert_true(other_was_done_meanwhile);
}

static atomic_bool must_stop;

static void *write_and_read_back(void *its_end)
{
	struct end *end = its_end;
	const int pair = (int)(end - near);
	uint64_t *word = (uint64_t *)end->bytes;
	for (uint64_t round = 1; !must_stop; round++) {
		const bool adds = round % 256 == 0;
		*word = round;
		perform(end, work_on(pair, IBV_WR_RDMA_WRITE, sizeof *word));
		if (adds)
			perform(end, work_on(pair, IBV_WR_ATOMIC_FETCH_AND_ADD, sizeof *word));
		*word = 0;
		perform(end, work_on(pair, IBV_WR_RDMA_READ, sizeof *word));
		assert_int_equal(*word, round + adds);
	}
	return NULL;
}

static void accesses_stay_right_while_keys_and_queues_change(void)
{
	static struct ibv_mr *regions[KEYS_MAX];
	pthread_t threads[PAIRS_MAX];
	start_responder(PAIRS_MAX);
	for (int i = 0; i < PAIRS_MAX; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, write_and_read_back, &near[i]), 0);
	for (int round = 0; round < scaled(300, 5000); round++, sleep_ms(1)) {
		struct end *end = &near[round % PAIRS_MAX];
		struct ibv_mr **region = &regions[round % KEYS_MAX];
		assert_true(!*region || ibv_dereg_mr(*region) == 0);
		assert_non_null(*region = ibv_reg_mr(end->pd, end->bytes, SMALL, 0));
		assert_int_equal(ibv_resize_cq(end->cq, DEPTH << round % 4), 0);
		assert_int_equal(attributes_of(end->qp).qp_state, IBV_QPS_RTS);
	}
	must_stop = true;
	for (int i = 0; i < PAIRS_MAX; i++)
		assert_int_equal(pthread_join(threads[i], NULL), 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(one_goes_on_while_another_is_held_up_in_its_copy),
		CASE(accesses_stay_right_while_keys_and_queues_change),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
