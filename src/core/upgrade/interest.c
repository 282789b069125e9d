/* Keeping the kernel's epoll set in step with the program's changes and with the sessions. */
#include "base/unwind.h"
#include "core/upgrade/event_set.h"
#include "core/upgrade/session.h"
#include "core/upgrade/sharing.h"

/* From a section: the lock's holder may be in a signal handler that is waiting for that section. */
#define LOCK_PATIENCE (50 * MILLISECOND)
/* Being always writable, a channel's edge is never dropped for want of the byte that made it. */
#define BELL_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)
#define NEWS_EVENTS (EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET)

static uint64_t cookie_for(const struct interest *interest, enum cookie_kind kind)
{
	uint32_t slot = (uint32_t)(interest - interest->end->interests);
	uint32_t number = interest->end->tracked.pooled.index * INTERESTS_MAX + slot;
	return cookie_around(UINT32_C(1) * COOKIE_MARK << COOKIE_MARK_SHIFT | number << 1 | (uint32_t)kind);
}

struct interest *interest_of_cookie(const struct event_set *set, uint64_t cookie)
{
	uint32_t number = ((uint32_t)cookie & ((1U << COOKIE_MARK_SHIFT) - 1)) >> 1;
	struct tcp_end *end = end_at(number / INTERESTS_MAX);
	struct interest *interest = end ? &end->interests[number % INTERESTS_MAX] : NULL;
	return interest && interest->set == set && interest->session ? interest : NULL;
}

static int control_socket(const struct interest *interest, int operation, uint32_t events, uint64_t data)
{
	return sys_epoll_ctl(interest->set->fd, operation, interest->fd, events, data);
}

static int control_bell(const struct interest *interest, int operation, const struct session *session)
{
	return sys_epoll_ctl(interest->set->fd, operation, session->channel, BELL_EVENTS,
	                     cookie_for(interest, COOKIE_BELL));
}

void interest_heat(struct interest *interest)
{
	if (!list_linked(&interest->among_hot)) {
		interest->reported_in = interest->set->round - 1;
		list_append(&interest->set->hot, &interest->among_hot);
	}
}

void interest_kick(const struct interest *interest)
{
	control_bell(interest, EPOLL_CTL_MOD, interest->session);
}

static bool wants_shadow(const struct epoll_event *event)
{
	return event && (event->events & (EPOLLET | EPOLLONESHOT)) == EPOLLET;
}

/* `event` is NULL for a member that the program has removed. */
static int register_attached(struct interest *interest, struct session *session, int operation,
                             const struct epoll_event *event)
{
	bool shadows = event && wants_shadow(event);
	/* The idle socket is always writable, and would answer each change with an edge. */
	bool withholds = shadows && (event->events & EVENTS_OUT) && session->is_open && !session_has_room(session);
	int error = shadows ? control_socket(interest, operation,
	                                     event->events & ~(withholds ? (uint32_t)EVENTS_OUT : 0), event->data.u64)
	                    : control_socket(interest, operation, NEWS_EVENTS, cookie_for(interest, COOKIE_SOCKET));
	if (!error) {
		interest->is_shadowed = shadows;
		interest->has_kernel_news = !shadows;
		interest->set->kernel_may_echo |= shadows;
		interest->withholds_room = interest->awaits_room = withholds;
	}
	return error;
}

static void leave_members(struct event_set *set)
{
	if (--set->member_count == 0)
		share_end_life(&set->tracked);
}

/* `operation` is the program's, or 0 for a member that the kernel has already. -ENOLINK if it is only the attaching
 * that cannot be done. */
static int attach(struct interest *interest, struct session *session, int operation, const struct epoll_event *event)
{
	struct event_set *set = interest->set;
	set->member_count++;
	if (!share_go_live(&set->tracked) || set->tracked.bar || control_bell(interest, EPOLL_CTL_ADD, session) != 0) {
		leave_members(set);
		return -ENOLINK;
	}
	interest->is_shadowed = true;
	interest->withholds_room = interest->awaits_room = false;
	int error = operation || !wants_shadow(event)
	                    ? register_attached(interest, session, operation ? operation : EPOLL_CTL_MOD, event)
	                    : 0;
	if (error) {
		control_bell(interest, EPOLL_CTL_DEL, session);
		leave_members(set);
		return error;
	}
	pooled_hold(&session->pooled);
	interest->is_fresh = !operation;
	interest->is_spent = interest->was_changed = false;
	interest->seen_to = 0;
	interest->times_full_seen = session->times_full;
	interest->session = session;
	interest->is_unknown = false;
	list_append(&set->members, &interest->among_members);
	list_init(&interest->among_hot);
	interest_heat(interest);
	return 0;
}

