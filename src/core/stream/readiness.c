/* A socket's readiness, and the watchers that are notified when it changes. */
#include "core/stream/sock.h"

unsigned sock_want(const struct sock *sock, unsigned events)
{
	unsigned want = (events & (POLLIN | POLLOUT | POLLRDHUP)) | (events & POLLRDNORM ? POLLIN : 0U) |
	                (events & POLLWRNORM ? POLLOUT : 0U);
	return sock_state(sock) == SOCK_LISTENING ? want & POLLIN : want;
}

unsigned sock_ready(struct sock *sock, unsigned events, unsigned kernel_events)
{
	unsigned ready = sock->kind->ready(sock, sock_want(sock, events), kernel_events);
	ready |= (ready & POLLIN ? POLLRDNORM : 0U) | (ready & POLLOUT ? POLLWRNORM : 0U);
	return ready & (events | POLLERR | POLLHUP);
}

struct wait_source sock_source(struct sock *sock)
{
	return sock->kind->source(sock);
}

void sock_arm(struct sock *sock, unsigned events)
{
	stats_slot_count_sleep(&sock->stats_slot, flow_of_event(events));
	sock->kind->arm(sock, sock_want(sock, events));
}

bool sock_arrivals(struct sock *sock, uint64_t *count)
{
	return sock->kind->arrivals(sock, count);
}

static struct list *watching_threads(struct sock *sock)
{
	if (sock->threads_epoch != process_epoch)
		list_init(&sock->watching_threads);
	sock->threads_epoch = process_epoch;
	return &sock->watching_threads;
}

void sock_watch(struct sock *sock, struct watcher *watcher)
{
	leaf_lock(LEAF_WATCHERS);
	list_append(watcher->sock_destroyed ? &sock->watching_sets : watching_threads(sock), &watcher->in_sock);
	sock->watcher_count++;
	leaf_unlock(LEAF_WATCHERS);
	/* Paired with the load of watcher_count in notify_watchers: either the notifier sees this watcher, or the
	 * watcher's next check of the socket sees the change. */
	atomic_thread_fence(memory_order_seq_cst);
}

void sock_unwatch(struct sock *sock, struct watcher *watcher)
{
	leaf_lock(LEAF_WATCHERS);
	list_remove(&watcher->in_sock);
	sock->watcher_count--;
	leaf_unlock(LEAF_WATCHERS);
}

static void notify_each(struct list *watchers, bool for_stall)
{
	list_for_each(node, watchers) {
		struct watcher *watcher = container_of(node, struct watcher, in_sock);
		if (!for_stall || watcher->wants_stalls)
			watcher->notify(watcher);
	}
}

static void notify_watchers(struct sock *sock, bool for_stall)
{
	if (sock->watcher_count == 0)
		return;
	leaf_lock(LEAF_WATCHERS);
	notify_each(&sock->watching_sets, for_stall);
	notify_each(watching_threads(sock), for_stall);
	leaf_unlock(LEAF_WATCHERS);
}

void sock_changed(void *sock)
{
	notify_watchers(sock, false);
}

/* Called when a watcher has consumed the doorbell. That watcher needs no notice, so a sole watcher gets none. */
void sock_doorbell_taken(void *sock)
{
	if (((struct sock *)sock)->watcher_count > 1)
		notify_watchers(sock, false);
}

void sock_stalled(struct sock *sock)
{
	if (atomic_load_explicit(&sock->watcher_count, memory_order_relaxed) == 0)
		return; /* a set that adds the socket later starts by checking it */
	sock->stalls++;
	notify_watchers(sock, true);
}

void sock_detach_watchers(struct sock *sock)
{
	/* The list cannot change meanwhile: that takes a reference to the socket, or the control lock, which the caller
	 * holds. */
	list_for_each(node, &sock->watching_sets) {
		struct watcher *watcher = container_of(node, struct watcher, in_sock);
		watcher->sock_destroyed(watcher);
	}
}
