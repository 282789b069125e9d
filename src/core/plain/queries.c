/* Options, queries and shutdown, so that a socket that has a session answers as TCP would. */
#include <netinet/in.h>

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>

#include "core/plain/options.h"
#include "core/plain/session/session.h"

enum { OLD_TIMEOUTS = 20, NEW_TIMEOUTS = 66 }; /* SO_RCVTIMEO and then SO_SNDTIMEO, in each form */
enum { STATE_CLOSE_WAIT = 8 };

/* Returns the end's session, held, after waiting for any handshake that another thread has under way. */
static struct session *hold_session_after_handshake(struct tcp_end *end)
{
	if (end->has_shm_state && !end->session)
		section_pass();
	return session_hold(end);
}

/* Returns the end's session, held, after leaving it if it is ending or the socket shows a hang-up. */
static struct session *hold_synced_session(struct tcp_end *end, int fd)
{
	struct session *session = session_hold(end);
	if (session && (session_is_ending(session) || sys_poll_now(fd, POLLRDHUP)))
		session_leave(session, fd);
	return session;
}

/* Updates the session's copy of the blocking mode and time-outs, if `result` says that the kernel accepted a change.
 * Returns `result`. */
static HOT int pass_on_modes(struct tcp_end *end, int fd, int result)
{
	struct session *session =
		result == 0 && unlikely(end->has_shm_state) ? hold_session_after_handshake(end) : NULL;
	if (session)
		session_learn_modes(session, fd);
	session_release(session);
	return result;
}

/* Sets SO_LINGER. An open ring is left first, since the peer has been told that a reset comes from our zero linger. The
 * kernel validates the value. */
static int set_linger(struct tcp_end *end, int fd, const void *value, socklen_t size)
{
	struct section section;
	struct session_access access;
	section_enter(&section);
	struct session *session = end->session;
	if (session) {
		session->is_withdrawn = true;
		session_lock(&access, session, fd);
		if (access.shared->hides_linger && session_sync(&access))
			session_show_linger(&access);
	}
	int result = sys(SYS_setsockopt, fd, SOL_SOCKET, SO_LINGER, value, size);
	if (session) {
		if (session->has_left)
			session_sync(&access);
		session_unlock(&access);
		session_finish_if_over(session);
	}
	section_leave(&section);
	return result;
}

HOT int shunt_plain_set_option(int fd, int level, int name, const void *value, socklen_t size)
{
	int result = NOT_OURS;
	if (!tracked_peek(fd) || (level == IPPROTO_TCP && name <= TCP_QUICKACK)) /* most calls end here */
		return result;
	bool needs_kernel = option_needing_kernel(level, name, value, size, false);
	bool is_linger = level == SOL_SOCKET && name == SO_LINGER;
	bool is_timeout = level == SOL_SOCKET && ((name & ~1) == OLD_TIMEOUTS || (name & ~1) == NEW_TIMEOUTS);
	struct tcp_end *end = unlikely(needs_kernel || is_linger || is_timeout) ? end_hold(fd) : NULL;
	if (!end)
		return result;
	if (needs_kernel && !option_changes_reads(level, name))
		end_disable_serving(end, fd, DISABLED_OPTION);
	else if (needs_kernel)
		end_disable_entirely(end, fd, DISABLED_OPTION);
	else if (is_linger)
		result = set_linger(end, fd, value, size);
	else
		result = pass_on_modes(end, fd, sys(SYS_setsockopt, fd, level, name, value, size));
	end_release(end);
	return result;
}

static int get_linger(struct tcp_end *end, int fd, void *value, socklen_t *size)
{
	struct section section;
	struct session_access access;
	section_enter(&section);
	struct session *session = end->session;
	if (session)
		session_lock(&access, session, fd);
	int result = sys(SYS_getsockopt, fd, SOL_SOCKET, SO_LINGER, value, size);
	if (session) {
		if (result == 0 && access.shared->hides_linger)
			memcpy(value, &access.shared->linger, min_size(*size, sizeof(struct linger)));
		session_unlock(&access);
	}
	section_leave(&section);
	return result;
}

static int get_error(struct tcp_end *end, int fd, void *value, socklen_t *size)
{
	session_release(hold_synced_session(end, fd));
	/* A hidden reset stays in the socket for readers that bypass the library. So the kernel validates the arguments
	 * against another option, SO_TYPE. */
	bool is_hidden = end->hides_reset && end->session;
	int result = sys(SYS_getsockopt, fd, SOL_SOCKET, is_hidden ? SO_TYPE : SO_ERROR, value, size), error = 0;
	if (result != 0 || *size < sizeof error)
		return result;
	if (!is_hidden)
		memcpy(&error, value, sizeof error);
	if (error && !end->tcp_sent && !end->tcp_received && !end->was_accepted && error != ECONNRESET)
		end->is_connected = false;
	if (!error || end_hides_error(end, fd, -error))
		error = -end_take_error(end, false);
	memcpy(value, &error, sizeof error);
	return 0;
}

static void lower_idle_time(uint32_t *milliseconds, const struct progress *progress, const struct plain_ring *ring)
{
	bool is_in_use = plain_ring_progress(ring) != progress->mark || plain_ring_has_record(ring);
	*milliseconds = (uint32_t)min_size(*milliseconds, is_in_use ? 0 : (clock_now() - progress->at) / MILLISECOND);
}

static void add_session_to_info(struct tcp_info *info, const struct session *session)
{
	struct section section;
	if (session->shared->emulates_fin)
		info->tcpi_state = STATE_CLOSE_WAIT;
	if (!(plain_ring_state(&session->rings.in) & RING_CLAIMED))
		info->tcpi_bytes_received += plain_ring_unread(&session->rings.in);
	if (session->has_left)
		return;
	section_enter(&section);
	lower_idle_time(&info->tcpi_last_data_sent, &session->out, &session->rings.out);
	lower_idle_time(&info->tcpi_last_ack_recv, &session->out, &session->rings.out);
	lower_idle_time(&info->tcpi_last_data_recv, &session->in, &session->rings.in);
	section_leave(&section);
}

