/* Creating and destroying queue pairs, and dispatching each packet to its queue pair. */
#include "core/adapter/queue_pair.h"

#include <stdlib.h>

/* Numbers 0 and 1 are InfiniBand's management queue pairs, and the very last number means multicast. */
enum { FIRST_INDEX = 2, LAST_INDEX = QP_INDEXES - 2 };

static struct queue_pair **by_index;
static uint32_t latest_index;

void queue_pairs_reset(void)
{
	by_index = NULL;
	latest_index = FIRST_INDEX;
}

struct queue_pair *queue_pair_find(uint32_t number)
{
	return by_index && number >> QP_INDEX_BITS == adapter.slot ? by_index[number % QP_INDEXES] : NULL;
}

static bool is_paired_with(const struct queue_pair *pair, const struct peer *peer, const struct packet *packet)
{
	const enum ibv_qp_type type = pair->public.qp_type;
	const bool is_of_its_type = packet->type >= PACKET_ACK ? type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND
	                            : packet->more & MORE_XRC
	                                    ? type == IBV_QPT_XRC_RECV
	                                    : type == (packet->flags & PACKET_UNRELIABLE ? IBV_QPT_UC : IBV_QPT_RC);
	return is_of_its_type && pair->attributes.dest_qp_num == packet->from && pair->peer &&
	       pair->peer->state != PEER_LOST && peers_are_one_process(pair->peer, peer);
}

void queue_pairs_take_packet(struct peer *peer, const struct packet *packet, const char *bytes, size_t size)
{
	struct queue_pair *pair = queue_pair_find(packet->to);
	if (packet->type == PACKET_DATAGRAM) {
		if (!pair) /* one that has been destroyed is often sent a last acknowledgement */
			log_line(packet->to % QP_INDEXES <= latest_index ? LOG_INFO : LOG_WARN,
			         "shunt0: a datagram for %#x was dropped, since there is no such queue pair",
			         packet->to);
		else if (packet->from >> QP_INDEX_BITS == peer->slot)
			unconnected_take(pair, packet, bytes, size, peer);
	} else if (likely(pair && can_receive(pair) && is_paired_with(pair, peer, packet))) {
		if (packet->flags & PACKET_CARRIES_ACK)
			ack_take_piggybacked(pair, packet->acknowledged);
		if (packet->type < PACKET_ACK && can_receive(pair))
			responder_take_request(pair, peer, packet, bytes, size);
		else if (can_receive(pair))
			requester_take_answer(pair, packet, bytes, size);
	} else if (packet->type < PACKET_ACK && (packet->flags & (PACKET_FIRST | PACKET_LAST))) {
		refuse_request(peer, packet,
		               !pair                ? REFUSED_NO_SUCH_QP
		               : !can_receive(pair) ? REFUSED_NOT_READY
		                                    : REFUSED_NOT_PAIRED);
	}
}

void queue_pairs_visit(void (*visit)(struct queue_pair *pair, const void *argument), const void *argument)
{
	for (uint32_t index = 0; by_index && index < QP_INDEXES; index++)
		if (by_index[index])
			visit(by_index[index], argument);
}

static void schedule_if_of_peer(struct queue_pair *pair, const void *peer)
{
	if (pair->peer == peer)
		queue_pair_schedule(pair);
}

void queue_pairs_lose_peer(const struct peer *peer)
{
	queue_pairs_visit(schedule_if_of_peer, peer);
}

static void reset_if_of_context(struct queue_pair *pair, const void *context)
{
	if (pair->public.context == context)
		queue_pair_reset(pair);
}

void queue_pairs_end_all_of(const struct ibv_context *context)
{
	queue_pairs_visit(reset_if_of_context, context);
}

/* The requester goes first if a pending ack can be piggybacked on a request. */
void queue_pair_pump(struct queue_pair *pair)
{
	list_remove(&pair->in_schedule);
	if (unlikely(pair->has_lost_completion)) {
		queue_pair_raise(pair, IBV_EVENT_QP_FATAL);
		queue_pair_fail(pair);
	}
	bool may_piggyback = pair->responder.pending_answer.type == PACKET_ACK;
	if (may_piggyback)
		requester_pump(pair);
	responder_pump(pair);
	if (!may_piggyback)
		requester_pump(pair);
}

int queue_pair_send(struct queue_pair *pair, struct peer *peer, const struct iovec *pieces, size_t count)
{
	int error = likely(peer) ? peer_send(peer, pieces, count) : -ECONNRESET;
	if (unlikely(error == -EAGAIN)) {
		list_remove(&pair->in_schedule);
		list_append(&peer->stalled, &pair->in_schedule);
	}
	return error;
}

