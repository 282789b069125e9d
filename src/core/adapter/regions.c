/* Registering, changing and deregistering memory regions. */
#include <stdlib.h>
#include <unistd.h>

#include "core/adapter/checker.h"
#include "core/adapter/completion_queue.h"
#include "core/adapter/keys.h"
#include "core/adapter/unpinned.h"

enum {
	REMOTE_CHANGES = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	KNOWN_RIGHTS = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESSES | IBV_ACCESS_MW_BIND | IBV_ACCESS_ON_DEMAND,
	MERE_HINTS = IBV_ACCESS_OPTIONAL_RANGE | IBV_ACCESS_HUGETLB,
};

static struct keyed_region *region_of(struct ibv_mr *public)
{
	return container_of(public, struct keyed_region, public);
}

static int check_request(void *base, size_t size, uint64_t address, unsigned rights)
{
	if (rights & ~(unsigned)(KNOWN_RIGHTS | MERE_HINTS))
		return misuse(-EOPNOTSUPP, "a region asks for a right that the device lacks (%#x)", rights);
	if ((rights & REMOTE_CHANGES) && !(rights & IBV_ACCESS_LOCAL_WRITE))
		return misuse(-EINVAL, "a region that peers may change needs IBV_ACCESS_LOCAL_WRITE too");
	if ((address ^ (uintptr_t)base) % (uint64_t)sysconf(_SC_PAGESIZE) || address + size < address)
		return misuse(-EINVAL, "a region's iova must have the same offset in its page as its memory");
	int error = rights & IBV_ACCESS_ON_DEMAND ? 0 : unpinned_fault_in(base, size, rights & IBV_ACCESS_LOCAL_WRITE);
	return error ? misuse(error, "cannot register %zu bytes at %p: they are not all mapped with those rights", size,
	                      base)
	             : 0;
}

/* Call without the lock, while the region's keys are not valid. */
static void watch_memory(struct keyed_region *region)
{
	const bool is_on_demand = region->rights & IBV_ACCESS_ON_DEMAND;
	region->needs_page_checks = is_on_demand || adapter.is_checking;
	if (!region->needs_page_checks && (region->rights & (REMOTE_ACCESSES | IBV_ACCESS_MW_BIND)))
		claim_begin(&region->claim, region->public.addr, region->public.length);
}

static void region_free(struct keyed_region *region)
{
	claim_end(&region->claim);
	free(region);
}

int shunt_adapter_register(struct ibv_pd *domain, void *base, size_t size, uint64_t address, unsigned rights,
                           struct ibv_mr **out)
{
	int error = check_request(base, size, address, rights);
	struct keyed_region *region = error ? NULL : malloc(sizeof *region);
	if (!region)
		return error ? error : -ENOMEM;
	*region = (struct keyed_region){
		.public = { .context = domain->context, .pd = domain, .addr = base, .length = size },
		.base_domain = base_of(domain),
		.address = address,
		.rights = rights
	};
	watch_memory(region);
	if ((error = adapter_enter_unbiased(domain->context)) == 0) {
		error = keys_add(region);
		adapter.objects[OBJECT_REGION] += !error;
		if (!error && adapter.is_checking)
			check_mark_region(region);
		adapter_leave();
	}
	if (error)
		region_free(region);
	else
		*out = &region->public;
	return error;
}

static int withdraw(struct keyed_region *region)
{
	if (region->windows > 0)
		return misuse(-EBUSY, "the region with lkey %#x has %u windows bound to it", region->public.lkey,
		              region->windows);
	const int error = key_invalidate(region);
	if (!error && adapter.is_checking)
		check_withdraw_region(region);
	return error;
}

int shunt_adapter_reregister(struct ibv_mr *public, unsigned flags, struct ibv_pd *domain, void *base, size_t size,
                             unsigned rights)
{
	struct keyed_region *region = region_of(public);
	const bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	const uint64_t address = moves ? (uintptr_t)base : region->address;
	domain = flags & IBV_REREG_MR_CHANGE_PD ? domain : public->pd;
	base = moves ? base : public->addr;
	size = moves ? size : public->length;
	rights = flags & IBV_REREG_MR_CHANGE_ACCESS ? rights : region->rights;
	int error = domain && domain->context == public->context ? check_request(base, size, address, rights) : -EINVAL;
	if (error || (error = adapter_enter_unbiased(public->context)) != 0)
		return error;
	if ((error = withdraw(region)) == 0) {
		domain_of(public->pd)->users--;
		domain_of(domain)->users++;
		public->pd = domain;
		public->addr = base;
		public->length = size;
		region->base_domain = base_of(domain);
		region->address = address;
		region->rights = rights;
	}
	adapter_leave();
	if (!error) {
		claim_end(&region->claim);
		watch_memory(region);
	}
	adapter_enter_unbiased(NULL);
	bypass_stop_all();
	if (!error && adapter.is_checking)
		check_mark_region(region);
	region->is_invalidated = false;
	adapter_leave();
	return error;
}

int shunt_adapter_deregister(struct ibv_mr *public)
{
	struct keyed_region *region = region_of(public);
	int error = adapter_enter_unbiased(public->context);
	if (error)
		return error;
	if ((error = withdraw(region)) == 0) {
		keys_remove(region);
		adapter.objects[OBJECT_REGION]--;
	}
	adapter_leave();
	if (!error)
		region_free(region);
	return error;
}

/* Checking a key faults its range in. */
int shunt_adapter_prefetch(struct ibv_pd *domain, enum ibv_advise_mr_advice advice, const struct ibv_sge *list,
                           size_t count)
{
	const unsigned rights = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0;
	const char *wrong = NULL;
	char *place;
	int error = adapter_enter_unbiased(domain->context);
	if (error)
		return error;
	for (size_t i = 0; i < count && !wrong; i++)
		wrong = key_check(domain, list[i].lkey, list[i].addr,
		                  advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT ? 0 : list[i].length,
		                  rights | IBV_ACCESS_ON_DEMAND, &place);
	adapter_leave();
	return wrong ? misuse(-EFAULT, "ibv_advise_mr needs ranges of regions with IBV_ACCESS_ON_DEMAND: %s", wrong)
	             : 0;
}
