/* epoll_wait on a poll set: check the hot entries, spin for a while, then make every entry cold and sleep. */
#include "base/clock.h"
#include "base/interruption.h"
#include "core/stream/poll_set.h"

enum {
	EVENT_BATCH = 64,
	/* While spinning, the kernel is polled for cold entries and kernel descriptors once in this many rounds. */
	ROUNDS_PER_KERNEL_LOOK = 8,
	EMPTY_POLLS_TO_THROTTLE = 64,
	ENDS = POLLRDHUP | POLLHUP | POLLERR,
};
/* An entry that stays quiet this long goes cold even though the set never sleeps. */
#define HOT_TIMEOUT MILLISECOND
/* A system call in each wait would double a busy socket's round trip. So once the cold entries have long been quiet,
 * the kernel is polled for them only this often. To the program, their bytes just arrive up to that much later. */
#define COLD_POLL_INTERVAL (10 * MICROSECOND)

enum asking { ASK_NEVER, ASK_IF_DUE, ASK_NOW };

struct set_wait {
	struct poll_set *set;
	struct epoll_event *out;
	int room, count;
	bool kernel_set_ready, has_skipped_kernel;
	uint64_t now;
	const sigset_t *mask;
};

/* Whether something has happened since the last report that the kernel would count as an edge. */
static bool has_edge(struct set_entry *entry, unsigned events)
{
	unsigned stalls = entry->sock->stalls;
	bool edge = entry->report_pending || (events & ENDS & ~entry->ends_seen);
	if (events & POLLIN) {
		uint64_t arrivals = entry->arrivals_seen;
		bool counts_all = sock_arrivals(entry->sock, &arrivals);
		edge |= arrivals != entry->arrivals_seen || (!counts_all && entry->source_signalled);
		entry->arrivals_seen = arrivals;
	}
	entry->lacked_room |= stalls != entry->stalls_seen;
	edge |= (events & POLLOUT) && entry->lacked_room;
	entry->lacked_room = !(events & POLLOUT);
	entry->stalls_seen = stalls;
	entry->ends_seen = events & ENDS;
	entry->report_pending = entry->source_signalled = false;
	return edge;
}

static unsigned events_to_report(struct set_entry *entry)
{
	unsigned interest = entry->interest.events & UINT16_MAX, want = sock_want(entry->sock, interest);
	if (!(entry->interest.events & EPOLLET))
		return sock_ready(entry->sock, interest, KERNEL_UNASKED);
	unsigned events = sock_ready(entry->sock, interest | want | (want & POLLIN ? POLLRDHUP : 0U), KERNEL_UNASKED);
	return has_edge(entry, events) ? events & (interest | POLLERR | POLLHUP) : 0;
}

/* Reports the entry if it has events, and returns whether it did. A reported entry moves to the back of the hot list,
 * so that a small event array starves no socket. */
static bool report(struct set_wait *call, struct set_entry *entry)
{
	unsigned events = events_to_report(entry);
	if (!events)
		return false;
	call->out[call->count++] = (struct epoll_event){ .events = events, .data = entry->interest.data };
	entry->disabled = entry->interest.events & EPOLLONESHOT;
	set_drop_from_hot(entry);
	set_warm(entry);
	return true;
}

/* Arms an entry and makes it cold. If it turns out to be ready, it is reported and stays hot. */
static int cool(struct set_wait *call, struct set_entry *entry)
{
	struct wait_source source = sock_source(entry->sock);
	bool first_time = source.fd >= 0 && source.fd != entry->listened_fd;
	if (first_time) {
		uint32_t events = source.doorbell_events ? source.doorbell_events : EPOLLIN | EPOLLOUT | EPOLLRDHUP;
		if (sock_state(entry->sock) == SOCK_LISTENING)
			events = EPOLLIN;
		int error = sys_epoll_ctl(call->set->waiter.epoll_fd, EPOLL_CTL_ADD, source.fd, events | EPOLLET,
		                          (uint64_t)entry->fd);
		if (error)
			return error;
		entry->listened_fd = source.fd;
	}
	sock_arm(entry->sock, entry->interest.events & UINT16_MAX);
	if (!((source.doorbell_events || first_time) && report(call, entry)))
		set_drop_from_hot(entry);
	return 0;
}

