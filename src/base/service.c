#include "base/service.h"

#include <signal.h>
#include <sys/mman.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/pages.h"
#include "base/sandbox.h"
#include "base/settings.h"
#include "base/spin.h"
#include "base/sys.h"
#include "base/waiter.h"

enum { EVENT_BATCH = 64 };

/* All under LEAF_SERVICE. */
static struct waiter waiter;
static struct deadline_heap timers;
static uint64_t asleep_until; /* 0 while awake */
/* Events name a descriptor rather than a watch, so that one fetched just before its watch was freed finds nothing. */
static struct service_watch **watch_by_fd;
static size_t watch_capacity;
static size_t watch_count;
static bool is_starting; /* the thread has been made, and has yet to reach its loop */
/* These are also read without the lock, sequentially consistently: whoever finds the thread gone finds its id. */
static atomic_bool stop_requested;
static _Atomic unsigned suspensions;
static _Atomic uint32_t thread_epoch, last_thread; /* the process's epoch while the thread serves, and else 0 */

FAST_THREAD_LOCAL bool thread_starts_service;

/* LeakSanitizer, where the program has it, does not search mapped pages, and some objects are reached only from there.
 */
void __lsan_register_root_region(const void *start, size_t size) __attribute__((weak));
void __lsan_unregister_root_region(const void *start, size_t size) __attribute__((weak));

static void replace_watches(struct service_watch **table, size_t capacity)
{
	if (table && __lsan_register_root_region)
		__lsan_register_root_region(table, capacity * sizeof(void *));
	if (watch_by_fd && __lsan_unregister_root_region)
		__lsan_unregister_root_region(watch_by_fd, watch_capacity * sizeof(void *));
	if (watch_by_fd)
		pages_unmap(watch_by_fd, watch_capacity * sizeof(void *));
	watch_by_fd = table;
	watch_capacity = capacity;
}

static struct service_watch *find_watch(uint64_t fd)
{
	leaf_lock(LEAF_SERVICE);
	struct service_watch *watch = fd < watch_capacity ? watch_by_fd[fd] : NULL;
	leaf_unlock(LEAF_SERVICE);
	return watch;
}

static struct service_timer *first_timer(void)
{
	return timers.first ? container_of(timers.first, struct service_timer, due) : NULL;
}

static void unlink_timer(struct service_timer *timer)
{
	if (service_timer_is_running(timer))
		deadline_heap_remove(&timers, &timer->due);
	timer->epoch = 0;
}

static bool run_one_timer(uint64_t now)
{
	control_lock();
	leaf_lock(LEAF_SERVICE);
	struct service_timer *timer = first_timer();
	bool due = timer && timer->due.deadline <= now;
	if (due)
		unlink_timer(timer);
	leaf_unlock(LEAF_SERVICE);
	if (due)
		timer->expired(timer);
	control_unlock();
	return due;
}

static void (*_Atomic on_new_credentials)(void);

void service_on_new_credentials(void (*callback)(void))
{
	on_new_credentials = callback;
}

static void announce_new_credentials(void)
{
	if (!on_new_credentials)
		return;
	control_lock();
	on_new_credentials();
	control_unlock();
}

/* Returns the number of events, or -ECANCELED once the thread is to stop or is suspended. */
static int sleep_until_needed(struct epoll_event *events)
{
	leaf_lock(LEAF_SERVICE);
	bool leaves = stop_requested || suspensions;
	uint64_t deadline = asleep_until = timers.first ? timers.first->deadline : NEVER;
	last_thread = thread_id();
	is_starting = false;
	if (stop_requested)
		waiter_close(&waiter);
	if (leaves)
		thread_epoch = 0;
	leaf_unlock(LEAF_SERVICE);
	if (leaves)
		return -ECANCELED;
	int count = waiter_sleep(&waiter, events, EVENT_BATCH, deadline);
	leaf_lock(LEAF_SERVICE);
	asleep_until = 0;
	leaf_unlock(LEAF_SERVICE);
	/* The thread blocks every signal but the one by which the C library repeats setuid and the like in it. */
	if (count == -EINTR)
		announce_new_credentials();
	return count == -EINTR ? 0 : count;
}

