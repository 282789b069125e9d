/* Verbs that Soft-RoCE lacks, and what the device does for the programs that are tested on it. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "probes.h"

/* Several times the accesses after which a requester goes direct, and a region is shared in place. */
enum { WARM_UP = 2000, PAGE = 65536 };

static struct work write_with(uint32_t key, size_t offset)
{
	struct work work = work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1);
	work.wr.wr.rdma.rkey = key;
	work.wr.wr.rdma.remote_addr += offset;
	return work;
}

static void try_write(uint32_t key, size_t offset)
{
	post(&a, write_with(key, offset));
	say_completions(&a, 1);
}

static void reregister(int change)
{
	struct ibv_pd *other;
	open_both((struct shape){ 0 });
	NEED(other = ibv_alloc_pd(b.context));
	for (int i = 0; i < WARM_UP; i++)
		perform(&a, write_with(b.mr->rkey, 0));
	say_error("rereg", ibv_rereg_mr(b.mr, change, other, b.bytes + PAGE, PAGE,
	                                change == IBV_REREG_MR_CHANGE_ACCESS ? IBV_ACCESS_REMOTE_READ : 0));
	if (change == IBV_REREG_MR_CHANGE_TRANSLATION)
		try_write(b.mr->rkey, PAGE);
	try_write(b.mr->rkey, SMALL);
	say_whether("unchanged", is_untouched(&b, SMALL, PAGE));
}

static void use_parent_domain(int variant)
{
	(void)variant;
	open_both((struct shape){ 0 });
	struct ibv_td *thread = ibv_alloc_td(b.context, &(struct ibv_td_init_attr){ 0 });
	struct ibv_pd *parent =
		ibv_alloc_parent_domain(b.context, &(struct ibv_parent_domain_init_attr){ .pd = b.pd, .td = thread });
	NEED(thread && parent);
	struct ibv_mr *region = ibv_reg_mr(parent, b.bytes, PAGE, ALL_RIGHTS);
	NEED(region);
	try_write(region->rkey, 0);
	say_error("in-use", ibv_dealloc_pd(parent));
	NEED(ibv_dereg_mr(region) == 0 && ibv_dealloc_pd(parent) == 0 && ibv_dealloc_td(thread) == 0);
}

static uint64_t device_time(void)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };
	NEED(ibv_query_rt_values_ex(a.context, &values) == 0);
	return (uint64_t)values.raw_clock.tv_nsec;
}

/* The stamp must be of the completion, and not of the poll. */
static void stamp_completion(int variant)
{
	(void)variant;
	open_end(&a, (struct shape){ 0 });
	open_end(&b, (struct shape){ 0 });
	struct ibv_cq_ex *queue = ibv_create_cq_ex(
		a.context, &(struct ibv_cq_init_attr_ex){
				   .cqe = 1, .channel = a.channel, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP });
	NEED(queue);
	a.cq = ibv_cq_ex_to_cq(queue);
	struct ibv_qp_init_attr wanted = wanted_by(&a);
	NEED((a.qp = ibv_create_qp(a.pd, &wanted)) && ibv_req_notify_cq(a.cq, 0) == 0);
	advance(&a, IBV_QPS_RTS, b.number);
	advance(&b, IBV_QPS_RTS, a.qp->qp_num);
	const uint64_t posted = device_time();
	post(&a, write_with(b.mr->rkey, 0));
	NEED(is_readable(a.channel->fd, TIMEOUT_MS));
	const uint64_t woken = device_time();
	NEED(ibv_start_poll(queue, &(struct ibv_poll_cq_attr){ 0 }) == 0);
	say_whether("between", ibv_wc_read_completion_ts(queue) > posted && ibv_wc_read_completion_ts(queue) < woken);
}

