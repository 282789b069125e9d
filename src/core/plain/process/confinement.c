/* Keeping the service thread out of a change of rights.
 *
 * Capabilities, filters and Landlock bind only the calling thread, so a service thread that lived on would keep what
 * the program has dropped. glibc repeats a change of ids in every thread, and aborts if one then gets another result.
 * So the thread ends before the change, and the next is made by a thread of the program's, whose rights it takes. */
#include <sys/prctl.h>

#include "base/interruption.h"
#include "base/service.h"
#include "base/signals.h"
#include "core/plain/process/api.h"
#include "core/plain/process/privileges.h"
#include "core/plain/process/resident.h"
#include "core/plain/process/sandbox.h"
#include "core/plain/table/lifetime.h"
#include "core/plain/table/tracked.h"

/* Under a tight filter the thread could not be made again, and no call may be made to look further. */
static bool has_replaceable_thread(void)
{
	return service_has_thread() && !sandbox_is_known_to_forbid_essentials();
}

bool shunt_plain_is_confining(struct confinement *out, long number, const long *a)
{
	out->has_suspended = out->may_forbid_threads = false;
	out->is_filter = number == SYS_seccomp || (number == SYS_prctl && (int)a[0] == PR_SET_SECCOMP);
	out->forbids_new_privileges = number == SYS_prctl && (int)a[0] == PR_SET_NO_NEW_PRIVS;
	if (out->is_filter)
		return sandbox_predict(number, a, &out->limits);
	if (!privileges_may_change(number, a) || (out->forbids_new_privileges && resident_has_no_new_privileges()))
		return false;
	/* A vfork child has no thread but its own. */
	return !has_replaceable_thread() || (sys(SYS_getpid) == process_id() && !privileges_would_stay(number, a));
}

/* Suspends the service thread if other faces' connections, which cannot leave their path, still need it. Not in a
 * signal handler, which could not make the new thread. */
static bool suspend_for_others(const struct confinement *change)
{
	struct blocked_signals signals;
	if (!has_replaceable_thread() || change->may_forbid_threads ||
	    (change->is_filter && change->limits.forbids_essentials) || !sandbox_allows_essentials())
		return false;
	signals_block(&signals);
	bool suspends = !thread_may_be_in_handler(&signals.mask);
	if (suspends)
		service_suspend();
	signals_restore(&signals);
	return suspends;
}

void shunt_plain_confining(struct confinement *change)
{
	int outer_errno = errno;
	plain_halts++;
	if (has_replaceable_thread() && process_is_vfork_child()) /* the thread is its parent's */
		return;
	/* A handshake that another thread has begun may yet start the service thread. That thread then has the rights
	 * of a thread that this call does not bind, or glibc changes its ids with the rest. */
	if (has_replaceable_thread() && !plain_is_off)
		plain_withdraw(FALLBACK_PAUSED);
	change->has_suspended = suspend_for_others(change);
	if (change->is_filter)
		sandbox_impose(&change->limits);
	errno = outer_errno;
}

void shunt_plain_confined(const struct confinement *change, bool has_succeeded)
{
	struct blocked_signals signals;
	if (change->is_filter && !has_succeeded)
		sandbox_lift(&change->limits);
	if (change->forbids_new_privileges && has_succeeded)
		resident_note_no_new_privileges();
	if (change->has_suspended) {
		signals_block(&signals);
		service_resume();
		signals_restore(&signals);
	}
	plain_halts--;
}
