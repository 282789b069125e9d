#include "core/plain/table/lifetime.h"

#include "base/service.h"
#include "base/settings.h"
#include "core/plain/report.h"
#include "core/plain/session/session.h"
#include "core/plain/table/sharing.h"
#include "core/plain/wait/event_set.h"

atomic_bool plain_is_off;
/* Kept from the first fork handler to the others. */
static FAST_THREAD_LOCAL bool is_forking;
static struct section forking;

static void before_fork(void)
{
	struct section section;
	is_forking = !plain_is_off && table_limit > 0;
	if (!is_forking)
		return;
	section_enter(&section);
	forking = section;
	sharing_begin();
}

static void after_fork(void)
{
	if (is_forking) {
		struct section section = forking;
		section_leave(&section);
	}
}

/* The rings were not mapped into the child, and our descriptors have been closed. */
static void forget_parent(struct tcp_end *end)
{
	if (end->session) {
		end->session = NULL;
		end_release(end);
	}
	end->sending = end->receiving = WAY_KERNEL;
	end->senders = end->readers = end->waiting = 0;
	end->stand_in = -1;
	end->is_engaged = false;
	end->bytes_at_fork = end->tcp_sent + end->tcp_received + 1;
	end->ring_sent = end->ring_received = end->replayed = 0;
	for (int i = 0; i < INTERESTS_MAX; i++)
		end->interests[i].session = NULL;
}

static void in_child(void)
{
	struct tcp_end *end;
	process_id(); /* which a vfork child must find set */
	report_forget_parent();
	if (!is_forking)
		return;
	event_sets_forget_parent();
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		forget_parent(end);
	sessions_forget_parent();
	own_descriptor_count = 0;
	crowded_from = INT_MAX;
	plain_halts = 0;
	after_fork();
}

void shunt_plain_start(void)
{
	int outer_errno = errno;
	/* The lock sets up the base's fork handlers, which must run inside ours. */
	control_lock();
	control_unlock();
	process_id();
	pthread_atfork(before_fork, after_fork, in_child);
	errno = outer_errno;
}

/* All are recalled before any is waited for, so that peers that do not answer cost one wait between them. */
static void all_go_back(enum unread unread)
{
	struct tcp_end *end;
	struct section section;
	section_enter(&section);
	sessions_recall_all();
	section_leave(&section);
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		end_go_back(end, unread);
}

void shunt_plain_halt(void)
{
	if (table_limit > 0 && !plain_is_off && !process_is_borrowed()) {
		plain_halts++;
		all_go_back(UNREAD_AWAITED);
	}
}

void shunt_plain_resume(void)
{
	if (plain_halts > 0 && !process_is_borrowed())
		plain_halts--;
}

void shunt_plain_exiting(void)
{
	bool has_work = table_limit > 0 && !plain_is_off;
	if ((!has_work && !settings()->reports) || process_is_borrowed())
		return;
	plain_halts++;
	if (has_work) /* with nothing abandoned, since other threads read on until the very end */
		all_go_back(UNREAD_KEPT);
	report_print();
}

void plain_withdraw(void)
{
	struct section section;
	plain_halts++;
	all_go_back(UNREAD_KEPT);
	section_enter(&section);
	sessions_dismiss_service();
	section_leave(&section);
	service_await_exit();
	plain_halts--;
}

bool shunt_plain_make_room(void)
{
	if (own_descriptor_count == 0 || process_is_borrowed())
		return false;
	crowded_from = INT_MAX;
	plain_withdraw();
	return true;
}

void shunt_plain_bequeath(void)
{
	for (int fd = 0; fd < table_limit; fd++)
		if (tracked_peek(fd) && sys(SYS_fcntl, fd, F_GETFD) == 0)
			shunt_plain_bar(fd, BAR_INHERITED);
}

void shunt_plain_bar_all(enum holdup why, bool and_later)
{
	if (plain_is_off || process_is_borrowed())
		return;
	plain_is_off = and_later;
	for (int fd = 0; fd < table_limit; fd++)
		shunt_plain_bar(fd, why);
	plain_withdraw();
	if (!and_later)
		return;
	report_note_off(why);
	/* A seccomp filter allows only the very calls that the program makes. A set may still hold a cookie of ours. */
	for (int fd = 0; fd < table_limit; fd++) {
		struct tracked *tracked = tracked_peek(fd);
		if (tracked && tracked->kind == TRACKED_END && (tracked = tracked_remove(fd)))
			tracked_release(tracked);
	}
}

void shunt_plain_read_settings(void)
{
	int outer_errno = errno;
	report_begin(); /* which reads them */
	errno = outer_errno;
}
