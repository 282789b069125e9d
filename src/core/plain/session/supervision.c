/* What the service thread does for sessions: it passes on what befalls their sockets, and ends those that stall or
 * rest.
 */
#include "core/plain/session/session.h"
#include "core/plain/table/sharing.h"
#include "core/plain/wait/event_set.h"

#define TICK (20 * MILLISECOND)
/* A reader that has not been told of its bytes may be waiting for them in a call that we cannot see. */
#define STALL (100 * MILLISECOND)
#define REST (2 * SECOND)
/* The thread stays this long after the last session. It must not stay for ever, or it would keep alive a process whose
 * own threads have all ended. */
#define IDLE (1 * SECOND)
/* An orphan cannot stall or rest, and lasts for as long as the program leaves its bytes unread. It is looked at only
 * for the sake of another process that wants its socket or its epoll set. */
#define ORPHANS_TICK (1 * SECOND)

static void on_tick(struct service_timer *timer);

static struct list sessions = { &sessions, &sessions };
static struct service_timer tick = { .expired = on_tick };
static bool is_idling, is_ticking_fast;

static void examine(struct session *session)
{
	pooled_hold(&session->pooled);
	session_examine(session);
	session_release(session);
}

static void on_socket(struct service_watch *watch, uint32_t events)
{
	(void)events;
	examine(container_of(watch, struct session, socket_watch));
}

static void on_channel(struct service_watch *watch, uint32_t events)
{
	(void)events;
	examine(container_of(watch, struct session, channel_watch));
}

static bool has_moved(struct progress *progress, uint64_t mark, uint64_t now)
{
	bool moved = mark != progress->mark;
	progress->mark = mark;
	if (moved)
		progress->at = now;
	return moved;
}

static bool has_stalled(struct session *session, uint64_t now)
{
	struct recallable *out = &session->rings.out;
	uint64_t word = recallable_word(out);
	bool has_unread = place_in_word(word).position != ring_position(&out->head);
	bool is_held_up =
		session->is_open && session->times_full != session->times_full_seen && !session_has_room(session);
	if (has_moved(&session->out, session_reader_mark(out), now) || !(has_unread || is_held_up)) {
		session->waiting_since = now;
		if (!session->is_open || session_has_room(session))
			session->times_full_seen = session->times_full;
	}
	return now - session->waiting_since > (is_held_up || !(word & WORD_NOTICED) ? STALL : REST);
}

static enum holdup reason_to_end(struct session *session, uint64_t now)
{
	struct tcp_end *end = session->end;
	bool stalled = has_stalled(session, now);
	has_moved(&session->in, session_reader_mark(&session->rings.in), now);
	if (end->tracked.bar && !(session->is_orphaned && end->tracked.bar == BAR_SHUT_DOWN))
		return end->tracked.bar;
	if (share_is_contested(&end->tracked))
		return BAR_FORKED;
	if (interests_are_contested(end))
		return BAR_EPOLL;
	if (session->is_orphaned)
		return HOLDUP_NONE;
	if (!session->is_open && !session->has_arrived && now - session->began_at > REST)
		return HOLDUP_ALWAYS_IN_KERNEL;
	if (stalled)
		return HOLDUP_UNREAD;
	return now - session->out.at > REST && now - session->in.at > REST ? HOLDUP_RESTING : HOLDUP_NONE;
}

static void look_after(struct session *session, uint64_t now)
{
	if (session->is_recalled) {
		if (now >= session->give_up_at || (recallable_notes(&session->rings.in) & NOTE_REPLAYED))
			session_finish(session);
		return;
	}
	enum holdup why = reason_to_end(session, now);
	if (why >= BAR_SETTING) {
		end_bar_in_section(session->end, why);
	} else if (why) {
		session->end->setbacks += why != HOLDUP_RESTING;
		end_note_holdup(session->end, why);
		session_recall(session);
	}
}

static void on_tick(struct service_timer *timer)
{
	uint64_t now = clock_now();
	is_ticking_fast = false;
	list_for_each(node, &sessions) {
		struct session *session = container_of(node, struct session, in_process);
		pooled_hold(&session->pooled);
		look_after(session, now);
		is_ticking_fast |= !session->is_finished && (!session->is_orphaned || session->is_recalled);
		session_release(session);
	}
	if (is_idling) {
		service_dismiss();
		return;
	}
	is_idling = list_empty(&sessions);
	service_timer_start(timer, now + (is_idling ? IDLE : is_ticking_fast ? TICK : ORPHANS_TICK));
}

int supervision_begin(struct session *session)
{
	uint64_t now = clock_now();
	session->out.at = session->in.at = session->waiting_since = session->began_at = now;
	session->socket_watch.ready = on_socket;
	session->channel_watch.ready = on_channel;
	int error = is_ticking_fast && service_timer_is_running(&tick) ? 0 : service_timer_start(&tick, now + TICK);
	is_idling = false;
	is_ticking_fast = true;
	if (!error)
		error = service_watch(&session->socket_watch, session->fd, EPOLLIN | EPOLLRDHUP | EPOLLET);
	if (!error) /* not for EPOLLIN, since the bells are the program's threads' */
		error = service_watch(&session->channel_watch, session->channel, EPOLLRDHUP | EPOLLET);
	if (error)
		supervision_stop_watching(session);
	else
		list_append(&sessions, &session->in_process);
	return error;
}

void supervision_stop_watching(struct session *session)
{
	service_unwatch(&session->socket_watch);
	service_unwatch(&session->channel_watch);
}

void supervision_end(struct session *session)
{
	list_remove(&session->in_process);
}

void sessions_recall_all(void)
{
	list_for_each(node, &sessions) {
		struct session *session = container_of(node, struct session, in_process);
		pooled_hold(&session->pooled);
		session_stop_writing(session);
		session_release(session);
	}
}

void sessions_dismiss_service(void)
{
	if (list_empty(&sessions)) {
		service_timer_stop(&tick);
		service_dismiss();
	}
}

void sessions_forget_parent(void)
{
	list_init(&sessions);
}
