/* poll over any mix of descriptors, some of which have sessions. */
#include <linux/futex.h>

#include "base/own_fd.h"
#include "base/pages.h"
#include "base/unwind.h"
#include "core/plain/session/session.h"
#include "core/plain/table/lifetime.h"
#include "core/plain/wait/event_set.h"
#include "core/plain/wait/spinning.h"

enum { ON_STACK = 16, ROUNDS_PER_KERNEL_POLL = 16, SPIN_STRIDE = 8, START_AGAIN = NOT_OURS - 1 };

/* For a sleep that could not be given everything that should end it. */
#define SHORT_SLEEP (5 * MILLISECOND)

/* An entry whose socket has a session, or might get one. */
struct watch {
	struct tcp_end *end;
	struct session *session; /* held, unless the kernel has all its answers */
	nfds_t index;
	uint32_t events;
	int doorbell; /* the doorbell's index in kernel_fds while this call is its holder, else 0 */
	bool is_reader, is_ending, holds_channel;
};

/* One call of poll. */
struct polling {
	enum wait_call call;
	struct pollfd *fds;
	nfds_t count;
	uint64_t deadline; /* 0 for no wait */
	const sigset_t *mask;
	struct interruption since;
	bool was_interrupted; /* so the call gives EINTR unless its last look finds an event */

	struct watch *watches;
	size_t room, used, sessions, live_sessions;
	struct pollfd *kernel_fds; /* a copy of fds, and then the doorbells */
	bool needs_kernel, must_sleep_briefly;
	int edge_set; /* the epoll set of watch_edges, or -1 */
	void *scratch;
};

static void release_watches(struct polling *polling)
{
	while (polling->used > 0) {
		struct watch *watch = &polling->watches[--polling->used];
		if (watch->doorbell)
			watch->session->doorbell_holder = NULL;
		if (watch->holds_channel)
			session_release_channel(watch->session);
		if (watch->is_reader)
			watch->end->readers--;
		if (watch->session && unlikely(watch->session->is_over))
			session_finish_if_over(watch->session);
		session_release(watch->session);
		end_release(watch->end);
	}
	polling->sessions = polling->live_sessions = 0;
	polling->must_sleep_briefly = false;
	if (polling->edge_set >= 0) {
		struct deferral deferral;
		deferral_begin(&deferral);
		own_fd_close(&polling->edge_set);
		deferral_end(&deferral);
	}
}

static void finish(void *polling)
{
	release_watches(polling);
	scratch_give(((struct polling *)polling)->scratch);
}

/* A thread that may sleep on the socket alone counts as a reader in the kernel, which delays consent. False if a
 * session has begun meanwhile, so that the poll must start again. */
static bool watch_entry(struct polling *polling, nfds_t index)
{
	const struct pollfd *entry = &polling->fds[index];
	struct tcp_end *end = end_hold(entry->fd);
	if (!end) {
		event_set_nest(entry->fd);
		return true;
	}
	struct session *const session = session_hold(end);
	struct watch *watch = &polling->watches[polling->used];
	*watch = (struct watch){ .end = end, .session = session, .index = index };
	polling->used++;
	watch->is_ending = session && session_is_ending(session);
	if (unlikely(watch->is_ending) && session_is_drained(session)) { /* a long sleep would keep its memory */
		watch->session = NULL;
		session_release(session);
	}
	polling->sessions += watch->session != NULL;
	polling->live_sessions += watch->session && !watch->is_ending;
	if ((entry->events & EVENTS_IN) && (!session || watch->is_ending || !session->has_consented)) {
		end->readers++;
		watch->is_reader = true;
	}
	const struct session *present = end->session;
	return !present || (present == session && (!watch->is_ending || present->needs_sync || watch->session));
}

static bool watch_all(struct polling *polling)
{
	for (nfds_t i = 0; i < polling->count && polling->used < polling->room; i++)
		if (tracked_may_move(polling->fds[i].fd) && !watch_entry(polling, i))
			return false;
	return true;
}

