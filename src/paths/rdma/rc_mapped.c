/* Mapped I/O as stock rsockets has it: a mapping is written into the peer's table just ahead of the next thing sent,
 * and a write to one is a plain RDMA write. */
#include <stdlib.h>

#include "paths/rdma/rc_link.h"

static int map_locked(struct rc_link *rc, void *buffer, size_t size, uint64_t offset)
{
	PRESERVE_THREAD_STATE;
	uint32_t slot = 0;
	if (rc->own_slots == 0 ||
	    (!rc->own_mappings && !(rc->own_mappings = calloc(rc->own_slots, sizeof *rc->own_mappings))))
		return -ENOMEM;
	while (slot < rc->own_slots && rc->own_mappings[slot].region)
		slot++;
	if (slot == rc->own_slots)
		return -ENOMEM;
	struct ibv_mr *region =
		verbs.reg_mr(rc->domain, buffer, size, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	if (!region)
		return library_error();
	if (device_pin_harms_children(buffer, size))
		log_line(LOG_WARN,
		         "on this kernel a forked child will lack the pages of a mapped buffer, with whatever else "
		         "is on them: align its start and size to pages");
	rc->own_mappings[slot] = (struct rc_mapping){ .region = region, .offset = offset };
	rc->own_used = (uint32_t)max_size(rc->own_used, slot + 1);
	rc->unannounced++;
	return 0;
}

int rc_map(struct link *link, void *buffer, size_t size, uint64_t offset)
{
	int result = size > UINT32_MAX ? -EINVAL : rc_lock_unbiased(rc_of(link));
	if (result == 0) {
		result = map_locked(rc_of(link), buffer, size, offset);
		rc_unlock(rc_of(link));
	}
	return result;
}

static void withdraw(struct rc_link *rc, struct rc_mapping *mapping)
{
	PRESERVE_THREAD_STATE;
	verbs.dereg_mr(mapping->region);
	mapping->region = NULL;
	rc->unannounced -= !mapping->is_announced;
}

int rc_unmap(struct link *link, void *buffer, size_t size)
{
	struct rc_link *rc = rc_of(link);
	int result = rc_lock_unbiased(rc);
	if (result)
		return result;
	result = -EINVAL;
	for (uint32_t slot = 0; slot < rc->own_used && result; slot++) {
		const struct ibv_mr *region = rc->own_mappings[slot].region;
		if (region && region->addr == buffer && region->length == size) {
			withdraw(rc, &rc->own_mappings[slot]);
			result = 0;
		}
	}
	rc_unlock(rc);
	return result;
}

void rc_unmap_all(struct rc_link *rc)
{
	for (uint32_t slot = 0; slot < rc->own_used; slot++)
		if (rc->own_mappings[slot].region)
			withdraw(rc, &rc->own_mappings[slot]);
}

static bool announce(struct rc_link *rc, uint32_t slot)
{
	struct rc_mapping *mapping = &rc->own_mappings[slot];
	const struct ibv_mr *region = mapping->region;
	const struct wire_entry *list = &rc->receiver.peer_list;
	struct wire_mapping announcement = { mapping->offset,
		                             { (uintptr_t)region->addr, region->rkey, (uint32_t)region->length } };
	if (rc->swaps_bytes)
		announcement = (struct wire_mapping){ __builtin_bswap64(announcement.offset),
			                              entry_swapped(announcement.entry) };
	struct iov_cursor from = iov_of_buffer(&announcement, sizeof announcement);
	if (!rc_has_credit(rc) || rc_fill(rc, &from, sizeof announcement) == 0)
		return false;
	mapping->is_announced = true;
	rc->unannounced--;
	rc->sender.messages++;
	rc_add_message(rc, MESSAGE_MAPPING, slot, rc_outbox_take(rc, sizeof announcement),
	               list->address + list->length * sizeof(struct wire_entry) + slot * sizeof announcement,
	               list->key);
	return true;
}

bool rc_announce_mappings(struct rc_link *rc)
{
	for (uint32_t slot = 0; slot < rc->own_used; slot++)
		if (rc->own_mappings[slot].region && !rc->own_mappings[slot].is_announced && !announce(rc, slot))
			return false;
	return true;
}

bool rc_take_mapping(struct rc_link *rc, uint32_t slot)
{
	if (slot >= rc->peer_slots)
		return false;
	rc->peer_mappings[slot] = rc->page->mappings[slot];
	keep_private(&rc->peer_mappings[slot]);
	rc->peer_used = (uint32_t)max_size(rc->peer_used, slot + 1);
	return true;
}

/* Where mappings overlap, the lowest slot wins. */
static ssize_t write_to_mapping(struct rc_link *rc, struct iov_cursor *from, uint64_t offset, size_t most)
{
	for (uint32_t slot = 0; slot < rc->peer_used; slot++) {
		const struct wire_mapping *mapping = &rc->peer_mappings[slot];
		uint64_t within = offset - mapping->offset;
		if (offset < mapping->offset || within >= mapping->entry.length)
			continue;
		size_t size = rc_queue_has_room(rc, FOR_DATA)
		                      ? rc_fill(rc, from, min_size(most, mapping->entry.length - within))
		                      : 0;
		if (size == 0)
			return -EAGAIN;
		rc_add_request(rc, IBV_WR_RDMA_WRITE, rc_outbox_take(rc, size), mapping->entry.address + within,
		               mapping->entry.key);
		rc_post_if_full(rc);
		return (ssize_t)size;
	}
	return 0;
}

ssize_t rc_write_mapped(struct link *link, struct iov_cursor *from, uint64_t offset)
{
	/* The program may have learnt of a new mapping by an RDMA write, which shows before the announcement is
	 * processed. So process completions first, or the table could be stale. */
	int error = rc_lock(rc_of(link));
	if (error)
		return error;
	rc_progress(rc_of(link));
	rc_unlock(rc_of(link));
	return rc_write_with(link, from, offset, write_to_mapping);
}
