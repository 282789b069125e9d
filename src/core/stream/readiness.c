/* What a socket is ready for, and who is told when that changes. */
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
	list_append(watcher->orphaned ? &sock->watching_sets : watching_threads(sock), &watcher->in_sock);
	sock->watcher_count++;
	leaf_unlock(LEAF_WATCHERS);
	/* Paired with the load in poke_watchers: either it sees us, or our next look at the socket sees its news. */
	atomic_thread_fence(memory_order_seq_cst);
}

void sock_unwatch(struct sock *sock, struct watcher *watcher)
{
	leaf_lock(LEAF_WATCHERS);
	list_remove(&watcher->in_sock);
	sock->watcher_count--;
	leaf_unlock(LEAF_WATCHERS);
}

static void poke_each(struct list *watchers, bool for_stall)
{
	list_for_each(node, watchers) {
		struct watcher *watcher = container_of(node, struct watcher, in_sock);
		if (!for_stall || watcher->hears_stalls)
			watcher->poke(watcher);
	}
}

static void poke_watchers(struct sock *sock, bool for_stall)
{
	if (sock->watcher_count == 0)
		return;
	leaf_lock(LEAF_WATCHERS);
	poke_each(&sock->watching_sets, for_stall);
	poke_each(watching_threads(sock), for_stall);
	leaf_unlock(LEAF_WATCHERS);
}

void sock_changed(void *sock)
{
	poke_watchers(sock, false);
}

/* By one of the watchers, which needs no telling. */
void sock_doorbell_taken(void *sock)
{
	if (((struct sock *)sock)->watcher_count > 1)
		poke_watchers(sock, false);
}

void sock_stalled(struct sock *sock)
{
	if (atomic_load_explicit(&sock->watcher_count, memory_order_relaxed) == 0)
		return; /* a set that adds it later starts with a look of its own */
	sock->stalls++;
	poke_watchers(sock, true);
}

void sock_orphan_watchers(struct sock *sock)
{
	/* The list stands still: to change it one must hold the socket, or the control lock as we do. */
	list_for_each(node, &sock->watching_sets) {
		struct watcher *watcher = container_of(node, struct watcher, in_sock);
		watcher->orphaned(watcher);
	}
}
