#include "fuzz/harness/service.h"

#include <sys/epoll.h>

#include "base/service.h"
#include "base/sys.h"
#include "fuzz/harness/target.h"

enum { TIMERS_MAX = 4096, CALLBACKS_PER_TURN = 32 };

static struct running_timer {
	struct service_timer *timer;
	uint64_t deadline;
} timers[TIMERS_MAX];
static size_t timer_count;

static int watch_set(void)
{
	static int set = -1;
	if (set < 0)
		set = epoll_create1(EPOLL_CLOEXEC);
	return set;
}

int __wrap_service_watch(struct service_watch *watch, int fd, uint32_t events)
{
	int operation = service_is_watching(watch) ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
	int error = sys_epoll_ctl(watch_set(), operation, fd, events, (uintptr_t)watch);
	if (!error) {
		watch->fd = fd;
		watch->epoch = process_epoch;
	}
	return error;
}

void __wrap_service_unwatch(struct service_watch *watch)
{
	if (service_is_watching(watch))
		sys_epoll_ctl(watch_set(), EPOLL_CTL_DEL, watch->fd, 0, 0);
	watch->epoch = 0;
}

void __wrap_service_timer_stop(struct service_timer *timer)
{
	for (size_t i = 0; i < timer_count; i++)
		if (timers[i].timer == timer)
			timers[i] = timers[--timer_count];
	timer->epoch = 0;
}

int __wrap_service_timer_start(struct service_timer *timer, uint64_t deadline)
{
	__wrap_service_timer_stop(timer);
	require(timer_count < TIMERS_MAX);
	timers[timer_count++] = (struct running_timer){ timer, deadline };
	timer->epoch = process_epoch;
	return 0;
}

bool service_fire(size_t which)
{
	if (timer_count == 0)
		return false;
	struct service_timer *timer = timers[which % timer_count].timer;
	__wrap_service_timer_stop(timer);
	control_lock();
	timer->expired(timer);
	control_unlock();
	return true;
}

static bool run_one_callback(void)
{
	struct epoll_event event;
	for (size_t i = 0; i < timer_count; i++)
		if (timers[i].deadline == 0)
			return service_fire(i);
	if (epoll_wait(watch_set(), &event, 1, 0) != 1)
		return false;
	struct service_watch *watch = event.data.ptr;
	control_lock();
	watch->ready(watch, event.events);
	control_unlock();
	return true;
}

void service_turn(void)
{
	for (int i = 0; i < CALLBACKS_PER_TURN && run_one_callback(); i++)
		;
}

void service_fire_all(void)
{
	for (size_t i = 0; i < CALLBACKS_PER_TURN && service_fire(i); i++)
		;
}