void queue_pair_raise(struct queue_pair *pair, enum ibv_event_type type)
{
	context_raise(pair->public.context, (struct ibv_async_event){ .element.qp = &pair->public, .event_type = type },
	              pair, &pair->events_taken);
}

static int check_request(const struct ibv_pd *domain, const struct ibv_qp_init_attr *wanted, unsigned flags)
{
	const struct ibv_qp_cap *cap = &wanted->cap;
	if ((wanted->qp_type != IBV_QPT_RC && wanted->qp_type != IBV_QPT_UC && wanted->qp_type != IBV_QPT_UD &&
	     wanted->qp_type != IBV_QPT_XRC_SEND) ||
	    (flags & ~(unsigned)IBV_QP_CREATE_BLOCK_SELF_MCAST_LB))
		return misuse(-EOPNOTSUPP, "the device has no queue pairs of type %d with flags %#x", wanted->qp_type,
		              flags);
	if (!wanted->send_cq || !wanted->recv_cq || wanted->send_cq->context != domain->context ||
	    wanted->recv_cq->context != domain->context || (wanted->srq && wanted->srq->context != domain->context))
		return misuse(-EINVAL,
		              "a queue pair needs both completion queues, and all of its parts from one context");
	if (wanted->srq && shared_queue_of(wanted->srq)->number)
		return misuse(-EINVAL, "a queue pair cannot be made with a shared receive queue that is for XRC");
	if (cap->max_send_wr > ADAPTER_QUEUE_MAX || cap->max_send_sge > ADAPTER_SGE_MAX ||
	    (!wanted->srq && (cap->max_recv_wr > ADAPTER_QUEUE_MAX || cap->max_recv_sge > ADAPTER_SGE_MAX)))
		return misuse(-EINVAL, "a queue pair takes at most %d requests each way and %d scatter entries",
		              ADAPTER_QUEUE_MAX, ADAPTER_SGE_MAX);
	if (cap->max_inline_data > ADAPTER_INLINE_MAX) /* no call reports this limit, so programs probe for it */
		return refusal(-EINVAL, "a queue pair takes at most %d inline bytes", ADAPTER_INLINE_MAX);
	return 0;
}

static int open_queues(struct queue_pair *pair, struct ibv_qp_cap *cap)
{
	struct requester *requester = &pair->requester;
	struct ibv_srq *shared = pair->public.srq;
	cap->max_send_sge = (uint32_t)max_size(cap->max_send_sge, 1);
	cap->max_recv_wr = shared ? 0 : cap->max_recv_wr;
	cap->max_recv_sge = shared ? 0 : (uint32_t)max_size(cap->max_recv_sge, 1);
	cap->max_inline_data = (uint32_t)max_size(round_up(cap->max_inline_data, sizeof(uint64_t)),
	                                          cap->max_send_sge * sizeof(struct ibv_sge));
	pair->attributes.cap = *cap;
	responder_use_queue(pair, shared ? shared_queue_of(shared) : NULL);
	requester->stride = sizeof(struct request) + cap->max_inline_data;
	requester->mask = ring_mask(cap->max_send_wr);
	pair->pause_timer.expired = requester_timer_expired;
	if (!(requester->entries = malloc((requester->mask + (size_t)1) * requester->stride)) ||
	    (!shared && receive_queue_open(&pair->own_receives, cap->max_recv_wr, cap->max_recv_sge) != 0))
		return -ENOMEM;
	if (adapter.is_checking &&
	    !(pair->checks.sums = calloc(requester->mask + (size_t)1, sizeof *pair->checks.sums)))
		return -ENOMEM;
	return (pair->responder.receive = malloc(receive_size(pair->receives))) ? 0 : -ENOMEM;
}

static void count_uses(const struct ibv_qp *public, unsigned change)
{
	domain_of(public->pd)->users += change;
	completion_queue_of(public->send_cq)->users += change;
	completion_queue_of(public->recv_cq)->users += change;
	if (public->srq)
		shared_queue_of(public->srq)->users += change;
	adapter.objects[OBJECT_QUEUE_PAIR] += change;
}

