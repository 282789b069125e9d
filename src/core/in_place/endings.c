/* Making shared pages private before the program could tell that they are shared. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/own_fd.h"
#include "base/service.h"
#include "base/sys.h"
#include "core/in_place/api.h"
#include "core/in_place/change.h"

/* How long to wait for the service thread, which may itself be waiting for a lock that the caller holds. */
#define PATIENCE (100 * MILLISECOND)
/* How long to wait for a child's copy. A fork that has failed waits this out. */
#define CHILD_PATIENCE (2 * SECOND)

/* The change that lasts across a fork, for areas that could not be ended. Only the thread that forks uses it. */
static FAST_THREAD_LOCAL bool is_forking_with_areas;
static struct mapping_change fork_change;

/* An area that cannot end now is left for a later review, and is not waited for at length again. */
static bool end_or_mark(const struct mapping_change *change, struct area *area, bool is_pressing)
{
	const bool has_ended = change_end_area(change, area, is_pressing && !area->is_unwanted);
	area->is_unwanted = true;
	return has_ended;
}

void shunt_in_place_end_all(void)
{
	struct mapping_change change;
	if (area_count == 0 || thread_starts_service || !change_begin(&change, PATIENCE))
		return;
	for_each_area(area)
		end_or_mark(&change, area, true);
	change_end(&change);
}

void shunt_in_place_free_descriptor(int fd)
{
	if (area_count > 0 && own_fd_is_private(fd))
		shunt_in_place_end_all();
}

void shunt_in_place_disable(void)
{
	sharing_is_enabled = false;
	shunt_in_place_end_all();
}

static bool touches_an_area(struct page_range range)
{
	bool touches = false;
	if (area_count == 0 || !areas_lock())
		return false;
	for_each_area(area)
		touches |= ranges_overlap(area->range, range);
	areas_unlock();
	return touches;
}

void shunt_in_place_end_range(const void *base, size_t size, bool zeroes)
{
	struct mapping_change change;
	if (area_count == 0)
		return;
	const struct page_range range = pages_around(base, size);
	if (!touches_an_area(range) || !change_begin(&change, PATIENCE))
		return;
	for_each_area(area)
		if (ranges_overlap(area->range, range) && !end_or_mark(&change, area, !zeroes) && zeroes &&
		    range.begin == base)
			area_zero(area, range);
	change_end(&change);
}

/* The service thread is let go, since fork takes its lock next. The control lock still keeps it from any page. */
void shunt_in_place_before_fork(void)
{
	struct mapping_change change;
	if (area_count == 0 || !change_begin(&change, PATIENCE))
		return;
	for_each_area(area)
		if (!change_end_area(&change, area, !change.is_alone && !area->is_unwanted))
			area_before_fork(area);
	if (area_count == 0) {
		change_end(&change);
		return;
	}
	if (change.is_alone)
		service_let_go();
	change.is_alone = false;
	fork_change = change;
	is_forking_with_areas = true;
}

/* A child that went on with its parent's pages would corrupt them. */
static void copy_or_die(const struct area *area)
{
	if (area_copy_in_child(area))
		return;
	log_line(LOG_ERROR, "a forked child cannot have its own copy of the registered memory at %p, and ends",
	         (void *)area->range.begin);
	sys(SYS_exit_group, EXIT_FAILURE);
}

void shunt_in_place_after_fork(bool is_child)
{
	if (is_forking_with_areas) {
		struct mapping_change change = fork_change;
		is_forking_with_areas = false;
		const uint64_t deadline = deadline_after(CHILD_PATIENCE);
		for_each_area(area)
			is_child ? copy_or_die(area) : area_await_child(area, deadline);
		change_end(&change);
	}
	if (is_child) {
		areas_forget();
		claims_forget();
	}
}

void shunt_in_place_enable(void)
{
	process_guard_memory_at_fork(shunt_in_place_before_fork, shunt_in_place_after_fork);
	sharing_is_enabled = true;
}