static bool should_cool(struct set_wait *call, struct set_entry *entry)
{
	if (!sock_source(entry->sock).doorbell_events) /* checking it costs a system call; arming it costs nothing */
		return true;
	if (!call->now)
		call->now = clock_now();
	if (!entry->idle_since)
		entry->idle_since = call->now;
	return call->now > entry->idle_since + HOT_TIMEOUT;
}

static int look_at_hot(struct set_wait *call, bool cool_all)
{
	struct poll_set *set = call->set;
	struct list *node = set->hot.next;
	int error = 0;
	for (size_t left = set->hot_count; left > 0 && call->count < call->room && !error; left--) {
		struct set_entry *entry = container_of(node, struct set_entry, in_hot);
		node = node->next;
		if (!report(call, entry) && (cool_all || should_cool(call, entry)))
			error = cool(call, entry);
	}
	return error;
}

static void warm_notified(struct poll_set *set)
{
	if (!set->has_notified)
		return;
	leaf_lock(LEAF_WATCHERS);
	list_for_each(node, &set->notified) {
		list_remove(node);
		set_warm(container_of(node, struct set_entry, in_notified));
	}
	set->has_notified = false;
	leaf_unlock(LEAF_WATCHERS);
}

static void warm_signalled(struct set_wait *call, const struct epoll_event *events, int count)
{
	struct poll_set *set = call->set;
	for (int i = 0; i < count; i++) {
		uint64_t cookie = events[i].data.u64;
		set->empty_polls = 0;
		call->kernel_set_ready |= cookie == KERNEL_SET_COOKIE;
		if (cookie < set->capacity && set->by_fd[cookie]) {
			set->by_fd[cookie]->source_signalled = true;
			set_warm(set->by_fd[cookie]);
		}
	}
}

static void ask_kernel(struct set_wait *call)
{
	struct poll_set *set = call->set;
	struct epoll_event events[EVENT_BATCH];
	int count = EVENT_BATCH;
	set->empty_polls += set->empty_polls < EMPTY_POLLS_TO_THROTTLE;
	/* Bounded, because sources that keep ringing would fill every batch. */
	for (size_t left = set->entry_count / EVENT_BATCH + 1; count == EVENT_BATCH && left > 0; left--) {
		count = sys_epoll_take(set->waiter.epoll_fd, events, EVENT_BATCH);
		warm_signalled(call, events, count);
	}
}

static bool is_throttled(struct set_wait *call)
{
	struct poll_set *set = call->set;
	if (set->has_kernel_fds || set->hot_count == 0 || set->empty_polls < EMPTY_POLLS_TO_THROTTLE)
		return false;
	call->now = clock_now();
	if (call->now - set->polled_at < COLD_POLL_INTERVAL)
		return true;
	set->polled_at = call->now;
	return false;
}

static void ask_kernel_if_due(struct set_wait *call, enum asking asking)
{
	struct poll_set *set = call->set;
	if (asking == ASK_NEVER || (!set->has_kernel_fds && set->hot_count == set->entry_count))
		return;
	call->has_skipped_kernel = asking == ASK_IF_DUE && is_throttled(call);
	if (!call->has_skipped_kernel)
		ask_kernel(call);
}

static void take_kernel_events(struct set_wait *call)
{
	if (!call->kernel_set_ready || call->count == call->room)
		return;
	int count = sys_epoll_take(call->set->handle.fd, call->out + call->count, call->room - call->count);
	call->count += count > 0 ? count : 0;
	call->kernel_set_ready = false;
}

/* Fills the caller's array. Kernel descriptors and the core's sockets take turns to go first, so that neither starves
 * the other. */
static int collect(struct set_wait *call, bool cool_all)
{
	struct poll_set *set = call->set;
	warm_notified(set);
	if (call->kernel_set_ready && (set->kernel_goes_first = !set->kernel_goes_first))
		take_kernel_events(call);
	int error = look_at_hot(call, cool_all);
	take_kernel_events(call);
	set_wake_sleeper(set);
	return call->count > 0 ? call->count : error;
}

