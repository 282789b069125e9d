/* Sending a queue pair's requests in order, and completing them. */
#include "core/adapter/queue_pair.h"

static const struct {
	const char *name;
	enum packet_type packet;
	enum ibv_wc_opcode completion;
} opcodes[] = {
	[IBV_WR_RDMA_WRITE] = { "RDMA write", PACKET_WRITE, IBV_WC_RDMA_WRITE },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { "RDMA write", PACKET_WRITE, IBV_WC_RDMA_WRITE },
	[IBV_WR_SEND] = { "send", PACKET_SEND, IBV_WC_SEND },
	[IBV_WR_SEND_WITH_IMM] = { "send", PACKET_SEND, IBV_WC_SEND },
	[IBV_WR_RDMA_READ] = { "RDMA read", PACKET_READ, IBV_WC_RDMA_READ },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { "compare-and-swap", PACKET_COMPARE_SWAP, IBV_WC_COMP_SWAP },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { "fetch-and-add", PACKET_ADD, IBV_WC_FETCH_ADD },
	[IBV_WR_LOCAL_INV] = { "invalidation", 0, IBV_WC_LOCAL_INV },
	[IBV_WR_BIND_MW] = { "binding of a window", 0, IBV_WC_BIND_MW },
	[IBV_WR_SEND_WITH_INV] = { "send", PACKET_SEND, IBV_WC_SEND },
	[WR_ATOMIC_WRITE] = { "atomic write", PACKET_WRITE, WC_ATOMIC_WRITE },
};

struct completion completion_of(struct queue_pair *pair, uint32_t position, enum ibv_wc_status status)
{
	const struct request *request = request_at(pair, position);
	return (struct completion){
		.public = { .wr_id = request->id,
		            .status = status,
		            .opcode = opcodes[request->opcode].completion,
		            .byte_len = (uint32_t)request->size,
		            .qp_num = pair->public.qp_num },
		.freed = &pair->requester.freed,
		.frees_up_to = position + 1,
	};
}

void request_complete(struct queue_pair *pair, enum ibv_wc_status status)
{
	struct requester *requester = &pair->requester;
	const uint32_t position = requester->done++;
	if (position == requester->next) {
		requester->next++;
		requester->sent_bytes = 0;
	}
	requester->answered_bytes = requester->give_up_at = requester->not_ready_count = 0;
	const struct request *request = request_at(pair, position);
	if (likely(status == IBV_WC_SUCCESS && opcodes[request->opcode].packet))
		usage_count(pair, pair->peer, flow_of_request(request), request->size);
	if (status == IBV_WC_SUCCESS && !(request->flags & IBV_SEND_SIGNALED))
		return;
	const struct completion completion = completion_of(pair, position, status);
	completion_add(pair->public.send_cq, &completion);
}

void request_fail(struct queue_pair *pair, enum ibv_wc_status status, const char *why)
{
	const struct request *request = request_at(pair, pair->requester.done);
	/* Programs send an empty write to learn whether the peer is still there. */
	const bool is_probe =
		request->opcode == IBV_WR_RDMA_WRITE && request->size == 0 && status == IBV_WC_RETRY_EXC_ERR;
	log_line(is_probe ? LOG_INFO : LOG_ERROR,
	         "shunt0: the %s of %ju bytes with wr_id %#jx on queue pair %#x failed: %s",
	         opcodes[request->opcode].name, (uintmax_t)request->size, (uintmax_t)request->id, pair->public.qp_num,
	         why);
	request_complete(pair, status);
	queue_pair_fail(pair);
}

const char *request_gather(const struct queue_pair *pair, const struct request *request, uint64_t offset, uint64_t size,
                           struct iovec *pieces, size_t *count)
{
	if (!(request->flags & IBV_SEND_INLINE))
		return keys_check_list(pair->public.pd, request->list, offset, size,
		                       request_is_answered_with_data(request) ? IBV_ACCESS_LOCAL_WRITE : 0, pieces,
		                       count);
	pieces[(*count)++] = (struct iovec){ (char *)request->list + offset, size };
	return NULL;
}

/* Completions keep their order, so a request that cannot be sent fails only once it is the oldest. Returns false. */
static bool fail_in_order(struct queue_pair *pair, enum ibv_wc_status status, const char *why)
{
	if (pair->requester.done == pair->requester.next)
		request_fail(pair, status, why);
	return false;
}