/* The region has a hole when it is registered. The hole is filled, used, and made again. */
static void page_on_demand(int is_implicit)
{
	open_both((struct shape){ 0 });
	unsigned char *hole = b.bytes + PAGE;
	NEED(ibv_dereg_mr(b.mr) == 0 && mprotect(hole, PAGE, PROT_NONE) == 0);
	NEED(b.mr = ibv_reg_mr(b.pd, is_implicit ? NULL : b.bytes, is_implicit ? SIZE_MAX : MEMORY_SIZE,
	                       ALL_RIGHTS | IBV_ACCESS_ON_DEMAND));
	NEED(mmap(hole, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == hole);
	for (int i = 0; i < WARM_UP; i++)
		perform(&a, write_with(b.mr->rkey, PAGE));
	say_whether("written", memcmp(hole, a.bytes, SMALL) == 0);
	NEED(munmap(hole, PAGE) == 0);
	try_write(b.mr->rkey, PAGE);
}

static void write_atomically(int offset)
{
	struct ibv_wc completion;
	open_both((struct shape){ 0 });
	struct work work = work_of(&a, &b, IBV_WR_ATOMIC_WRITE, sizeof(uint64_t), 1);
	work.wr.wr.rdma.remote_addr += (unsigned)offset;
	post(&a, work);
	NEED(await_completion(&a, &completion, TIMEOUT_MS));
	if (completion.status != IBV_WC_SUCCESS)
		say_completion(&a, &completion);
	say_whether("written", memcmp(b.bytes + offset, a.bytes, sizeof(uint64_t)) == 0);
}

/* What the initiator is told does not matter: pages that are shared in place live on, as pinned ones do. */
static void access_unmapped(int opcode)
{
	struct ibv_wc completion = { 0 };
	const bool is_target = split();
	open_end(&a, (struct shape){ 0 });
	const struct qp_info qp_info = connect_to_other(&a);
	NEED(!is_target ||
	     mmap(a.bytes, MEMORY_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == a.bytes);
	barrier();
	if (!is_target) {
		post(&a, access_to(qp_info, opcode, opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? sizeof(uint64_t) : PAGE));
		NEED(await_completion(&a, &completion, TIMEOUT_MS));
	}
	barrier();
	if (is_target)
		say("alive");
}

static void say_if_shared(int variant)
{
	(void)variant;
	char line[512];
	const bool is_target = split();
	open_end(&a, (struct shape){ 0 });
	const struct qp_info qp_info = connect_to_other(&a);
	for (int i = 0; !is_target && i < WARM_UP; i++)
		perform(&a, access_to(qp_info, IBV_WR_RDMA_WRITE, SMALL));
	barrier();
	FILE *maps = fopen("/proc/self/maps", "re");
	NEED(maps);
	for (char *rest; is_target && fgets(line, sizeof line, maps);)
		if (strtoul(line, &rest, 16) <= (uintptr_t)a.bytes && strtoul(rest + 1, &rest, 16) > (uintptr_t)a.bytes)
			say_whether("shared", rest[4] == 's');
	fclose(maps);
	close_end(&a);
}

static void arm_after_completion(int variant)
{
	(void)variant;
	struct ibv_cq *queue;
	void *owner;
	open_both((struct shape){ 0 });
	receive(&b, SMALL, 2);
	perform(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 1));
	for (int round = 0; round < 2; round++) {
		NEED(ibv_req_notify_cq(b.cq, 0) == 0);
		const bool has_event = is_readable(b.channel->fd, QUIET_MS);
		say_whether("event", has_event);
		NEED(!has_event || ibv_get_cq_event(b.channel, &queue, &owner) == 0);
	}
}

static void connect_many(int count)
{
	start_listener(RDMA_PS_TCP);
	struct rdma_event_channel *channel = rdma_create_event_channel();
	open_end(&a, (struct shape){ 0 });
	for (int i = 0; i < count; i++) {
		NEED(channel && rdma_create_id(channel, &client, NULL, RDMA_PS_TCP) == 0);
		resolve_address(client, rdma_get_src_port(listener));
		resolve_route(client);
		struct ibv_qp_init_attr wanted = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
		static struct ibv_cq *queue;
		NEED(queue || (queue = ibv_create_cq(client->verbs, 1, NULL, NULL, 0)));
		wanted.send_cq = wanted.recv_cq = queue;
		NEED(rdma_create_qp(client, NULL, &wanted) == 0 && rdma_connect(client, NULL) == 0);
		take_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST, false);
		server = latest.id;
		NEED(rdma_create_qp(server, NULL, &wanted) == 0 && rdma_accept(server, NULL) == 0);
		take_event(client, RDMA_CM_EVENT_ESTABLISHED, false);
		take_event(server, RDMA_CM_EVENT_ESTABLISHED, false);
	}
	say("connected=%d", count);
}

static void bind_to_host(int variant)
{
	(void)variant;
	listener = new_id(RDMA_PS_TCP);
	NEED(rdma_bind_addr(listener, address_with(0, false)) == 0);
	say_whether("attached", listener->verbs);
}