static void vacate(struct interest *interest)
{
	interest->is_unknown = false;
	struct event_set *set = atomic_exchange(&interest->set, NULL);
	if (set)
		tracked_release(&set->tracked);
}

void interest_detach(struct interest *interest)
{
	struct session *session = interest->session;
	struct event_set *set = interest->set;
	const struct epoll_event *wanted = &interest->wanted;
	bool owes_edge =
		interest->awaits_room || interest->withholds_room || interest->times_full_seen != session->times_full;
	control_bell(interest, EPOLL_CTL_DEL, session);
	if (!interest->is_present)
		control_socket(interest, EPOLL_CTL_DEL, 0, 0);
	else if (interest->is_spent) /* the kernel would report a hang-up unasked, so that goes to a stale cookie */
		control_socket(interest, EPOLL_CTL_MOD, EPOLLONESHOT, cookie_for(interest, COOKIE_SOCKET));
	else if (!interest->is_shadowed || (owes_edge && (wanted->events & EVENTS_OUT)))
		control_socket(interest, EPOLL_CTL_MOD, wanted->events, wanted->data.u64);
	list_remove(&interest->among_members);
	list_remove(&interest->among_hot);
	interest->is_unknown = interest->is_present && (wanted->events & EPOLLONESHOT);
	interest->session = NULL;
	leave_members(set);
	if (!interest->is_present)
		vacate(interest);
	session_release(session);
}

static struct event_set *hold_set_of(const struct interest *interest)
{
	for (struct event_set *set; (set = interest->set);) {
		if (!pooled_try_hold(&set->tracked.pooled))
			continue;
		if (interest->set == set)
			return set;
		tracked_release(&set->tracked);
	}
	return NULL;
}

/* Brings one member to `session`, which may be NULL. -EAGAIN if that must wait. */
static int bring_to(struct interest *interest, struct session *session)
{
	struct event_set *set = interest->session == session ? NULL : hold_set_of(interest);
	int error = 0;
	if (!set)
		return 0;
	if (!owned_lock(&set->lock, LOCK_PATIENCE)) {
		error = -EAGAIN;
	} else {
		if (interest->set == set && interest->session && interest->session != session)
			interest_detach(interest);
		if (session && interest->set == set && set->fd >= 0 && !interest->session)
			error = interest->is_unknown ? -EAGAIN : attach(interest, session, 0, &interest->wanted);
		owned_unlock(&set->lock);
	}
	tracked_release(&set->tracked);
	return error;
}

bool interests_attach(struct tcp_end *end, struct session *session)
{
	bool are_attached = true;
	for (int i = 0; i < INTERESTS_MAX; i++) {
		int error = bring_to(&end->interests[i], session);
		if (error && error != -EAGAIN) {
			end_bar_in_section(end, BAR_EPOLL);
			return false;
		}
		are_attached &= !error;
	}
	return are_attached;
}

/* One that cannot be reached now still works, and the next wait that is about to sleep detaches it. */
void interests_detach(struct tcp_end *end)
{
	for (int i = 0; i < INTERESTS_MAX; i++)
		bring_to(&end->interests[i], NULL);
}

/* A set's memory is never anything else, so these may look at one that they do not hold. */
static bool is_in_open_set(const struct interest *interest)
{
	const struct event_set *set = interest->set;
	return set && set->fd >= 0;
}

bool interests_exist(const struct tcp_end *end)
{
	return is_in_open_set(&end->interests[0]) || is_in_open_set(&end->interests[1]);
}

bool interests_hold_up(const struct tcp_end *end)
{
	for (int i = 0; i < INTERESTS_MAX; i++)
		if (end->interests[i].is_unknown && is_in_open_set(&end->interests[i]))
			return true;
	return false;
}

