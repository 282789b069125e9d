/* poll over any mix of descriptors, some of which have sessions. */
#include "base/own_fd.h"
#include "base/pages.h"
#include "base/unwind.h"
#include "core/plain/session/session.h"
#include "core/plain/table/sharing.h"

enum { ON_STACK = 16, ROUNDS_PER_KERNEL_LOOK = 16, SPIN_STRIDE = 8, START_AGAIN = NOT_OURS - 1 };

/* An entry whose socket has a session, or might get one. */
struct watch {
	struct tcp_end *end;
	struct session *session;
	nfds_t index;
	uint32_t events;
	int bell; /* its place among the kernel's entries while we hold it, else 0 */
	bool is_reader, was_troubled;
};

struct polling {
	struct pollfd *fds;
	nfds_t count;
	uint64_t deadline; /* 0 for no wait */
	const sigset_t *mask;

	struct watch *watches;
	size_t room, used, sessions;
	struct pollfd *kernels; /* a copy of fds, and then the bells */
	bool needs_kernel;
	int bell_set; /* for the bells that other threads hold */
	void *scratch;
};

static void let_go(struct polling *polling)
{
	for (; polling->used > 0; polling->used--) {
		struct watch *watch = &polling->watches[polling->used - 1];
		if (watch->bell)
			watch->session->bell_holder = NULL;
		if (watch->is_reader)
			watch->end->readers--;
		session_release(watch->session);
		end_release(watch->end);
	}
	polling->sessions = 0;
	if (polling->bell_set >= 0) {
		struct held_signals signals;
		signals_hold(&signals);
		own_fd_close(&polling->bell_set);
		signals_release(&signals);
	}
}

static void finish(void *polling)
{
	let_go(polling);
	scratch_give(((struct polling *)polling)->scratch);
}

/* A thread that may sleep on the socket alone counts as a reader in the kernel, which holds up consent. */
static bool watch_entry(struct polling *polling, nfds_t index)
{
	const struct pollfd *entry = &polling->fds[index];
	struct tcp_end *end = end_hold(entry->fd);
	if (!end) {
		shunt_plain_bar(entry->fd, BAR_EPOLL); /* a set cannot be readable for members that we look after */
		return true;
	}
	struct watch *watch = &polling->watches[polling->used];
	*watch = (struct watch){ .end = end, .session = session_hold(end), .index = index };
	polling->used++;
	polling->sessions += watch->session != NULL;
	watch->was_troubled = watch->session && session_is_troubled(watch->session);
	if ((entry->events & EVENTS_IN) && (!watch->session || watch->was_troubled || !watch->session->has_consented)) {
		end->readers++;
		watch->is_reader = true;
	}
	share_claim(&end->tracked, entry->fd);
	const struct session *present = end->session;
	return !present || present == watch->session;
}

static bool watch_all(struct polling *polling)
{
	for (nfds_t i = 0; i < polling->count && polling->used < polling->room; i++)
		if (tracked_may_move(polling->fds[i].fd) && !watch_entry(polling, i))
			return false;
	return true;
}

/* Whether any ring has a wanted event, or START_AGAIN. */
static int look_at_rings(struct polling *polling)
{
	int found = 0;
	polling->needs_kernel = polling->sessions < polling->count;
	for (struct watch *watch = polling->watches; watch < polling->watches + polling->used; watch++) {
		if (!watch->session)
			continue;
		uint16_t wanted = (uint16_t)polling->fds[watch->index].events;
		struct readiness ready = session_readiness(watch->session, wanted);
		if (unlikely(ready.kernels & POLLHUP) && !watch->was_troubled)
			return START_AGAIN;
		polling->kernels[watch->index].events =
			(short)((wanted & ~(uint32_t)(EVENTS_IN | EVENTS_OUT)) | ready.kernels);
		polling->needs_kernel |= ready.kernels != 0;
		found |= (watch->events = ready.events) != 0;
	}
	return found;
}

static int ask_kernel(struct polling *polling, const sigset_t *mask)
{
	struct timespec now = { 0 };
	return sys(SYS_ppoll, polling->kernels, polling->count, &now, mask, KERNEL_SIGSET_SIZE);
}

static int report(struct polling *polling)
{
	int ready = 0;
	for (struct watch *watch = polling->watches; watch < polling->watches + polling->used; watch++) {
		struct pollfd *entry = &polling->kernels[watch->index];
		if (watch->session)
			entry->revents =
				(short)session_merge_events(watch->session, (uint16_t)polling->fds[watch->index].events,
			                                    watch->events, (uint16_t)entry->revents);
	}
	for (nfds_t i = 0; i < polling->count; i++)
		ready += (polling->fds[i].revents = polling->kernels[i].revents) != 0;
	return ready;
}

/* A count, 0 if nothing is ready, or an error. The mask is for a call that may end with nothing. */
static int look(struct polling *polling, bool at_kernel, const sigset_t *mask)
{
	int found = look_at_rings(polling), in_kernel = 0;
	if (found == START_AGAIN)
		return found;
	if ((at_kernel && polling->needs_kernel) || (!found && polling->deadline == 0))
		in_kernel = ask_kernel(polling, found ? NULL : mask);
	if (in_kernel < 0 && (in_kernel != -EINTR || !found))
		return in_kernel;
	return found || in_kernel > 0 || polling->deadline == 0 ? report(polling) : 0;
}

