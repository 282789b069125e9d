/* The bypass: posting direct accesses and polling their completions without the adapter's lock, so that threads with
 * queue pairs and completion queues of their own share no lock.
 *
 * While a completion queue `is_bypassing`, its own lock guards its entries, and the send queue of each of its queue
 * pairs that `may_bypass`. A bypassing thread also reads those queue pairs' attributes and grants, and the table of
 * keys. So a holder of the adapter's lock stops the bypass before it touches a queue, or changes any of those. The
 * completion queue's lock comes after the adapter's, and its holder never waits for the adapter's or the endpoint's. */
#include "core/adapter/queue_pair.h"

enum {
	STREAK_FOR_BYPASS = 8,
	/* Packets must be taken even by a program whose polls always find a completion. */
	POLLS_BETWEEN_LOOKS = 32,
	EVENTS_A_LOOK = 64,
};

void bypass_stop_now(struct completion_queue *queue)
{
	/* The lock is refused only if a signal handler has called exit inside the bypass, which then never goes on. */
	const bool is_locked = shared_lock_unbiased(&queue->lock) == 0;
	atomic_store_explicit(&queue->is_bypassing, false, memory_order_relaxed);
	if (is_locked)
		shared_unlock(&queue->lock);
	list_remove(&queue->in_bypassing);
}

void bypass_stop_all(void)
{
	list_for_each(node, &adapter.bypassing)
		bypass_stop_now(container_of(node, struct completion_queue, in_bypassing));
}

void bypass_leave(struct queue_pair *pair)
{
	struct requester *requester = &pair->requester;
	bypass_stop(completion_queue_of(pair->public.send_cq));
	if (likely(!requester->may_bypass))
		return;
	requester->may_bypass = false;
	requester->done = requester->next = requester->posted += requester->bypassed;
	requester->bypassed = 0;
}

void bypass_consider(struct queue_pair *pair)
{
	struct requester *requester = &pair->requester;
	struct completion_queue *queue = completion_queue_of(pair->public.send_cq);
	if (likely(requester->direct_streak < STREAK_FOR_BYPASS))
		return;
	adapter_run_deferred_work();
	if (requester->done != requester->posted || state_of(pair) != IBV_QPS_RTS || !pair->loan.connection ||
	    pair->has_lost_completion || requester->break_at || queue->armed || queue->delay_timer.expired ||
	    queue->has_stamps || shared_lock_unbiased(&queue->lock) != 0)
		return;
	requester->may_bypass = true;
	atomic_store_explicit(&queue->is_bypassing, true, memory_order_relaxed);
	shared_unlock(&queue->lock);
	list_append(&adapter.bypassing, &queue->in_bypassing);
}

static bool enter(struct completion_queue *queue)
{
	if (unlikely(context_of(queue->public.context)->epoch != process_epoch || shared_lock(&queue->lock) != 0))
		return false;
	if (likely(completion_queue_is_bypassing(queue)))
		return true;
	shared_unlock(&queue->lock);
	return false;
}

/* Whether the requester would start the request at once, and needs no packet for it. */
static bool is_plain_access(const struct queue_pair *pair, const struct request *request)
{
	if (request->opcode == IBV_WR_RDMA_WRITE)
		return request->size - 1 < ADAPTER_MESSAGE_MAX;
	return request_is_answered_with_data(request) && pair->attributes.max_rd_atomic > 0 &&
	       (request->opcode == IBV_WR_RDMA_READ ? request->size - 1 < ADAPTER_MESSAGE_MAX
	                                            : request->size == sizeof(uint64_t));
}

/* Returns 0, the request's error, or -EAGAIN if it is for the adapter. */
static int post_one(struct queue_pair *pair, struct completion_queue *queue, const struct ibv_send_wr *wanted)
{
	struct requester *requester = &pair->requester;
	const uint32_t position = requester->posted + requester->bypassed;
	const struct request *request = request_at(pair, position);
	int error = send_queue_write(pair, wanted, position);
	if (unlikely(error))
		return error;
	if (unlikely(!is_plain_access(pair, request) || queue->added - queue->taken == queue->mask ||
	             !direct_access_repeat(pair, request)))
		return -EAGAIN;
	requester->bypassed++;
	stats_slot_count(&pair->stats_slot, flow_of_request(request), request->size);
	if (request->flags & IBV_SEND_SIGNALED) {
		queue->entries[queue->added++ & queue->mask] = completion_of(pair, position, IBV_WC_SUCCESS);
		queue->shown++;
	}
	return 0;
}

int bypass_post(struct queue_pair *pair, struct ibv_send_wr **requests)
{
	struct completion_queue *queue = completion_queue_of(pair->public.send_cq);
	if (!enter(queue))
		return -EAGAIN;
	int error = pair->requester.may_bypass ? 0 : -EAGAIN;
	while (!error && *requests && (error = post_one(pair, queue, *requests)) == 0)
		*requests = (*requests)->next;
	shared_unlock(&queue->lock);
	return error;
}

/* If another thread has the adapter's lock, the packets wait for it or for the next poll. */
static void look_for_packets(const struct completion_queue *queue)
{
	if (!shared_lock_try(&adapter.lock))
		return;
	ack_send_delayed();
	for (int events = 0; events < EVENTS_A_LOOK && completion_queue_is_bypassing(queue) && adapter_poll(); events++)
		;
	adapter_leave();
}

int bypass_poll(struct completion_queue *queue, int room, struct ibv_wc *out)
{
	if (!enter(queue))
		return -EAGAIN;
	const int count = completions_take(queue, room, out);
	const bool looks = count == 0 || ++queue->bypassed_polls % POLLS_BETWEEN_LOOKS == 0;
	shared_unlock(&queue->lock);
	if (unlikely(looks))
		look_for_packets(queue);
	return count > 0 || completion_queue_is_bypassing(queue) ? count : -EAGAIN;
}
