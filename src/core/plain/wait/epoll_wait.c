/* epoll_wait: the kernel's events, less our cookies, with those of the attached members. */
#include "base/unwind.h"
#include "core/plain/session/session.h"
#include "core/plain/table/lifetime.h"
#include "core/plain/wait/event_set.h"
#include "core/plain/wait/spinning.h"

enum {
	ROUNDS_PER_KERNEL_POLL = 32,
	SPIN_STRIDE = 8,
	WAITS_TO_STAY_HOT = 1024,
	DOORBELLS_BEFORE_DRAINING = 32, /* well below what makes the peer's end of the channel unwritable */
	FETCHES_MAX = 4,
	COOKIES_A_MEMBER = 3, /* its socket's, its doorbell's, and that of our own hang-up */
};

/* One call of epoll_wait. */
struct waiting {
	struct event_set *set;
	int fd;
	struct epoll_event *events;
	int room, count;
	uint32_t stale_cookies; /* of detached members, each of which fires once */
	int from_kernel;        /* the events before this one may be for members that we shadow */
	uint64_t deadline;      /* 0 for no wait */
	uint64_t now;           /* as last read, or 0 */
	enum wait_call call;
	bool is_sleeper, has_looked;
	const sigset_t *mask;
	struct interruption since;
	int error;
};

static void add_event(struct waiting *waiting, struct epoll_event event, int may_repeat_before)
{
	for (int i = 0; i < may_repeat_before; i++)
		if (waiting->events[i].data.u64 == event.data.u64) {
			waiting->events[i].events |= event.events;
			return;
		}
	waiting->events[waiting->count++] = event;
}

/* A channel's hang-up also wakes the service thread. While that thread is in a call on the socket, the kernel holds
 * back the peer's FIN or reset, and with it a shadowed member's edge. So this waits for the session lock, and has the
 * kernel asked again. */
static void await_edge_of_ending(struct waiting *waiting, const struct interest *interest)
{
	session_ending_events(interest->session, interest->fd, 0);
	waiting->set->kernel_may_duplicate = true;
}

static void take_cookie(struct waiting *waiting, struct epoll_event event)
{
	struct interest *interest = interest_of_cookie(waiting->set, event.data.u64);
	const void *nobody = NULL;
	if (!interest) {
		waiting->stale_cookies++;
		return;
	}
	struct session *session = interest->session;
	if ((event.data.u64 & 1) == COOKIE_SOCKET) {
		interest->has_kernel_events = true;
	} else if (session->doorbells_asked >= DOORBELLS_BEFORE_DRAINING &&
	           atomic_compare_exchange_strong(&session->doorbell_holder, &nobody, waiting)) {
		session_drain_doorbells(session);
		session->doorbell_holder = NULL;
	}
	for_each_interest(each, interest->end) {
		if (each->set != waiting->set || !each->session) /* the members may share the doorbell */
			continue;
		interest_mark_hot(each);
		if (unlikely(event.events & EPOLLHUP) && each->is_shadowed && each->fd >= 0 &&
		    !plain_may_make_no_call())
			await_edge_of_ending(waiting, each);
	}
}

/* The kernel's event for a shadowed member may not be TCP's: a hang-up may come from a reset that must be hidden, and
 * input may be copies of bytes already read. The member's session is then asked instead. False if the event must go to
 * the program: one edge too many is harmless, but the loss of another member's edge is not. */
static bool refer_to_session(struct waiting *waiting, struct epoll_event event)
{
	bool is_hang_up = event.events & (EVENTS_OF_RESET | EPOLLRDHUP);
	list_for_each(node, shadowed_with(waiting->set, event.data.u64)) {
		struct interest *interest = container_of(node, struct interest, among_shadowed);
		if (interest->wanted.data.u64 != event.data.u64)
			continue;
		if (interest->fd < 0) { /* closed: a new socket may have its data, and a scan must come to detach it */
			interest_mark_hot(interest);
		} else if ((is_hang_up && sys_poll_now(interest->fd, POLLRDHUP)) ||
		           (interest->session->shared->has_had_owed_copies && !plain_may_make_no_call() &&
		            interest_has_unique_data(interest))) {
			interest->has_kernel_events = true;
			interest_mark_hot(interest);
			return true;
		}
	}
	return false;
}

