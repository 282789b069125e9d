/* Creating and destroying a session, and the session lock. */
#include "core/plain/session/session.h"

#include "base/own_fd.h"
#include "core/plain/session/budget.h"
#include "core/plain/session/pace.h"
#include "core/plain/tcp.h"
#include "setup/peer_socket.h"

/* In `lockers`: set while the count was 0, so every later locker sees it, and none is still at work on a session that
 * has finished. */
#define MARKED_OVER (UINT32_C(1) << 31)

static struct pool sessions;

void session_learn_modes(struct session *session, int fd)
{
	struct session_access access;
	session_lock(&access, session, fd);
	access.shared->is_nonblocking = socket_is_nonblocking(fd);
	access.shared->send_timeout = socket_timeout(fd, SO_SNDTIMEO);
	access.shared->receive_timeout = socket_timeout(fd, SO_RCVTIMEO);
	session_unlock(&access);
}

/* The kernel forgets the peer at a reset, and a refill changes both addresses. */
static void remember_addresses(struct tcp_end *end, int fd)
{
	end->local = ip_address_of_socket(fd);
	sys(SYS_getpeername, fd, &end->peer, &(socklen_t){ sizeof end->peer });
}

int session_begin(struct tcp_end *end, int fd, int channel, int memory, bool is_maker)
{
	struct session *session = pool_take(&sessions, sizeof *session);
	if (!session) {
		own_fd_close(&channel);
		return -ENOMEM;
	}
	session->is_fast = session->needs_sync = session->is_finished = false;
	memset(&session->end, 0, sizeof *session - offsetof(struct session, end));
	pooled_hold(&end->tracked.pooled);
	budget_count_channels(1);
	session->end = end;
	session->fd = fd;
	end->cookie = socket_cookie(fd);
	session->channel = channel;
	session->channel_users = 1;
	session->wait_allowed = WAIT_FOR_READER_MAX;
	session->bytes_before = end->ring_sent + end->ring_received;
	list_init(&session->supervised);
	int error = plain_rings_map(memory, is_maker, &session->rings);
	if (!error)
		error = supervision_begin(session);
	if (error) {
		discovery_decline(channel);
		session_destroy(session);
		return error;
	}
	own_fd_keep_in_child(channel);
	session->shared = session->rings.holders_area;
	session->has_heard_peer = !is_maker;
	session_learn_modes(session, fd);
	remember_addresses(end, fd);
	pooled_publish(&session->pooled);
	end->session = session;
	return 0;
}

void session_destroy(struct session *session)
{
	struct tcp_end *end = session->end;
	struct deferral deferral;
	deferral_begin(&deferral);
	plain_rings_unmap(&session->rings);
	if (session->channel_users > 0) { /* including calls that a signal handler jumped out of */
		session->channel_users = 1;
		session_release_channel(session);
	}
	deferral_end(&deferral);
	pool_give(&sessions, &session->pooled);
	end_release(end);
}

void session_inherit(struct session *session)
{
	session->is_fast = session->is_open = session->has_consented = false;
	session->writer = 0;
	session->doorbell_holder = NULL;
	session->has_death_mark = false;
	list_init(&session->supervised);
	if (session->channel_users == 0)
		return;
	budget_count_channels(1);
	session->channel_users = 1;
	if (session->channel_is_retired)
		session_release_channel(session);
}

/* If the lock's owner has died, the lock is taken from it. Each step under the lock can be resumed from what the kernel
 * and the rings say, except that bytes which a dead holder was reading are lost with it. */
void session_lock(struct session_access *access, struct session *session, int fd)
{
	enum { ROUNDS_BETWEEN_CHECKS = 256 };
	_Atomic uint32_t *lock = &session->shared->lock;
	*access = (struct session_access){ .session = session, .shared = session->shared };
	deferral_begin(&access->deferral);
	if (session->lockers++ & MARKED_OVER) /* paired with the compare-and-swap in session_try_marking_over */
		session->is_over = true;
	for (unsigned round = 1;; round++) {
		uint32_t holder = *lock;
		/* A vfork child has its parent's id, so that is what it leaves here if it dies. */
		bool is_free = !holder || holder == thread_id() ||
		               (round % ROUNDS_BETWEEN_CHECKS == 0 && task_is_dead(holder));
		if (is_free &&
		    atomic_compare_exchange_strong(lock, &holder, thread_id())) /* paired with session_unlock */
			break;
		spin_back_off(round);
	}
	access->fd = fd == SESSIONS_FD ? session->fd : fd;
}

void session_unlock(const struct session_access *access)
{
	access->shared->lock = 0; /* paired with the compare-and-swap in session_lock */
	access->session->lockers--;
	deferral_end(&access->deferral);
}

void session_try_marking_over(struct session *session)
{
	uint32_t none = 0;
	if (atomic_compare_exchange_strong(&session->lockers, &none, MARKED_OVER))
		session->is_over = true;
}
