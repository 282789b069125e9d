/* Processing completions, validating the peer's messages in them, and reading bytes from the ring. */
#include "base/barrier.h"
#include "paths/rdma/rc_link.h"

enum { POLL_BATCH = 32 };

static size_t receive_count(const struct rc_link *rc)
{
	return rc->receiver.queue_size + SPARE_RECEIVES;
}

int rc_post_receives(struct rc_link *rc)
{
	struct rc_receiver *receiver = &rc->receiver;
	struct ibv_recv_wr batch[POLL_BATCH], *refused;
	struct ibv_sge words[POLL_BATCH];
	int error = 0;
	for (size_t count;
	     !error && (count = min_size(receiver->receives_done + receive_count(rc) - receiver->receives_posted,
	                                 POLL_BATCH)) > 0;) {
		for (size_t i = 0; i < count; i++, receiver->receives_posted++) {
			/* irdma reads the first entry of any list that it is given, even if num_sge is 0. */
			batch[i] = (struct ibv_recv_wr){ .next = i + 1 < count ? &batch[i + 1] : NULL,
				                         .sg_list = rc->is_iwarp ? &words[i] : NULL,
				                         .num_sge = rc->is_iwarp };
			if (rc->is_iwarp)
				words[i] = (struct ibv_sge){
					(uintptr_t)&receiver->words[receiver->receives_posted % receive_count(rc)],
					sizeof(uint32_t), rc->ring_region->lkey
				};
		}
		PRESERVE_THREAD_STATE;
		error = -ibv_post_recv(rc->queue_pair, batch, &refused);
	}
	return error;
}

static void repost_receives(struct rc_link *rc)
{
	if (!rc->is_disconnected && rc_post_receives(rc) != 0)
		rc_fail(rc, -EIO, "the RDMA device refused a work request");
}

/* Sends the credit and the ring halves that are due. Credit counts posted receives, so it is returned once they are
 * posted again, whether or not the program has read the bytes. The ring bounds the unread bytes. */
void rc_give_credit(struct rc_link *rc)
{
	struct rc_receiver *receiver = &rc->receiver;
	uint32_t half = receiver->ring_size / 2;
	for (bool grants; ((grants = receiver->consumed + half >= receiver->granted) ||
	                   (uint16_t)(receiver->messages - receiver->credited_at) >= receiver->queue_size / 2) &&
	                  rc_queue_has_room(rc, FOR_CREDIT) && !rc->sent_disconnect &&
	                  !(link_ended(&rc->link) & (ENDED_PEER_WRITING | ENDED_IN_ERROR));) {
		const struct ibv_sge entry = { (uintptr_t)&rc->page->halves[receiver->granted / half % 2],
			                       grants ? sizeof(struct wire_entry) : 0, rc->ring_region->lkey };
		uint64_t slot = receiver->peer_list.address + receiver->next_peer_slot * sizeof(struct wire_entry);
		if (grants) {
			receiver->granted += half;
			receiver->next_peer_slot = (receiver->next_peer_slot + 1) % receiver->peer_list.length;
		}
		repost_receives(rc);
		receiver->credited_at = receiver->messages;
		rc_add_message(rc, MESSAGE_CREDIT, (uint16_t)(receiver->messages + receiver->queue_size), entry, slot,
		               receiver->peer_list.key);
		rc_post(rc);
	}
}

static bool take_data(struct rc_link *rc, uint32_t size)
{
	struct rc_receiver *receiver = &rc->receiver;
	uint32_t half = receiver->ring_size / 2;
	if (size > min_size(receiver->granted - receiver->arrived, half - receiver->arrived % half) ||
	    (link_ended(&rc->link) & ENDED_PEER_WRITING))
		return false;
	receiver->arrived += size;
	receiver->messages++;
	return true;
}

/* Copies new entries from the target list. An entry may belong to a later credit message, which does no harm. */
static void take_targets(struct rc_link *rc)
{
	struct rc_sender *sender = &rc->sender;
	while (sender->targets[1].length == 0) {
		volatile struct wire_entry *slot = &rc->page->target_list[sender->next_target_slot];
		uint32_t length = slot->length;
		if (length == 0)
			return;
		barrier_after_device(); /* paired with the device, which writes the length last */
		sender->targets[sender->targets[0].length > 0] =
			(struct wire_entry){ slot->address, slot->key, length };
		slot->length = 0; /* the peer reuses the slot only after this end has filled that half */
		sender->next_target_slot = (sender->next_target_slot + 1) % TARGET_ENTRIES;
	}
}

static bool take_credit(struct rc_link *rc, uint16_t credit)
{
	struct rc_sender *sender = &rc->sender;
	if ((uint16_t)(credit - sender->messages) > sender->peer_queue)
		return false;
	sender->credit = credit;
	take_targets(rc);
	return true;
}

