/* Attaching the members of epoll sets to sessions, and giving them back to the kernel. */
#include "core/plain/session/session.h"
#include "core/plain/table/holders.h"
#include "core/plain/wait/event_set.h"

/* EPOLLOUT is included because a channel is always writable. So the kernel never drops a doorbell's edge, even if
 * another thread has read its byte. */
#define DOORBELL_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)
#define SOCKET_EVENTS (EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET)

static uint64_t cookie_for(const struct interest *interest, enum cookie_kind kind)
{
	uint32_t number = interest_number(interest);
	return cookie_around(UINT32_C(1) * COOKIE_MARK << COOKIE_MARK_SHIFT | number << 1 | (uint32_t)kind);
}

struct interest *interest_of_cookie(const struct event_set *set, uint64_t cookie)
{
	struct interest *interest = interest_with_number(((uint32_t)cookie & ((1U << COOKIE_MARK_SHIFT) - 1)) >> 1);
	return interest && interest->set == set && interest->session ? interest : NULL;
}

static int control_socket(const struct interest *interest, int operation, uint32_t events, uint64_t data)
{
	return sys_epoll_ctl(interest->set->fd, operation, interest->fd, events, data);
}

/* -ENOENT if the session has retired its channel. */
static int control_doorbell(const struct interest *interest, int operation, struct session *session)
{
	int channel = session_hold_channel(session);
	if (channel < 0)
		return -ENOENT;
	int error = sys_epoll_ctl(interest->set->fd, operation, channel, DOORBELL_EVENTS,
	                          cookie_for(interest, COOKIE_DOORBELL));
	session_release_channel(session);
	return error == -EEXIST ? 0 : error; /* two descriptors of one socket share a doorbell */
}

void interest_mark_hot(struct interest *interest)
{
	if (!list_linked(&interest->among_hot)) {
		interest->reported_in = interest->set->round - 1;
		list_append(&interest->set->hot, &interest->among_hot);
	}
}

/* What the kernel's set holds for the member's socket: the program's `event` if that is shadowed, or else a cookie. */
static struct epoll_event registration_for(const struct interest *interest, bool is_shadowed,
                                           const struct epoll_event *event)
{
	return is_shadowed ? *event
	                   : (struct epoll_event){ SOCKET_EVENTS, { .u64 = cookie_for(interest, COOKIE_SOCKET) } };
}

/* Without a channel, the socket's own events have to do, and it may have none. The load of channel_is_retired is paired
 * with has_sleepers in sleepers.c: either we avoid a channel that is about to close, or its closer sees the sleeper. */
static bool wake_sleeper(const struct interest *interest, bool needs_answer)
{
	if (!interest->session->channel_is_retired && control_doorbell(interest, EPOLL_CTL_MOD, interest->session) == 0)
		return true;
	const struct epoll_event held = registration_for(interest, interest->is_shadowed, &interest->wanted);
	return control_socket(interest, EPOLL_CTL_MOD, held.events, held.data.u64) == 0 && needs_answer &&
	       sys_poll_now(interest->fd, held.events) != 0;
}

void interest_wake_sleeper(const struct interest *interest)
{
	wake_sleeper(interest, false);
}

bool interest_try_waking_sleeper(const struct interest *interest)
{
	return wake_sleeper(interest, true);
}

static void index_by_data(struct interest *interest, uint64_t data)
{
	list_remove(&interest->among_shadowed);
	if (interest->is_shadowed)
		list_append(shadowed_with(interest->set, data), &interest->among_shadowed);
}

int interest_register(struct interest *interest, int operation, const struct epoll_event *event)
{
	bool shadows = wants_shadow(event);
	const struct epoll_event held = registration_for(interest, shadows, event);
	int error = control_socket(interest, operation, held.events, held.data.u64);
	if (!error) {
		interest->is_shadowed = shadows;
		interest->has_kernel_events = !shadows;
		interest->set->kernel_may_duplicate |= shadows;
		if (interest->session)
			index_by_data(interest, shadows ? event->data.u64 : 0);
	}
	return error;
}