bool interests_name(const struct tcp_end *end, int fd)
{
	for (int i = 0; i < INTERESTS_MAX; i++)
		if (is_in_open_set(&end->interests[i]) && end->interests[i].fd == fd)
			return true;
	return false;
}

void interests_disown(struct tcp_end *end, int fd)
{
	for (int i = 0; i < INTERESTS_MAX; i++)
		if (end->interests[i].session && end->interests[i].fd == fd)
			end->interests[i].fd = -1;
}

bool interests_are_contested(struct tcp_end *end)
{
	bool contested = false;
	for (int i = 0; i < INTERESTS_MAX; i++) {
		struct event_set *set = hold_set_of(&end->interests[i]);
		if (set) {
			contested |= set->tracked.bar || share_is_contested(&set->tracked);
			tracked_release(&set->tracked);
		}
	}
	return contested;
}

void interests_forget(struct tcp_end *end)
{
	for (int i = 0; i < INTERESTS_MAX; i++)
		vacate(&end->interests[i]);
}

/* One call of epoll_ctl. */
struct change {
	struct event_set *set;
	struct tcp_end *end;
	int operation, fd;
	struct epoll_event event;
	bool must_bar;
};

static struct interest *find(const struct change *change)
{
	for (struct interest *interest = change->end->interests; interest < change->end->interests + INTERESTS_MAX;
	     interest++)
		if (interest->set == change->set && interest->fd == change->fd)
			return interest;
	return NULL;
}

/* The place is taken before we look for a session, and consent looks at the places after there is one. */
static struct interest *occupy(const struct change *change)
{
	for (struct interest *interest = change->end->interests; interest < change->end->interests + INTERESTS_MAX;
	     interest++) {
		struct event_set *old = hold_set_of(interest), *expected = old;
		bool is_taken = (!old || (old->fd < 0 && !interest->session)) &&
		                atomic_compare_exchange_strong(&interest->set, &expected, change->set);
		if (old && is_taken)
			tracked_release(&old->tracked);
		if (old)
			tracked_release(&old->tracked);
		if (is_taken) {
			pooled_hold(&change->set->tracked.pooled);
			interest->end = change->end;
			interest->fd = change->fd;
			interest->is_present = false;
			return interest;
		}
	}
	return NULL;
}

static void note_change(struct interest *interest, const struct change *change)
{
	interest->is_present = change->operation != EPOLL_CTL_DEL;
	interest->wanted = change->event;
	interest->is_spent = false;
	interest->was_changed = true;
}

/* A sleeper has to learn of the change, but is woken only if the member is ready. */
static void tell_sleepers(struct interest *interest)
{
	if (!interest->is_shadowed && !interest_take_events(interest)) {
		interest_ask_for_bell(interest);
		if (!interest_take_events(interest)) {
			list_remove(&interest->among_hot);
			return;
		}
	}
	interest_kick(interest);
}

static int change_attached(struct interest *interest, const struct change *change)
{
	const struct epoll_event *event = change->operation == EPOLL_CTL_DEL ? NULL : &change->event;
	if (interest->is_present == (change->operation == EPOLL_CTL_ADD))
		return interest->is_present ? -EEXIST : -ENOENT;
	int error = interest->is_shadowed || wants_shadow(event)
	                    ? register_attached(interest, interest->session, EPOLL_CTL_MOD, event)
	                    : 0;
	if (error)
		return error;
	note_change(interest, change);
	if (event)
		interest_heat(interest);
	if (event && interest->set->sleepers)
		tell_sleepers(interest);
	return 0;
}

static int change_in_kernel(const struct change *change)
{
	return sys_epoll_ctl(change->set->fd, change->operation, change->fd, change->event.events,
	                     change->event.data.u64);
}

static int change_unattached(struct interest *interest, struct change *change)
{
	bool removes = change->operation == EPOLL_CTL_DEL;
	struct session *session = removes ? NULL : session_hold(change->end);
	int error = session ? attach(interest, session, change->operation, &change->event) : -ENOLINK;
	/* The kernel's set must not report the socket before the ring's bytes are back in it. */
	change->must_bar = session && error == -ENOLINK;
	if (error == -ENOLINK)
		error = session ? NOT_OURS : change_in_kernel(change);
	session_release(session);
	if (!error) {
		note_change(interest, change);
		interest->is_unknown = !interest->session && !removes && (change->event.events & EPOLLONESHOT);
	}
	/* Paired with session_finish: it sees the member attached, or we see it finished. */
	if (interest->session && interest->session->is_finished)
		interest_detach(interest);
	else if (!interest->is_present)
		vacate(interest);
	return error;
}