static uint16_t wanted_by(const struct polling *polling, const struct watch *watch)
{
	return (uint16_t)polling->fds[watch->index].events;
}

/* After leaving, every event comes by the socket. A socket whose reset is hidden would end
 * every sleep, so it is left out of the kernel's array. */
static void look_at_ending(struct polling *polling, struct watch *watch)
{
	int fd = polling->fds[watch->index].fd;
	/* Before the events are read, or nothing would tell of a reset that the service thread hides in between. */
	polling->kernel_fds[watch->index].fd = watch->session->shared->emulates_fin ? -1 : fd;
	watch->events = session_ending_events(watch->session, fd, wanted_by(polling, watch));
}

/* Whether any session has a wanted event, or START_AGAIN. Those that are ending take system calls, like the kernel's
 * own entries, and are looked at only with them. */
static int look_at_sessions(struct polling *polling, bool at_kernel)
{
	int found = 0;
	polling->needs_kernel = polling->sessions < polling->count;
	for (struct watch *watch = polling->watches; watch < polling->watches + polling->used; watch++) {
		if (!watch->session)
			continue;
		uint16_t wanted = wanted_by(polling, watch);
		if (unlikely(watch->is_ending)) {
			if (at_kernel)
				look_at_ending(polling, watch);
		} else {
			struct readiness ready = session_readiness(watch->session, wanted);
			if (unlikely(session_is_ending(watch->session)))
				return START_AGAIN;
			polling->kernel_fds[watch->index].events =
				(short)((wanted & ~(uint32_t)(EVENTS_IN | EVENTS_OUT)) | ready.ask_kernel);
			polling->needs_kernel |= ready.ask_kernel != 0;
			watch->events = ready.events;
		}
		found |= watch->events != 0;
	}
	return found;
}

/* The session may have begun, or begun to end, while this call slept in the kernel. */
static bool is_ending_now(const struct watch *watch)
{
	if (watch->session)
		return watch->is_ending || session_is_ending(watch->session);
	return !watch->is_ending && watch->end->session;
}

static OUT_OF_LINE uint32_t correct_events(const struct polling *polling, const struct watch *watch, uint32_t events)
{
	const int fd = polling->fds[watch->index].fd;
	/* The kernel may have told of owed copies, which the service thread has since dropped as it finished the
	 * session. */
	if (watch->session && watch->session->shared->has_had_owed_copies)
		events = session_ending_events(watch->session, fd, wanted_by(polling, watch));
	return end_correct_events(watch->end, fd, wanted_by(polling, watch), events);
}

/* Writes the program's revents, and returns how many are set. `kernel_fds` is the program's own array if there is no
 * session to watch. Gives START_AGAIN if all that the kernel told of has turned out to be no event. */
static int report(struct polling *polling, struct pollfd *kernel_fds)
{
	int ready = 0;
	bool had_events = false;
	for (struct watch *watch = polling->watches; watch < polling->watches + polling->used; watch++) {
		struct pollfd *entry = &kernel_fds[watch->index];
		uint32_t events = (uint16_t)entry->revents;
		had_events |= events != 0;
		if (unlikely(events & EVENTS_OF_RESET) ||
		    unlikely(events && ((watch->session && (events & POLLRDHUP)) || is_ending_now(watch))))
			events = correct_events(polling, watch, events);
		else if (unlikely(watch->session && watch->is_ending && watch->events))
			events = correct_events(polling, watch, watch->events);
		else
			events |= watch->events;
		entry->revents = (short)events;
	}
	for (nfds_t i = 0; i < polling->count; i++)
		ready += (polling->fds[i].revents = kernel_fds[i].revents) != 0;
	return ready == 0 && had_events && polling->deadline != 0 ? START_AGAIN : ready;
}

