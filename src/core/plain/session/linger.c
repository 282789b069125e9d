/* The zero SO_LINGER that makes this end's death a reset while the kernel lacks some of the connection's bytes. */
#include "core/plain/session/session.h"
#include "core/plain/tcp.h"

static bool is_zero(struct linger linger)
{
	return linger.l_onoff && linger.l_linger == 0;
}

static void set_zero(struct session_access *access)
{
	access->shared->hides_linger = true;
	sys_set_reset_on_close(access->fd, true);
}

static void restore(struct session_access *access)
{
	if (access->shared->hides_linger)
		tcp_restore_linger(access->fd, access->shared->linger);
	access->shared->hides_linger = false;
}

/* For an outgoing ring that is about to open. The peer is told, unless the program has asked for such a reset itself.
 */
bool session_hide_linger(struct session_access *access)
{
	struct session_shared *shared = access->shared;
	if (tcp_get_linger(access->fd, &shared->linger) != 0 ||
	    (!is_zero(shared->linger) && !plain_ring_announce_zero_linger(&access->session->rings.out)))
		return false;
	set_zero(access);
	return true;
}

void session_show_linger(struct session_access *access)
{
	restore(access);
	plain_ring_withdraw_zero_linger(&access->session->rings.out);
}

/* TCP resets a connection that is closed with unread bytes, and the kernel cannot see those in the ring. */
void session_hide_linger_for_unread(struct session_access *access)
{
	if (!access->shared->hides_linger && tcp_get_linger(access->fd, &access->shared->linger) == 0)
		set_zero(access);
}

/* After a hand-over the linger is restored: a reader that bypasses the library would read the bytes without our knowing
 * when to stop. The replay then has to cause any reset. */
void session_adjust_linger(struct session_access *access)
{
	struct session_shared *shared = access->shared;
	if (access->in_ring == 0 || shared->is_handed_over)
		restore(access);
	else
		session_hide_linger_for_unread(access);
	plain_ring_withdraw_zero_linger(&access->session->rings.out);
}
