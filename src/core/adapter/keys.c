#include "core/adapter/keys.h"

#include <stdlib.h>

#include "base/grow.h"
#include "core/adapter/checker.h"
#include "core/adapter/completion_queue.h"
#include "core/adapter/unpinned.h"
#include "paths/access.h"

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

int keys_add(struct keyed_region *region)
{
	bypass_stop_all();
	while (lowest_free < capacity && slots[lowest_free].region)
		lowest_free++;
	if (lowest_free >= ADAPTER_REGIONS_MAX || !grow_to_hold(&slots, &capacity, sizeof *slots, lowest_free))
		return -ENOMEM;
	slots[lowest_free].region = region;
	region->public.handle = (uint32_t)lowest_free;
	region->public.lkey = (uint32_t)lowest_free << KEY_INDEX_SHIFT | ++slots[lowest_free].uses;
	region->public.rkey = region->public.lkey | (adapter.is_checking ? RKEY_MARK : 0);
	domain_of(region->public.pd)->users++;
	list_init(&region->aliases);
	return 0;
}

void keys_remove(struct keyed_region *region)
{
	/* Each bind has changed a window's key, and the next key must differ from its last. */
	slots[region->public.handle] = (struct key_slot){ NULL, (uint8_t)region->public.rkey };
	lowest_free = min_size(lowest_free, region->public.handle);
	domain_of(region->public.pd)->users--;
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

int key_invalidate(struct keyed_region *region)
{
	bypass_stop_all();
	region->is_invalidated = true;
	list_for_each(node, &region->aliases)
		revoke_alias(container_of(node, struct alias, in_region));
	return list_empty(&region->aliases)
	               ? 0
	               : misuse(-EBUSY, "a key cannot be withdrawn yet: a peer was stopped while it wrote there");
}

size_t keys_end(void)
{
	return capacity;
}

struct keyed_region *key_at(size_t handle)
{
	return handle < capacity ? slots[handle].region : NULL;
}

struct keyed_region *key_find(uint32_t key, bool is_remote)
{
	struct keyed_region *region = key_at((key & ~RKEY_MARK) >> KEY_INDEX_SHIFT);
	if (unlikely(!region || region->is_invalidated))
		return NULL;
	if (likely(key == (is_remote ? region->public.rkey : region->public.lkey)))
		return region;
	if (key == (is_remote ? region->public.lkey : region->public.rkey) && !region->is_window)
		check_found_swapped_key(region, is_remote);
	return NULL;
}

/* A region that is paged on demand may have holes, and under the checker any region may. */
static OUT_OF_LINE const char *check_pages(struct keyed_region *region, char *place, uint64_t size, unsigned rights,
                                           enum pages pages)
{
	const bool writes = rights & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
	if (!(region->rights & IBV_ACCESS_ON_DEMAND))
		return pages == PAGES_MAY_BE_GONE || check_region_is_unchanged(region, place, size)
		               ? NULL
		               : "the region's memory has been unmapped";
	return unpinned_fault_in(place, size, writes) == 0 ? NULL : "the range is not all mapped with those rights";
}

static inline const char *check_key(const struct ibv_pd *domain, uint32_t key, uint64_t address, uint64_t size,
                                    unsigned rights, enum pages pages, char **place)
{
	struct keyed_region *region = key_find(key, rights & REMOTE_ACCESSES);
	if (unlikely(!region))
		return "no region has that key, or it was deregistered";
	if (unlikely(region->base_domain != base_of(domain)))
		return "the key's region is in another protection domain";
	if (unlikely(rights & ~region->rights))
		return rights == IBV_ACCESS_LOCAL_WRITE ? "the key's region lacks IBV_ACCESS_LOCAL_WRITE"
		                                        : "the key's region lacks the IBV_ACCESS_REMOTE_ right for it";
	uint64_t offset = address - region->address;
	if (unlikely(offset > region->public.length || size > region->public.length - offset))
		return "the range is not within the key's region";
	*place = (char *)((uintptr_t)region->public.addr + offset);
	return unlikely(region->needs_page_checks) ? check_pages(region, *place, size, rights, pages) : NULL;
}

const char *key_check(const struct ibv_pd *domain, uint32_t key, uint64_t address, uint64_t size, unsigned rights,
                      char **place)
{
	return check_key(domain, key, address, size, rights, PAGES_MAPPED, place);
}

static inline const char *check_list(const struct ibv_pd *domain, const struct ibv_sge *list, uint64_t offset,
                                     uint64_t size, unsigned rights, enum pages pages, struct iovec *pieces,
                                     size_t *count)
{
	for (; size > 0; list++) {
		if (offset >= list->length) {
			offset -= list->length;
			continue;
		}
		char *place;
		size_t part = min_size(list->length - offset, size);
		const char *wrong = check_key(domain, list->lkey, list->addr + offset, part, rights, pages, &place);
		if (unlikely(wrong))
			return wrong;
		pieces[(*count)++] = (struct iovec){ place, part };
		size -= part;
		offset = 0;
	}
	return NULL;
}

const char *keys_check_list(const struct ibv_pd *domain, const struct ibv_sge *list, uint64_t offset, uint64_t size,
                            unsigned rights, struct iovec *pieces, size_t *count)
{
	return check_list(domain, list, offset, size, rights, PAGES_MAPPED, pieces, count);
}

const char *keys_scatter(const struct ibv_pd *domain, const struct ibv_sge *list, uint64_t offset, const char *bytes,
                         size_t size, enum pages pages)
{
	struct iovec pieces[ADAPTER_SGE_MAX];
	size_t count = 0;
	const char *wrong = check_list(domain, list, offset, size, IBV_ACCESS_LOCAL_WRITE, pages, pieces, &count);
	if (unlikely(adapter.is_checking))
		adapter.writes++;
	for (size_t i = 0; i < count && !wrong; bytes += pieces[i++].iov_len)
		if (likely(pages == PAGES_MAPPED))
			store_last_byte_last(pieces[i].iov_base, bytes, pieces[i].iov_len);
		else
			unpinned_copy(pieces[i].iov_base, bytes, pieces[i].iov_len);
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
	struct keyed_region *region = key_find(key, true);
	const struct alias *alias =
		region && !region->needs_page_checks ? alias_for(region, rights, aliases_of_pair) : NULL;
	if (alias)
		*out = (struct packet_grant){ .address = region->address,
			                      .key = key,
			                      .handle = shunt_handle_of(alias->region) };
	return alias != NULL;
}
