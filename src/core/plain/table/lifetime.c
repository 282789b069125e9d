#include "core/plain/table/lifetime.h"

#include "base/own_fd.h"
#include "base/report.h"
#include "base/service.h"
#include "base/settings.h"
#include "base/stats_page.h"
#include "core/plain/process/resident.h"
#include "core/plain/reasons.h"
#include "core/plain/session/budget.h"
#include "core/plain/session/session.h"
#include "core/plain/table/holders.h"
#include "core/plain/wait/event_set.h"

/* How long to wait for calls that were using a channel, and release it as soon as they run. */
#define CHANNEL_TIMEOUT (100 * MILLISECOND)

atomic_bool plain_is_off;
_Atomic unsigned plain_halts;
/* Kept from the first fork handler to the others. */
static FAST_THREAD_LOCAL bool is_forking;
static struct section forking;
static struct heir forking_child;
/* This process as an heir, if it was forked. */
static struct heir forked_self;
/* By heirs_clock, or 0: when this thread last called vfork. */
static FAST_THREAD_LOCAL uint64_t vforked_at;

static void for_each_tracked(void (*visit)(struct tracked *tracked))
{
	struct tcp_end *end;
	struct event_set *set;
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		visit(&end->tracked);
	for (uint32_t at = 0; (set = event_set_hold_next(&at)); tracked_release(&set->tracked))
		visit(&set->tracked);
}

/* In a critical section. `visit` leaves the session, for the reason `why`. */
static void for_each_session(void (*visit)(struct session *session), enum fallback_reason why)
{
	struct tcp_end *end;
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end)) {
		struct session *session = session_hold(end);
		handshake_abandon(end);
		if (session) {
			end_note_leaving(end, why);
			visit(session);
		}
		session_release(session);
	}
}

/* Leaves for the process's sake, which does not count against the connection. */
static void withdraw(struct session *session)
{
	session->is_withdrawn = true;
	session_leave(session, SESSIONS_FD);
}

static void before_fork(void)
{
	struct section section;
	struct tcp_end *end;
	is_forking = !plain_is_off && table_limit > 0;
	if (!is_forking)
		return;
	section_enter(&section);
	forking = section;
	forking_child = (struct heir){ heirs_clock(), process_id() };
	/* If we died after the fork, an idle child would keep the connection open, with no thread to replay our ring.
	 * This also abandons each handshake, or a child would find us at the discovery address, and not the peer. */
	for_each_session(withdraw, FALLBACK_FORKING);
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		end->others_may_have_sent = end->others_may_have_read = true;
	holders_add_child();
}

static void after_fork(void)
{
	if (is_forking) {
		struct section section = forking;
		section_leave(&section);
	}
}

/* The child has none of the threads that were in calls. */
static void inherit(struct tcp_end *end)
{
	end->sending = end->receiving = end->session ? ROUTE_SESSION : ROUTE_TCP;
	end->senders = end->readers = end->waiting = end->mid_write = 0;
	end->blocked_fd = -1;
	end->is_inherited = true;
	end->sent_at_fork = end->tcp_sent;
	end->received_at_fork = end->tcp_received;
	end->ring_sent = end->ring_received = end->replayed = 0;
	end->in_totals = (struct bytes_in_totals){ 0 };
	end->left_because = FALLBACK_NONE;
	if (end->session)
		session_inherit(end->session);
	interests_inherit(end);
}

static void in_child(void)
{
	struct tcp_end *end;
	if (!plain_may_make_no_call())
		process_id(); /* which a vfork child must find set */
	report_forget_parent();
	stats_forget_parent();
	heirs_forget_parent();
	forked_self = is_forking ? forking_child : (struct heir){ 0 };
	if (!is_forking)
		return;
	for_each_tracked(holders_name_child);
	event_sets_inherit();
	supervision_forget_parent();
	budget_forget_parent();
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		inherit(end);
	plain_halts = 0;
	after_fork();
}

void shunt_plain_start(void)
{
	int outer_errno = errno;
	/* The lock sets up the base's fork handlers, which must run inside ours. */
	control_lock();
	control_unlock();
	process_id();
	pthread_atfork(before_fork, after_fork, in_child);
	errno = outer_errno;
}

static bool has_work(void)
{
	return table_limit > 0 && !plain_is_off && !process_is_vfork_child();
}

static void prepare_for_exec(struct session *session)
{
	session_prepare_for_close(session, false);
}

static void prepare_for_exit(struct session *session)
{
	session_prepare_for_close(session, true);
}

/* Every descriptor may be about to close. Sessions that cannot end yet stay, since other threads read on until then. */
static void halt(void (*prepare)(struct session *session), enum fallback_reason why)
{
	struct section section;
	plain_halts++;
	section_enter(&section);
	for_each_session(prepare, why);
	section_leave(&section);
}

void shunt_plain_halt(void)
{
	if (has_work()) {
		halt(prepare_for_exec, FALLBACK_FORKING);
		for_each_tracked(holders_leave);
	}
}

void shunt_plain_pause(void)
{
	if (has_work())
		halt(withdraw, FALLBACK_PAUSED);
	else
		plain_halts++;
}

void shunt_plain_unpause(void)
{
	if (plain_halts > 0) /* a forked child starts from 0 */
		plain_halts--;
}

