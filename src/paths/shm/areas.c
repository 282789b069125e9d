#include "paths/shm/areas.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/memory_map.h"
#include "base/own_fd.h"
#include "base/owned_lock.h"
#include "base/signals.h"
#include "base/spin.h"
#include "paths/shm/remap_checks.h"

/* How long to wait for an access under way: for a peer that is running, and for one that has lost its processor. */
#define BRIEF_WAIT (2 * MILLISECOND)
#define LONG_WAIT (50 * MILLISECOND)

_Atomic unsigned area_count;
uint32_t areas_epoch = 1;

static struct owned_lock lock;
static struct {
	bool has_blocked;
	struct blocked_signals signals;
} holder;
static struct area areas[AREA_SLOTS];
static struct list exposures = { &exposures, &exposures };
/* /proc/self/maps, open while there is an area, so that ending one needs neither a free descriptor nor /proc. */
static int maps_fd = -1;

#define for_each_exposure(each)                                                                                        \
	for (struct exposure * (each) = container_of(exposures.next, struct exposure, node);                           \
	     &(each)->node != &exposures; (each) = container_of((each)->node.next, struct exposure, node))

/* While there are areas, a signal handler must be able to take the lock, so as to end them before it forks. */
bool areas_lock(void)
{
	struct blocked_signals signals;
	const bool blocks = area_count > 0;
	if (blocks)
		signals_block(&signals);
	const bool is_locked = owned_lock(&lock, NEVER);
	if (is_locked && (holder.has_blocked = blocks))
		holder.signals = signals;
	else if (blocks)
		signals_restore(&signals);
	return is_locked;
}

void areas_unlock(void)
{
	if (!holder.has_blocked) {
		owned_unlock(&lock);
		return;
	}
	const struct blocked_signals signals = holder.signals;
	owned_unlock(&lock);
	signals_restore(&signals);
}

/* The child has closed the descriptors, which are private ones. */
void areas_forget(void)
{
	lock = (struct owned_lock){ 0 };
	memset(areas, 0, sizeof areas);
	list_init(&exposures);
	maps_fd = -1;
	area_count = 0;
	areas_epoch++;
}

struct area *area_after(const struct area *previous)
{
	for (size_t slot = previous ? (size_t)(previous - areas) + 1 : 1; area_count > 0 && slot < AREA_SLOTS; slot++)
		if (areas[slot].range.end)
			return &areas[slot];
	return NULL;
}

/* The guard's field for the area that serves the exposure. The notice is published by the guard's next change, which
 * is a release, paired with the acquire in direct.c. */
static uint64_t slot_field_for(const struct exposure *exposure)
{
	for_each_area(area) {
		if (area->is_unwanted || !range_contains(area->range, exposure->range))
			continue;
		struct area_notice *notice = &exposure->notices[area - areas];
		notice->address = (uintptr_t)area->range.begin;
		notice->fd = area->pages.fd;
		notice->inode = area->pages.inode;
		return (uint64_t)(area - areas) << GUARD_SLOT_SHIFT;
	}
	return 0;
}

bool exposure_begin(struct exposure *exposure)
{
	if (!areas_lock())
		return false;
	list_append(&exposures, &exposure->node);
	exposure->epoch = areas_epoch;
	exposure->uses_seen = guard_uses(guard_open(exposure->guard, exposure->generation, slot_field_for(exposure)));
	areas_unlock();
	return true;
}

static void count_uses(struct exposure *exposure)
{
	const uint64_t word = *exposure->guard;
	if (guard_generation(word) != exposure->generation)
		return;
	const uint16_t uses = (uint16_t)(guard_uses(word) - exposure->uses_seen);
	exposure->uses_seen = guard_uses(word);
	*(guard_slot(word) ? &areas[guard_slot(word)].uses : &exposure->unshared_uses) += uses;
}

void exposure_count_uses(struct exposure *exposure)
{
	if (area_count > 0 && exposure->epoch == areas_epoch && areas_lock()) {
		count_uses(exposure);
		areas_unlock();
	}
}

void exposure_end(struct exposure *exposure)
{
	if (exposure->epoch != areas_epoch)
		return;
	const bool has_locked = areas_lock();
	list_remove(&exposure->node);
	if (has_locked)
		areas_unlock();
}

struct exposure *exposures_review(void)
{
	struct exposure *busiest = NULL;
	double most = 0;
	for_each_exposure(exposure) {
		count_uses(exposure);
		const double density =
			(double)exposure->unshared_uses / (double)(exposure->range.end - exposure->range.begin);
		if (density > most) {
			most = density;
			busiest = exposure;
		}
	}
	return busiest;
}

/* Leaves a guard alone once it is revoked, since a process that shares the link by fork may have granted it again. */
static void change_guard(const struct exposure *exposure, uint64_t cleared, uint64_t set)
{
	uint64_t word = *exposure->guard;
	/* Sequentially consistent, paired with the initiator's count in direct.c. */
	while (guard_generation(word) == exposure->generation &&
	       !atomic_compare_exchange_weak(exposure->guard, &word, (word & ~cleared) | set))
		;
}

