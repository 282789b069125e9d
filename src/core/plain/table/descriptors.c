/* What the program does to its descriptors: making, copying and closing them. */
#include <netinet/in.h>

#include "base/fd_passing.h"
#include "base/log.h"
#include "base/own_fd.h"
#include "base/service.h"
#include "base/spin.h"
#include "base/threads.h"
#include "core/plain/process/api.h"
#include "core/plain/process/uring.h"
#include "core/plain/reasons.h"
#include "core/plain/session/budget.h"
#include "core/plain/table/holders.h"
#include "core/plain/table/lifetime.h"
#include "core/plain/wait/event_set.h"

enum { STANDARD_STREAMS = 3 };

HOT void tracked_destroy(struct tracked *tracked)
{
	holders_release(tracked);
	if (tracked->kind == TRACKED_END)
		end_destroy((struct tcp_end *)tracked);
	else if (tracked->kind == TRACKED_SET)
		event_set_destroy((struct event_set *)tracked);
	else
		uring_destroy(tracked);
}

static void tracked_disable(struct tracked *tracked, int fd, enum fallback_reason why)
{
	if (tracked->kind == TRACKED_END)
		end_disable((struct tcp_end *)tracked, fd, why);
	else if (tracked->kind == TRACKED_SET)
		event_set_disable((struct event_set *)tracked, why);
}

void shunt_plain_disable(int fd, enum fallback_reason why)
{
	struct tracked *tracked = tracked_hold(fd);
	if (tracked) {
		tracked_disable(tracked, fd, why);
		tracked_release(tracked);
	}
}

static int disable_passed(int fd)
{
	shunt_plain_disable(fd, DISABLED_PASSED);
	return 0;
}

void shunt_plain_passing(const struct msghdr *message)
{
	for_each_passed_fd(message, disable_passed);
}

static HOT void untrack(int fd)
{
	struct tracked *tracked = tracked_remove(fd);
	if (!tracked)
		return;
	if (tracked->kind == TRACKED_END)
		end_lose_descriptor((struct tcp_end *)tracked, fd);
	else if (tracked->kind == TRACKED_SET)
		event_set_lose_descriptor((struct event_set *)tracked, fd);
	tracked_release(tracked);
}

void tracked_forget(int fd)
{
	struct tracked *tracked = tracked_remove(fd);
	if (!tracked)
		return;
	if (tracked->kind == TRACKED_END) {
		end_forget_descriptor((struct tcp_end *)tracked, fd);
	} else if (tracked->kind == TRACKED_SET) {
		struct event_set *set = (struct event_set *)tracked;
		tracked->descriptors--;
		if (set->fd == fd)
			set->fd = tracked_descriptor(tracked);
		event_set_disable(set, DISABLED_BYPASSED);
	}
	tracked_release(tracked);
}

/* For a number that the kernel has just given, outside a vfork child: drops any stale entry, and frees our own
 * descriptors if numbers are running out. */
static void clear_number(int fd)
{
	tracked_forget(fd);
	if (unlikely(fd >= high_water_fd))
		shunt_plain_make_room();
}

/* For a number that the kernel has just given. False if it must not be tracked. */
static ALWAYS_INLINE bool prepare_number(int fd)
{
	if (plain_is_off)
		return false;
	if (likely(!process_may_have_vfork_child && !tracked_peek(fd) && fd < high_water_fd))
		return true;
	if (process_is_vfork_child())
		return false;
	clear_number(fd);
	return true;
}

static ALWAYS_INLINE void install(struct tracked *tracked, int fd)
{
	if (!tracked_install(tracked, fd))
		tracked_disable(tracked, fd, DISABLED_BYPASSED);
	else if (fd < STANDARD_STREAMS && tracked->kind == TRACKED_END)
		tracked_disable(tracked, fd, DISABLED_STDIO);
}

static HOT struct tcp_end *track_socket(int fd)
{
	struct tcp_end *end = prepare_number(fd) ? end_new() : NULL;
	if (!end)
		return NULL;
	if (log_check_settings() != 0 || !(settings()->paths & path_bit(PATH_SHM))) {
		end_set_disabled(end, DISABLED_SETTING);
		reasons_note_setting();
	}
	install(&end->tracked, fd);
	return end;
}

void shunt_plain_opened_other(int fd)
{
	if (unlikely(tracked_peek(fd) || fd >= high_water_fd))
		prepare_number(fd);
}

HOT void shunt_plain_opened(int fd, int family, int type, int protocol)
{
	struct tcp_end *end = socket_is_tcp(family, type, protocol) ? track_socket(fd) : NULL;
	if (end)
		end_release(end);
	else
		shunt_plain_opened_other(fd);
}