static int get_info(struct tcp_end *end, int fd, void *value, socklen_t *size)
{
	struct tcp_info info = { 0 };
	struct session *session = hold_synced_session(end, fd);
	int result = sys(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, value, size);
	if (result == 0 && (session || end->ring_sent || end->ring_received)) {
		size_t known = min_size(*size, sizeof info);
		memcpy(&info, value, known);
		info.tcpi_bytes_acked += end->ring_sent - end->replayed;
		info.tcpi_bytes_sent += end->ring_sent - end->replayed;
		info.tcpi_bytes_received += end->ring_received - end->copies_dropped;
		if (session)
			add_session_to_info(&info, session);
		memcpy(value, &info, known);
	}
	session_release(session);
	return result;
}

int shunt_plain_get_option(int fd, int level, int name, void *value, socklen_t *size)
{
	struct tcp_end *end = end_hold(fd);
	int result = NOT_OURS;
	if (!end)
		return result;
	if (level == SOL_SOCKET && name == SO_LINGER)
		result = get_linger(end, fd, value, size);
	else if (level == SOL_SOCKET && name == SO_ERROR)
		result = get_error(end, fd, value, size);
	else if (level == IPPROTO_TCP && name == TCP_INFO)
		result = get_info(end, fd, value, size);
	else if (level == IPPROTO_TCP && name == TCP_ZEROCOPY_RECEIVE)
		end_disable_entirely(end, fd, DISABLED_OPTION);
	end_release(end);
	return result;
}

static void count_after_leaving(struct session *session, int fd, int *count)
{
	struct session_access access;
	session_lock(&access, session, fd);
	if (session_sync(&access) && !access.shared->input_is_done)
		*count = (int)(access.in_kernel + access.in_ring);
	else
		sys(SYS_ioctl, fd, SIOCINQ, count);
	session_unlock(&access);
	session_finish_if_over(session);
}

static int count_unread(struct tcp_end *end, int fd, int *count)
{
	struct session *session = session_hold(end);
	int result = sys(SYS_ioctl, fd, SIOCINQ, count);
	if (result == 0 && session && !session->needs_sync && plain_ring_state(&session->rings.in) == RING_LIVE)
		*count = (int)plain_ring_unread(&session->rings.in);
	/* Checked after counting, since a replay meanwhile would have had the bytes counted twice, or not at all. */
	if (result == 0 && session && session_is_ending(session))
		count_after_leaving(session, fd, count);
	session_release(session);
	return result;
}

int shunt_plain_ioctl(int fd, unsigned long request, void *argument)
{
	struct tcp_end *end = end_hold(fd);
	int result = NOT_OURS;
	if (!end)
		return result;
	if (request == SIOCINQ)
		result = count_unread(end, fd, argument);
	else if (request == FIONBIO)
		result = pass_on_modes(end, fd, sys(SYS_ioctl, fd, request, argument));
	else if (request == FIOASYNC && argument && *(const int *)argument)
		end_disable_for_events(end, fd, DISABLED_ASYNCHRONOUS);
	end_release(end);
	return result;
}

HOT int shunt_plain_set_flags(int fd, int flags)
{
	struct tcp_end *end = end_hold(fd);
	if (!end)
		return NOT_OURS;
	if (flags & O_ASYNC)
		end_disable_for_events(end, fd, DISABLED_ASYNCHRONOUS);
	int result = pass_on_modes(end, fd, sys(SYS_fcntl, fd, F_SETFL, flags));
	end_release(end);
	return result;
}

static int give_name(struct tcp_end *end, int fd, bool of_peer, struct sockaddr *address, socklen_t *size)
{
	struct session *session = hold_synced_session(end, fd);
	bool is_connected = session && session->shared->emulates_fin;
	bool has_moved = end->was_refilled || (session && session->shared->was_refilled);
	session_release(session);
	union ip_address kernel_peer;
	if (of_peer && has_moved)
		is_connected = sys(SYS_getpeername, fd, &kernel_peer, &(socklen_t){ sizeof kernel_peer }) == 0;
	if (!address || !size || (int)*size < 0 || !(of_peer ? is_connected : has_moved))
		return NOT_OURS;
	return ip_address_copy_out(of_peer ? &end->peer : &end->local, address, size);
}

HOT int shunt_plain_name(int fd, bool of_peer, struct sockaddr *address, socklen_t *size)
{
	const struct tracked *tracked = tracked_peek(fd);
	const struct tcp_end *unheld = (const struct tcp_end *)tracked;
	if (likely(!tracked || tracked->kind != TRACKED_END || !(unheld->session || unheld->was_refilled)))
		return NOT_OURS;
	struct tcp_end *end = end_hold(fd);
	int result = end ? give_name(end, fd, of_peer, address, size) : NOT_OURS;
	if (end)
		end_release(end);
	return result;
}

int shunt_plain_shut_down(int fd, int how)
{
	struct tcp_end *end = how >= SHUT_RD && how <= SHUT_RDWR ? end_hold(fd) : NULL;
	int result = NOT_OURS;
	if (!end)
		return result;
	end_set_disabled(end, DISABLED_SHUT_DOWN);
	struct session *session = hold_session_after_handshake(end);
	if (session)
		result = session_shut_down(session, fd, how);
	else
		end_disable_serving(end, fd, DISABLED_SHUT_DOWN);
	session_release(session);
	end_release(end);
	return result;
}
