/* Corrects a socket's error where it is not what TCP would have shown. Either our own calls took an error from the
 * kernel that the program has yet to get (a *kept* error), or the error is a reset from a dead peer's zero linger,
 * which the program must not see. In both cases the connection has ended, so the kernel wakes every wait for it with
 * POLLHUP. */
#include "core/plain/session/session.h"
#include "core/plain/wait/event_set.h"

_Atomic uint32_t errors_kept;

void end_keep_error(struct tcp_end *end, int error)
{
	*end_error(end) = error;
	errors_kept++;
}

static bool is_owed(const struct tcp_end *end, int error)
{
	return error && !(error == -ECONNRESET && end->hides_reset);
}

int end_take_error(struct tcp_end *end, bool is_reading)
{
	int error = *end_error(end);
	if (likely(!error) || (is_reading && error == -EPIPE) ||
	    !atomic_compare_exchange_strong(end_error(end), &error, 0))
		return 0;
	return is_owed(end, error) ? error : 0;
}

bool end_hides_error(struct tcp_end *end, int fd, ssize_t error)
{
	if (error != -ECONNRESET)
		return false;
	struct session *session = session_hold(end);
	if (session)
		session_leave(session, fd);
	session_release(session);
	return end->hides_reset;
}

uint32_t end_correct_events(struct tcp_end *end, int fd, uint32_t wanted, uint32_t events)
{
	struct session *session = session_hold(end);
	if (session)
		events = session_ending_events(session, fd, wanted);
	else if (end->hides_reset) /* the session may have taken the error since */
		events = sys_poll_now(fd, wanted);
	session_release(session);
	return (events & POLLHUP) && is_owed(end, *end_error(end)) ? events | POLLERR : events;
}

static bool may_lack_error(const struct epoll_event *event)
{
	return (event->events & (EPOLLHUP | EPOLLERR)) == EPOLLHUP;
}

static void show_for_member(const struct interest *interest, struct epoll_event *events, int count)
{
	for (struct epoll_event *event = events; event < events + count; event++)
		if (may_lack_error(event) && event->data.u64 == interest->wanted.data.u64)
			event->events |= EPOLLERR;
}

/* An event does not name its descriptor, so this goes through every end, for as long as any has such an error. */
static void show_for_all(struct event_set *set, struct epoll_event *events, int count)
{
	struct tcp_end *end;
	uint32_t marks = errors_kept;
	bool is_any_kept = false;
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end)) {
		if (!is_owed(end, *end_error(end)))
			continue;
		is_any_kept = true;
		if (!owned_lock(&set->lock, NEVER))
			continue;
		for_each_interest(interest, end)
			if (interest->set == set && interest->is_present)
				show_for_member(interest, events, count);
		owned_unlock(&set->lock);
	}
	if (!is_any_kept) /* unless another has been kept meanwhile */
		atomic_compare_exchange_strong(&errors_kept, &marks, 0);
}

void kept_errors_show_in_set(struct event_set *set, struct epoll_event *events, int count)
{
	for (int i = 0; i < count; i++)
		if (may_lack_error(&events[i])) {
			show_for_all(set, events, count);
			return;
		}
}
