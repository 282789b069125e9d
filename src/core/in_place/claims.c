/* Which pages are shared, and when: a small region as it is registered, and any other once it has been used much. */
#include "core/in_place/claims.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/sandbox.h"
#include "core/in_place/change.h"
#include "paths/rdma/rdma.h"

enum {
	SPECULATION_MAX = 2 * MIB,
	CALLS_BETWEEN_REVIEWS = 64,
	REVIEW_SHARE = 100, /* reviews take at most one part in this many of the time */
};
#define TIME_BETWEEN_REVIEWS MILLISECOND
/* How long to wait for the service thread: in a frequent call, and in one that holds no lock. */
#define BRIEF_PATIENCE (200 * MICROSECOND)
#define PATIENCE SECOND

FAST_THREAD_LOCAL int calls_until_review;

static struct list claims = { &claims, &claims }; /* under the areas' lock */
static _Atomic uint64_t review_due_at;

void claims_forget(void)
{
	list_init(&claims);
	speculations_left = SPECULATIONS_MAX;
}

static bool sandbox_allows_remapping(void)
{
	static const long calls[] = { SYS_mremap, SYS_pwrite64, SYS_fallocate, SYS_msync, SYS_mlock, SYS_readlinkat };
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		if (!sandbox_allows(calls[i]))
			return false;
	return sandbox_allows_essentials();
}

/* A device would pin the pages, after which they could not be made private. */
static bool may_use_rdma(void)
{
	return (settings()->paths & path_bit(PATH_RDMA)) && fabric_probe() == 0;
}

static size_t count_claims_in(struct page_range range)
{
	size_t count = 0;
	list_for_each(node, &claims)
		count += range_contains(range, container_of(node, struct page_claim, node)->range);
	return count;
}

/* Regions may share a page. Their areas then become one, which is made anew. */
static struct page_range with_overlapping_areas(struct page_range range)
{
	struct page_range whole = range;
	for_each_area(area)
		if (!area->is_unwanted && ranges_overlap(area->range, range)) {
			whole.begin = area->range.begin < whole.begin ? area->range.begin : whole.begin;
			whole.end = area->range.end > whole.end ? area->range.end : whole.end;
		}
	return whole;
}

static const char *share_in(const struct mapping_change *change, struct page_range range)
{
	const char *obstacle = NULL;
	const size_t claim_count = count_claims_in(range);
	if (!change->is_alone)
		return "the program has more than one thread";
	if (range.end - range.begin > AREA_SIZE_MAX || claim_count == 0)
		return "it is too large";
	for_each_area(area)
		if (ranges_overlap(area->range, range) && !area_end(area, true, false))
			return "a page of it cannot leave another area yet";
	struct area *area = area_begin(range, &obstacle);
	if (area)
		area->claims = claim_count;
	return obstacle;
}

static void share(struct page_range range, uint64_t patience)
{
	struct mapping_change change;
	if (!sandbox_allows_remapping() || !change_begin(&change, patience))
		return;
	const char *obstacle = !sharing_is_enabled  ? "the program may make calls that shunt cannot see"
	                       : change.has_control ? share_in(&change, range)
	                                            : "the service thread is busy";
	change_end(&change);
	log_line(LOG_INFO, "the %td bytes at %p are %s%s", range.end - range.begin, (void *)range.begin,
	         obstacle ? "not shared in place: " : "shared in place", obstacle ? obstacle : "");
}

static void end_unwanted_areas(uint64_t patience)
{
	struct mapping_change change;
	if (!change_begin(&change, patience))
		return;
	for_each_area(area)
		if (area->is_unwanted)
			change_end_area(&change, area, false);
	change_end(&change);
}

/* The program may have freed memory that is still registered, and got the same addresses again. A new claim must not
 * then use the old area, whose pages the program no longer has. */
void claim_begin(struct page_claim *claim, const void *base, size_t size)
{
	bool has_unwanted = false, is_shared = false;
	if (!sharing_is_enabled || size == 0 || !areas_lock())
		return;
	claim->range = pages_around(base, size);
	claim->epoch = areas_epoch;
	list_append(&claims, &claim->node);
	for_each_area(area) {
		if (!ranges_overlap(area->range, claim->range))
			continue;
		area->is_unwanted |= !remap_is_intact(&area->pages);
		area->claims += range_contains(area->range, claim->range);
		has_unwanted |= area->is_unwanted;
		is_shared |= !area->is_unwanted && range_contains(area->range, claim->range);
	}
	const struct page_range whole = with_overlapping_areas(claim->range);
	const bool speculates = !is_shared && speculations_left > 0 && whole.end - whole.begin <= SPECULATION_MAX;
	speculations_left -= speculates;
	areas_unlock();
	if (has_unwanted)
		end_unwanted_areas(PATIENCE);
	if (speculates && !may_use_rdma())
		share(whole, PATIENCE);
}

void claim_end(struct page_claim *claim)
{
	bool has_unwanted = false;
	if (claim->epoch != areas_epoch)
		return;
	const bool has_locked = areas_lock();
	list_remove(&claim->node);
	claim->epoch = 0;
	for_each_area(area)
		if (range_contains(area->range, claim->range) && --area->claims == 0)
			has_unwanted = area->is_unwanted = true;
	if (has_locked)
		areas_unlock();
	if (has_unwanted)
		end_unwanted_areas(PATIENCE);
}

/* Whether some memory has lost more time in the kernel than sharing it would cost. */
static bool find_much_used(struct page_range *out)
{
	struct exposure *busiest = exposures_review();
	if (busiest)
		*out = with_overlapping_areas(busiest->range);
	const bool is_found = busiest && busiest->unshared_uses >= cost_of_sharing(*out);
	if (is_found)
		busiest->unshared_uses = 0;
	return is_found;
}

/* A review that has lost its processor for a while must not put off the next for a hundred times as long. */
static uint64_t processor_time(void)
{
	struct timespec used = { 0 };
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec;
}

void claims_review(void)
{
	struct page_range range;
	calls_until_review = sharing_is_enabled && !thread_is_service ? CALLS_BETWEEN_REVIEWS : INT_MAX;
	if (calls_until_review == INT_MAX)
		return;
	/* Relaxed: a thread that sees an old time only reviews once more. */
	if (clock_now() < atomic_load_explicit(&review_due_at, memory_order_relaxed) || !areas_lock())
		return;
	const uint64_t began_at = processor_time();
	bool has_unwanted = false, has_much_used = find_much_used(&range);
	for_each_area(area)
		has_unwanted |= area->is_unwanted;
	areas_unlock();
	if (has_unwanted)
		end_unwanted_areas(BRIEF_PATIENCE);
	if (has_much_used && !may_use_rdma())
		share(range, BRIEF_PATIENCE);
	const uint64_t rest = max_size(TIME_BETWEEN_REVIEWS, (processor_time() - began_at) * REVIEW_SHARE);
	atomic_store_explicit(&review_due_at, deadline_after(rest), memory_order_relaxed);
}