static struct interest_copy *copy_of(const struct interest *interest)
{
	return &interest->session->shared->interests[interest->copy];
}

/* Once the session has been left, a forked process may have the same slot in use for another set, and so needs a copy
 * of its own. False if none is left. */
static bool choose_copy(struct interest *interest, struct session *session)
{
	uint32_t index = session->has_left ? INTERESTS_MAX + session->shared->late_copies++ : interest->ordinal;
	interest->copy = (uint8_t)index;
	return index < INTEREST_COPIES_MAX;
}

void interest_publish_slowly(const struct interest *interest)
{
	struct interest_copy *copy = copy_of(interest);
	/* Relaxed, but for the last, which pairs with interest_catch_up. Two users at once disable the set in any
	 * case. */
	atomic_store_explicit(&copy->data, interest->wanted.data.u64, memory_order_relaxed);
	atomic_store_explicit(&copy->events, interest->wanted.events, memory_order_relaxed);
	atomic_store_explicit(&copy->is_present, interest->is_present, memory_order_relaxed);
	atomic_store_explicit(&copy->is_disarmed, interest->is_disarmed, memory_order_relaxed);
	atomic_store_explicit(&copy->is_detached, false, memory_order_relaxed);
	atomic_store_explicit(&copy->is_written, true, memory_order_release);
}

bool interest_catch_up(struct interest *interest)
{
	const struct interest_copy *copy = copy_of(interest);
	if (copy->is_written) { /* paired with interest_publish_slowly */
		const struct epoll_event wanted = { copy->events, { .u64 = copy->data } };
		interest->is_shadowed = wants_shadow(&wanted);
		interest->was_changed |= interest->wanted.events != wanted.events && !interest->is_shadowed;
		interest->wanted = wanted;
		interest->is_present = copy->is_present;
		interest->is_disarmed = copy->is_disarmed;
		index_by_data(interest, copy->data);
		interest_mark_hot(interest);
	}
	return !copy->is_detached;
}

static void join_members(struct interest *interest, uint64_t data)
{
	list_init(&interest->among_shadowed);
	index_by_data(interest, data);
	interest->knows_of_leaving = false;
	list_append(&interest->set->members, &interest->among_members);
	list_init(&interest->among_hot);
	interest_mark_hot(interest);
}

int interest_attach(struct interest *interest, struct session *session, int operation, const struct epoll_event *event)
{
	struct event_set *set = interest->set;
	set->member_count++;
	bool is_ours = !set->is_inherited &&
	               (set->has_other_user ? session->needs_sync
	                                    : holders_become_user(&set->tracked) && !holders_disabled(&set->tracked));
	/* After leaving no doorbell rings, so the channel is only wanted for waking our own sleepers. */
	if (!is_ours || set->tracked.disabled || !choose_copy(interest, session) ||
	    (control_doorbell(interest, EPOLL_CTL_ADD, session) != 0 && !session->needs_sync)) {
		set->member_count--;
		return -ENOLINK;
	}
	interest->is_shadowed = true;
	interest->has_kernel_events = false;
	int error = operation || !wants_shadow(event)
	                    ? interest_register(interest, operation ? operation : EPOLL_CTL_MOD, event)
	                    : 0;
	if (error) {
		control_doorbell(interest, EPOLL_CTL_DEL, session);
		set->member_count--;
		return error;
	}
	pooled_hold(&session->pooled);
	interest->is_newly_attached = !operation;
	set->kernel_may_duplicate |= interest->is_shadowed; /* an edge from its time on TCP may be waiting */
	interest->is_disarmed = interest->was_changed = false;
	interest->seen_to = 0;
	interest->session = session;
	/* Asked afterwards, since a child that is forked before that store inherits the member detached. */
	interest->was_attached_alone = !holders_include_others(&interest->end->tracked);
	interest->is_unknown = false;
	copy_of(interest)->is_written = copy_of(interest)->is_detached = false;
	join_members(interest, event->data.u64);
	return 0;
}