void shunt_plain_hand_over_all(void)
{
	int outer_errno = errno;
	if (!has_work())
		return;
	for (int fd = 0; fd < table_limit; fd++) {
		struct tcp_end *end = end_hold(fd);
		if (end) {
			end_hand_over(end, fd);
			end_release(end);
		}
	}
	errno = outer_errno;
}

void shunt_plain_resume(void)
{
	if (has_work())
		for_each_tracked(holders_rejoin);
	if (plain_halts > 0 && !process_is_vfork_child())
		plain_halts--;
}

void shunt_plain_exiting(void)
{
	if (has_work())
		halt(prepare_for_exit, FALLBACK_CLOSING);
	if (settings()->reports && !process_is_vfork_child())
		reasons_report_at_exit();
}

static void give_back(struct session *session)
{
	withdraw(session);
	supervision_end(session);
	session_retire_channel(session);
}

void plain_leave_all(void)
{
	struct section section;
	section_enter(&section);
	/* Takes no reference, which a vfork child must never be the last to give up. */
	for (int fd = 0; fd < table_limit; fd++) {
		const struct tracked *tracked = tracked_peek(fd);
		struct session *session =
			tracked && tracked->kind == TRACKED_END ? ((struct tcp_end *)tracked)->session : NULL;
		if (session) {
			end_note_leaving(session->end, FALLBACK_FORKING);
			session_leave(session, fd);
		}
	}
	section_leave(&section);
}

void plain_withdraw(enum fallback_reason why)
{
	struct section section;
	plain_halts++;
	section_enter(&section);
	for_each_session(give_back, why);
	resident_dismiss();
	supervision_stop_service();
	section_leave(&section);
	service_await_exit();
	uint64_t deadline = deadline_after(CHANNEL_TIMEOUT);
	for (unsigned round = 0; budget_in_use() > 0 && clock_now() < deadline; round++)
		spin_back_off(round);
	plain_halts--;
}

/* True even if nothing is left to give, since another thread may have just done so. */
bool shunt_plain_make_room(void)
{
	static atomic_bool has_given;
	if (own_fd_next_private(0) < 0)
		return has_given;
	if (plain_is_off || process_is_vfork_child())
		return false;
	has_given = true;
	high_water_fd = INT_MAX;
	plain_withdraw(FALLBACK_DESCRIPTORS);
	stats_give_back_descriptor();
	return true;
}

static void lend_inheritable(struct heir heir, bool is_own_exec)
{
	for (int fd = 0; fd < table_limit; fd++) {
		struct tracked *tracked =
			tracked_peek(fd) && sys(SYS_fcntl, fd, F_GETFD) == 0 ? tracked_hold(fd) : NULL;
		if (tracked && tracked->kind == TRACKED_END)
			end_lend((struct tcp_end *)tracked, fd, heir, is_own_exec);
		else if (tracked)
			shunt_plain_disable(fd, DISABLED_INHERITED);
		if (tracked)
			tracked_release(tracked);
	}
}

void shunt_plain_before_exec(void)
{
	if (plain_may_make_no_call() || table_limit == 0)
		return;
	/* A vfork child's loans are its parent's, whose memory this is. */
	if (process_is_vfork_child())
		lend_inheritable((struct heir){ vforked_at, process_id() }, false);
	else
		lend_inheritable(forked_self, true);
}

void shunt_plain_spawning(void)
{
	heirs_begin_spawn();
	if (!plain_may_make_no_call() && table_limit > 0)
		lend_inheritable((struct heir){ heirs_clock(), process_id() }, false);
}

void shunt_plain_spawned(void)
{
	heirs_end_spawn();
}

void shunt_plain_before_vfork(void)
{
	process_may_have_vfork_child = true;
	vforked_at = plain_is_off ? 0 : heirs_clock();
	/* A child that was the first to ask would leave its own id in this thread's storage. */
	if (table_limit > 0 && !plain_is_off)
		thread_id();
}

/* A filter may be about to bind every thread. So a call that waited on the ring gets time to go back to the kernel, and
 * whatever takes a system call to free is freed here, rather than by the last call to return. */
static void abandon(struct tcp_end *end, uint64_t deadline)
{
	struct section section;
	section_enter(&section);
	struct session *session = session_hold(end);
	handshake_abandon(end);
	if (session)
		session_drop(session);
	stats_slot_close(&end->stats_slot);
	section_leave(&section);
	for (unsigned round = 0; session && end->waiting && session->pooled.holders > 1 && clock_now() < deadline;
	     round++)
		spin_back_off(round);
	session_release(session);
}

void shunt_plain_disable_all(enum fallback_reason why, bool and_later)
{
	struct tcp_end *end;
	if (plain_is_off || process_is_vfork_child())
		return;
	plain_is_off = and_later;
	for (int fd = 0; fd < table_limit; fd++)
		shunt_plain_disable(fd, why);
	plain_withdraw(why);
	if (!and_later)
		return;
	reasons_note_off(why);
	uint64_t deadline = deadline_after(CHANNEL_TIMEOUT);
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		abandon(end, deadline);
	/* A seccomp filter may allow only the exact calls that the program makes. A set may still hold a cookie of
	 * ours. */
	for (int fd = 0; fd < table_limit; fd++) {
		struct tracked *tracked = tracked_peek(fd);
		if (tracked && tracked->kind == TRACKED_END && (tracked = tracked_remove(fd)))
			tracked_release(tracked);
	}
}

void shunt_plain_read_settings(void)
{
	int outer_errno = errno;
	report_begin(); /* reads the settings */
	reasons_note_environment();
	errno = outer_errno;
}
