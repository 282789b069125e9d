/* Attaching the members of epoll sets to sessions, and giving them back to the kernel. */
#include "core/plain/session/session.h"
#include "core/plain/table/sharing.h"
#include "core/plain/wait/event_set.h"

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

int interest_register(struct interest *interest, struct session *session, int operation,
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

int interest_attach(struct interest *interest, struct session *session, int operation, const struct epoll_event *event)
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
	                    ? interest_register(interest, session, operation ? operation : EPOLL_CTL_MOD, event)
	                    : 0;
	if (error) {
		control_bell(interest, EPOLL_CTL_DEL, session);
		leave_members(set);
		return error;
	}
	pooled_hold(&session->pooled);
	interest->is_fresh = !operation;
	set->kernel_may_echo |= interest->is_shadowed; /* an edge from its time on TCP may be waiting */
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

HOT void interest_vacate(struct interest *interest)
{
	interest->is_unknown = false;
	struct event_set *set = atomic_exchange(&interest->set, NULL);
	if (set)
		tracked_release(&set->tracked);
}

/* The kernel's one edge for the end may have come while the empty ring still answered reads with EAGAIN. */
static bool has_ended(const struct interest *interest)
{
	return sys_poll_now(interest->fd, POLLRDHUP) != 0;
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
	else if (!interest->is_shadowed || (owes_edge && (wanted->events & EVENTS_OUT)) || has_ended(interest))
		control_socket(interest, EPOLL_CTL_MOD, wanted->events, wanted->data.u64);
	list_remove(&interest->among_members);
	list_remove(&interest->among_hot);
	interest->is_unknown = interest->is_present && (wanted->events & EPOLLONESHOT);
	interest->session = NULL;
	leave_members(set);
	if (!interest->is_present)
		interest_vacate(interest);
	session_release(session);
}

HOT struct event_set *interest_hold_set(const struct interest *interest)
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
	struct event_set *set = interest->session == session ? NULL : interest_hold_set(interest);
	int error = 0;
	if (!set)
		return 0;
	if (!owned_lock(&set->lock, LOCK_PATIENCE)) {
		error = -EAGAIN;
	} else {
		if (interest->set == set && interest->session && interest->session != session)
			interest_detach(interest);
		if (session && interest->set == set && set->fd >= 0 && !interest->session)
			error = interest->is_unknown ? -EAGAIN
			                             : interest_attach(interest, session, 0, &interest->wanted);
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

HOT void interests_disown(struct tcp_end *end, int fd)
{
	for (int i = 0; i < INTERESTS_MAX; i++)
		if (end->interests[i].session && end->interests[i].fd == fd)
			end->interests[i].fd = -1;
}

bool interests_are_contested(struct tcp_end *end)
{
	bool contested = false;
	for (int i = 0; i < INTERESTS_MAX; i++) {
		struct event_set *set = interest_hold_set(&end->interests[i]);
		if (set) {
			contested |= set->tracked.bar || share_is_contested(&set->tracked);
			tracked_release(&set->tracked);
		}
	}
	return contested;
}

HOT void interests_forget(struct tcp_end *end)
{
	for (int i = 0; i < INTERESTS_MAX; i++)
		if (end->interests[i].set)
			interest_vacate(&end->interests[i]);
}