void interests_inherit(struct tcp_end *end)
{
	for_each_interest(interest, end) {
		if (interest->session && interest->set) {
			interest->set->member_count++;
			interest->has_kernel_events |= !interest->is_shadowed; /* as in mark_all_hot */
			join_members(interest, interest->wanted.data.u64);
		} else {
			interest->session = NULL;
		}
	}
}

/* The kernel's one edge for the end of the stream may have come while the empty ring still answered reads with
 * EAGAIN. */
static bool has_ended(const struct interest *interest)
{
	return sys_poll_now(interest->fd, POLLRDHUP) != 0;
}

static void give_back_to_kernel(struct interest *interest)
{
	const struct epoll_event *wanted = &interest->wanted;
	control_doorbell(interest, EPOLL_CTL_DEL, interest->session);
	if (atomic_exchange(&copy_of(interest)->is_detached, true))
		return; /* another process has done so, and may have changed the member since */
	if (!interest->is_present)
		control_socket(interest, EPOLL_CTL_DEL, 0, 0);
	else if (interest->is_disarmed) /* the kernel would report a hang-up unasked, so that goes to a stale cookie */
		control_socket(interest, EPOLL_CTL_MOD, EPOLLONESHOT, cookie_for(interest, COOKIE_SOCKET));
	else if (!interest->is_shadowed || interest->has_kernel_events || has_ended(interest))
		control_socket(interest, EPOLL_CTL_MOD, wanted->events, wanted->data.u64);
}

/* Whether the set is an inherited one that another living process uses, and so is that process's to change. */
static bool is_anothers(const struct event_set *set)
{
	return set->is_inherited && !set->tracked.disabled && holders_have_other_user(&set->tracked);
}

/* Whether this process is closing a set in which another process has the same member attached. That process needs the
 * member to stay so, since the kernel cannot report the ring's bytes, and it restores the registration itself. */
static bool is_left_to_another(const struct interest *interest)
{
	const struct tracked *set = &interest->set->tracked, *end = &interest->end->tracked;
	/* A process that disables the socket may detach its members too, unless its reason is that it uses the set. */
	bool may_be_detached_there = holders_disabled(end) && holders_disabled(set) != FALLBACK_HOLDERS;
	return set->descriptors == 0 && !interest->set->sleepers && interest->was_attached_alone &&
	       !may_be_detached_there && holders_include_others(set) && holders_include_others(end);
}

void interest_detach_among_others(struct interest *interest)
{
	struct session *session = interest->session;
	struct event_set *set = interest->set;
	if ((!set->is_inherited || (interest_catch_up(interest) && !is_anothers(set))) && !is_left_to_another(interest))
		give_back_to_kernel(interest);
	list_remove(&interest->among_hot);
	list_remove(&interest->among_shadowed);
	list_remove(&interest->among_members);
	interest->is_unknown = interest->is_present && (interest->wanted.events & EPOLLONESHOT);
	interest->session = NULL;
	set->member_count--;
	if (!interest->is_present)
		interest_free_slot(interest);
	session_release(session);
}

void interest_detach(struct interest *interest)
{
	struct event_set *set = interest->set;
	interest_detach_among_others(interest);
	event_set_replace_wake_up(set);
}

/* Attaches one member to `session`, or detaches it if that is NULL. -EAGAIN if that must wait. */
static int bring_to(struct interest *interest, struct session *session)
{
	int error = 0;
	if (interest->session == session)
		return 0;
	struct event_set *set = interest_lock_set(interest);
	if (!set)
		return interest->set ? -EAGAIN : 0;
	if (interest->set == set && interest->session && interest->session != session)
		interest_detach(interest);
	/* A child that has the set to itself, and has yet to use it, does so now. */
	if (session && set->is_inherited && !set->member_count)
		set->is_inherited = false;
	if (session && interest->set == set && set->fd >= 0 && !interest->session)
		error = interest->is_unknown ? -EAGAIN : interest_attach(interest, session, 0, &interest->wanted);
	interest_unlock_set(set);
	return error;
}