/* Sorts out the events that the kernel has put after ours. Returns how many were cookies. */
static int take_fetched(struct waiting *waiting, int fetched)
{
	int earlier = waiting->count, cookies = 0;
	kernel_pace_restart(&waiting->set->pace);
	for (int i = earlier; i < earlier + fetched; i++) {
		struct epoll_event event = waiting->events[i];
		if (is_cookie(event.data.u64)) {
			take_cookie(waiting, event);
			cookies++;
		} else if (unlikely(refer_to_session(waiting, event))) {
			cookies++;
		} else {
			add_event(waiting, event, earlier);
		}
	}
	waiting->from_kernel = waiting->count;
	return cookies;
}

/* A caller with a zero time-out may not ask again, and every cookie may come before its event. */
static uint32_t fetches_allowed(const struct waiting *waiting)
{
	return FETCHES_MAX +
	       (waiting->deadline ? 0 : COOKIES_A_MEMBER * waiting->set->member_count + waiting->stale_cookies);
}

static void fetch(struct waiting *waiting)
{
	waiting->set->kernel_may_duplicate = false;
	for (uint32_t round = 0; round < fetches_allowed(waiting) && waiting->count < waiting->room; round++) {
		int room = waiting->room - waiting->count;
		int fetched = sys_epoll_take(waiting->fd, waiting->events + waiting->count, room);
		if (fetched == 0 && waiting->now)
			kernel_pace_note_nothing(&waiting->set->pace, waiting->now);
		waiting->set->kernel_may_duplicate = false;
		const bool may_have_more = fetched > 0 && take_fetched(waiting, fetched) > 0 && fetched == room;
		if (!may_have_more && !waiting->set->kernel_may_duplicate)
			return;
	}
}

/* Adds the member's events to the result. False if it has none. */
static bool report(struct waiting *waiting, struct interest *interest)
{
	uint32_t events = interest_take_events(interest);
	bool may_repeat = interest->is_shadowed || interest->is_newly_attached;
	interest->is_newly_attached = false;
	if (!events)
		return false;
	add_event(waiting, (struct epoll_event){ events, interest->wanted.data },
	          may_repeat ? waiting->from_kernel : 0);
	interest->reported_in = waiting->set->round;
	interest->is_disarmed = interest->wanted.events & EPOLLONESHOT;
	if (interest->is_disarmed)
		interest_publish(interest);
	return true;
}

/* Reports the hot members' events. With `makes_cold`, every member that has nothing to report asks for its doorbell and
 * leaves the hot list. */
static void scan(struct waiting *waiting, bool makes_cold)
{
	struct event_set *set = waiting->set;
	struct list served;
	list_init(&served);
	list_for_each(node, &set->hot) {
		struct interest *interest = container_of(node, struct interest, among_hot);
		if (interest->reported_in == set->round)
			continue;
		if (waiting->count == waiting->room) {
			set->rings_go_first = waiting->from_kernel > 0;
			break;
		}
		bool is_reported = report(waiting, interest);
		if (!is_reported && unlikely(interest->session->is_over)) {
			if (interest_guards_sleepers(interest))
				list_remove(node);
			else
				interest_detach_among_others(interest);
			continue;
		}
		if (!is_reported && !makes_cold && set->round - interest->reported_in < WAITS_TO_STAY_HOT)
			continue;
		if (!is_reported) {
			interest_ask_for_doorbell(interest);
			is_reported = report(waiting, interest);
		}
		list_remove(node);
		if (is_reported && !interest->is_disarmed)
			list_append(&served, node);
	}
	list_append_all(&set->hot, &served); /* reported members go last, as in the kernel's ready list */
}

static void unlock(struct waiting *waiting)
{
	struct event_set *set = waiting->set;
	if ((waiting->count > 0 || waiting->error) && set->sleepers)
		event_set_pass_hot_members_on(set);
	owned_unlock(&set->lock);
}

static bool lock(struct waiting *waiting)
{
	if (!owned_lock(&waiting->set->lock, NEVER))
		return false;
	waiting->set->round++;
	return true;
}

static void look(struct waiting *waiting, bool at_kernel)
{
	struct event_set *set = waiting->set;
	if (unlikely(set->rings_go_first)) {
		set->rings_go_first = false;
		scan(waiting, false);
	}
	if (at_kernel || set->kernel_may_duplicate)
		fetch(waiting);
	scan(waiting, false);
}

/* The lock is given up between rounds, for threads that change the set. */
static void spin(struct waiting *waiting)
{
	struct event_set *set = waiting->set;
	struct wait_spin spin;
	unsigned round = 0;
	wait_spin_begin(&spin, waiting->since, waiting->deadline, SPIN_STRIDE);
	while (waiting->count == 0 && wait_spin_again(&spin)) {
		uint32_t before = set->round;
		owned_unlock(&set->lock);
		cpu_relax();
		owned_lock(&set->lock, NEVER);
		set->round += set->round != before; /* another waiter's reported_in marks are not ours */
		look(waiting,
		     ++round % ROUNDS_PER_KERNEL_POLL == 0 && kernel_is_due(&set->pace, waiting->now = clock_now()));
	}
	if (waiting->count > 0)
		wait_spin_paid(&spin);
}