static bool may_start(struct queue_pair *pair, const struct request *request)
{
	struct requester *requester = &pair->requester;
	struct iovec pieces[ADAPTER_SGE_MAX];
	size_t count = 0;
	const char *wrong;
	bool reads = request_is_answered_with_data(request);
	if (state_of(pair) != IBV_QPS_RTS || (unlikely(adapter.is_checking) && !check_lets_start(pair)) ||
	    (requester->reads > 0 &&
	     ((request->flags & IBV_SEND_FENCE) || (reads && requester->reads >= pair->attributes.max_rd_atomic))))
		return false;
	if (unlikely(request->size > (pair->public.qp_type == IBV_QPT_UD ? ADAPTER_MTU : ADAPTER_MESSAGE_MAX)))
		return fail_in_order(pair, IBV_WC_LOC_LEN_ERR,
		                     "a message holds at most 2 GiB, and a datagram at most the MTU of 4096 bytes");
	if (unlikely((request_is_atomic(request) || request->opcode == WR_ATOMIC_WRITE) &&
	             request->size != sizeof(uint64_t)))
		return fail_in_order(pair, IBV_WC_LOC_LEN_ERR, "an atomic needs a buffer of 8 bytes");
	if (unlikely(reads && pair->attributes.max_rd_atomic == 0))
		return fail_in_order(pair, IBV_WC_LOC_QP_OP_ERR,
		                     "the queue pair's max_rd_atomic (or initiator_depth) is 0");
	if (unlikely(requester->break_at && requester->next == requester->break_at))
		return fail_in_order(pair, IBV_WC_RETRY_EXC_ERR, "SHUNT_VERBS_FAULTS broke the connection");
	/* The keys of a request that fits one packet are checked as it is sent. */
	if ((reads || request->size > PIECE_SIZE) &&
	    (wrong = request_gather(pair, request, 0, request->size, pieces, &count)))
		return fail_in_order(pair, IBV_WC_LOC_PROT_ERR, wrong);
	return true;
}

struct packet packet_for(const struct queue_pair *pair, const struct request *request)
{
	const struct requester *requester = &pair->requester;
	bool has_immediate = request->opcode == IBV_WR_SEND_WITH_IMM || request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	bool invalidates = request->opcode == IBV_WR_SEND_WITH_INV;
	return (struct packet){
		.type = (uint8_t)opcodes[request->opcode].packet,
		.flags = (uint8_t)((has_immediate ? PACKET_IMMEDIATE : 0) |
		                   (request->flags & IBV_SEND_SOLICITED ? PACKET_SOLICITED : 0) |
		                   (is_reliable(pair) ? 0 : PACKET_UNRELIABLE)),
		.attempt = requester->attempt,
		.service_level = pair->attributes.ah_attr.sl,
		.to = pair->attributes.dest_qp_num,
		.from = pair->public.qp_num,
		.sequence = (requester->oldest_sequence + requester->next - requester->done) & SEQUENCE_MASK,
		.length = (uint32_t)request->size,
		.immediate = has_immediate || invalidates ? request->immediate : 0,
		.more = (pair->public.qp_type == IBV_QPT_XRC_SEND ? MORE_XRC | (request->srq_number & MORE_SRQ_NUMBER)
		                                                  : 0) |
		        (invalidates ? MORE_INVALIDATES : 0U) |
		        (request->opcode == WR_ATOMIC_WRITE ? MORE_ATOMIC_WRITE : 0U) |
		        (uint32_t)pair->attributes.path_mtu << MORE_MTU_SHIFT,
	};
}

/* Sends the request's remaining packets. Returns 0 once the last has gone, else a negative errno. */
static int send_pieces(struct queue_pair *pair, const struct request *request, uint8_t flags)
{
	struct requester *requester = &pair->requester;
	struct packet packet = packet_for(pair, request);
	uint64_t total = request_is_answered_with_data(request) || request->target.is_placed ? 0 : request->size;
	flags |= packet.flags;
	do {
		struct iovec pieces[2 + ADAPTER_SGE_MAX];
		size_t count = 0, size = min_size(total - requester->sent_bytes, PIECE_SIZE);
		packet.flags = (uint8_t)(flags | (requester->sent_bytes == 0 ? PACKET_FIRST : 0) |
		                         (requester->sent_bytes + size == total ? PACKET_LAST : 0));
		ack_piggyback(pair, &packet);
		pieces[count++] = (struct iovec){ &packet, sizeof packet };
		if (packet_has_target(&packet))
			pieces[count++] = (struct iovec){ (void *)&request->target, sizeof request->target };
		const char *wrong =
			size ? request_gather(pair, request, requester->sent_bytes, size, pieces, &count) : NULL;
		if (unlikely(wrong))
			fail_in_order(pair, IBV_WC_LOC_PROT_ERR, wrong);
		int error = unlikely(wrong) ? -EFAULT : queue_pair_send(pair, pair->peer, pieces, count);
		if (unlikely(error))
			return error;
		ack_piggyback_sent(pair, &packet);
		requester->sent_bytes += size;
	} while (requester->sent_bytes < total);
	return 0;
}