/* A count, 0 if nothing is ready, or an error. The mask applies only if nothing is, as in the kernel. */
static int look(struct polling *polling, bool at_kernel, const sigset_t *mask)
{
	int found = look_at_sessions(polling, at_kernel), in_kernel = 0;
	if (found == START_AGAIN)
		return found;
	if ((at_kernel && polling->needs_kernel) || (!found && (polling->deadline == 0 || mask)))
		in_kernel = sys(SYS_ppoll, polling->kernel_fds, polling->count, &(struct timespec){ 0 },
		                found ? NULL : mask, KERNEL_SIGSET_SIZE);
	if (in_kernel < 0 && (in_kernel != -EINTR || !found))
		return in_kernel;
	return found || in_kernel > 0 || polling->deadline == 0 ? report(polling, polling->kernel_fds) : 0;
}

static int spin(struct polling *polling)
{
	struct wait_spin spin;
	int ready = 0;
	unsigned round = 0;
	for (wait_spin_begin(&spin, polling->since, polling->deadline, SPIN_STRIDE); !ready && wait_spin_again(&spin);
	     cpu_relax())
		ready = look(polling, ++round % ROUNDS_PER_KERNEL_POLL == 0, NULL);
	if (ready > 0)
		wait_spin_paid(&spin);
	return ready;
}

/* Has the sleep end at the descriptor's next wake-up, whatever its events are then. Another thread may read a shared
 * doorbell's byte before we see it, and a socket whose reset is hidden has events all the time. */
static int watch_edges(struct polling *polling, int fd)
{
	struct epoll_event first[ON_STACK];
	if (polling->edge_set < 0) {
		struct deferral deferral;
		deferral_begin(&deferral);
		polling->edge_set = own_fd_private(sys(SYS_epoll_create1, EPOLL_CLOEXEC));
		deferral_end(&deferral);
	}
	int error = sys_epoll_ctl(polling->edge_set, EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLOUT | EPOLLET, 0);
	sys_epoll_take(polling->edge_set, first, ON_STACK);
	return error == -EEXIST ? 0 : error;
}

static bool has_hidden_reset(const struct polling *polling, const struct watch *watch)
{
	return watch->session && polling->kernel_fds[watch->index].fd < 0;
}

/* Returns how many entries the kernel's array then has, or 0 if a session has changed, and the poll must start again.
 */
static nfds_t take_doorbells(struct polling *polling)
{
	nfds_t count = polling->count;
	struct watch *const end = polling->watches + polling->used;
	for (struct watch *watch = polling->watches; watch < end; watch++) {
		const void *holder = NULL;
		if (has_hidden_reset(polling, watch) && watch_edges(polling, polling->fds[watch->index].fd) != 0)
			polling->must_sleep_briefly = true;
		if (!watch->session || watch->is_ending)
			continue;
		int channel = session_hold_channel(watch->session);
		watch->holds_channel = channel >= 0;
		if (channel >= 0 &&
		    atomic_compare_exchange_strong(&watch->session->doorbell_holder, &holder, polling)) {
			watch->doorbell = (int)count;
			polling->kernel_fds[count++] = (struct pollfd){ .fd = channel, .events = POLLIN };
		} else if (channel < 0 || (holder != polling && watch_edges(polling, channel) != 0)) {
			session_leave(watch->session, SESSIONS_FD);
			return 0;
		}
	}
	if (polling->edge_set >= 0)
		polling->kernel_fds[count++] = (struct pollfd){ .fd = polling->edge_set, .events = POLLIN };
	for (struct watch *watch = polling->watches; watch < end; watch++) {
		if (has_hidden_reset(polling, watch) && !watch->session->shared->emulates_fin)
			return 0;
		if (watch->holds_channel && (wanted_by(polling, watch) & EVENTS_IN))
			session_ask_for_doorbell(watch->session);
	}
	return count;
}

