/* Posting to the send queue, and managing the outbox. Few requests are signalled: one completion frees every request
 * before it. */
#include "paths/rdma/posting.h"
#include "paths/rdma/rc_link.h"

/* A request is signalled for each quarter of the send queue or outbox, so a full one always has a completion coming. */
enum { SIGNAL_SHARE = 4 };

static void push_batch(struct rc_link *rc)
{
	PRESERVE_THREAD_STATE;
	if (!rc->is_disconnected && post_requests(rc->queue_pair, rc->sender.batch) != 0)
		rc_fail(rc, -EIO, "the RDMA device refused a work request");
}

void rc_post(struct rc_link *rc)
{
	struct rc_sender *sender = &rc->sender;
	if (sender->batched == 0)
		return;
	struct ibv_send_wr *last = &sender->batch[sender->batched - 1];
	last->next = NULL;
	if (sender->wants_signal ||
	    sender->requests - sender->signalled_requests >= sender->queue_size / SIGNAL_SHARE ||
	    sender->posted - sender->signalled_bytes >= sender->outbox_size / SIGNAL_SHARE) {
		last->send_flags |= IBV_SEND_SIGNALED;
		last->wr_id = sender->requests << 32 | (uint32_t)sender->posted;
		sender->signalled_requests = sender->requests;
		sender->signalled_bytes = sender->posted;
	}
	sender->batched = 0;
	sender->wants_signal = false;
	push_batch(rc);
}

void rc_take_send_completion(struct rc_link *rc, uint64_t id)
{
	struct rc_sender *sender = &rc->sender;
	sender->requests_done += (uint32_t)((id >> 32) - sender->requests_done);
	/* An empty outbox skips to its start, so `freed` may already be past the position of a request that used no
	 * bytes. */
	int32_t gain = (int32_t)(uint32_t)(id - sender->freed);
	sender->freed += gain > 0 ? (uint32_t)gain : 0;
}

static struct ibv_send_wr *append(struct rc_link *rc, enum ibv_wr_opcode opcode, struct ibv_sge local)
{
	struct rc_sender *sender = &rc->sender;
	struct ibv_send_wr *request = &sender->batch[sender->batched];
	bool only_reads_local =
		opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM || opcode == IBV_WR_SEND;
	sender->pieces[sender->batched] = local;
	request->wr_id = 0;
	request->next = request + 1;
	request->sg_list = &sender->pieces[sender->batched];
	request->num_sge = local.length > 0;
	request->opcode = opcode;
	request->send_flags =
		only_reads_local && local.length > 0 && local.length <= rc->facts.inline_size ? IBV_SEND_INLINE : 0;
	/* Without a fence, a request may overtake an earlier read: the read could return what a later put wrote, or
	 * what the peer wrote on being told that it may reuse the memory. */
	if (unlikely(sender->needs_fence) && opcode != IBV_WR_RDMA_READ) {
		request->send_flags |= IBV_SEND_FENCE;
		sender->needs_fence = false;
	}
	sender->batched++;
	sender->requests++;
	return request;
}

struct ibv_send_wr *rc_add_request(struct rc_link *rc, enum ibv_wr_opcode opcode, struct ibv_sge local,
                                   uint64_t address, uint32_t key)
{
	struct ibv_send_wr *request = append(rc, opcode, local);
	request->wr.rdma.remote_addr = address;
	request->wr.rdma.rkey = key;
	return request;
}

void rc_add_message(struct rc_link *rc, enum message_kind kind, uint32_t value, struct ibv_sge local, uint64_t address,
                    uint32_t key)
{
	uint32_t word = (uint32_t)kind << MESSAGE_VALUE_BITS | value;
	if (!rc->is_iwarp) {
		rc_add_request(rc, IBV_WR_RDMA_WRITE_WITH_IMM, local, address, key)->imm_data = htobe32(word);
	} else {
		if (local.length > 0)
			rc_add_request(rc, IBV_WR_RDMA_WRITE, local, address, key);
		uint32_t *copy = &rc->sender.words[rc->sender.batched];
		*copy = word;
		append(rc, IBV_WR_SEND, (struct ibv_sge){ (uintptr_t)copy, sizeof word, 0 });
	}
	rc_post_if_full(rc);
}

void rc_ask_for_completion(struct rc_link *rc)
{
	struct rc_sender *sender = &rc->sender;
	bool is_coming = sender->signalled_requests == sender->requests && sender->requests_done != sender->requests;
	/* If the queue is full, a completion is coming for the older requests, and the thread that takes it asks
	 * again. */
	if (sender->batched == 0 && !is_coming && rc_queue_has_room(rc, FOR_COMPLETION))
		rc_add_request(rc, IBV_WR_RDMA_WRITE, (struct ibv_sge){ 0 }, rc->receiver.peer_list.address,
		               rc->receiver.peer_list.key);
	sender->wants_signal = sender->batched > 0;
	rc_post(rc);
}

size_t rc_outbox_room(struct rc_link *rc, size_t least)
{
	struct rc_sender *sender = &rc->sender;
	size_t unused = sender->outbox_size - (sender->filled - sender->freed);
	size_t to_end = sender->outbox_size - sender->filled % sender->outbox_size;
	if (to_end >= least)
		return unused >= least ? min_size(unused, to_end) : 0;
	if (sender->filled == sender->freed) {
		sender->signalled_bytes = sender->freed = sender->posted = sender->filled += to_end;
		return sender->outbox_size;
	}
	if (unused < to_end + least)
		return 0;
	sender->gap_at = sender->filled;
	sender->filled += to_end;
	if (sender->posted == sender->gap_at)
		sender->posted = sender->filled;
	return unused - to_end;
}

struct ibv_sge rc_outbox_take(struct rc_link *rc, size_t size)
{
	struct rc_sender *sender = &rc->sender;
	const struct ibv_sge piece = { (uintptr_t)sender->outbox + sender->posted % sender->outbox_size, (uint32_t)size,
		                       rc->outbox_region->lkey };
	sender->posted += size;
	if (sender->posted == sender->gap_at)
		sender->posted += sender->outbox_size - sender->posted % sender->outbox_size;
	return piece;
}
