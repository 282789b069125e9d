#include "core/plain/end.h"

#include "base/own_fd.h"
#include "core/plain/report.h"
#include "core/plain/session/session.h"
#include "core/plain/table/sharing.h"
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
	end_wait_to_be_busy(end);
	tracked_publish(&end->tracked, TRACKED_END);
	return end;
}

HOT void end_destroy(struct tcp_end *end)
{
	report_connection(end);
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

/* A vfork child that has moved its descriptors about cannot go by the table. */
struct tcp_end *end_hold_if_borrowed(struct tcp_end *end, int fd)
{
	if (!process_is_borrowed())
		return end;
	struct session *session = session_hold(end);
	bool is_same = session && session->cookie == socket_cookie(fd);
	session_release(session);
	if (is_same)
		tracked_bar(&end->tracked, BAR_FORKED);
	end_release(end);
	return NULL;
}

void end_note_holdup(struct tcp_end *end, enum holdup why)
{
	if (atomic_exchange(&end->holdup, (uint8_t)why) != why)
		report_change(end, why);
}

HOT void end_go_back(struct tcp_end *end, enum unread unread)
{
	if (!end->is_engaged)
		return;
	struct section section;
	section_enter(&section);
	end_stop_listening(end);
	struct session *session = session_hold(end);
	if (session && unread == UNREAD_KEPT)
		session_examine(session);
	bool is_kept = session && unread == UNREAD_KEPT && session->is_orphaned && !session->is_recalled;
	if (is_kept && tracked_peek(session->fd) != &end->tracked) /* the search goes through every descriptor */
		session->fd = tracked_descriptor(&end->tracked);
	else if (session && unread == UNREAD_ABANDONED)
		session_abandon(session);
	else if (session && !is_kept)
		session_recall(session);
	section_leave(&section);
	if (session && !is_kept)
		session_leave(session);
	session_release(session);
}

static void set_bar(struct tcp_end *end, enum holdup why)
{
	uint8_t none = HOLDUP_NONE;
	/* Nearly every connection is shut down in the end, which says nothing of what held it up. */
	if (atomic_compare_exchange_strong(&end->tracked.bar, &none, (uint8_t)why) &&
	    (why != BAR_SHUT_DOWN || (!end->holdup && !end->session)))
		end_note_holdup(end, why);
}

void end_bar_in_section(struct tcp_end *end, enum holdup why)
{
	set_bar(end, why);
	end_stop_listening(end);
	if (end->session)
		session_recall(end->session);
}

void end_bar(struct tcp_end *end, enum holdup why)
{
	const struct timespec nap = { .tv_nsec = MILLISECOND };
	set_bar(end, why);
	if (!end->is_engaged)
		return;
	if (!process_is_borrowed()) {
		end_go_back(end, why == BAR_SHUT_DOWN ? UNREAD_KEPT : UNREAD_AWAITED);
		return;
	}
	/* The descriptors here are copies, so this is for the parent's service thread to do. */
	section_pass();
	while (end->session && !task_is_dead((uint32_t)process_id()))
		sys(SYS_nanosleep, &nap);
}

static void close_stand_in(struct tcp_end *end)
{
	int fd = atomic_exchange(&end->stand_in, -1);
	if (fd >= 0) {
		struct held_signals signals;
		signals_hold(&signals);
		own_fd_close(&fd);
		signals_release(&signals);
	}
}

void end_stop_waiting(struct tcp_end *end)
{
	if (--end->waiting == 0 && end->stand_in >= 0)
		close_stand_in(end);
}

/* A call that is blocked in the kernel keeps its socket open, so one that is blocked in ours must too. */
static void keep_stand_in(struct tcp_end *end, int fd)
{
	struct section section;
	section_enter(&section);
	if (end->stand_in < 0)
		end->stand_in = own_fd_private(sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
	if (!end->waiting)
		close_stand_in(end);
	section_leave(&section);
}

HOT void end_lose_descriptor(struct tcp_end *end, int fd)
{
	bool is_last = --end->tracked.descriptors == 0, is_awaited = end->waiting > 0;
	if (is_awaited)
		keep_stand_in(end, fd);
	end->closed_by = thread_id();
	/* The kernel's set then keeps a member that nobody can name any more. */
	if (!is_last && interests_name(end, fd))
		set_bar(end, BAR_EPOLL);
	end_go_back(end, !is_last ? UNREAD_KEPT : is_awaited || end->tracked.share ? UNREAD_AWAITED : UNREAD_ABANDONED);
	interests_disown(end, fd);
}
