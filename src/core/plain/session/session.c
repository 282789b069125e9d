#include "core/plain/session/session.h"

#include "base/own_fd.h"
#include "core/plain/modes.h"
#include "core/plain/table/sharing.h"
#include "setup/peer_socket.h"

FAST_THREAD_LOCAL struct spin_habit thread_spin_habit;
static struct pool sessions;

void session_learn_modes(struct session *session)
{
	session->is_nonblocking = socket_is_nonblocking(session->fd);
	session->send_timeout = socket_timeout(session->fd, SO_SNDTIMEO);
	session->receive_timeout = socket_timeout(session->fd, SO_RCVTIMEO);
}

int session_begin(struct tcp_end *end, int fd, int channel, int memory, bool is_maker)
{
	struct session *session = pool_take(&sessions, sizeof *session);
	if (!session) {
		own_fd_close(&channel);
		return -ENOMEM;
	}
	memset(&session->end, 0, sizeof *session - offsetof(struct session, end));
	pooled_hold(&end->tracked.pooled);
	own_descriptor_count++;
	session->end = end;
	session->fd = fd;
	session->channel = channel;
	session->cookie = socket_cookie(fd);
	int error = recallable_pair_map(memory, is_maker, channel, &session->rings);
	if (!error)
		error = share_go_live(&end->tracked) ? supervision_begin(session) : -EALREADY;
	if (error) {
		share_end_life(&end->tracked);
		session_destroy(session);
		return error;
	}
	if (share_has_other_holders(&end->tracked))
		recallable_note(&session->rings.out, NOTE_SHARED);
	session_learn_modes(session); /* once live, since another process that changes them looks at that afterwards */
	pooled_publish(&session->pooled);
	end->session = session;
	return 0;
}

void session_destroy(struct session *session)
{
	struct tcp_end *end = session->end;
	struct held_signals signals;
	signals_hold(&signals);
	recallable_pair_unmap(&session->rings);
	own_fd_close(&session->channel);
	own_descriptor_count--;
	signals_release(&signals);
	pool_give(&sessions, &session->pooled);
	end_release(end);
}

bool session_arrive(struct session *session)
{
	if (!session->has_consented || session->rings.in.control->opened_at != session->end->tcp_received + 1)
		return false;
	/* Another reader may have gone to sleep while the last TCP bytes were taken but not yet counted. */
	if (!atomic_exchange(&session->has_arrived, true))
		alarm_wake_own(&session->rings.in.control->data_alarm);
	return true;
}

bool session_pass_gate(struct session *session)
{
	if (session->rings.out.control->tcp_read != session->opened_at)
		return false;
	session->is_gated = false;
	return true;
}

struct readiness session_readiness(struct session *session, uint32_t wanted)
{
	struct recallable *in = &session->rings.in;
	if (unlikely(session_is_troubled(session))) {
		bool is_owed =
			!session->is_finished && !(recallable_notes(in) & NOTE_REPLAYED) && recallable_has_record(in);
		return (struct readiness){ is_owed ? wanted & EVENTS_IN : 0, (wanted & EVENTS_ALL) | POLLHUP };
	}
	struct readiness ready = { 0 };
	if ((wanted & EVENTS_IN) && recallable_has_record(in)) {
		ready.events = wanted & EVENTS_IN;
		if (!(recallable_word(in) & WORD_NOTICED))
			in->control->word |= WORD_NOTICED;
	} else if (unlikely(!session_has_arrived(session))) {
		ready.kernels = wanted & EVENTS_IN;
	}
	if (unlikely(!session->is_open))
		ready.kernels |= wanted & EVENTS_OUT;
	else if ((wanted & EVENTS_OUT) && session_has_room(session))
		ready.events |= wanted & EVENTS_OUT;
	return ready;
}

uint32_t session_merge_events(struct session *session, uint32_t wanted, uint32_t from_rings, uint32_t from_kernel)
{
	if (from_kernel & (POLLERR | POLLHUP | POLLRDHUP))
		session->is_suspect = true;
	/* The kernel was not asked about what the rings answer for, and an end makes a socket ready. */
	if (from_kernel & (POLLHUP | POLLRDHUP))
		from_kernel |= wanted & (from_kernel & POLLHUP ? EVENTS_IN | EVENTS_OUT : EVENTS_IN);
	/* A program may give up at an error, and this one may be only the zero linger's. It shows once the ring is
	 * read. */
	return from_rings | (from_rings & EVENTS_IN ? from_kernel & ~(uint32_t)(POLLERR | POLLHUP) : from_kernel);
}

void session_ask_for_bell(struct session *session, uint32_t wanted)
{
	if (wanted & (EVENTS_IN | EVENTS_OUT))
		account_count_sleep(&session->end->account, wanted & EVENTS_IN ? FLOW_RECEIVED : FLOW_SENT);
	if (wanted & EVENTS_IN) {
		session->bells_asked++;
		alarm_set(&session->rings.in.control->data_alarm, ALARM_BELL);
	}
	/* Even if there is room now, or no ring yet: another thread may change that before the caller looks again. */
	if (wanted & EVENTS_OUT) {
		session->bells_asked++;
		session->times_full += session->is_open && !session_has_room(session);
		recallable_ask_for_room(&session->rings.out, ALARM_BELL);
	}
}

void session_drain_bells(struct session *session)
{
	char bells[512];
	session->bells_asked = 0;
	sys_recv(session->channel, bells, sizeof bells, 0);
}