/* A dead peer's access will never end, and so does not count. */
static bool is_being_accessed(struct page_range range)
{
	for_each_exposure(exposure)
		/* Acquire at least, paired with the release in direct.c: an access that is over has landed. */
		if (ranges_overlap(range, exposure->range) && (*exposure->guard & GUARD_UNDER_WAY) &&
		    !(sys_poll_now(*exposure->socket, POLLRDHUP) & (POLLRDHUP | POLLHUP)))
			return true;
	return false;
}

/* Lets no access to the range begin until resume_accesses. False if one is still under way after `patience`. */
static bool pause_accesses(struct page_range range, uint64_t patience)
{
	const uint64_t deadline = deadline_after(patience);
	for_each_exposure(exposure)
		if (ranges_overlap(range, exposure->range)) {
			count_uses(exposure);
			change_guard(exposure, 0, GUARD_PAUSED);
		}
	for (unsigned round = 0; is_being_accessed(range); round++) {
		if (time_until(deadline) == 0)
			return false;
		spin_back_off(round * 16);
	}
	return true;
}

/* With `has_changed`, an area has begun or ended in the range. */
static void resume_accesses(struct page_range range, bool has_changed)
{
	for_each_exposure(exposure) {
		if (!ranges_overlap(range, exposure->range))
			continue;
		const bool takes_slot = has_changed && range_contains(range, exposure->range);
		if (takes_slot)
			exposure->unshared_uses = 0;
		change_guard(exposure, GUARD_PAUSED | (takes_slot ? GUARD_SLOT : 0),
		             takes_slot ? slot_field_for(exposure) : 0);
	}
}

static void close_maps_if_unneeded(void)
{
	if (area_count == 0)
		own_fd_close(&maps_fd);
}

/* Shared pages do not count against this limit, so the program could use up their share. */
static bool data_is_limited(void)
{
	struct rlimit limit = { 0 };
	sys(SYS_prlimit64, 0, RLIMIT_DATA, NULL, &limit);
	return limit.rlim_cur != RLIM_INFINITY;
}

static const char *obstacle_to_sharing(struct page_range range, int *flags)
{
	const size_t size = (size_t)(range.end - range.begin);
	if (area_count == AREA_SLOTS - 1)
		return "too many regions are shared already";
	if (data_is_limited())
		return "ulimit -d could keep it from becoming private again";
	if (pages_are_in_use_here(range.begin, size))
		return "it is on or beside this thread's stack or descriptor";
	if (maps_fd < 0 && (maps_fd = own_fd_private(map_open("maps"))) < 0)
		return "/proc cannot be read";
	if (pages_may_be_held(maps_fd))
		return "aio, io_uring or a device may hold its pages";
	return pages_obstacle(range.begin, size, flags);
}

static const char *share(struct area *area, struct page_range range, int flags)
{
	*area = (struct area){ 0 };
	if (remap_open(&area->pages, range.begin, (size_t)(range.end - range.begin), flags) != 0)
		return "no memfd could be made";
	const char *obstacle = !pause_accesses(range, BRIEF_WAIT) ? "a peer is in the middle of an access"
	                       : remap_share(&area->pages) != 0   ? "there is no memory for the copy"
	                                                          : NULL;
	if (obstacle) {
		remap_close(&area->pages);
	} else {
		area->range = range;
		area_count++;
	}
	resume_accesses(range, !obstacle);
	return obstacle;
}

struct area *area_begin(struct page_range range, const char **obstacle)
{
	int flags = 0;
	struct area *area = &areas[1];
	*obstacle = obstacle_to_sharing(range, &flags);
	while (!*obstacle && area->range.end)
		area++;
	if (!*obstacle)
		*obstacle = share(area, range, flags);
	close_maps_if_unneeded();
	return *obstacle ? NULL : area;
}

bool area_end(struct area *area, bool is_alone, bool is_pressing)
{
	const struct page_range range = area->range;
	if (pages_may_be_held(maps_fd))
		return false;
	const bool has_ended = pause_accesses(range, is_pressing ? LONG_WAIT : BRIEF_WAIT) &&
	                       remap_make_private(&area->pages, maps_fd, is_alone);
	if (has_ended) {
		remap_close(&area->pages);
		area->range = (struct page_range){ 0 };
		area_count--;
		close_maps_if_unneeded();
	}
	resume_accesses(range, has_ended);
	return has_ended;
}

void area_zero(const struct area *area, struct page_range range)
{
	remap_zero(&area->pages, maps_fd, range.begin, (size_t)(range.end - range.begin));
}

void area_before_fork(const struct area *area)
{
	remap_set_flag(&area->pages, true);
}

/* `maps_fd` is the parent's, which has the same mappings while it waits. */
bool area_copy_in_child(const struct area *area)
{
	const bool is_copied = remap_make_private(&area->pages, maps_fd, true);
	remap_set_flag(&area->pages, false);
	return is_copied;
}

void area_await_child(const struct area *area, uint64_t deadline)
{
	for (unsigned round = 0; remap_flag_is_set(&area->pages) && time_until(deadline) > 0; round++)
		spin_back_off(round * 16);
}