/* An event that came before the signal wins, as the FIN of a child does against its SIGCHLD. It may have come since the
 * last look, or the service thread may not have passed it on yet, so the poll looks once more, without waiting. A
 * socket that the handler has closed is no such event. Under a mask, the kernel never gives events after a handler. */
static int end_after_signal(struct polling *polling)
{
	if (polling->mask)
		return -EINTR;
	for (const struct watch *watch = polling->watches; watch < polling->watches + polling->used; watch++)
		if (tracked_peek(polling->fds[watch->index].fd) != &watch->end->tracked)
			return -EINTR;
	polling->was_interrupted = true;
	polling->deadline = 0;
	return START_AGAIN;
}

static int sleep_on(struct polling *polling, struct pollfd *entries, nfds_t count)
{
	struct timespec left;
	if (wait_is_interrupted(&polling->since, polling->mask))
		return end_after_signal(polling);
	uint64_t duration = time_until(polling->deadline);
	bool is_cut_short = polling->must_sleep_briefly && duration > SHORT_SLEEP;
	int ready = sys_wait_since(polling->since, false, SYS_ppoll, entries, count,
	                           timespec_or_null(is_cut_short ? SHORT_SLEEP : duration, &left), polling->mask,
	                           KERNEL_SIGSET_SIZE);
	return ready == 0 && is_cut_short ? START_AGAIN : ready;
}

/* For a poll of one socket, whose every event would come by its ring or end its session. It sleeps as a blocking read
 * does, which spares both ends the channel. With a deadline, any handler ends the futex's wait, as it would poll's. */
static int sleep_on_futex(struct polling *polling)
{
	struct session *session = polling->watches->session;
	struct timespec at;
	uint32_t value = plain_ring_ask_for_data(&session->rings.in, WAKEUP_FUTEX);
	int ready = look(polling, false, NULL);
	if (ready)
		return ready;
	stats_slot_count_sleep(&session->end->stats_slot, FLOW_RECEIVED);
	int error = sys_wait_since(polling->since, false, SYS_futex, plain_ring_data_futex(&session->rings.in),
	                           FUTEX_WAIT_BITSET, value,
	                           timespec_or_null(polling->deadline == NEVER ? FAR_FUTURE : polling->deadline, &at),
	                           0, FUTEX_BITSET_MATCH_ANY);
	if ((ready = look(polling, false, NULL)) > 0 || error == -EINTR)
		return ready > 0 ? ready : end_after_signal(polling);
	return error == -ETIMEDOUT && !ready ? report(polling, polling->kernel_fds) : START_AGAIN;
}

static bool may_sleep_on_futex(const struct polling *polling)
{
	return polling->count == 1 && polling->live_sessions == 1 && !polling->needs_kernel && !polling->mask &&
	       (wanted_by(polling, polling->watches) & EVENTS_IN);
}

static int sleep_once(struct polling *polling)
{
	struct watch *const end = polling->watches + polling->used;
	nfds_t count = take_doorbells(polling);
	int ready = count ? look(polling, false, NULL) : START_AGAIN;
	if (ready)
		return ready;
	ready = sleep_on(polling, polling->kernel_fds, count);
	if (ready == -EINVAL && count > polling->count) { /* more entries than the process may have descriptors */
		for (struct watch *watch = polling->watches; watch < end; watch++)
			end_disable_serving(watch->end, SESSIONS_FD, DISABLED_UNUSUAL_CALL);
		return START_AGAIN;
	}
	if (ready <= 0)
		return ready ? ready : report(polling, polling->kernel_fds);
	for (struct watch *watch = polling->watches; watch < end; watch++) {
		unsigned revents = watch->doorbell ? (uint16_t)polling->kernel_fds[watch->doorbell].revents : 0;
		if (revents)
			session_drain_doorbells(watch->session);
		if (revents & POLLHUP) /* the service thread may not have run yet */
			session_leave(watch->session, SESSIONS_FD);
	}
	if (look_at_sessions(polling, false) != START_AGAIN && (ready = report(polling, polling->kernel_fds)) > 0)
		return ready;
	return START_AGAIN;
}

