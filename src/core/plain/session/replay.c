/* Sending a closed ring's unread bytes over TCP. They have to fit at once, because exit cannot wait for the reader. */
#include "core/plain/session/session.h"
#include "core/plain/tcp.h"

enum { PIECES = 64 };
/* How long to wait for the reset from a dead peer, whose socket answers only once it has finished closing. */
#define RESET_TIMEOUT (100 * MICROSECOND)

/* Queues the ring's unread bytes, less the first `skip`, which a holder that died in mid-replay has queued already. */
static int queue_unread(struct session_access *access, struct tcp_queueing *queueing, size_t skip)
{
	const struct plain_ring *out = &access->session->rings.out;
	struct ring_place place = access->shared->replay_from;
	struct iovec pieces[PIECES];
	struct iov_cursor all;
	int count, error = 0;
	for (size_t passed = 0; !error && (count = plain_ring_describe(out, &place, pieces, PIECES)) != 0;
	     passed += all.left) {
		if (count < 0 || passed > PLAIN_RING_SIZE)
			return -EPROTO;
		iov_of_vector(&all, pieces, (size_t)count);
		/* The last call holds nothing back, since this thread may be stopped or preempted as it returns. */
		error = tcp_queue(queueing, pieces, (size_t)count, skip - min_size(skip, passed),
		                  count == PIECES ? MSG_MORE : 0);
	}
	return error;
}

/* A peer that dies with bytes unread in its ring may close with a FIN, where TCP would have reset. The replay then
 * draws a reset, which the kernel reports as EPIPE because of that FIN. */
static void correct_error(struct session_access *access)
{
	struct tcp_end *end = access->session->end;
	uint64_t deadline = plain_rings_peer_has_died(&access->session->rings) ? deadline_after(RESET_TIMEOUT) : 0;
	while (!(sys_poll_now(access->fd, 0) & POLLERR) && clock_now() < deadline)
		sys(SYS_sched_yield);
	if (!(sys_poll_now(access->fd, 0) & POLLERR) || !plain_ring_has_record(&access->session->rings.out))
		return;
	int error = sys_take_socket_error(access->fd);
	if (error)
		end_keep_error(end, error == -EPIPE ? -ECONNRESET : error);
}

static enum fallback_reason claim_and_queue(struct session_access *access)
{
	struct session_shared *shared = access->shared;
	struct tcp_end *end = access->session->end;
	struct tcp_queueing queueing = { .fd = access->fd };
	struct tcp_output output;
	int refusal = tcp_read_output(access->fd, end->was_accepted, &output);
	/* Without the kernel's count, ours has to do: new bytes would otherwise reach TCP ahead of the ring's. */
	if (refusal && refusal != -EAGAIN && !shared->has_begun_replay)
		output = (struct tcp_output){ .sent = shared->tcp_bytes_before, .may_send = true };
	if (!output.may_send)
		return FALLBACK_NONE;
	if (!shared->has_begun_replay && output.sent != shared->tcp_bytes_before)
		return DISABLED_BYPASSED;
	shared->has_begun_replay = true;
	if (!plain_ring_claim(&access->session->rings.out, &shared->replay_from))
		return FALLBACK_NONE;
	int error = queue_unread(access, &queueing, output.sent - shared->tcp_bytes_before);
	end->tcp_sent += queueing.queued;
	end->replayed += min_size(queueing.queued, end->ring_sent - end->replayed);
	if (queueing.queued || queueing.is_lifted || output.sent != shared->tcp_bytes_before) {
		tcp_finish_queueing(&queueing);
		correct_error(access);
	}
	if (error == -EPROTO || error == -ENOBUFS)
		return DISABLED_DAMAGED;
	if (error && error != -EPIPE)
		end_keep_error(end, error);
	return FALLBACK_NONE;
}

void session_replay(struct session_access *access)
{
	struct plain_rings *rings = &access->session->rings;
	/* Done before the peer can know that we leave: the peer would then replay, and if we died first it could get a
	 * FIN. */
	if (plain_ring_has_record(&rings->in))
		session_hide_linger_for_unread(access);
	/* The incoming ring first, since that is the one which the peer writes to. */
	bool is_sound = plain_ring_close(&rings->in);
	is_sound &= plain_ring_close(&rings->out);
	enum fallback_reason why = !is_sound                 ? DISABLED_DAMAGED
	                           : access->shared->is_open ? claim_and_queue(access)
	                                                     : FALLBACK_NONE;
	if (why)
		session_reset(access, why);
	access->shared->has_replayed = true;
}
