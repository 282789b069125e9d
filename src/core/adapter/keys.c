#include "core/adapter/keys.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/grow.h"
#include "core/adapter/completion_queue.h"
#include "paths/access.h"

enum {
	REMOTE_CHANGES = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	KNOWN_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | REMOTE_CHANGES,
	MERE_HINTS = IBV_ACCESS_OPTIONAL_RANGE | IBV_ACCESS_HUGETLB,
};

struct key_slot {
	struct keyed_region *region;
	uint8_t uses;
};

static struct key_slot *slots;
static size_t capacity, lowest_free;

void keys_reset(void)
{
	slots = NULL;
	capacity = 0;
	lowest_free = 1;
}

int shunt_adapter_create_domain(struct ibv_context *context, struct ibv_pd **out)
{
	struct domain *domain = calloc(1, sizeof *domain);
	int error = domain ? adapter_enter_unbiased(context) : -ENOMEM;
	if (error) {
		free(domain);
		return error;
	}
	context_of(context)->users++;
	adapter_leave();
	domain->public.context = context;
	*out = &domain->public;
	return 0;
}

int shunt_adapter_destroy_domain(struct ibv_pd *public)
{
	int error = adapter_enter_unbiased(public->context);
	if (error)
		return error;
	unsigned users = domain_of(public)->users;
	context_of(public->context)->users -= users == 0;
	adapter_leave();
	if (users > 0)
		return misuse(-EBUSY,
		              "a protection domain cannot be freed while %u regions, queues or address handles use it",
		              users);
	free(domain_of(public));
	return 0;
}

/* Faults the pages in, as pinning does. Kernels before 5.14 can only tell of holes. */
static int check_memory(void *base, size_t size, bool is_written)
{
	uintptr_t page = (uintptr_t)base & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
	int advice = is_written ? MADV_POPULATE_WRITE : MADV_POPULATE_READ,
	    error = size ? memory_check_range(base, size) : 0;
	if (error || size == 0)
		return error == -EINVAL && !base ? -EFAULT : error;
	error = sys(SYS_madvise, page, (uintptr_t)base + size - page, advice);
	if (error == 0 || error == -ENOMEM) /* ENOMEM is a real shortage here: holes were ruled out above */
		return error;
	return sys(SYS_madvise, page, 0, advice) != 0 ? 0 : -EFAULT;
}

static int check_request(void *base, size_t size, uint64_t address, unsigned rights)
{
	if (rights & ~(unsigned)(KNOWN_RIGHTS | MERE_HINTS))
		return misuse(-EOPNOTSUPP,
		              "a region asks for windows, paging or another right that the device lacks (%#x)", rights);
	if ((rights & REMOTE_CHANGES) && !(rights & IBV_ACCESS_LOCAL_WRITE))
		return misuse(-EINVAL, "a region that peers may change needs IBV_ACCESS_LOCAL_WRITE too");
	if ((address ^ (uintptr_t)base) % (uint64_t)sysconf(_SC_PAGESIZE) || address + size < address)
		return misuse(-EINVAL, "a region's iova must have the same offset in its page as its memory");
	int error = check_memory(base, size, rights & IBV_ACCESS_LOCAL_WRITE);
	return error ? misuse(error, "cannot register %zu bytes at %p: they are not all mapped with those rights", size,
	                      base)
	             : 0;
}

static int add_to_table(struct keyed_region *region)
{
	bypass_stop_all();
	while (lowest_free < capacity && slots[lowest_free].region)
		lowest_free++;
	if (lowest_free >= ADAPTER_REGIONS_MAX || !grow_to_hold(&slots, &capacity, sizeof *slots, lowest_free))
		return -ENOMEM;
	slots[lowest_free].region = region;
	region->public.handle = (uint32_t)lowest_free;
	region->public.lkey = region->public.rkey =
		(uint32_t)lowest_free << KEY_INDEX_SHIFT | ++slots[lowest_free].uses;
	domain_of(region->public.pd)->users++;
	return 0;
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
		.address = address,
		.rights = rights
	};
	list_init(&region->aliases);
	if (rights & (IBV_ACCESS_REMOTE_READ | REMOTE_CHANGES))
		claim_begin(&region->claim, base, size);
	if ((error = adapter_enter_unbiased(domain->context)) == 0) {
		error = add_to_table(region);
		adapter_leave();
	}
	if (error)
		region_free(region);
	else
		*out = &region->public;
	return error;
}

/* If the peer is stopped in mid-access, the alias is invalid all the same, but stays with its region for a retry. */
static void revoke_alias(struct alias *alias)
{
	adapter.may_have_events = true;
	list_remove(&alias->in_pair);
	alias->pair = NULL;
	if (shunt_deregister(alias->region) != 0)
		return;
	list_remove(&alias->in_region);
	free(alias);
}

