#include "core/plain/process/resident.h"

#include "base/clock.h"
#include "base/interruption.h"
#include "base/service.h"
#include "core/plain/process/api.h"
#include "core/plain/process/sandbox.h"
#include "core/plain/section.h"
#include "core/plain/table/lifetime.h"
#include "core/plain/table/tracked.h"

static void never_expires(struct service_timer *timer)
{
	(void)timer;
}

/* The service thread does not end while it has a timer. */
static struct service_timer keeper = { .expired = never_expires };
static atomic_bool resident_is_confined;
static FAST_THREAD_LOCAL bool thread_is_confined;

void resident_note_no_new_privileges(void)
{
	thread_is_confined = true;
}

bool resident_has_no_new_privileges(void)
{
	return service_timer_is_running(&keeper) && resident_is_confined;
}

void resident_dismiss(void)
{
	service_timer_stop(&keeper);
}

/* Also runs when the thread that asked for the limit ends. Otherwise the service thread would keep alive a process
 * whose own threads have all ended. */
static void let_thread_go(void *unused)
{
	(void)unused;
	resident_dismiss();
	service_stop_if_idle();
}

static bool watch_thread_exit(void)
{
	static pthread_key_t key;
	static bool has_key;
	has_key = has_key || pthread_key_create(&key, let_thread_go) == 0;
	return has_key && pthread_setspecific(key, &keeper) == 0;
}

void shunt_plain_limiting_processes(bool forbids_threads)
{
	struct section section;
	int outer_errno = errno;
	if (!forbids_threads && service_timer_is_running(&keeper) && !process_is_vfork_child())
		let_thread_go(NULL);
	if (!forbids_threads || table_limit == 0 || plain_is_off || process_is_vfork_child() ||
	    !sandbox_allows_sessions())
		return;
	section_enter(&section);
	if (!service_timer_is_running(&keeper) && !thread_may_be_in_handler(deferral_outer_mask(&section.deferral)) &&
	    watch_thread_exit()) {
		/* A thread that runs already was made after the last change of rights, but perhaps by another thread.
		 */
		resident_is_confined = thread_is_confined && !service_has_thread();
		service_timer_start(&keeper, FAR_FUTURE);
	}
	section_leave(&section);
	errno = outer_errno;
}