int interests_attach(struct tcp_end *end, struct session *session)
{
	int result = 0;
	for_each_interest(interest, end) {
		int error = bring_to(interest, session);
		if (error && error != -EAGAIN)
			return error;
		result = error ? error : result;
	}
	return result;
}

/* A member whose set cannot be locked now still works, and the next wait that is about to sleep detaches it. */
void interests_detach(struct tcp_end *end)
{
	for_each_interest(interest, end)
		bring_to(interest, NULL);
}

bool interest_guards_sleepers(const struct interest *interest)
{
	return interest->is_shadowed && interest->fd >= 0 && interest->end->hides_reset && interest->set->sleepers;
}

static bool may_have_had_false_events(const struct session *session)
{
	return session->shared->has_had_owed_copies || session->end->hides_reset;
}

/* Whether a member whose session is over stays attached until the next wait on its set. A sleeper may have been handed
 * the kernel's edge for owed copies or a hidden reset, which only the session can correct. And the process that uses an
 * inherited set may die before it has restored the kernel's registration, and leave the set to us. */
static bool leave_to_next_wait(struct interest *interest)
{
	struct event_set *set = interest->session ? interest_lock_set(interest) : NULL;
	if (!set)
		return false;
	bool is_left = interest->set == set && interest->session &&
	               ((interest->is_shadowed && set->sleepers && may_have_had_false_events(interest->session)) ||
	                (interest->end->tracked.descriptors > 0 && is_anothers(set)));
	if (is_left)
		interest_mark_hot(interest);
	interest_unlock_set(set);
	return is_left;
}

void interests_attach_fired(struct tcp_end *end, struct session *session)
{
	for_each_interest(interest, end) {
		struct event_set *set = interest->is_unknown ? interest_lock_set(interest) : NULL;
		if (!set)
			continue;
		/* /proc shows a member as armed if it fired during an earlier session. */
		if (interest->set == set && set->fd >= 0 && interest->is_unknown && !interest->session &&
		    (interest->is_disarmed || interest_has_fired(interest)) &&
		    interest_attach(interest, session, 0, &interest->wanted) == 0) {
			interest->is_disarmed = true;
			interest_publish(interest);
		}
		interest_unlock_set(set);
	}
}

void interests_detach_finished(struct tcp_end *end)
{
	for_each_interest(interest, end)
		if (!leave_to_next_wait(interest))
			bring_to(interest, NULL);
}

/* Pooled memory is always a set, so the functions below may read a set that they do not hold. */
static bool is_in_open_set(const struct interest *interest)
{
	const struct event_set *set = interest->set;
	return set && set->fd >= 0;
}

bool interests_block_consent(const struct tcp_end *end)
{
	for_each_interest(interest, end)
		if (interest->is_unknown && is_in_open_set(interest))
			return true;
	return false;
}

bool interests_use_fd(const struct tcp_end *end, int fd)
{
	for_each_interest(interest, end)
		if (is_in_open_set(interest) && interest->fd == fd &&
		    (!interest->set->is_inherited || end->tracked.descriptors > 0))
			return true;
	return false;
}

static OUT_OF_LINE void forget_fd(struct interest *interest)
{
	const struct session *session = interest->session; /* not held: pooled memory is always a session */
	if (session && session->is_finished)
		bring_to(interest, NULL);
	if (interest->session)
		interest->fd = -1;
}

HOT void interests_forget_fd(struct tcp_end *end, int fd)
{
	for_each_interest(interest, end)
		if (unlikely(interest->session) && interest->fd == fd)
			forget_fd(interest);
}

enum fallback_reason interests_fallback_reason(struct tcp_end *end)
{
	enum fallback_reason disabled = FALLBACK_NONE;
	for_each_interest(interest, end) {
		struct event_set *set = interest_hold_set(interest);
		if (set) {
			disabled = (enum fallback_reason)max_size(
				disabled, max_size(set->tracked.disabled, holders_disabled(&set->tracked)));
			tracked_release(&set->tracked);
		}
	}
	return disabled >= DISABLED_SETTING ? DISABLED_EPOLL : disabled;
}