static int spin(struct polling *polling)
{
	struct spin spin;
	int ready = 0;
	unsigned round = 0;
	for (spin_begin(&spin, &thread_spin_habit, polling->deadline, SPIN_STRIDE); !ready && spin_again(&spin);
	     cpu_relax())
		ready = look(polling, ++round % ROUNDS_PER_KERNEL_LOOK == 0, NULL);
	if (ready > 0)
		spin_paid(&spin);
	return ready;
}

/* Another thread may take the bell's byte before we see it. An edge on a descriptor that is always writable stays. */
static int listen_in(struct polling *polling, int channel)
{
	struct epoll_event first[ON_STACK];
	if (polling->bell_set < 0) {
		struct held_signals signals;
		signals_hold(&signals);
		polling->bell_set = own_fd_private(sys(SYS_epoll_create1, EPOLL_CLOEXEC));
		signals_release(&signals);
	}
	int error = sys_epoll_ctl(polling->bell_set, EPOLL_CTL_ADD, channel, EPOLLIN | EPOLLOUT | EPOLLET, 0);
	sys_epoll_take(polling->bell_set, first, ON_STACK);
	return error == -EEXIST ? 0 : error;
}

/* Returns how many entries the kernel's array then has, or 0 if a session had to end instead. */
static nfds_t take_bells(struct polling *polling)
{
	nfds_t count = polling->count;
	struct watch *const end = polling->watches + polling->used;
	for (struct watch *watch = polling->watches; watch < end; watch++) {
		const void *holder = NULL;
		if (!watch->session || watch->was_troubled)
			continue;
		if (atomic_compare_exchange_strong(&watch->session->bell_holder, &holder, polling)) {
			watch->bell = (int)count;
			polling->kernels[count++] = (struct pollfd){ .fd = watch->session->channel, .events = POLLIN };
		} else if (holder != polling && listen_in(polling, watch->session->channel) != 0) {
			session_leave(watch->session);
			return 0;
		}
	}
	if (polling->bell_set >= 0)
		polling->kernels[count++] = (struct pollfd){ .fd = polling->bell_set, .events = POLLIN };
	for (struct watch *watch = polling->watches; watch < end; watch++)
		if (watch->session && !watch->was_troubled)
			session_ask_for_bell(watch->session, (uint16_t)polling->fds[watch->index].events);
	return count;
}

static int sleep_once(struct polling *polling)
{
	struct watch *const end = polling->watches + polling->used;
	struct timespec left;
	nfds_t count = take_bells(polling);
	int ready = count ? look(polling, false, NULL) : START_AGAIN;
	if (ready)
		return ready;
	ready = sys_wait(SYS_ppoll, polling->kernels, count, timespec_or_null(time_until(polling->deadline), &left),
	                 polling->mask, KERNEL_SIGSET_SIZE);
	if (ready == -EINVAL && count > polling->count) { /* more entries than the process may have descriptors */
		for (struct watch *watch = polling->watches; watch < end; watch++)
			end_bar(watch->end, BAR_UNUSUAL_CALL);
		return START_AGAIN;
	}
	if (ready <= 0)
		return ready ? ready : report(polling);
	for (struct watch *watch = polling->watches; watch < end; watch++)
		if (watch->bell && polling->kernels[watch->bell].revents) {
			session_drain_bells(watch->session);
			if (polling->kernels[watch->bell].revents & POLLHUP)
				watch->session->is_suspect = true;
		}
	if (look_at_rings(polling) != START_AGAIN && (ready = report(polling)) > 0)
		return ready;
	return START_AGAIN;
}

static int poll_once(struct polling *polling, bool may_spin)
{
	struct timespec left;
	if (!watch_all(polling))
		return START_AGAIN;
	if (polling->sessions == 0)
		return sys_wait(SYS_ppoll, polling->fds, polling->count,
		                timespec_or_null(time_until(polling->deadline), &left), polling->mask,
		                KERNEL_SIGSET_SIZE);
	for (nfds_t i = 0; i < polling->count; i++)
		polling->kernels[i] = (struct pollfd){ .fd = polling->fds[i].fd, .events = polling->fds[i].events };
	int ready = look(polling, true, polling->deadline == 0 ? polling->mask : NULL);
	if (ready || polling->deadline == 0)
		return ready;
	if (may_spin && (ready = spin(polling)))
		return ready;
	return sleep_once(polling);
}

/* The peer has hung up without closing the rings: it is dead, and the service thread may not have run yet. */
static void examine_suspects(struct polling *polling)
{
	for (struct watch *watch = polling->watches; watch < polling->watches + polling->used; watch++)
		if (watch->session && watch->session->is_suspect) {
			struct section section;
			section_enter(&section);
			session_examine(watch->session);
			section_leave(&section);
		}
}

HAS_UNWIND int shunt_plain_poll(struct pollfd *fds, nfds_t count, uint64_t timeout, const sigset_t *mask)
{
	struct watch few_watches[ON_STACK];
	struct pollfd few_entries[2 * ON_STACK + 1];
	struct polling polling = {
		fds, count, 0, mask, .watches = few_watches, .kernels = few_entries, .bell_set = -1
	};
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
		polling.kernels = (struct pollfd *)(polling.watches + polling.room);
	}
	polling.deadline = timeout ? deadline_after(timeout) : 0;
	unwind_begin(&unwind, finish, &polling);
	pthread_testcancel();
	for (bool is_first = true; (ready = poll_once(&polling, is_first)) == START_AGAIN; is_first = false) {
		examine_suspects(&polling);
		let_go(&polling);
	}
	if (unlikely(errors_kept) && ready > 0)
		kept_errors_show_in_poll(fds, count);
	unwind_end(&unwind);
	return ready;
}