/* A short time slice lets a waking thread in ahead of one that spins, on kernels from 6.12. */
static void ask_for_prompt_wakeups(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attributes = { 0 };
	if (sandbox_allows(SYS_sched_getattr) && sandbox_allows(SYS_sched_setattr) &&
	    sys(SYS_sched_getattr, 0, &attributes, sizeof attributes) == 0 && attributes.policy == SCHED_OTHER) {
		attributes.runtime = 100 * MICROSECOND;
		sys(SYS_sched_setattr, 0, &attributes);
	}
}

/* Otherwise the thread has the cores of the thread that started it, which may be pinned to one and spin there. */
static void move_to_chosen_cores(void)
{
	const cpu_set_t *cores = &settings()->service_cores;
	if (CPU_COUNT(cores) == 0)
		return;
	const int error =
		sandbox_allows(SYS_sched_setaffinity) ? sys(SYS_sched_setaffinity, 0, sizeof *cores, cores) : -EPERM;
	if (error)
		log_line(LOG_WARN, "the service thread cannot move to the cores in SHUNT_SERVICE_CORES: %s",
		         error_text(error));
}

static void *serve(void *unused)
{
	thread_is_service = true;
	if (sandbox_allows(SYS_prctl))
		pthread_setname_np(pthread_self(), "shunt");
	move_to_chosen_cores();
	ask_for_prompt_wakeups();
	announce_new_credentials();
	struct epoll_event events[EVENT_BATCH] = { 0 };
	int count;
	while ((count = sleep_until_needed(events)) >= 0) {
		for (int i = 0; i < count; i++) {
			control_lock();
			struct service_watch *watch = find_watch(events[i].data.u64);
			if (watch)
				watch->ready(watch, events[i].events);
			control_unlock();
		}
		for (uint64_t now = clock_now(); run_one_timer(now);)
			;
	}
	if (count != -ECANCELED)
		log_line(LOG_ERROR, "the service thread stops, since the program closed its descriptor: %s",
		         error_text(count));
	return unused;
}

static int create_thread(void)
{
	sigset_t all, before;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	thread_starts_service = true;
	int error = -pthread_create(&thread, NULL, serve, NULL);
	thread_starts_service = false;
	is_starting = !error;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!error) {
		pthread_detach(thread);
		thread_epoch = process_epoch;
	}
	return error == -EAGAIN ? -ENOMEM : error; /* to a socket's caller, EAGAIN would mean "not yet" */
}

static int start_once(void)
{
	stop_requested = false;
	if (waiter_is_open(&waiter))
		return service_has_thread() || suspensions ? 0 : create_thread();
	suspensions = 0;
	timers.first = NULL;
	asleep_until = 0;
	watch_count = 0;
	replace_watches(NULL, 0);
	int error = waiter_open(&waiter);
	if (!error && (error = create_thread()) != 0)
		waiter_close(&waiter);
	return error;
}

/* Not with malloc, since a signal handler may be the caller. */
static bool make_room_for(size_t fd)
{
	if (fd < watch_capacity)
		return true;
	size_t capacity = round_up(2 * fd + 1, 512);
	struct service_watch **larger = pages_map(capacity * sizeof(void *), MAP_PRIVATE);
	if (!larger)
		return false;
	if (watch_by_fd)
		memcpy(larger, watch_by_fd, watch_capacity * sizeof(void *));
	replace_watches(larger, capacity);
	return true;
}

