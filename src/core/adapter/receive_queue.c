/* Receive queues: a queue pair's own, and shared ones. */
#include <stdlib.h>

#include "core/adapter/queue_pair.h"

size_t receive_size(const struct receive_queue *queue)
{
	return sizeof(struct receive) + queue->list_max * sizeof(struct ibv_sge);
}

static struct receive *receive_at(const struct receive_queue *queue, uint32_t position)
{
	return (struct receive *)(void *)(queue->entries + (position & queue->mask) * receive_size(queue));
}

int receive_queue_open(struct receive_queue *queue, uint32_t size, uint32_t list_max)
{
	*queue = (struct receive_queue){ .size = size, .mask = ring_mask(size), .list_max = list_max };
	list_init(&queue->waiting);
	return (queue->entries = malloc((queue->mask + (size_t)1) * receive_size(queue))) ? 0 : -ENOMEM;
}

static int post_one(struct receive_queue *queue, const struct ibv_recv_wr *wanted)
{
	if (unlikely((uint32_t)wanted->num_sge > queue->list_max))
		return misuse(-EINVAL, "a receive has %d scatter entries, and its queue was made for %u",
		              wanted->num_sge, queue->list_max);
	if (unlikely(queue->posted - queue->taken == queue->size))
		return misuse(-ENOMEM, "a receive queue of %u requests is full", queue->size);
	struct receive *receive = receive_at(queue, queue->posted++);
	receive->id = wanted->wr_id;
	receive->size = 0;
	for (int i = 0; i < wanted->num_sge; i++)
		receive->size += (receive->list[i] = wanted->sg_list[i]).length;
	return 0;
}

static int post_all(struct receive_queue *queue, struct ibv_recv_wr *requests, struct ibv_recv_wr **refused)
{
	int error = 0;
	while (requests && (error = post_one(queue, requests)) == 0)
		requests = requests->next;
	if (error)
		*refused = requests;
	list_for_each(node, &queue->waiting) {
		struct queue_pair *pair = container_of(node, struct queue_pair, responder.in_waiting);
		list_remove(node);
		pair->responder.owes_resume = true;
		queue_pair_schedule(pair);
	}
	return error;
}

int shunt_adapter_post_receive(struct ibv_qp *public, struct ibv_recv_wr *requests, struct ibv_recv_wr **refused)
{
	struct queue_pair *pair = queue_pair_of(public);
	int error = adapter_enter(public->context);
	if (unlikely(error)) {
		*refused = requests;
		return error;
	}
	if (unlikely(public->srq || pair->xrcd || state_of(pair) == IBV_QPS_RESET)) {
		*refused = requests;
		error = misuse(-EINVAL, "a receive was posted to queue pair %#x, which %s", public->qp_num,
		               public->srq || pair->xrcd ? "has a shared receive queue" : "is in RESET");
	} else {
		error = post_all(pair->receives, requests, refused);
	}
	if (unlikely(state_of(pair) == IBV_QPS_ERR))
		receives_flush(pair);
	adapter_leave();
	return error;
}

int shunt_adapter_post_shared(struct ibv_srq *queue, struct ibv_recv_wr *requests, struct ibv_recv_wr **refused)
{
	int error = adapter_enter(queue->context);
	if (unlikely(error)) {
		*refused = requests;
		return error;
	}
	error = post_all(&shared_queue_of(queue)->queue, requests, refused);
	adapter_leave();
	return error;
}

void responder_use_queue(struct queue_pair *pair, struct shared_queue *shared)
{
	const bool is_xrc = shared && shared->number;
	if (pair->shared != shared)
		list_remove(&pair->responder.in_waiting);
	pair->shared = shared;
	pair->receives = shared ? &shared->queue : &pair->own_receives;
	pair->receive_completions = is_xrc ? shared->completions : pair->public.recv_cq;
	pair->responder_domain = is_xrc ? shared->public.pd : pair->public.pd;
}

/* A program that is shutting down may free its receive buffers before it destroys the queue pair, as UCX does. A device
 * would write to the old pages, which nobody reads. Such a program no longer polls, so only then is care needed. */
const char *receive_fill(struct queue_pair *pair, uint64_t offset, const char *bytes, size_t size)
{
	return keys_scatter(receive_domain(pair), pair->responder.receive->list, offset, bytes, size,
	                    adapter.is_in_poll ? PAGES_MAPPED : PAGES_MAY_BE_GONE);
}

bool receive_take(struct queue_pair *pair)
{
	struct receive_queue *queue = pair->receives;
	if (pair->responder.has_receive) /* from an unreliable message that was cut short */
		return true;
	if (queue->posted == queue->taken)
		return false;
	copy_bytes((char *)pair->responder.receive, (const char *)receive_at(queue, queue->taken++),
	           receive_size(queue));
	struct shared_queue *shared = pair->shared;
	if (shared && queue->posted - queue->taken < shared->limit) {
		shared->limit = 0;
		context_raise(shared->public.context,
		              (struct ibv_async_event){ .element.srq = &shared->public,
		                                        .event_type = IBV_EVENT_SRQ_LIMIT_REACHED },
		              shared, &shared->events_taken);
	}
	return pair->responder.has_receive = true;
}