static void become_sleeper(struct waiting *waiting, bool is_sleeper)
{
	if (waiting->is_sleeper != is_sleeper)
		waiting->set->sleepers += is_sleeper ? 1 : UINT32_MAX;
	waiting->is_sleeper = is_sleeper;
}

/* A handler may call epoll, so the lock is given up meanwhile. */
static int apply_mask(struct waiting *waiting)
{
	if (!waiting->mask)
		return 0;
	owned_unlock(&waiting->set->lock);
	int error = wait_apply_mask(waiting->mask);
	lock(waiting);
	return error;
}

/* Whether to ask the kernel for events without waiting. A wait that is going to sleep at once need not, since the sleep
 * gives them. But that has cost a doorbell if there were any, so it is done only while doorbells alone end the sleeps.
 */
static bool must_ask_kernel(struct waiting *waiting)
{
	struct event_set *set = waiting->set;
	bool was_woken_by_doorbells = set->was_woken_by_doorbells;
	set->was_woken_by_doorbells = false;
	/* A caller with a zero time-out may be asking about any member, and may not ask again. */
	if (waiting->deadline == 0)
		return true;
	if (likely(!was_woken_by_doorbells) || waiting->mask || !wait_spin_will_be_skipped())
		return kernel_is_due(&set->pace, waiting->now);
	scan(waiting, false);
	return waiting->count > 0;
}

/* If nothing is found, leaves every member cold and this thread a sleeper. */
static void look_before_sleeping(struct waiting *waiting, bool may_spin)
{
	if (!waiting->now || !may_spin)
		waiting->now = clock_now();
	look(waiting, must_ask_kernel(waiting));
	waiting->has_looked = true;
	if (waiting->count == 0 && waiting->deadline != 0 && may_spin && !list_empty(&waiting->set->hot)) {
		if ((waiting->error = apply_mask(waiting)) != 0)
			return;
		spin(waiting);
	}
	if (waiting->count == 0 && (waiting->deadline != 0 || waiting->set->sleepers))
		scan(waiting, true);
	become_sleeper(waiting, waiting->count == 0 && waiting->deadline != 0);
	if (waiting->is_sleeper)
		kernel_pace_restart(&waiting->set->pace);
}

/* For a signal that came before the sleep. An event that came before that signal wins, as in poll.c. */
static int end_after_signal(struct waiting *waiting)
{
	if (waiting->mask || waiting->set->fd < 0 || plain_may_make_no_call())
		return -EINTR;
	const int fetched = sys_epoll_take(waiting->fd, waiting->events, waiting->room);
	return fetched > 0 ? fetched : -EINTR;
}

static int sleep_in_kernel(struct waiting *waiting, uint64_t duration)
{
	struct timespec left;
	long number = waiting->call == BY_EPOLL_PWAIT2 ? SYS_epoll_pwait2 : SYS_epoll_pwait;
	long timeout = number == SYS_epoll_pwait2 ? (long)timespec_or_null(duration, &left) : milliseconds_in(duration);
#ifdef SYS_epoll_wait
	number = waiting->call == BY_EPOLL_WAIT ? SYS_epoll_wait : number;
#endif
	/* With nothing done before it, this is the program's own call, which an earlier handler does not interrupt. */
	if (!waiting->has_looked)
		return sys_wait(number, waiting->fd, waiting->events, waiting->room, timeout, waiting->mask,
		                KERNEL_SIGSET_SIZE);
	if (wait_is_interrupted(&waiting->since, waiting->mask))
		return end_after_signal(waiting);
	return sys_wait_since(waiting->since, false, number, waiting->fd, waiting->events, waiting->room, timeout,
	                      waiting->mask, KERNEL_SIGSET_SIZE);
}

static void look_after_sleeping(struct waiting *waiting, int fetched)
{
	int cookies = take_fetched(waiting, fetched);
	bool may_have_more = cookies > 0 && fetched == waiting->room;
	waiting->set->was_woken_by_doorbells = cookies == fetched;
	if (may_have_more && !waiting->set->kernel_may_duplicate)
		scan(waiting, false); /* which may fill the array, and so spare the fetch its system call */
	if ((may_have_more || waiting->set->kernel_may_duplicate) && !plain_may_make_no_call())
		fetch(waiting);
	scan(waiting, false);
}

