/* epoll_ctl: the program's changes to its sets. */
#include "base/unwind.h"
#include "core/plain/session/session.h"
#include "core/plain/table/holders.h"
#include "core/plain/wait/event_set.h"

/* One call of epoll_ctl. */
struct change {
	struct event_set *set;
	struct tcp_end *end;
	int operation, fd;
	struct epoll_event event;
	bool must_disable;
};

static ALWAYS_INLINE struct interest *find(const struct change *change)
{
	for_each_interest(interest, change->end)
		if (interest->set == change->set && interest->fd == change->fd)
			return interest;
	return NULL;
}

static void note_change(struct interest *interest, const struct change *change)
{
	interest->is_present = change->operation != EPOLL_CTL_DEL;
	interest->wanted = change->event;
	interest->is_disarmed = false;
	interest->was_changed = true;
	if (interest->session)
		interest_publish(interest);
}

/* A sleeper has to learn of the change, but is woken only if the member is ready. */
static void tell_sleepers(struct interest *interest)
{
	if (!interest->is_shadowed && !interest_take_events(interest)) {
		interest_ask_for_doorbell(interest);
		if (!interest_take_events(interest)) {
			list_remove(&interest->among_hot);
			return;
		}
	}
	interest_wake_sleeper(interest);
}

static int change_attached(struct interest *interest, const struct change *change)
{
	const struct epoll_event *event = change->operation == EPOLL_CTL_DEL ? NULL : &change->event;
	if (interest->is_present == (change->operation == EPOLL_CTL_ADD))
		return interest->is_present ? -EEXIST : -ENOENT;
	int error =
		interest->is_shadowed || wants_shadow(event) ? interest_register(interest, EPOLL_CTL_MOD, event) : 0;
	if (error)
		return error;
	note_change(interest, change);
	if (event)
		interest_mark_hot(interest);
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
	if (session && session->is_over) {
		session_release(session);
		session = NULL;
	}
	int error = session ? interest_attach(interest, session, change->operation, &change->event) : -ENOLINK;
	/* The kernel's set must not report the socket before the ring's bytes are back in it. */
	change->must_disable = session && error == -ENOLINK;
	if (error == -ENOLINK)
		error = session ? NOT_OURS : change_in_kernel(change);
	session_release(session);
	if (!error) {
		note_change(interest, change);
		interest->is_unknown = !interest->session && !removes && (change->event.events & EPOLLONESHOT);
	}
	/* Paired with `finish` in session/leaving.c: either that sees the member attached, or we see the session
	 * finished. */
	if (interest->session && interest->session->is_finished)
		interest_detach(interest);
	else if (!interest->is_present)
		interest_free_slot(interest);
	return error;
}

static int carry_out(struct change *change)
{
	struct interest *interest = find(change);
	if (interest && interest->session && unlikely(interest->session->is_finished) &&
	    !(change->operation == EPOLL_CTL_MOD && wants_shadow(&change->event) &&
	      interest_guards_sleepers(interest))) {
		interest_detach(interest);
		interest = find(change);
	}
	if (interest && interest->session)
		return change_attached(interest, change);
	if (interest || (change->operation == EPOLL_CTL_ADD &&
	                 (interest = interest_take_slot(change->end, change->set, change->fd))))
		return change_unattached(interest, change);
	int error = change->operation == EPOLL_CTL_ADD ? NOT_OURS : change_in_kernel(change);
	change->must_disable = error == NOT_OURS || (!error && change->operation == EPOLL_CTL_MOD);
	return error;
}

static HOT void finish_change(void *argument)
{
	struct change *change = argument;
	if (owned_lock_is_mine(&change->set->lock))
		owned_unlock(&change->set->lock);
}

