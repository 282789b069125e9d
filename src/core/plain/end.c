/* The life of a tcp_end: creating it, disabling shared memory for it, and closing its descriptors. */
#include "core/plain/end.h"

#include "base/own_fd.h"
#include "core/plain/reasons.h"
#include "core/plain/session/pace.h"
#include "core/plain/session/session.h"
#include "core/plain/table/holders.h"
#include "core/plain/totals.h"
#include "setup/peer_socket.h"

static struct pool ends;

HOT struct tcp_end *end_new(void)
{
	struct tcp_end *end = pool_take(&ends, sizeof *end);
	if (!end)
		return NULL;
	memset(&end->sending, 0, sizeof *end - offsetof(struct tcp_end, sending));
	end->discovery.fd = -1;
	atomic_init(&end->blocked_fd, -1);
	pace_begin(&end->pace);
	tracked_publish(&end->tracked, TRACKED_END);
	return end;
}

HOT void end_destroy(struct tcp_end *end)
{
	totals_add_ended(end);
	reasons_add_to_report(end);
	stats_slot_close(&end->stats_slot);
	interests_forget(end);
	if (unlikely(end->challenge.is_on || end->challenge.has_met || end->loans.made)) {
		end->challenge = (struct challenge){ 0 };
		end->loans = (struct loans){ 0 };
	}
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
struct tcp_end *end_hold_after_vfork(struct tcp_end *end, int fd)
{
	if (!process_is_vfork_child())
		return end;
	if (end->session && end->cookie == socket_cookie(fd))
		end_disable(end, fd, DISABLED_FORKED);
	end_release(end);
	return NULL;
}

void end_note_fallback(struct tcp_end *end, enum fallback_reason why)
{
	if (atomic_exchange(&end->fallback_reason, (uint8_t)why) != why)
		reasons_show_path(end, why);
}

void end_note_leaving(struct tcp_end *end, enum fallback_reason why)
{
	if (!end->fallback_reason)
		end_note_fallback(end, why);
}

void end_set_disabled(struct tcp_end *end, enum fallback_reason why)
{
	uint8_t none = FALLBACK_NONE;
	holders_set_disabled(&end->tracked, why);
	/* Nearly every connection is shut down in the end, so that must not replace an earlier fallback reason. */
	if (atomic_compare_exchange_strong(&end->tracked.disabled, &none, (uint8_t)why) &&
	    (why != DISABLED_SHUT_DOWN || (!end->fallback_reason && !end->session)))
		end_note_fallback(end, why);
}

/* The session is used without a reference, which a vfork child must never be the last to give up: it would close the
 * channel among its own descriptors, and not its parent's. False if the hand-over has to be tried again. */
static bool stop_moving(struct tcp_end *end, int fd, bool hands_over, uint64_t *deadline)
{
	struct section section;
	bool is_done = true;
	section_enter(&section);
	if (!process_is_vfork_child())
		handshake_abandon(end);
	if (end->session && hands_over)
		is_done = session_hand_over(end->session, fd, deadline);
	else if (end->session)
		session_leave(end->session, fd);
	if (hands_over && fd != SESSIONS_FD)
		end_hand_over_error(end, fd);
	section_leave(&section);
	return is_done;
}

void end_disable_serving(struct tcp_end *end, int fd, enum fallback_reason why)
{
	end_set_disabled(end, why);
	if (end->has_shm_state)
		stop_moving(end, fd, false, NULL);
}

static void hand_over(struct tcp_end *end, int fd, enum fallback_reason why, uint64_t give_up_at)
{
	const struct timespec interval = { .tv_nsec = 50 * MICROSECOND };
	uint64_t deadline = 0;
	bool is_for_exec = why == DISABLED_INHERITED || why == FALLBACK_HEIRS;
	if (why >= DISABLED_SETTING)
		end_set_disabled(end, why);
	else if (why && end->session)
		end_note_leaving(end, why);
	/* No wait for the replay before exec: a new program takes longer to start than a replay does. */
	while ((end->has_shm_state || *end_error(end)) && !stop_moving(end, fd, true, is_for_exec ? NULL : &deadline) &&
	       clock_now() < give_up_at)
		sys(SYS_nanosleep, &interval);
}

void end_disable_for_events(struct tcp_end *end, int fd, enum fallback_reason why)
{
	hand_over(end, fd, why, deadline_after(COPIES_TIMEOUT));
}

void end_disable(struct tcp_end *end, int fd, enum fallback_reason why)
{
	if (why == DISABLED_EPOLL)
		end_disable_for_events(end, fd, why);
	else
		hand_over(end, fd, why, NEVER);
}

void end_hand_over(struct tcp_end *end, int fd)
{
	hand_over(end, fd, FALLBACK_PAUSED, NEVER);
}

void end_lend(struct tcp_end *end, int fd, struct heir heir, bool is_own_exec)
{
	struct section section;
	struct holders *holders = end->tracked.holders;
	/* The other holders would not learn of a loan that only this process records. */
	if (end->tracked.disabled || !heir.since || (is_own_exec ? !holders : holders_include_others(&end->tracked))) {
		end_disable(end, fd, DISABLED_INHERITED);
		return;
	}
	section_enter(&section);
	loans_add(is_own_exec ? &holders->loans : &end->loans, heir);
	section_leave(&section);
	if (end->session)
		end_note_fallback(end, FALLBACK_HEIRS);
	hand_over(end, fd, FALLBACK_HEIRS, NEVER);
}

/* Reads still come through us. But once the socket is dead, the kernel must have the ending (FIN or reset) that decides
 * the send's result. */
void end_disable_for_send(struct tcp_end *end, int fd, enum fallback_reason why)
{
	end_disable_serving(end, fd, why);
	struct session *session = session_hold(end);
	bool is_living = session && !session->shared->is_dead;
	session_release(session);
	if (!is_living)
		end_disable(end, fd, why);
}

void end_disable_entirely(struct tcp_end *end, int fd, enum fallback_reason why)
{
	struct section section;
	end_disable(end, fd, why);
	if (!end->session || process_is_vfork_child())
		return;
	section_enter(&section);
	if (end->session && !session_is_drained(end->session) && !end->session->shared->is_dead)
		session_drop(end->session);
	section_leave(&section);
}

/* In a critical section, before the socket's last descriptor in this process closes. */
static void close_session(struct tcp_end *end)
{
	struct session *session = session_hold(end);
	handshake_abandon(end);
	if (session) {
		session_prepare_for_close(session, true);
		session_drop(session);
	}
	session_release(session);
}

/* In a critical section. */
static void close_blocked_fd(struct tcp_end *end)
{
	int fd = atomic_exchange(&end->blocked_fd, -1);
	if (fd >= 0 && end->tracked.descriptors == 0)
		close_session(end);
	own_fd_close(&fd);
}

void end_stop_waiting(struct tcp_end *end)
{
	struct section section;
	if (--end->waiting == 0 && end->blocked_fd >= 0) {
		section_enter(&section);
		close_blocked_fd(end);
		section_leave(&section);
	}
}

static void lose_descriptor_slowly(struct tcp_end *end, int fd, bool is_last)
{
	struct section section;
	section_enter(&section);
	/* A call that is blocked in the kernel keeps its socket open, so a call that is blocked in the library must
	 * too. */
	if (end->waiting && end->blocked_fd < 0)
		end->blocked_fd = own_fd_private(sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
	if (end->session && end->session->fd == fd) {
		int other = is_last ? end->blocked_fd : tracked_descriptor(&end->tracked);
		if (other >= 0)
			session_change_descriptor(end->session, other);
		else
			close_session(end);
	}
	if (is_last)
		handshake_abandon(end);
	if (!end->waiting)
		close_blocked_fd(end);
	section_leave(&section);
}

HOT void end_lose_descriptor(struct tcp_end *end, int fd)
{
	bool is_last = --end->tracked.descriptors == 0;
	end->closed_by = thread_id();
	/* If the socket outlives this descriptor, the kernel's epoll set keeps a member that nobody can name any
	 * more. */
	if (unlikely(!is_last || end->tracked.holders) && interests_use_fd(end, fd) &&
	    (!is_last || holders_include_others(&end->tracked))) {
		end_disable(end, fd, DISABLED_EPOLL);
		interests_detach(end);
	}
	if (unlikely(end->has_shm_state || end->waiting))
		lose_descriptor_slowly(end, fd, is_last);
	interests_forget_fd(end, fd);
	if (is_last && !end->waiting)
		holders_leave(&end->tracked);
}

void end_forget_descriptor(struct tcp_end *end, int fd)
{
	struct section section;
	bool is_last = --end->tracked.descriptors == 0;
	end->closed_by = thread_id();
	interests_forget_fd(end, fd);
	section_enter(&section);
	if (!is_last && end->session && end->session->fd == fd) {
		supervision_end(end->session);
		end->session->fd = tracked_descriptor(&end->tracked);
	}
	section_leave(&section);
	end_disable(end, SESSIONS_FD, DISABLED_BYPASSED);
	if (is_last)
		holders_leave(&end->tracked);
}