HOT void shunt_plain_accepted(int listener, int fd)
{
	struct tcp_end *parent = end_hold(listener), *end = NULL;
	if (parent || (!plain_is_off && socket_int_option(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP))
		end = track_socket(fd);
	else
		shunt_plain_opened_other(fd);
	if (end) {
		end->was_accepted = true;
		reasons_note_connection(end, fd, NULL, 0);
		if (parent && parent->tracked.disabled == DISABLED_OPTION)
			end_set_disabled(end, DISABLED_OPTION);
		end_release(end);
	}
	if (parent)
		end_release(parent);
}

void shunt_plain_opened_set(int fd)
{
	struct event_set *set = prepare_number(fd) ? event_set_new(fd) : NULL;
	if (set) {
		install(&set->tracked, fd);
		tracked_release(&set->tracked);
	}
}

HOT void shunt_plain_connecting(int fd, const struct sockaddr *address, socklen_t size)
{
	if (tracked_peek(fd) && address && size >= sizeof address->sa_family && address->sa_family == AF_UNSPEC)
		shunt_plain_disable(fd, DISABLED_SHUT_DOWN);
}

HOT void shunt_plain_connected(int fd, const struct sockaddr *address, socklen_t size)
{
	struct tcp_end *end = end_hold(fd);
	if (!end)
		return;
	if (!end->is_connected && address->sa_family != AF_UNSPEC)
		reasons_note_connection(end, fd, address, size);
	end_release(end);
}

void shunt_plain_duplicated(int old, int fd)
{
	struct tracked *tracked = old == fd ? NULL : tracked_hold(old);
	if (!tracked) {
		if (old != fd)
			shunt_plain_opened_other(fd);
		return;
	}
	/* A copy that only a child has would send whatever the parent next opens down this connection. */
	if (!plain_is_off && !process_is_vfork_child()) {
		clear_number(fd);
		install(tracked, fd);
	} else if (!plain_is_off) {
		tracked_disable(tracked, fd, DISABLED_INHERITED); /* a vfork child, on its way to exec */
	}
	tracked_release(tracked);
}

/* Whether the kernel has all of the socket's bytes and state, so that the socket would go on working if it were
 * forgotten too early. */
static bool is_all_in_kernel(const struct tracked *tracked)
{
	const struct tcp_end *end = (const struct tcp_end *)tracked;
	return tracked->kind == TRACKED_END && tracked->descriptors == 1 && !tracked->holders && !end->has_shm_state &&
	       !end->waiting && !*end_error(end) && !stats_slot_is_open(&end->stats_slot);
}

HOT bool shunt_plain_closing(int fd)
{
	const struct tracked *tracked = tracked_peek(fd);
	if (tracked && ((!process_may_have_vfork_child && is_all_in_kernel(tracked)) || !process_is_vfork_child()))
		untrack(fd);
	return !own_fd_is_private(fd);
}

bool shunt_plain_replacing(int old, int fd)
{
	bool is_own = own_fd_is_private(fd);
	if (old == fd || (!is_own && !tracked_peek(fd)))
		return true;
	if (!plain_may_make_no_call() && sys(SYS_fcntl, old, F_GETFD) < 0)
		return true;
	if (process_is_vfork_child()) {
		if (is_own) /* it may be a channel, which this child needs in order to leave a session */
			plain_leave_all();
		return true;
	}
	if (!is_own) {
		untrack(fd);
		return true;
	}
	stats_move_descriptor(fd);
	if (own_fd_is_private(fd))
		plain_withdraw(FALLBACK_DESCRIPTORS);
	/* A call that was using our descriptor releases it as soon as it has woken. */
	uint64_t deadline = deadline_after(SECOND);
	for (unsigned round = 0; own_fd_is_private(fd) && clock_now() < deadline; round++)
		spin_back_off(round);
	return !own_fd_is_private(fd);
}

/* The service thread would keep the old table: files that the program closes would stay open there, and new ones would
 * be missing. So that thread ends first, as for a change of rights. */
static void take_own_table(int flags)
{
	struct confinement change = { 0 };
	shunt_plain_confining(&change);
	shunt_plain_confined(&change, sys(SYS_close_range, UINT32_MAX, UINT32_MAX, flags) == 0);
}

int shunt_plain_close_range(unsigned first, unsigned last, int flags)
{
	if (first <= last && (flags & CLOSE_RANGE_IN_OWN_TABLE) && !plain_is_off && !process_is_vfork_child()) {
		/* Other threads would keep the old table, so that one of our entries could stand for two files. */
		if (!is_only_program_thread())
			shunt_plain_disable_all(DISABLED_FD_TABLES, true);
		else if (service_has_thread())
			take_own_table(flags);
	}
	if (first > last || (flags & CLOSE_RANGE_ON_EXEC) ||
	    (first >= (unsigned)table_limit && own_fd_next_private(0) < 0))
		return NOT_OURS;
	/* A vfork child keeps ours too, since it may need a channel before its exec closes them. */
	unsigned limit = process_is_vfork_child() ? 0 : (unsigned)table_limit;
	/* A kernel that lacks the call, or dislikes the flags, must find everything as it was. */
	int error = sys(SYS_close_range, UINT32_MAX, UINT32_MAX, flags);
	for (unsigned fd = first; !error && fd <= last && fd < limit; fd++)
		untrack((int)fd);
	while (!error && first <= last && first <= INT32_MAX) {
		int own = own_fd_next_private((int)first);
		if (own < 0 || (unsigned)own > last)
			return sys(SYS_close_range, first, last, flags);
		if ((unsigned)own > first)
			error = sys(SYS_close_range, first, own - 1, flags);
		first = (unsigned)own + 1;
	}
	return error;
}