static HOT HAS_UNWIND int change_member(struct change *change)
{
	struct unwind unwind;
	if (!owned_lock(&change->set->lock, NEVER))
		return -EDEADLK;
	unwind_begin(&unwind, finish_change, change);
	int result = carry_out(change);
	unwind_end(&unwind);
	if (change->must_disable)
		end_disable(change->end, change->fd, DISABLED_EPOLL);
	return result;
}

/* The fast path, since event loops change a member for every request. An attached member holds its socket and its set,
 * so the set's lock is all that this takes. */
static bool change_fast(int set_fd, int operation, int fd, const struct epoll_event *event)
{
	struct tracked *socket = tracked_peek(fd), *owner = tracked_peek(set_fd);
	if (!socket || !owner || socket->kind != TRACKED_END || owner->kind != TRACKED_SET || thread_ran_vfork_child ||
	    ((struct event_set *)owner)->is_inherited || holders_disabled(owner))
		return false;
	struct change change = { (struct event_set *)owner, (struct tcp_end *)socket, operation, fd,
		                 .must_disable = false };
	struct interest *interest = &change.end->first_interest;
	if (operation != EPOLL_CTL_DEL)
		change.event = *event;
	if (!interest->session || (change.event.events & (EPOLLET | EPOLLEXCLUSIVE)) ||
	    !owned_lock(&change.set->lock, NEVER))
		return false;
	bool is_done = interest->set == change.set && interest->session && interest->fd == fd &&
	               tracked_peek(fd) == socket && !interest->session->is_finished && !interest->is_shadowed &&
	               !change.set->is_nested && change_attached(interest, &change) == 0;
	owned_unlock(&change.set->lock);
	return is_done;
}

/* For a change that goes straight to the kernel. A member that the program has removed stays in the kernel's set while
 * it is attached, so the kernel would refuse to add it. */
static OUT_OF_LINE void detach_if_removed(const struct change *change)
{
	if (!change->set || !change->set->member_count || !owned_lock(&change->set->lock, NEVER))
		return;
	struct interest *interest = find(change);
	if (interest && interest->session && !interest->is_present)
		interest_detach(interest);
	owned_unlock(&change->set->lock);
}

HOT int shunt_plain_epoll_control(int set_fd, int operation, int fd, const struct epoll_event *event)
{
	bool removes = operation == EPOLL_CTL_DEL;
	if (!removes && (!event || (operation != EPOLL_CTL_ADD && operation != EPOLL_CTL_MOD)))
		return NOT_OURS;
	if (change_fast(set_fd, operation, fd, event))
		return 0;
	struct change change = { .end = end_hold(fd), .operation = operation, .fd = fd };
	int result = NOT_OURS;
	if (!change.end) {
		if (operation == EPOLL_CTL_ADD && fd != set_fd)
			event_set_nest(fd);
		return result;
	}
	change.set = event_set_hold(set_fd);
	if (!removes)
		change.event = *event;
	if (change.set)
		event_set_claim(change.set);
	if (unlikely(change.end->tracked.holders) && change.set && change.set->tracked.holders)
		holders_become_registrar(&change.end->tracked);
	if (change.set && unlikely(change.set->has_other_user) && !removes)
		end_disable_serving(change.end, fd, DISABLED_EPOLL);
	if (likely(change.set && !change.set->tracked.disabled && !(change.event.events & EPOLLEXCLUSIVE))) {
		result = change_member(&change);
		if (unlikely(change.set->is_nested) && !removes && !(change.event.events & EPOLLONESHOT)) {
			end_disable(change.end, fd, DISABLED_EPOLL);
			interests_detach(change.end);
		}
	} else if (!removes) {
		end_disable(change.end, fd,
		            change.set && change.set->tracked.disabled == DISABLED_WAITS_WITH_RDMA
		                    ? DISABLED_WAITS_WITH_RDMA
		                    : DISABLED_EPOLL);
		detach_if_removed(&change);
	}
	if (change.set)
		tracked_release(&change.set->tracked);
	end_release(change.end);
	return result;
}