void receive_complete(struct queue_pair *pair, struct completion *completion)
{
	completion->public.wr_id = pair->responder.receive->id;
	completion->public.qp_num = pair->public.qp_num;
	pair->responder.has_receive = false;
	if (likely(completion->public.status == IBV_WC_SUCCESS))
		usage_count(pair, pair->responder.peer, FLOW_RECEIVED, completion->public.byte_len);
	completion_add(pair->receive_completions, completion);
}

void receive_fail(struct queue_pair *pair, enum ibv_wc_status status, const char *why)
{
	log_line(LOG_ERROR, "shunt0: the receive with wr_id %#jx on queue pair %#x failed: %s",
	         (uintmax_t)pair->responder.receive->id, pair->public.qp_num, why);
	receive_complete(pair, &(struct completion){ .public = { .status = status, .opcode = IBV_WC_RECV } });
	responder_fail(pair);
}

void receives_flush(struct queue_pair *pair)
{
	while (pair->responder.has_receive || (!pair->shared && receive_take(pair)))
		receive_complete(pair, &(struct completion){
					       .public = { .status = IBV_WC_WR_FLUSH_ERR, .opcode = IBV_WC_RECV } });
}

int shunt_adapter_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *wanted, struct ibv_srq **out)
{
	struct ibv_srq_attr *sizes = &wanted->attr;
	if (sizes->max_wr == 0 || sizes->max_wr > ADAPTER_QUEUE_MAX || sizes->max_sge > ADAPTER_SGE_MAX)
		return misuse(-EINVAL,
		              "a shared receive queue takes from 1 to %d requests, and up to %d scatter entries",
		              ADAPTER_QUEUE_MAX, ADAPTER_SGE_MAX);
	struct shared_queue *shared = calloc(1, sizeof *shared);
	if (!shared)
		return -ENOMEM;
	sizes->max_sge = (uint32_t)max_size(sizes->max_sge, 1);
	int error = receive_queue_open(&shared->queue, sizes->max_wr, sizes->max_sge);
	if (error || (error = adapter_enter_unbiased(domain->context)) != 0) {
		free(shared->queue.entries);
		free(shared);
		return error;
	}
	domain_of(domain)->users++;
	adapter.objects[OBJECT_SHARED_QUEUE]++;
	adapter_leave();
	shared->public = (struct ibv_srq){ .context = domain->context,
		                           .srq_context = wanted->srq_context,
		                           .pd = domain,
		                           .mutex = PTHREAD_MUTEX_INITIALIZER,
		                           .cond = PTHREAD_COND_INITIALIZER };
	*out = &shared->public;
	return 0;
}

int shunt_adapter_modify_srq(struct ibv_srq *public, const struct ibv_srq_attr *wanted, unsigned mask)
{
	struct shared_queue *shared = shared_queue_of(public);
	if ((mask & ~(unsigned)IBV_SRQ_LIMIT) || (mask && wanted->srq_limit > shared->queue.size))
		return misuse(-EINVAL, "a shared receive queue cannot be resized, and its limit goes up to its size");
	int error = adapter_enter_unbiased(public->context);
	if (!error) {
		shared->limit = mask ? wanted->srq_limit : shared->limit;
		adapter_leave();
	}
	return error;
}

int shunt_adapter_query_srq(struct ibv_srq *public, struct ibv_srq_attr *out)
{
	const struct shared_queue *shared = shared_queue_of(public);
	int error = adapter_enter_unbiased(public->context);
	if (!error) {
		*out = (struct ibv_srq_attr){ shared->queue.size, shared->queue.list_max, shared->limit };
		adapter_leave();
	}
	return error;
}

int shunt_adapter_destroy_srq(struct ibv_srq *public)
{
	struct shared_queue *shared = shared_queue_of(public);
	int error = adapter_enter_unbiased(public->context);
	if (error)
		return error;
	unsigned users = shared->users;
	if (users == 0 && shared->number)
		xrc_remove_queue(shared);
	if (users == 0) {
		event_queue_withdraw(&context_of(public->context)->events, shared, NULL);
		domain_of(public->pd)->users--;
		adapter.objects[OBJECT_SHARED_QUEUE]--;
	}
	adapter_leave();
	if (users > 0)
		return misuse(-EBUSY, "a shared receive queue cannot be destroyed while %u queue pairs use it", users);
	await_acknowledgements(&public->mutex, &public->cond, &public->events_completed, shared->events_taken);
	free(shared->queue.entries);
	free(shared);
	return 0;
}
