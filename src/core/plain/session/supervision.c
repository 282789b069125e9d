/* What the service thread does for sessions. It acts on events of their sockets and channels, and while any session is
 * live it checks them all for bytes that stay unread, and for traffic too light to pay for these checks. */
#include "base/death_mark.h"
#include "core/plain/process/switching.h"
#include "core/plain/session/pace.h"
#include "core/plain/table/holders.h"
#include "core/plain/totals.h"

/* A reader that leaves its bytes unread from one check to the next may be waiting in a call that we cannot see. */
#define TIME_BETWEEN_CHECKS (100 * MILLISECOND)
/* A peer that takes longer to leave is stopped or dead. The program's own calls can see such a session to its end, and
 * the thread must not stay for ever, or it would keep alive a process whose own threads have all ended. */
#define LEAVING_TIMEOUT (500 * MILLISECOND)

static void on_check(struct service_timer *timer);

static struct list sessions = { &sessions, &sessions };
static struct service_timer check = { .expired = on_check };
static uint64_t period_began_at;

/* After a fork the session lock is shared. If this process were stopped while its service thread held it, the other
 * holders would hang, so the program's own calls do whatever needs the lock. Only owed copies cannot wait for those:
 * a raw system call would read them as new bytes. */
static bool should_avoid_lock(const struct session *session)
{
	const struct session_shared *shared = session->shared;
	const bool may_be_owed_copies = shared->has_had_owed_copies && !shared->input_is_done;
	return session->has_left && !may_be_owed_copies && holders_include_others(&session->end->tracked);
}

static void leave(struct session *session, enum fallback_reason why)
{
	pooled_hold(&session->pooled);
	session->is_withdrawn |= why == FALLBACK_SWITCHED_OFF;
	if (why >= DISABLED_SETTING)
		end_set_disabled(session->end, why);
	else if (why)
		end_note_fallback(session->end, why);
	if (why == DISABLED_EPOLL) {
		session_hand_over(session, SESSIONS_FD, NULL);
		interests_detach(session->end);
	} else if (should_avoid_lock(session)) {
		session_finish_without_lock(session);
	} else {
		session_leave(session, SESSIONS_FD);
	}
	if (session->has_discarded_rings) { /* nothing more can happen to the session */
		supervision_end(session);
		session_retire_channel(session);
	}
	session_release(session);
}

static void on_socket(struct service_watch *watch, uint32_t events)
{
	struct session *session = container_of(watch, struct session, socket_watch);
	/* The ring's state is read before the socket is polled: once the ring is open, no byte that came by TCP is
	 * still unread. */
	bool was_open = plain_ring_state(&session->rings.in) & RING_OPEN;
	if (session_is_ending(session) || (events & ~(uint32_t)EPOLLIN) ||
	    (was_open && sys_poll_now(session->fd, POLLIN)))
		leave(session, FALLBACK_NONE);
	else if (!was_open)
		plain_ring_wake_own_readers(&session->rings.in);
}

static void on_channel(struct service_watch *watch, uint32_t events)
{
	struct session *session = container_of(watch, struct session, channel_watch);
	(void)events;
	if (!sys_poll_now(session->channel, POLLRDHUP))
		return;
	service_unwatch(watch);
	leave(session, FALLBACK_NONE);
}

/* Runs once, as the session begins. The death mark goes on the service thread's robust futex list, so only that thread
 * can add it. */
static void on_start(struct service_timer *timer)
{
	struct session *session = container_of(timer, struct session, start_timer);
	death_mark_add(plain_rings_death_mark(&session->rings));
	session->has_death_mark = true;
}

static bool has_moved(struct progress *progress, const struct plain_ring *ring, uint64_t now)
{
	uint64_t mark = plain_ring_progress(ring);
	if (mark == progress->mark)
		return false;
	*progress = (struct progress){ mark, now };
	return true;
}

static bool has_stalled(struct session *session, uint64_t now)
{
	bool had_unread = session->has_unread;
	session->has_unread = session->is_open && plain_ring_has_record(&session->rings.out);
	has_moved(&session->in, &session->rings.in, now);
	return !has_moved(&session->out, &session->rings.out, now) && had_unread && session->has_unread;
}