/* Numbers are given out in rotation, so that a late packet for a destroyed queue pair finds no new one. */
static int add_to_table(struct queue_pair *pair)
{
	if (!by_index && !(by_index = calloc(QP_INDEXES, sizeof(void *))))
		return -ENOMEM;
	for (uint32_t tries = 0; tries < QP_INDEXES; tries++) {
		latest_index = latest_index == LAST_INDEX ? FIRST_INDEX : latest_index + 1;
		if (by_index[latest_index])
			continue;
		by_index[latest_index] = pair;
		pair->public.handle = latest_index;
		pair->public.qp_num = adapter.slot << QP_INDEX_BITS | latest_index;
		count_uses(&pair->public, 1);
		return 0;
	}
	return misuse(-ENOMEM, "a process can have %d queue pairs at most", LAST_INDEX - FIRST_INDEX + 1);
}

static void free_pair(struct queue_pair *pair)
{
	free(pair->requester.entries);
	free(pair->own_receives.entries);
	free(pair->responder.receive);
	free(pair->checks.sums);
	adapter_free(pair);
}

int queue_pair_create(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted, unsigned flags,
                      const struct xrc_domain *xrcd, struct ibv_qp **out)
{
	int error = adapter_start();
	if (error)
		return error;
	struct queue_pair *pair = adapter_allocate(sizeof *pair);
	if (!pair)
		return -ENOMEM;
	pair->public = (struct ibv_qp){ .context = domain->context,
		                        .qp_context = wanted->qp_context,
		                        .pd = domain,
		                        .send_cq = wanted->send_cq,
		                        .recv_cq = wanted->recv_cq,
		                        .srq = wanted->srq,
		                        .qp_type = wanted->qp_type,
		                        .mutex = PTHREAD_MUTEX_INITIALIZER,
		                        .cond = PTHREAD_COND_INITIALIZER };
	pair->xrcd = xrcd;
	list_init(&pair->checks.in_held);
	pair->signals_all = wanted->sq_sig_all;
	pair->ignores_own_multicast = flags & IBV_QP_CREATE_BLOCK_SELF_MCAST_LB;
	list_init(&pair->in_schedule);
	list_init(&pair->responder.in_waiting);
	list_init(&pair->responder.aliases);
	if ((error = open_queues(pair, &wanted->cap)) == 0 && (error = adapter_enter_unbiased(domain->context)) == 0) {
		error = add_to_table(pair);
		adapter_leave();
	}
	if (error)
		free_pair(pair);
	else
		*out = &pair->public;
	return error;
}

int shunt_adapter_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted, unsigned flags, struct ibv_qp **out)
{
	struct ibv_qp_init_attr copy = *wanted;
	if (copy.qp_type == IBV_QPT_XRC_SEND) {
		copy.recv_cq = copy.send_cq;
		copy.srq = NULL;
		copy.cap.max_recv_wr = copy.cap.max_recv_sge = 0;
	}
	int error = check_request(domain, &copy, flags);
	if (!error && (error = queue_pair_create(domain, &copy, flags, NULL, out)) == 0)
		wanted->cap = copy.cap;
	return error;
}

int shunt_adapter_query_qp(struct ibv_qp *public, struct ibv_qp_attr *now, struct ibv_qp_init_attr *at_first)
{
	struct queue_pair *pair = queue_pair_of(public);
	int error = adapter_enter_unbiased(public->context);
	if (error)
		return error;
	*now = pair->attributes;
	now->cur_qp_state = public->state = state_of(pair);
	now->sq_draining = state_of(pair) == IBV_QPS_SQD && pair->requester.done != pair->requester.next;
	*at_first = (struct ibv_qp_init_attr){ public->qp_context, public->send_cq, public->recv_cq,  public->srq,
		                               now->cap,           public->qp_type, pair->signals_all };
	adapter_leave();
	return 0;
}

static int unlink_qp(struct queue_pair *pair)
{
	if (pair->groups > 0)
		return misuse(-EBUSY, "queue pair %#x cannot be destroyed while it is attached to a multicast group",
		              pair->public.qp_num);
	queue_pair_reset(pair);
	event_queue_withdraw(&context_of(pair->public.context)->events, pair, NULL);
	stats_slot_close(&pair->stats_slot);
	by_index[pair->public.handle] = NULL;
	count_uses(&pair->public, -1U);
	return 0;
}

int shunt_adapter_destroy_qp(struct ibv_qp *public)
{
	struct queue_pair *pair = queue_pair_of(public);
	control_lock(); /* needed to stop the queue pair's timer safely */
	int error = adapter_enter_unbiased(public->context);
	if (!error) {
		error = unlink_qp(pair);
		adapter_leave();
	}
	control_unlock();
	if (error)
		return error;
	await_acknowledgements(&public->mutex, &public->cond, &public->events_completed, pair->events_taken);
	free_pair(pair);
	return 0;
}
