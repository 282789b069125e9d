/* Errors that our own calls have taken from the kernel. Each ends its connection, so the kernel still wakes a wait for
 * it, with POLLHUP, and only POLLERR is missing. */
#include "core/plain/wait/event_set.h"

_Atomic uint32_t errors_kept;

void end_keep_error(struct tcp_end *end, int error)
{
	end->kept_error = error;
	errors_kept++;
}

static bool owes_error(const struct tcp_end *end)
{
	int error = end->kept_error;
	return error && !(error == -ECONNRESET && end->ends_at == end->tcp_received + 1);
}

void kept_errors_show_in_poll(struct pollfd *fds, nfds_t count)
{
	for (struct pollfd *entry = fds; entry < fds + count; entry++) {
		struct tcp_end *end = entry->revents & POLLHUP ? end_hold(entry->fd) : NULL;
		if (!end)
			continue;
		if (owes_error(end))
			entry->revents |= POLLERR;
		end_release(end);
	}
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
		if (!owes_error(end))
			continue;
		is_any_kept = true;
		if (!owned_lock(&set->lock, NEVER))
			continue;
		for (int i = 0; i < INTERESTS_MAX; i++)
			if (end->interests[i].set == set)
				show_for_member(&end->interests[i], events, count);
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