static bool take_message(struct rc_link *rc, uint32_t word)
{
	uint32_t value = word & MESSAGE_VALUE_MAX;
	switch (word >> MESSAGE_VALUE_BITS) {
	case MESSAGE_DATA:
		return take_data(rc, value);
	case MESSAGE_CREDIT:
		return take_credit(rc, (uint16_t)value);
	case MESSAGE_MAPPING:
		rc->receiver.messages++;
		return rc_take_mapping(rc, value);
	case MESSAGE_CONTROL:
		if (value == CONTROL_DISCONNECT || value == CONTROL_SHUTDOWN)
			link_end(&rc->link,
			         value == CONTROL_SHUTDOWN ? ENDED_PEER_WRITING : ENDED_PEER_WRITING | ENDED_PEER);
		return value <= CONTROL_SHUTDOWN;
	default:
		return false;
	}
}

static void take_receive(struct rc_link *rc, const struct ibv_wc *completion)
{
	struct rc_receiver *receiver = &rc->receiver;
	uint32_t word = rc->is_iwarp
	                        ? ((volatile uint32_t *)receiver->words)[receiver->receives_done % receive_count(rc)]
	                        : be32toh(completion->imm_data);
	bool is_whole = rc->is_iwarp ? completion->byte_len == sizeof word : completion->wc_flags & IBV_WC_WITH_IMM;
	receiver->receives_done++;
	if (!(link_ended(&rc->link) & ENDED_IN_ERROR) && (!is_whole || !take_message(rc, word)))
		rc_fail(rc, -EPROTO, "the peer sent credit, a length or a message that the protocol does not allow");
}

static void take_failure(struct rc_link *rc, enum ibv_wc_status status)
{
	if (status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_RNR_RETRY_EXC_ERR || status == IBV_WC_RESP_TIMEOUT_ERR)
		rc_fail(rc, -ETIMEDOUT, "the peer's RDMA device stopped answering");
	else if (status == IBV_WC_REM_ACCESS_ERR)
		rc_fail(rc, -ECONNRESET,
		        "the peer's RDMA device refused an access to memory that is not, or no longer, mapped");
	else
		rc_fail(rc, -ECONNRESET, "the RDMA device ended the connection after an error");
}

bool rc_progress(struct rc_link *rc)
{
	struct rc_receiver *receiver = &rc->receiver;
	struct ibv_wc completions[POLL_BATCH];
	int count, total = 0;
	/* The loop ends, since nothing is posted meanwhile. */
	do {
		count = completions_poll(&rc->completions, completions, POLL_BATCH);
		for (int i = 0; i < count; i++, total++)
			if (unlikely(completions[i].status != IBV_WC_SUCCESS))
				take_failure(rc, completions[i].status);
			else if (completions[i].opcode & IBV_WC_RECV)
				take_receive(rc, &completions[i]);
			else
				rc_take_send_completion(rc, completions[i].wr_id);
	} while (count == POLL_BATCH);
	if (unlikely(count < 0))
		take_failure(rc, IBV_WC_FATAL_ERR);
	if (likely(total == 0))
		return false;
	rc->has_send_progress |= rc->sender.is_stalled || rc->sender.last_access > 0;
	if (receiver->receives_done + receive_count(rc) - receiver->receives_posted >= SPARE_RECEIVES / 2)
		repost_receives(rc);
	rc_give_credit(rc);
	return true;
}

static ssize_t read_locked(struct rc_link *rc, struct iov_cursor *to, bool peek)
{
	struct rc_receiver *receiver = &rc->receiver;
	if (receiver->arrived - receiver->consumed < to->left)
		rc_progress(rc);
	size_t count = min_size(receiver->arrived - receiver->consumed, to->left);
	if (count == 0)
		return link_read_end(&rc->link, link_ended(&rc->link));
	size_t at = receiver->consumed % receiver->ring_size, first = min_size(count, receiver->ring_size - at);
	iov_scatter(to, receiver->ring + at, first);
	if (count > first)
		iov_scatter(to, receiver->ring, count - first);
	if (!peek) {
		receiver->consumed += count;
		rc_give_credit(rc);
	}
	return (ssize_t)count;
}

ssize_t rc_read(struct link *link, struct iov_cursor *to, bool peek)
{
	ssize_t result = rc_lock(rc_of(link));
	if (likely(result == 0)) {
		result = read_locked(rc_of(link), to, peek);
		rc_unlock(rc_of(link));
	}
	return result;
}

size_t rc_unread(struct link *link)
{
	struct rc_link *rc = rc_of(link);
	if (rc_lock(rc) != 0)
		return 0;
	rc_progress(rc);
	size_t count = rc->receiver.arrived - rc->receiver.consumed;
	rc_unlock(rc);
	return count;
}
