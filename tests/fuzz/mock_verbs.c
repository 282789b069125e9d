#include "fuzz/mock_verbs.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fuzz/harness/target.h"
#include "paths/rdma/device.h"
#include "paths/rdma/library.h"
#include "paths/rdma/manager.h"

enum { QUEUE_MAX = 256, REGIONS_MAX = 64, INLINE_MAX = 128 };

static struct mock {
	struct device device;
	struct ibv_context context;
	struct ibv_comp_channel channel;
	struct ibv_cq queue;
	struct ibv_qp pair;
	struct ibv_qp_cap limits;
	struct rdma_cm_id id;
	struct ibv_pd domain;
	bool has_domain, has_pair, has_failed;
	struct region {
		struct ibv_mr public;
		int rights;
	} regions[REGIONS_MAX];
	/* Each is a ring, and its positions only grow. */
	struct {
		struct mock_request request;
		char copy[INLINE_MAX];
	} sends[QUEUE_MAX];
	size_t sends_posted, sends_done, sends_freed;
	uint64_t receives[QUEUE_MAX];
	size_t receives_posted, receives_done;
	struct {
		struct ibv_wc public;
		size_t frees_up_to;
	} completions[2 * QUEUE_MAX];
	size_t completions_added, completions_polled;
} mock;

static char *registered(uint64_t address, uint32_t key, size_t size, int rights)
{
	const struct region *region = &mock.regions[(key - 1) % REGIONS_MAX];
	uint64_t within = address - (uintptr_t)region->public.addr;
	bool holds = key && region->public.lkey == key && (region->rights & rights) == rights &&
	             within <= region->public.length && size <= region->public.length - within;
	return holds ? (char *)address : NULL;
}

char *mock_exposed(uint64_t address, uint32_t key, size_t size)
{
	return registered(address, key, size, IBV_ACCESS_REMOTE_WRITE);
}

static struct ibv_pd *create_domain(struct ibv_context *context)
{
	(void)context;
	mock.has_domain = true;
	return &mock.domain;
}

static int destroy_domain(struct ibv_pd *domain)
{
	(void)domain;
	mock.has_domain = false;
	return 0;
}

static struct ibv_mr *register_region(struct ibv_pd *domain, void *address, size_t size, int rights)
{
	for (uint32_t i = 0; i < REGIONS_MAX; i++) {
		if (mock.regions[i].public.lkey)
			continue;
		mock.regions[i] = (struct region){
			{ .pd = domain, .addr = address, .length = size, .lkey = i + 1, .rkey = i + 1 }, rights
		};
		return &mock.regions[i].public;
	}
	errno = ENOMEM;
	return NULL;
}

static int deregister_region(struct ibv_mr *region)
{
	require(region->lkey);
	region->lkey = 0;
	return 0;
}

static void complete(struct ibv_wc completion, size_t frees_up_to)
{
	require(mock.completions_added - mock.completions_polled < (size_t)mock.queue.cqe);
	size_t slot = mock.completions_added++ % COUNT_OF(mock.completions);
	mock.completions[slot].public = completion;
	mock.completions[slot].frees_up_to = frees_up_to;
}

static int poll_queue(struct ibv_cq *queue, int room, struct ibv_wc *out)
{
	(void)queue;
	int count = 0;
	while (count < room && mock.completions_polled < mock.completions_added) {
		size_t slot = mock.completions_polled++ % COUNT_OF(mock.completions);
		out[count++] = mock.completions[slot].public;
		mock.sends_freed = max_size(mock.sends_freed, mock.completions[slot].frees_up_to);
	}
	return count;
}

static int post_sends(struct ibv_qp *pair, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
	(void)pair, (void)refused;
	for (; request; request = request->next) {
		require(mock.sends_posted - mock.sends_freed < mock.limits.max_send_wr);
		size_t slot = mock.sends_posted++ % QUEUE_MAX;
		const struct ibv_sge piece = request->num_sge ? *request->sg_list : (struct ibv_sge){ 0 };
		const char *bytes = "";
		if (request->send_flags & IBV_SEND_INLINE) {
			require(piece.length <= mock.limits.max_inline_data && piece.addr);
			bytes = memcpy(mock.sends[slot].copy, (const char *)piece.addr, piece.length);
		} else if (piece.length > 0) {
			require((bytes = registered(piece.addr, piece.lkey, piece.length, 0)));
		}
		mock.sends[slot].request = (struct mock_request){ *request, bytes, piece.length };
	}
	return 0;
}

bool mock_carry_out(enum ibv_wc_status status, struct mock_request *out)
{
	if (mock.sends_done == mock.sends_posted || mock.has_failed || !mock.has_pair)
		return false;
	*out = mock.sends[mock.sends_done++ % QUEUE_MAX].request;
	mock.has_failed = status != IBV_WC_SUCCESS;
	if (mock.has_failed || (out->wr.send_flags & IBV_SEND_SIGNALED))
		complete((struct ibv_wc){ .wr_id = out->wr.wr_id, .status = status, .opcode = IBV_WC_RDMA_WRITE },
		         mock.sends_done);
	return !mock.has_failed;
}