static int look(struct set_wait *call, enum asking asking)
{
	object_lock(&call->set->lock);
	int result = set_ensure_waiter(call->set);
	if (!result) {
		ask_kernel_if_due(call, asking);
		result = collect(call, false);
	}
	object_unlock(&call->set->lock);
	return result;
}

/* A thread that is cancelled as it wakes has consumed edges, and nothing records for which entries. So every entry is
 * made hot. */
static void recover_from_cancellation(void *argument)
{
	struct poll_set *set = argument;
	object_lock(&set->lock);
	set->sleepers--;
	set_warm_all(set);
	set_wake_sleeper(set);
	object_unlock(&set->lock);
}

static int sleep_on_waiter(struct poll_set *set, struct epoll_event *events, uint64_t deadline, const sigset_t *mask,
                           struct interruption since)
{
	int count;
	pthread_cleanup_push(recover_from_cancellation, set);
	/* Sequentially consistent, paired with notify in poll_set.c: either it sees this thread in `sleepers`, or this
	 * thread sees has_notified. */
	count = set->has_notified ? 0
	                          : sys_wait_since(since, false, SYS_epoll_pwait, set->waiter.epoll_fd, events,
	                                           EVENT_BATCH, milliseconds_until(deadline), mask, KERNEL_SIGSET_SIZE);
	pthread_cleanup_pop(false);
	set->sleepers--;
	return count;
}

static int sleep_once(struct set_wait *call, uint64_t deadline, struct interruption since)
{
	struct poll_set *set = call->set;
	struct epoll_event events[EVENT_BATCH];
	object_lock(&set->lock);
	int result = collect(call, true);
	set->sleepers += result == 0;
	object_unlock(&set->lock);
	if (result != 0 || (result = sleep_on_waiter(set, events, deadline, call->mask, since)) < 0)
		return result;
	object_lock(&set->lock);
	warm_signalled(call, events, result);
	call->now = 0;
	result = collect(call, false);
	object_unlock(&set->lock);
	return result;
}

/* Not inlined, since pthread_cleanup_push in its caller may use setjmp, which could clobber its variables. */
static OUT_OF_LINE int wait_for_events(struct set_wait *call, uint64_t timeout)
{
	struct interruption since = interruption_begin();
	uint64_t deadline = deadline_after(timeout);
	struct spin spin;
	int result;
	spin_begin(&spin, &call->set->spin_history, deadline, ROUNDS_PER_KERNEL_LOOK);
	for (unsigned round = 1; !interruption_came(since, false) && spin_again(&spin); round++)
		if ((result = look(call, round % ROUNDS_PER_KERNEL_LOOK == 0 ? ASK_IF_DUE : ASK_NEVER)) != 0) {
			spin_succeeded(&spin);
			return result;
		}
	while ((result = sleep_once(call, deadline, since)) == 0 && time_until(deadline) > 0)
		;
	return result;
}

static int wait_holding(struct set_wait *call, uint64_t timeout)
{
	int result;
	pthread_cleanup_push(handle_release_on_cancel, &call->set->handle);
	result = wait_for_events(call, timeout);
	pthread_cleanup_pop(true);
	return result;
}

int set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout, const sigset_t *mask)
{
	pthread_testcancel();
	struct set_wait call = {
		.set = (struct poll_set *)handle_hold(set_fd, HANDLE_SET), .out = events, .room = room, .mask = mask
	};
	if (!call.set)
		return set_error_for(set_fd);
	int result = room <= 0 ? -EINVAL : !events ? -EFAULT : look(&call, ASK_IF_DUE);
	if (result == 0 && timeout == 0 && call.has_skipped_kernel) /* never report "nothing" without asking */
		result = look(&call, ASK_NOW);
	if (result == 0 && timeout > 0)
		return wait_holding(&call, timeout);
	handle_release(&call.set->handle);
	return result;
}

int shunt_sock_set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout)
{
	return set_wait(set_fd, events, room, timeout, NULL);
}