static void spin_on_empty_queue(int polls)
{
	open_both((struct shape){ 0 });
	for (int i = 0; i < polls; i++)
		NEED(ibv_poll_cq(a.cq, 1, &(struct ibv_wc){ 0 }) == 0);
}

static void exchange(struct end *own, struct end *other)
{
	struct ibv_wc completion;
	for (int i = 0; i < WARM_UP; i++) {
		receive(own, SMALL, 0);
		struct work work = work_of(own, other, IBV_WR_SEND, SMALL, 1);
		work.list[0].addr += PAGE;
		own->bytes[PAGE] = (unsigned char)i;
		post(own, work);
		NEED(await_completion(own, &completion, TIMEOUT_MS) && await_completion(own, &completion, TIMEOUT_MS));
		NEED(own->bytes[0] == (unsigned char)i);
	}
}

/* Of 8 bytes, since ThreadSanitizer remembers only a few accesses to each 8, and a neighbour would displace them. */
static uint64_t raced_for;
/* ThreadSanitizer can miss two accesses at the same instant, so this keeps them apart. It is relaxed so as to order
 * nothing. The main thread goes first, since the other's exit takes locks, which would order the two. */
static atomic_bool has_gone_first;

static void *answer(void *races)
{
	exchange(&b, &a);
	while (races && !atomic_load_explicit(&has_gone_first, memory_order_relaxed))
		sched_yield();
	raced_for += races != NULL;
	return NULL;
}

static void exchange_in_threads(int races)
{
	pthread_t thread;
	open_both((struct shape){ 0 });
	NEED(pthread_create(&thread, NULL, answer, races ? &thread : NULL) == 0);
	exchange(&a, &b);
	if (races)
		raced_for++;
	atomic_store_explicit(&has_gone_first, true, memory_order_relaxed);
	pthread_join(thread, NULL);
	close_end(&a);
	close_end(&b);
}

static void send_unset_bytes(int opcode)
{
	open_both((struct shape){ 0 });
	struct ibv_mr *region = ibv_reg_mr(a.pd, malloc(PAGE), PAGE, 0);
	NEED(region);
	for (uint32_t size = 1; size <= PAGE; size *= 2) {
		struct work work = work_of(&a, &b, opcode, size, 1);
		work.list[0] = (struct ibv_sge){ (uintptr_t)region->addr, size, region->lkey };
		if (opcode == IBV_WR_SEND)
			receive(&b, PAGE, 0);
		perform(&a, work);
		if (opcode == IBV_WR_SEND)
			NEED(await_completion(&b, &(struct ibv_wc){ 0 }, TIMEOUT_MS));
	}
	void *bytes = region->addr;
	ibv_dereg_mr(region);
	free(bytes);
	close_end(&a);
	close_end(&b);
}

const struct conformance_case feature_probes[] = {
	{ "rereg.range", reregister, IBV_REREG_MR_CHANGE_TRANSLATION, NULL },
	{ "rereg.domain", reregister, IBV_REREG_MR_CHANGE_PD, NULL },
	{ "rereg.rights", reregister, IBV_REREG_MR_CHANGE_ACCESS, NULL },
	{ "parent-domain", use_parent_domain, 0, NULL },
	{ "stamp", stamp_completion, 0, NULL },
	{ "paging", page_on_demand, false, NULL },
	{ "paging.implicit", page_on_demand, true, NULL },
	{ "atomic-write", write_atomically, 8, NULL },
	{ "atomic-write.misaligned", write_atomically, 4, NULL },
	{ "unmapped.write", access_unmapped, IBV_WR_RDMA_WRITE, NULL },
	{ "unmapped.read", access_unmapped, IBV_WR_RDMA_READ, NULL },
	{ "unmapped.atomic", access_unmapped, IBV_WR_ATOMIC_FETCH_AND_ADD, NULL },
	{ "shared", say_if_shared, 0, NULL },
	{ "late-arm", arm_after_completion, 0, NULL },
	{ "many-ids", connect_many, 1026, NULL },
	{ "bind", bind_to_host, 0, NULL },
	{ "spin", spin_on_empty_queue, 100000, NULL },
	{ "threads", exchange_in_threads, false, NULL },
	{ "threads.racing", exchange_in_threads, true, NULL },
	{ "unset.send", send_unset_bytes, IBV_WR_SEND, NULL },
	{ "unset.write", send_unset_bytes, IBV_WR_RDMA_WRITE, NULL },
	{ 0 },
};
