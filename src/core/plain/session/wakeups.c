/* Waking a session's sleepers, and the channel that carries the doorbell for those in poll and epoll. */
#include "base/own_fd.h"
#include "core/plain/session/budget.h"
#include "core/plain/session/session.h"
#include "core/plain/wait/spinning.h"

int session_hold_channel(struct session *session)
{
	uint32_t users = session->channel_users;
	while (users > 0 && !atomic_compare_exchange_weak(&session->channel_users, &users, users + 1))
		;
	return users > 0 ? session->channel : -1;
}

void session_release_channel(struct session *session)
{
	struct deferral deferral;
	int channel = session->channel;
	if (--session->channel_users > 0)
		return;
	deferral_begin(&deferral);
	own_fd_close(&channel);
	budget_count_channels(-1);
	deferral_end(&deferral);
}

void session_retire_channel(struct session *session)
{
	if (!atomic_exchange(&session->channel_is_retired, true))
		session_release_channel(session);
	/* Also the second time: the wake-up may have passed to the socket, which the program has since closed. */
	interests_lose_channel(session->end);
}

OUT_OF_LINE void session_wake_reader(struct session *session)
{
	int channel = session_hold_channel(session);
	uint64_t began_at = clock_now();
	plain_ring_wake_reader(&session->rings.out, channel);
	spinning_note_waking(clock_now() - began_at);
	if (channel >= 0)
		session_release_channel(session);
}

void session_hang_up(struct session *session)
{
	int channel = session_hold_channel(session);
	plain_ring_wake_own_readers(&session->rings.in);
	if (channel < 0)
		return;
	/* If the peer has not hung up first, its silence says nothing. */
	if (!session->has_heard_peer && !sys_poll_now(channel, POLLRDHUP))
		session->has_heard_peer = true;
	sys(SYS_shutdown, channel, SHUT_RDWR);
	session_release_channel(session);
}

void session_ask_for_doorbell(struct session *session)
{
	stats_slot_count_sleep(&session->end->stats_slot, FLOW_RECEIVED);
	session->doorbells_asked++;
	plain_ring_ask_for_data(&session->rings.in, WAKEUP_DOORBELL);
}

void session_drain_doorbells(struct session *session)
{
	char doorbells[512];
	int channel = session_hold_channel(session);
	if (channel < 0)
		return;
	session->doorbells_asked = 0;
	ssize_t count = sys_recv(channel, doorbells, sizeof doorbells, 0);
	if (!session->has_heard_peer && (count > 0 || count == -ECONNRESET))
		session->has_heard_peer = true;
	session_release_channel(session);
}

/* A peer that never read the handshake message leaves ECONNRESET, and one that declines for a reason of its own sends a
 * byte. */
bool session_peer_is_of_another_version(struct session *session)
{
	if (session->has_heard_peer || !session->has_left || session->shared->is_dead ||
	    plain_rings_have_peer(&session->rings))
		return false;
	session_drain_doorbells(session);
	return !session->has_heard_peer && !session->channel_is_retired;
}