void aliases_revoke(struct list *aliases_of_pair)
{
	list_for_each(node, aliases_of_pair)
		revoke_alias(container_of(node, struct alias, in_pair));
}

int shunt_adapter_deregister(struct ibv_mr *public)
{
	struct keyed_region *region = container_of(public, struct keyed_region, public);
	int error = adapter_enter_unbiased(public->context);
	if (error)
		return error;
	bypass_stop_all();
	region->is_invalidated = true;
	list_for_each(node, &region->aliases)
		revoke_alias(container_of(node, struct alias, in_region));
	bool is_free = list_empty(&region->aliases);
	if (is_free) {
		slots[public->handle].region = NULL;
		lowest_free = min_size(lowest_free, public->handle);
		domain_of(public->pd)->users--;
	}
	adapter_leave();
	if (is_free)
		region_free(region);
	return is_free ? 0
	               : misuse(-EBUSY, "a region cannot be deregistered yet: a peer was stopped while it wrote there");
}

static struct keyed_region *region_of(uint32_t key)
{
	struct keyed_region *region = key >> KEY_INDEX_SHIFT < capacity ? slots[key >> KEY_INDEX_SHIFT].region : NULL;
	return region && region->public.lkey == key && !region->is_invalidated ? region : NULL;
}

const char *key_check(const struct ibv_pd *domain, uint32_t key, uint64_t address, uint64_t size, unsigned rights,
                      char **place)
{
	const struct keyed_region *region = region_of(key);
	if (unlikely(!region))
		return "no region has that key, or it was deregistered";
	if (unlikely(region->public.pd != domain))
		return "the key's region is in another protection domain";
	if (unlikely(rights & ~region->rights))
		return rights == IBV_ACCESS_LOCAL_WRITE ? "the key's region lacks IBV_ACCESS_LOCAL_WRITE"
		                                        : "the key's region lacks the IBV_ACCESS_REMOTE_ right for it";
	uint64_t offset = address - region->address;
	if (unlikely(offset > region->public.length || size > region->public.length - offset))
		return "the range is not within the key's region";
	*place = (char *)region->public.addr + offset;
	return NULL;
}

const char *keys_check_list(const struct ibv_pd *domain, const struct ibv_sge *list, uint64_t offset, uint64_t size,
                            unsigned rights, struct iovec *pieces, size_t *count)
{
	for (; size > 0; list++) {
		if (offset >= list->length) {
			offset -= list->length;
			continue;
		}
		char *place;
		size_t part = min_size(list->length - offset, size);
		const char *wrong = key_check(domain, list->lkey, list->addr + offset, part, rights, &place);
		if (unlikely(wrong))
			return wrong;
		pieces[(*count)++] = (struct iovec){ place, part };
		size -= part;
		offset = 0;
	}
	return NULL;
}

const char *keys_scatter(const struct ibv_pd *domain, const struct ibv_sge *list, uint64_t offset, const char *bytes,
                         size_t size)
{
	struct iovec pieces[ADAPTER_SGE_MAX];
	size_t count = 0;
	const char *wrong = keys_check_list(domain, list, offset, size, IBV_ACCESS_LOCAL_WRITE, pieces, &count);
	for (size_t i = 0; i < count && !wrong; bytes += pieces[i++].iov_len)
		store_last_byte_last(pieces[i].iov_base, bytes, pieces[i].iov_len);
	return wrong;
}

static struct alias *alias_for(struct keyed_region *region, unsigned rights, struct list *aliases_of_pair)
{
	list_for_each(node, &region->aliases) {
		struct alias *alias = container_of(node, struct alias, in_region);
		if (alias->pair == aliases_of_pair)
			return alias;
	}
	rights &= region->rights;
	rights = (rights & IBV_ACCESS_REMOTE_READ ? SHUNT_READ : 0U) |
	         (rights & IBV_ACCESS_REMOTE_WRITE ? SHUNT_WRITE : 0U) |
	         (rights & IBV_ACCESS_REMOTE_ATOMIC ? SHUNT_ATOMIC : 0U);
	struct alias *alias = malloc(sizeof *alias);
	if (!alias ||
	    shunt_register(adapter.endpoint, region->public.addr, region->public.length, rights, &alias->region) != 0) {
		free(alias);
		return NULL;
	}
	alias->pair = aliases_of_pair;
	list_append(&region->aliases, &alias->in_region);
	list_append(aliases_of_pair, &alias->in_pair);
	return alias;
}

bool key_grant(uint32_t key, unsigned rights, struct list *aliases_of_pair, struct packet_grant *out)
{
	struct keyed_region *region = region_of(key);
	const struct alias *alias = region ? alias_for(region, rights, aliases_of_pair) : NULL;
	if (alias)
		*out = (struct packet_grant){ .address = region->address,
			                      .key = key,
			                      .handle = shunt_handle_of(alias->region) };
	return alias != NULL;
}