static bool has_cookie(const struct epoll_event *events, int count)
{
	for (int i = 0; i < count; i++)
		if (is_cookie(events[i].data.u64))
			return true;
	return false;
}

/* epoll is not for signal handlers: one that has interrupted the lock's holder gets EINTR. */
static int wait_for_events(struct waiting *waiting, uint64_t left)
{
	struct event_set *set = waiting->set;
	for (bool is_first = true;; is_first = false, left = time_until(waiting->deadline)) {
		if (!is_first && set->fd >= 0)
			waiting->fd = set->fd; /* in case another thread has closed ours */
		become_sleeper(waiting, !set->member_count);
		if (!waiting->is_sleeper || set->member_count) {
			become_sleeper(waiting, false);
			if (!lock(waiting))
				return -EINTR;
			look_before_sleeping(waiting, is_first);
			unlock(waiting);
			if (!waiting->is_sleeper)
				return waiting->error ? waiting->error : waiting->count;
			left = time_until(waiting->deadline);
		}
		int fetched = sleep_in_kernel(waiting, left);
		if (fetched <= 0 || (!set->member_count && !has_cookie(waiting->events, fetched)))
			return fetched;
		if (!lock(waiting))
			return -EINTR;
		become_sleeper(waiting, false); /* under the lock; paired with leave_to_next_wait in interest.c */
		look_after_sleeping(waiting, fetched);
		unlock(waiting);
		if (waiting->count > 0)
			return waiting->count;
	}
}

/* A free lock is passed over, since learning the thread's id takes a system call that a filter may forbid. */
static bool holds_lock(const struct event_set *set)
{
	/* Relaxed: only this thread's own store matters. */
	return atomic_load_explicit(&set->lock.word, memory_order_relaxed) && owned_lock_is_mine(&set->lock);
}

struct cleanup {
	struct waiting waiting;
	bool held_lock_before, has_returned;
};

/* Makes every member hot, since a thread that is cancelled or jumps out in mid-wait may have consumed their
 * doorbells. The hot list is built anew, as a jump out of `scan` leaves members on a list in its dead frame. */
static void mark_all_hot(struct waiting *waiting)
{
	struct event_set *set = waiting->set;
	list_init(&set->hot);
	list_for_each(node, &set->members) {
		struct interest *interest = container_of(node, struct interest, among_members);
		const void *us = waiting;
		atomic_compare_exchange_strong(&interest->session->doorbell_holder, &us, NULL);
		/* A shadowed member's flag is the only record of an edge that the kernel has handed over. */
		interest->has_kernel_events |= !interest->is_shadowed;
		list_init(&interest->among_hot);
		interest_mark_hot(interest);
	}
	event_set_pass_hot_members_on(set);
}

static HOT void finish(void *argument)
{
	struct cleanup *cleanup = argument;
	struct event_set *set = cleanup->waiting.set;
	become_sleeper(&cleanup->waiting, false);
	if (!cleanup->has_returned && !cleanup->held_lock_before && (set->member_count || holds_lock(set))) {
		owned_lock(&set->lock, NEVER); /* fails harmlessly if this thread has the lock */
		mark_all_hot(&cleanup->waiting);
		owned_unlock(&set->lock);
	}
	tracked_release(&set->tracked);
}

HOT HAS_UNWIND int shunt_plain_epoll_wait(enum wait_call call, int set_fd, struct epoll_event *events, int room,
                                          uint64_t timeout, const sigset_t *mask)
{
	struct event_set *set =
		events && room > 0 && (size_t)room <= INT_MAX / sizeof *events ? event_set_hold(set_fd) : NULL;
	struct unwind unwind;
	if (!set)
		return NOT_OURS;
	bool is_timed = timeout != 0 && timeout < NEVER / 2;
	uint64_t now = is_timed ? clock_now() : 0;
	struct cleanup cleanup = { { .set = set,
		                     .fd = set_fd,
		                     .events = events,
		                     .room = room,
		                     .mask = mask,
		                     .now = now,
		                     .deadline = is_timed  ? now + timeout
		                                 : timeout ? NEVER
		                                           : 0,
		                     .call = call,
		                     .since = interruption_begin() },
		                   .held_lock_before = holds_lock(set) };
	unwind_begin(&unwind, finish, &cleanup);
	pthread_testcancel();
	if (!plain_is_off)
		event_set_claim(set);
	int result = wait_for_events(&cleanup.waiting, timeout);
	if (unlikely(errors_kept))
		kept_errors_show_in_set(set, events, result);
	cleanup.has_returned = true;
	unwind_end(&unwind);
	return result;
}
