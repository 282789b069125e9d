#include "core/plain/end.h"

#include "base/own_fd.h"
#include "core/plain/reasons.h"
#include "core/plain/session/pace.h"
#include "core/plain/session/session.h"
#include "core/plain/table/holders.h"
#include "setup/peer_socket.h"

static struct pool ends;

HOT struct tcp_end *end_new(void)
{
	struct tcp_end *end = pool_take(&ends, sizeof *end);
	if (!end)
		return NULL;
	memset(&end->sending, 0, sizeof *end - offsetof(struct tcp_end, sending));
	end->tryst.fd = -1;
	atomic_init(&end->stand_in, -1);
	pace_begin(&end->pace);
	tracked_publish(&end->tracked, TRACKED_END);
	return end;
}

HOT void end_destroy(struct tcp_end *end)
{
	reasons_add_to_report(end);
	account_close(&end->account);
	interests_forget(end);
	pool_give(&ends, &end->tracked.pooled);
}

struct tcp_end *end_at(uint32_t index)
{
	return pool_at(&ends, sizeof(struct tcp_end), index);
}

struct tcp_end *end_hold_next(uint32_t *at)
{
	return pool_hold_next(&ends, sizeof(struct tcp_end), at);
}

/* A vfork child that has moved its descriptors about cannot go by the table. Its calls go to the kernel. */
struct tcp_end *end_hold_if_borrowed(struct tcp_end *end, int fd)
{
	if (!process_is_borrowed())
		return end;
	if (end->session && end->cookie == socket_cookie(fd))
		end_bar(end, fd, BAR_FORKED);
	end_release(end);
	return NULL;
}

void end_note_holdup(struct tcp_end *end, enum holdup why)
{
	if (atomic_exchange(&end->holdup, (uint8_t)why) != why)
		reasons_show_path(end, why);
}

void end_set_bar(struct tcp_end *end, enum holdup why)
{
	uint8_t none = HOLDUP_NONE;
	holders_set_bar(&end->tracked, why);
	/* Nearly every connection is shut down in the end, which says nothing of what held it up. */
	if (atomic_compare_exchange_strong(&end->tracked.bar, &none, (uint8_t)why) &&
	    (why != BAR_SHUT_DOWN || (!end->holdup && !end->session)))
		end_note_holdup(end, why);
}

/* The session is used without a hold, which a vfork child must never be the last to give up: it would close the channel
 * among its own descriptors, and not its parent's. False if the hand-over has to be tried again. */
static bool stop_moving(struct tcp_end *end, int fd, bool hands_over, uint64_t *deadline)
{
	struct section section;
	bool is_done = true;
	section_enter(&section);
	if (!process_is_borrowed())
		meeting_give_up(end);
	if (end->session && hands_over)
		is_done = session_hand_over(end->session, fd, deadline);
	else if (end->session)
		session_leave(end->session, fd);
	if (hands_over && fd != SESSIONS_FD)
		end_hand_over_error(end, fd);
	section_leave(&section);
	return is_done;
}

void end_bar_serving(struct tcp_end *end, int fd, enum holdup why)
{
	end_set_bar(end, why);
	if (end->is_engaged)
		stop_moving(end, fd, false, NULL);
}

static void hand_over(struct tcp_end *end, int fd, enum holdup why, uint64_t give_up_at)
{
	const struct timespec nap = { .tv_nsec = 50 * MICROSECOND };
	uint64_t deadline = 0;
	end_set_bar(end, why);
	/* A new program takes longer to start than a replay does. */
	while ((end->is_engaged || *end_error(end)) &&
	       !stop_moving(end, fd, true, why == BAR_INHERITED ? NULL : &deadline) && clock_now() < give_up_at)
		sys(SYS_nanosleep, &nap);
}

void end_bar_for_events(struct tcp_end *end, int fd, enum holdup why)
{
	hand_over(end, fd, why, deadline_after(COPIES_PATIENCE));
}

void end_bar(struct tcp_end *end, int fd, enum holdup why)
{
	if (why == BAR_EPOLL)
		end_bar_for_events(end, fd, why);
	else
		hand_over(end, fd, why, NEVER);
}

/* Reads still come through us. But once the socket is dead, the kernel must have the ending that the send is to meet.
 */
void end_bar_for_send(struct tcp_end *end, int fd)
{
	end_bar_serving(end, fd, BAR_UNUSUAL_CALL);
	struct session *session = session_hold(end);
	bool is_living = session && !session->shared->is_dead;
	session_release(session);
	if (!is_living)
		end_bar(end, fd, BAR_UNUSUAL_CALL);
}

void end_bar_entirely(struct tcp_end *end, int fd, enum holdup why)
{
	struct section section;
	end_bar(end, fd, why);
	if (!end->session || process_is_borrowed())
		return;
	section_enter(&section);
	if (end->session && !session_is_drained(end->session) && !end->session->shared->is_dead)
		session_drop(end->session);
	section_leave(&section);
}

/* In a section, before the socket's last descriptor in this process closes. */
static void close_session(struct tcp_end *end)
{
	struct session *session = session_hold(end);
	meeting_give_up(end);
	if (session) {
		session_prepare_for_close(session, true);
		session_drop(session);
	}
	session_release(session);
}

/* In a section. */
static void close_stand_in(struct tcp_end *end)
{
	int fd = atomic_exchange(&end->stand_in, -1);
	if (fd >= 0 && end->tracked.descriptors == 0)
		close_session(end);
	own_fd_close(&fd);
}

void end_stop_waiting(struct tcp_end *end)
{
	struct section section;
	if (--end->waiting == 0 && end->stand_in >= 0) {
		section_enter(&section);
		close_stand_in(end);
		section_leave(&section);
	}
}

static void lose_descriptor_slowly(struct tcp_end *end, int fd, bool is_last)
{
	struct section section;
	section_enter(&section);
	/* A call that is blocked in the kernel keeps its socket open, so one that is blocked in ours must too. */
	if (end->waiting && end->stand_in < 0)
		end->stand_in = own_fd_private(sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
	if (end->session && end->session->fd == fd) {
		int other = is_last ? end->stand_in : tracked_descriptor(&end->tracked);
		if (other >= 0)
			session_change_descriptor(end->session, other);
		else
			close_session(end);
	}
	if (is_last)
		meeting_give_up(end);
	if (!end->waiting)
		close_stand_in(end);
	section_leave(&section);
}

HOT void end_lose_descriptor(struct tcp_end *end, int fd)
{
	bool is_last = --end->tracked.descriptors == 0;
	end->closed_by = thread_id();
	/* The kernel's set then keeps a member that nobody can name any more. */
	if (unlikely(!is_last || end->tracked.holders) && interests_name(end, fd) &&
	    (!is_last || holders_include_others(&end->tracked))) {
		end_bar(end, fd, BAR_EPOLL);
		interests_detach(end);
	}
	if (unlikely(end->is_engaged || end->waiting))
		lose_descriptor_slowly(end, fd, is_last);
	interests_disown(end, fd);
	if (is_last && !end->waiting)
		holders_leave(&end->tracked);
}

void end_forget_descriptor(struct tcp_end *end, int fd)
{
	struct section section;
	bool is_last = --end->tracked.descriptors == 0;
	end->closed_by = thread_id();
	interests_disown(end, fd);
	section_enter(&section);
	if (!is_last && end->session && end->session->fd == fd) {
		supervision_end(end->session);
		end->session->fd = tracked_descriptor(&end->tracked);
	}
	section_leave(&section);
	end_bar(end, SESSIONS_FD, BAR_BYPASSED);
	if (is_last)
		holders_leave(&end->tracked);
}