int service_watch(struct service_watch *watch, int fd, uint32_t events)
{
	leaf_lock(LEAF_SERVICE);
	int error = fd < 0 ? -EBADF : start_once();
	if (!error && !make_room_for((size_t)fd))
		error = -ENOMEM;
	if (!error)
		error = sys_epoll_ctl(waiter.epoll_fd, service_is_watching(watch) ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd,
		                      events, (uint64_t)fd);
	if (!error) {
		watch_count += !watch_by_fd[fd];
		watch_by_fd[fd] = watch;
		watch->fd = fd;
		watch->epoch = process_epoch;
	}
	leaf_unlock(LEAF_SERVICE);
	return error;
}

void service_unwatch(struct service_watch *watch)
{
	leaf_lock(LEAF_SERVICE);
	if (service_is_watching(watch) && (size_t)watch->fd < watch_capacity && watch_by_fd[watch->fd] == watch) {
		watch_count--;
		sys_epoll_ctl(waiter.epoll_fd, EPOLL_CTL_DEL, watch->fd, 0, 0);
		watch_by_fd[watch->fd] = NULL;
	}
	watch->epoch = 0;
	leaf_unlock(LEAF_SERVICE);
}

int service_timer_start(struct service_timer *timer, uint64_t deadline)
{
	leaf_lock(LEAF_SERVICE);
	int error = start_once();
	if (!error) {
		unlink_timer(timer);
		deadline_heap_add(&timers, &timer->due, deadline);
		timer->epoch = process_epoch;
		if (deadline < asleep_until) {
			asleep_until = 0;
			waiter_kick(&waiter);
		}
	}
	leaf_unlock(LEAF_SERVICE);
	return error;
}

void service_timer_stop(struct service_timer *timer)
{
	leaf_lock(LEAF_SERVICE);
	unlink_timer(timer);
	leaf_unlock(LEAF_SERVICE);
}

bool service_is_running(void)
{
	leaf_lock(LEAF_SERVICE);
	bool runs = waiter_is_open(&waiter) && (service_has_thread() || suspensions);
	leaf_unlock(LEAF_SERVICE);
	return runs;
}

bool service_hold(uint64_t timeout)
{
	const uint64_t deadline = deadline_after(timeout);
	for (unsigned round = 0;; round++) {
		leaf_lock(LEAF_SERVICE);
		if (!is_starting || !service_has_thread())
			return true;
		leaf_unlock(LEAF_SERVICE);
		if (time_until(deadline) == 0)
			return false;
		spin_back_off(round);
	}
}

void service_let_go(void)
{
	leaf_unlock(LEAF_SERVICE);
}

bool service_has_thread(void)
{
	return thread_epoch == process_epoch;
}

void service_stop_if_idle(void)
{
	leaf_lock(LEAF_SERVICE);
	if (waiter_is_open(&waiter) && watch_count == 0 && !timers.first) {
		stop_requested = true;
		if (service_has_thread())
			waiter_kick(&waiter);
		else
			waiter_close(&waiter);
	}
	leaf_unlock(LEAF_SERVICE);
}

static bool is_exiting(void)
{
	return (stop_requested || suspensions) &&
	       (service_has_thread() || sys(SYS_tgkill, process_id(), last_thread, 0) == 0);
}

void service_await_exit(void)
{
	uint64_t deadline = deadline_after(5 * SECOND); /* bounded, since the id could pass to another thread */
	for (unsigned round = 0; is_exiting() && clock_now() < deadline; round++)
		spin_back_off(round);
}

void service_suspend(void)
{
	leaf_lock(LEAF_SERVICE);
	suspensions++;
	waiter_kick(&waiter);
	leaf_unlock(LEAF_SERVICE);
	service_await_exit();
}

void service_resume(void)
{
	int error = 0;
	leaf_lock(LEAF_SERVICE);
	if (suspensions > 0 && --suspensions == 0 && waiter_is_open(&waiter) && !service_has_thread())
		error = create_thread();
	leaf_unlock(LEAF_SERVICE);
	if (error)
		log_line(LOG_ERROR, "the service thread cannot start again after a change of privileges: %s",
		         error_text(error));
}