/* At the end of a period. A session that began within it is judged after the next. */
static enum fallback_reason judge_period(struct session *session, uint64_t all_calls)
{
	const struct tcp_end *end = session->end;
	const struct period last = session->period;
	session->period = (struct period){ true, pace_calls_of(session), end->tcp_received };
	if (!last.is_whole)
		return FALLBACK_NONE;
	/* After consent, each byte that still comes by TCP wakes this thread. */
	if (!(plain_ring_state(&session->rings.in) & RING_OPEN) &&
	    (!session->is_open || (session->has_consented && end->tcp_received != last.tcp_received)))
		return FALLBACK_ALWAYS_IN_KERNEL;
	return pace_is_worth_staying(session->period.calls - last.calls, all_calls) ? FALLBACK_NONE : FALLBACK_IDLE;
}

static enum fallback_reason reason_to_leave(struct session *session, const struct off_switch *state, uint64_t now)
{
	enum fallback_reason why = interests_fallback_reason(session->end);
	if (why)
		return why;
	if (switching_covers_socket(state, session->fd))
		return FALLBACK_SWITCHED_OFF;
	if (holders_disabled(&session->end->tracked))
		return FALLBACK_HOLDERS;
	return has_stalled(session, now) ? FALLBACK_UNREAD : FALLBACK_NONE;
}

static void supervise_ending(struct session *session, uint64_t now)
{
	session->left_at = session->left_at ? session->left_at : now;
	if (now - session->left_at > LEAVING_TIMEOUT)
		supervision_end(session);
	leave(session, interests_fallback_reason(session->end) == DISABLED_EPOLL ? DISABLED_EPOLL : FALLBACK_NONE);
}

static uint64_t count_period(void)
{
	uint64_t calls = 0;
	list_for_each(node, &sessions) {
		const struct session *session = container_of(node, struct session, supervised);
		calls += pace_calls_of(session) - session->period.calls;
	}
	pace_count_calls(calls);
	return calls;
}

static void on_check(struct service_timer *timer)
{
	uint64_t now = clock_now();
	if (list_empty(&sessions)) {
		service_stop_if_idle();
		return;
	}
	const struct off_switch state = switching_read();
	bool ends_period = now - period_began_at >= pace_period();
	uint64_t all_calls = ends_period ? count_period() : 0;
	period_began_at = ends_period ? now : period_began_at;
	list_for_each(node, &sessions) {
		struct session *session = container_of(node, struct session, supervised);
		enum fallback_reason why = FALLBACK_NONE;
		totals_update(session->end);
		/* The reader of a one-way stream is on shared memory, though its own ring may never open. */
		if (session->end->fallback_reason == FALLBACK_ALWAYS_IN_KERNEL &&
		    plain_ring_state(&session->rings.in) == RING_LIVE)
			end_note_fallback(session->end, FALLBACK_NONE);
		if (session_is_ending(session))
			supervise_ending(session, now);
		else if ((why = reason_to_leave(session, &state, now)) ||
		         (ends_period && (why = judge_period(session, all_calls))))
			leave(session, why);
	}
	service_timer_start(timer, now + TIME_BETWEEN_CHECKS);
}

int supervision_begin(struct session *session)
{
	uint64_t now = clock_now();
	bool is_first = !service_timer_is_running(&check);
	session->out.at = session->in.at = now;
	session->period = (struct period){ is_first, pace_calls_of(session), session->end->tcp_received };
	session->socket_watch.ready = on_socket;
	session->channel_watch.ready = on_channel;
	session->start_timer.expired = on_start;
	period_began_at = is_first ? now : period_began_at;
	int error = is_first ? service_timer_start(&check, now + TIME_BETWEEN_CHECKS) : 0;
	if (!error)
		error = service_watch(&session->socket_watch, session->fd, EPOLLRDHUP | EPOLLET);
	if (!error) /* not for EPOLLIN, since the doorbells are for the program's threads */
		error = service_watch(&session->channel_watch, session->channel, EPOLLRDHUP | EPOLLET);
	if (!error)
		error = service_timer_start(&session->start_timer, now);
	if (error)
		supervision_end(session);
	else
		list_append(&sessions, &session->supervised);
	return error;
}

int supervision_watch_input(struct session *session)
{
	return service_watch(&session->socket_watch, session->fd, EPOLLIN | EPOLLRDHUP | EPOLLET);
}

void supervision_end(struct session *session)
{
	service_unwatch(&session->socket_watch);
	service_unwatch(&session->channel_watch);
	service_timer_stop(&session->start_timer);
	if (session->has_death_mark)
		death_mark_remove(plain_rings_death_mark(&session->rings));
	session->has_death_mark = false;
	list_remove(&session->supervised);
}

void supervision_stop_service(void)
{
	service_timer_stop(&check);
	service_stop_if_idle();
}

void supervision_forget_parent(void)
{
	list_init(&sessions);
}