/* Sends the request at `next`. Returns false if the request must wait, or has failed. */
static bool send_connected(struct queue_pair *pair, struct request *request, bool *needs_wake)
{
	struct requester *requester = &pair->requester;
	bool is_one_sided = request->opcode == IBV_WR_RDMA_WRITE || request_is_answered_with_data(request);
	bool has_immediate = request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	enum direct_access direct_access = (is_one_sided || has_immediate) && pair->public.qp_type == IBV_QPT_RC &&
	                                                   requester->sent_bytes == 0 && !request->target.is_placed
	                                           ? direct_access_try(pair, request)
	                                           : DIRECT_ACCESS_NONE;
	if (direct_access == DIRECT_ACCESS_MUST_WAIT)
		return false;
	if (direct_access == DIRECT_ACCESS_DONE && has_immediate) {
		request->target.is_placed = true;
		direct_access = DIRECT_ACCESS_NONE;
	}
	requester->direct_streak = direct_access == DIRECT_ACCESS_DONE ? requester->direct_streak + 1 : 0;
	int error =
		direct_access == DIRECT_ACCESS_DONE
			? 0
			: send_pieces(pair, request, direct_access == DIRECT_ACCESS_WANTED ? PACKET_WANTS_GRANT : 0);
	*needs_wake |= (is_one_sided || request->opcode == WR_ATOMIC_WRITE) && direct_access != DIRECT_ACCESS_DONE;
	if (unlikely(error) && (error != -ECONNRESET || is_reliable(pair)))
		return error == -ECONNRESET; /* check_peer then handles the lost peer */
	if (direct_access == DIRECT_ACCESS_DONE || !is_reliable(pair)) {
		request_complete(pair, IBV_WC_SUCCESS);
	} else {
		requester->next++;
		requester->sent_bytes = 0;
		requester->reads += request_is_answered_with_data(request);
	}
	return true;
}

/* Whether a reliable queue pair's peer can still answer. */
static bool check_peer(struct queue_pair *pair)
{
	if (likely(pair->peer && pair->peer->state != PEER_LOST) || !is_reliable(pair))
		return true;
	if (pair->peer && requester_waits_out_loss(pair))
		return false;
	request_fail(pair, IBV_WC_RETRY_EXC_ERR,
	             pair->peer ? "the peer's process has ended, or cannot be reached"
	                        : "its address leads nowhere: a LID reaches only this host's subnet");
	return false;
}

/* Carries out a request that sends nothing. It waits for those before it, so that completions keep their order. */
static bool act_locally(struct queue_pair *pair, const struct request *request)
{
	if (pair->requester.done != pair->requester.next)
		return false;
	const char *wrong = request->opcode == IBV_WR_BIND_MW ? window_bind(pair, &request->binding)
	                                                      : window_invalidate(pair->public.pd, request->immediate);
	if (wrong)
		request_fail(pair, IBV_WC_MW_BIND_ERR, wrong);
	else
		request_complete(pair, IBV_WC_SUCCESS);
	return !wrong;
}

static bool carry_out(struct queue_pair *pair, struct request *request, bool *needs_wake)
{
	if (unlikely(!opcodes[request->opcode].packet))
		return act_locally(pair, request);
	return pair->public.qp_type == IBV_QPT_UD ? unconnected_send(pair, request)
	                                          : send_connected(pair, request, needs_wake);
}

void requester_pump(struct queue_pair *pair)
{
	struct requester *requester = &pair->requester;
	bool needs_wake = false;
	while (requester->done != requester->posted && check_peer(pair) && requester->next != requester->posted &&
	       !requester->is_paused) {
		struct request *request = request_at(pair, requester->next);
		if ((requester->sent_bytes == 0 && !may_start(pair, request)) || !carry_out(pair, request, &needs_wake))
			break;
	}
	if (needs_wake && pair->peer && pair->peer->connection) {
		peer_wake(pair->peer);
		connection_count_served_access(pair->peer->connection);
	}
	if (unlikely(requester->owes_drained_event) && requester->done == requester->next &&
	    requester->sent_bytes == 0) {
		requester->owes_drained_event = false;
		queue_pair_raise(pair, IBV_EVENT_SQ_DRAINED);
	}
}