/* The program's own call, which a handler that ran just before does not interrupt. */
static int call_as_given(const struct polling *polling, uint64_t deadline)
{
	struct timespec left;
#ifdef SYS_poll
	if (polling->call == BY_POLL)
		return sys_wait(SYS_poll, polling->fds, polling->count, milliseconds_until(deadline));
#endif
	return sys_wait(SYS_ppoll, polling->fds, polling->count, timespec_or_null(time_until(deadline), &left),
	                polling->mask, KERNEL_SIGSET_SIZE);
}

static int poll_in_kernel(struct polling *polling, bool is_first)
{
	/* A poll that has started again looks before it sleeps, or a handler that has run since would hide an event. */
	int ready = call_as_given(polling, is_first ? polling->deadline : 0);
	if (ready == 0 && !is_first && polling->deadline != 0) {
		/* A filter that another thread has installed meanwhile may allow no other call. */
		bool is_confined = plain_is_off && !wait_is_interrupted(&polling->since, polling->mask);
		ready = is_confined ? call_as_given(polling, polling->deadline)
		                    : sleep_on(polling, polling->fds, polling->count);
	}
	return ready > 0 ? report(polling, polling->fds) : ready;
}

static int poll_once(struct polling *polling, bool is_first)
{
	if (!watch_all(polling))
		return START_AGAIN;
	if (polling->sessions == 0)
		return poll_in_kernel(polling, is_first);
	for (nfds_t i = 0; i < polling->count; i++)
		polling->kernel_fds[i] = (struct pollfd){ .fd = polling->fds[i].fd, .events = polling->fds[i].events };
	int ready = look(polling, true, polling->mask);
	if (ready || polling->deadline == 0)
		return ready;
	if (is_first && polling->live_sessions > 0 && (ready = spin(polling)))
		return ready;
	return may_sleep_on_futex(polling) ? sleep_on_futex(polling) : sleep_once(polling);
}

HAS_UNWIND int shunt_plain_poll(enum wait_call call, struct pollfd *fds, nfds_t count, uint64_t timeout,
                                const sigset_t *mask)
{
	struct watch few_watches[ON_STACK];
	struct pollfd few_entries[2 * ON_STACK + 1];
	struct polling polling = { .call = call,
		                   .fds = fds,
		                   .count = count,
		                   .mask = mask,
		                   .since = interruption_begin(),
		                   .watches = few_watches,
		                   .kernel_fds = few_entries,
		                   .edge_set = -1 };
	struct unwind unwind;
	int ready;
	if (!fds || table_limit == 0 || count > TABLE_PAGE * TABLE_PAGES)
		return NOT_OURS;
	for (nfds_t i = 0; i < count; i++)
		polling.room += tracked_may_move(fds[i].fd);
	if (polling.room == 0)
		return NOT_OURS;
	if (count > ON_STACK) {
		polling.scratch =
			scratch_take(polling.room * sizeof *few_watches + (count + polling.room + 1) * sizeof *fds);
		if (!polling.scratch)
			return -ENOMEM;
		polling.watches = polling.scratch;
		polling.kernel_fds = (struct pollfd *)(polling.watches + polling.room);
	}
	polling.deadline = timeout ? deadline_after(timeout) : 0;
	unwind_begin(&unwind, finish, &polling);
	pthread_testcancel();
	for (bool is_first = true; (ready = poll_once(&polling, is_first)) == START_AGAIN; is_first = false)
		release_watches(&polling);
	if (unlikely(polling.was_interrupted) && ready == 0)
		ready = -EINTR;
	for (nfds_t i = 0; unlikely(ready == -EINTR) && i < count; i++)
		fds[i].revents = 0; /* as the kernel leaves them */
	unwind_end(&unwind);
	return ready;
}
