/* For each rule of the checker, a program that breaks it, and its twin that does not. */
#include <pthread.h>
#include <sys/mman.h>

#include "probes.h"

static void finish(void)
{
	say("finished");
	close_end(&a);
	close_end(&b);
}

static void write_and_await(struct work work)
{
	post(&a, work);
	NEED(await_completion(&a, &(struct ibv_wc){ 0 }, TIMEOUT_MS));
}

/* Many times, since a thread that is held up after its post changes the buffer only once the request is done. */
static void reuse_buffer(int is_wrong)
{
	open_both((struct shape){ 0 });
	for (int round = 0; round < 100; round++) {
		post(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 7));
		a.bytes[is_wrong ? SMALL - 1 : SMALL]++;
		NEED(await_completion(&a, &(struct ibv_wc){ 0 }, TIMEOUT_MS));
		a.bytes[0]++;
	}
	finish();
}

static void deregister_early(int is_wrong)
{
	struct ibv_wc completion = { 0 };
	open_both((struct shape){ 0 });
	for (int round = 0; round < 100 && completion.status == IBV_WC_SUCCESS; round++) {
		post(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 7));
		NEED(is_wrong || await_completion(&a, &completion, TIMEOUT_MS));
		NEED(ibv_dereg_mr(a.mr) == 0 && (a.mr = ibv_reg_mr(a.pd, a.bytes, MEMORY_SIZE, 0)));
		NEED(!is_wrong || await_completion(&a, &completion, TIMEOUT_MS));
	}
	finish();
}

static void map_again(int is_wrong)
{
	open_both((struct shape){ 0 });
	perform(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1));
	NEED(is_wrong || ibv_dereg_mr(b.mr) == 0);
	NEED(mmap(b.bytes, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
	     b.bytes);
	NEED(is_wrong || (b.mr = ibv_reg_mr(b.pd, b.bytes, MEMORY_SIZE, ALL_RIGHTS)));
	write_and_await(work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1));
	finish();
}

/* A registration cache may keep a region whose memory has gone, if it is not used. */
static void unmap(int is_wrong)
{
	open_both((struct shape){ 0 });
	perform(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1));
	NEED(munmap(b.bytes, MEMORY_SIZE) == 0);
	if (is_wrong)
		write_and_await(work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1));
	b.bytes = NULL;
	finish();
}

static void swap_keys(int is_wrong)
{
	open_both((struct shape){ 0 });
	struct work work = work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1);
	work.wr.wr.rdma.rkey = is_wrong ? b.mr->lkey : b.mr->rkey;
	write_and_await(work);
	finish();
}

static void differ_in_mtu(int is_wrong)
{
	open_end(&a, (struct shape){ 0 });
	open_end(&b, (struct shape){ 0 });
	advance(&a, IBV_QPS_RTS, b.number);
	advance(&b, IBV_QPS_INIT, 0);
	struct step step = step_to(&b, IBV_QPS_RTR, a.number);
	step.attributes.path_mtu = is_wrong ? IBV_MTU_4096 : step.attributes.path_mtu;
	NEED(take_step(&b, step) == 0);
	perform(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1));
	finish();
}

static void sleep_unpolled(int is_wrong)
{
	struct ibv_cq *queue;
	void *owner;
	open_both((struct shape){ 0 });
	receive(&b, SMALL, 2);
	perform(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 1));
	NEED(ibv_req_notify_cq(b.cq, 0) == 0);
	NEED(is_wrong || ibv_poll_cq(b.cq, 1, &(struct ibv_wc){ 0 }) == 1);
	NEED(ibv_get_cq_event(b.channel, &queue, &owner) == 0);
	ibv_ack_cq_events(queue, 1);
	finish();
}

static void leave_objects(int is_wrong)
{
	open_both((struct shape){ 0 });
	say("finished");
	close_end(&a);
	if (!is_wrong)
		close_end(&b);
}

/* Neither advice nor another region's end takes a region's mark away, and no mark outlives its region. */
static void advise_and_grow(int variant)
{
	(void)variant;
	open_both((struct shape){ 0 });
	NEED(madvise(a.bytes, MEMORY_SIZE, MADV_SEQUENTIAL) == 0 && madvise(a.bytes, MEMORY_SIZE, MADV_NORMAL) == 0);
	NEED(ibv_dereg_mr(ibv_reg_mr(a.pd, a.bytes, SMALL, 0)) == 0);
	char *other = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	NEED(ibv_dereg_mr(ibv_reg_mr(a.pd, other + MEMORY_SIZE / 2, SMALL, 0)) == 0);
	NEED(mremap(other, MEMORY_SIZE, (size_t)2 * MEMORY_SIZE, MREMAP_MAYMOVE) != MAP_FAILED);
	perform(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1));
	finish();
}

static void *take_event_of_b(void *unused)
{
	struct ibv_cq *queue;
	NEED(ibv_get_cq_event(b.channel, &queue, &unused) == 0);
	ibv_ack_cq_events(queue, 1);
	return NULL;
}

/* The thread that arms the queue polls it, but only after another has taken the event. */
static void wake_event_thread(int variant)
{
	(void)variant;
	pthread_t thread;
	open_both((struct shape){ 0 });
	receive(&b, SMALL, 2);
	perform(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 1));
	NEED(pthread_create(&thread, NULL, take_event_of_b, NULL) == 0 && ibv_req_notify_cq(b.cq, 0) == 0);
	NEED(pthread_join(thread, NULL) == 0 && ibv_poll_cq(b.cq, 1, &(struct ibv_wc){ 0 }) == 1);
	finish();
}

#define TWINS(name, run)                                                                                               \
	{ name ".wrong", run, true, NULL },                                                                            \
	{                                                                                                              \
		name ".right", run, false, NULL                                                                        \
	}

const struct conformance_case misuse_probes[] = {
	TWINS("buffer", reuse_buffer),
	TWINS("dereg", deregister_early),
	{ "advised", advise_and_grow, 0, NULL },
	{ "event-thread", wake_event_thread, 0, NULL },
	TWINS("remap", map_again),
	TWINS("unmap", unmap),
	TWINS("key", swap_keys),
	TWINS("mtu", differ_in_mtu),
	TWINS("sleep", sleep_unpolled),
	TWINS("exit", leave_objects),
	{ 0 },
};