static int post_receives(struct ibv_qp *pair, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
	(void)pair, (void)refused;
	for (; request; request = request->next) {
		const struct ibv_sge *word = request->sg_list;
		require(mock.receives_posted - mock.receives_done < mock.limits.max_recv_wr);
		require(!request->num_sge ||
		        registered(word->addr, word->lkey, sizeof(uint32_t), IBV_ACCESS_LOCAL_WRITE));
		mock.receives[mock.receives_posted++ % QUEUE_MAX] = request->num_sge ? word->addr : 0;
	}
	return 0;
}

bool mock_has_receive(void)
{
	return mock.receives_done < mock.receives_posted && !mock.has_failed;
}

void mock_deliver(uint32_t word, bool is_whole)
{
	struct ibv_wc completion = { .opcode = IBV_WC_RECV_RDMA_WITH_IMM,
		                     .imm_data = htobe32(word),
		                     .wc_flags = is_whole ? IBV_WC_WITH_IMM : 0 };
	uint64_t place = mock.receives[mock.receives_done++ % QUEUE_MAX];
	if (place) {
		memcpy((char *)place, &word, sizeof word);
		completion = (struct ibv_wc){ .opcode = IBV_WC_RECV, .byte_len = is_whole ? sizeof word : 1 };
	}
	complete(completion, 0);
}

static struct ibv_comp_channel *create_channel(struct ibv_context *context)
{
	mock.channel = (struct ibv_comp_channel){ .context = context, .fd = eventfd(0, EFD_CLOEXEC) };
	return &mock.channel;
}

static int destroy_channel(struct ibv_comp_channel *channel)
{
	return close(channel->fd);
}

static struct ibv_cq *create_queue(struct ibv_context *context, int size, void *owner, struct ibv_comp_channel *channel,
                                   int vector)
{
	(void)owner, (void)channel, (void)vector;
	mock.queue = (struct ibv_cq){ .context = context, .cqe = size };
	return &mock.queue;
}

static int destroy_queue(struct ibv_cq *queue)
{
	queue->cqe = 0;
	return 0;
}

static int notify(struct ibv_cq *queue, int solicited_only)
{
	(void)queue, (void)solicited_only;
	return 0;
}

static int find_no_event(struct ibv_comp_channel *channel, struct ibv_cq **queue, void **owner)
{
	(void)channel, (void)queue, (void)owner;
	errno = EAGAIN;
	return -1;
}

static struct ibv_qp *create_pair(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted)
{
	(void)domain;
	errno = EINVAL;
	if (wanted->cap.max_inline_data > INLINE_MAX)
		return NULL;
	require(wanted->cap.max_send_wr <= QUEUE_MAX && wanted->cap.max_recv_wr <= QUEUE_MAX);
	mock.limits = wanted->cap;
	mock.has_pair = true;
	mock.pair.context = &mock.context;
	return &mock.pair;
}

static int modify_pair(struct ibv_qp *pair, struct ibv_qp_attr *attributes, int mask)
{
	(void)pair, (void)mask;
	mock.has_failed |= attributes->qp_state == IBV_QPS_ERR;
	return 0;
}

static int destroy_pair(struct ibv_qp *pair)
{
	(void)pair;
	mock.has_pair = false;
	return 0;
}

static int fill_attributes(struct rdma_cm_id *id, struct ibv_qp_attr *attributes, int *mask)
{
	(void)id, (void)attributes;
	*mask = IBV_QP_STATE;
	return 0;
}

static int leave_id_alone(struct rdma_cm_id *id)
{
	(void)id;
	return 0;
}

int __wrap_device_hold(const struct rdma_cm_id *id, struct device **out, struct ibv_port_attr *port)
{
	(void)id;
	*port = (struct ibv_port_attr){ .state = IBV_PORT_ACTIVE, .max_msg_sz = 32 * KIB };
	mock.device.references++;
	*out = &mock.device;
	return 0;
}

struct rdma_cm_id *mock_open(bool is_iwarp)
{
	memset(&mock, 0, sizeof mock);
	mock.context.ops = (struct ibv_context_ops){
		.poll_cq = poll_queue, .req_notify_cq = notify, .post_send = post_sends, .post_recv = post_receives
	};
	mock.device = (struct device){
		.context = &mock.context,
		.limits = { .max_qp_wr = QUEUE_MAX, .max_cqe = 2 * QUEUE_MAX, .atomic_cap = IBV_ATOMIC_HCA },
		.is_iwarp = is_iwarp,
		.references = 1,
		.epoch = process_epoch
	};
	verbs = (struct verbs_library){
		.alloc_pd = create_domain,
		.dealloc_pd = destroy_domain,
		.reg_mr = register_region,
		.dereg_mr = deregister_region,
		.create_comp_channel = create_channel,
		.destroy_comp_channel = destroy_channel,
		.create_cq = create_queue,
		.destroy_cq = destroy_queue,
		.get_cq_event = find_no_event,
		.create_qp = create_pair,
		.modify_qp = modify_pair,
		.destroy_qp = destroy_pair,
	};
	manager = (struct manager_library){ .init_qp_attr = fill_attributes,
		                            .disconnect = leave_id_alone,
		                            .destroy_id = leave_id_alone };
	return &mock.id;
}

void mock_check_closed(void)
{
	require(!mock.has_domain && !mock.has_pair && mock.queue.cqe == 0 && mock.device.references == 1);
	for (size_t i = 0; i < REGIONS_MAX; i++)
		require(!mock.regions[i].public.lkey);
}