static int carry_out(struct change *change)
{
	struct interest *interest = find(change);
	if (interest && interest->session && unlikely(interest->session->is_finished)) {
		interest_detach(interest);
		interest = find(change);
	}
	if (interest && interest->session)
		return change_attached(interest, change);
	if (interest || (change->operation == EPOLL_CTL_ADD && (interest = occupy(change))))
		return change_unattached(interest, change);
	int error = change->operation == EPOLL_CTL_ADD ? NOT_OURS : change_in_kernel(change);
	change->must_bar = error == NOT_OURS || (!error && change->operation == EPOLL_CTL_MOD);
	return error;
}

static void finish_change(void *argument)
{
	struct change *change = argument;
	if (owned_lock_is_mine(&change->set->lock))
		owned_unlock(&change->set->lock);
}

static HAS_UNWIND int change_member(struct change *change)
{
	struct unwind unwind;
	if (!owned_lock(&change->set->lock, NEVER))
		return -EDEADLK;
	unwind_begin(&unwind, finish_change, change);
	int result = carry_out(change);
	unwind_end(&unwind);
	if (change->must_bar)
		tracked_bar(&change->end->tracked, BAR_EPOLL);
	return result;
}

/* Event loops change a member for every request. One that is attached holds its socket and its set, so the set's lock
 * is all that this takes. */
static bool change_quickly(int set_fd, int operation, int fd, const struct epoll_event *event)
{
	struct tracked *socket = tracked_peek(fd), *owner = tracked_peek(set_fd);
	if (!socket || !owner || socket->kind != TRACKED_END || owner->kind != TRACKED_SET || thread_was_borrowed)
		return false;
	struct change change = { (struct event_set *)owner, (struct tcp_end *)socket, operation, fd,
		                 .must_bar = false };
	struct interest *interest = &change.end->interests[0];
	if (operation != EPOLL_CTL_DEL)
		change.event = *event;
	if (!interest->session || (change.event.events & (EPOLLET | EPOLLEXCLUSIVE)) ||
	    !owned_lock(&change.set->lock, NEVER))
		return false;
	bool is_done = interest->set == change.set && interest->session && interest->fd == fd &&
	               tracked_peek(fd) == socket && !interest->session->is_finished && !interest->is_shadowed &&
	               change_attached(interest, &change) == 0;
	owned_unlock(&change.set->lock);
	return is_done;
}

int shunt_upgrade_epoll_control(int set_fd, int operation, int fd, const struct epoll_event *event)
{
	bool removes = operation == EPOLL_CTL_DEL;
	if (!removes && (!event || (operation != EPOLL_CTL_ADD && operation != EPOLL_CTL_MOD)))
		return NOT_OURS;
	if (change_quickly(set_fd, operation, fd, event))
		return 0;
	struct change change = { .end = end_hold(fd), .operation = operation, .fd = fd };
	int result = NOT_OURS;
	if (!change.end) {
		if (operation == EPOLL_CTL_ADD && fd != set_fd)
			shunt_upgrade_bar(fd, BAR_EPOLL); /* a set within a set */
		return result;
	}
	change.set = event_set_hold(set_fd);
	if (!removes)
		change.event = *event;
	if (operation == EPOLL_CTL_ADD)
		share_claim(&change.end->tracked, fd);
	if (likely(change.set && share_claim(&change.set->tracked, set_fd) && !change.set->tracked.bar &&
	           !(change.event.events & EPOLLEXCLUSIVE)))
		result = change_member(&change);
	else if (!removes)
		tracked_bar(&change.end->tracked, change.set && change.set->tracked.bar == BAR_WAITS_WITH_RDMA
		                                          ? BAR_WAITS_WITH_RDMA
		                                          : BAR_EPOLL);
	if (change.set)
		tracked_release(&change.set->tracked);
	end_release(change.end);
	return result;
}
