/* Memory regions, and the grants that let peers access them directly. */
#include <sys/mman.h>

#include "base/grow.h"
#include "base/own_fd.h"
#include "base/sealed_memory.h"
#include "core/endpoint/endpoint.h"

struct given_grant {
	struct list in_region, in_connection;
	const shunt_region *region;
	shunt_connection *connection;
	struct grant grant;
	bool is_recalled; /* the peer has been asked to release it */
};

shunt_region *region_find(const shunt_endpoint *endpoint, const struct shunt_handle *handle)
{
	uint32_t index = handle_index(handle);
	shunt_region *region = index < endpoint->region_capacity ? endpoint->region_by_index[index] : NULL;
	return region && handles_match(&region->handle, handle) ? region : NULL;
}

void region_grant(shunt_region *region, shunt_connection *connection, struct grant *grant)
{
	struct link *link = connection->link;
	*grant = (struct grant){ .size = region->memory.size, .rights = region->memory.rights, .way = WAY_SERVED };
	region->memory.lets_device_do_atomics = region->endpoint->option[SHUNT_DEVICE_ATOMICS];
	struct given_grant *given = link->ops->grant && region->memory.rights ? malloc(sizeof *given) : NULL;
	if (given)
		link->ops->grant(link, &region->memory, grant);
	if (!given || grant->way == WAY_SERVED) {
		free(given);
		return;
	}
	*given = (struct given_grant){ .region = region, .connection = connection, .grant = *grant };
	list_append(&region->grants, &given->in_region);
	list_append(&connection->grants, &given->in_connection);
}

static bool revoke_grant(struct given_grant *given, bool by_force)
{
	struct link *link = given->connection->link;
	if (link->ops->revoke(link, &given->grant) != 0 && !by_force)
		return false;
	list_remove(&given->in_region);
	list_remove(&given->in_connection);
	free(given);
	return true;
}

bool regions_revoke_from(shunt_connection *connection, bool by_force)
{
	list_for_each(node, &connection->grants)
		revoke_grant(container_of(node, struct given_grant, in_connection), by_force);
	return list_empty(&connection->grants);
}

void region_released(shunt_connection *connection, const struct shunt_handle *handle)
{
	list_for_each(node, &connection->grants) {
		struct given_grant *given = container_of(node, struct given_grant, in_connection);
		if (given->is_recalled && handles_match(&given->region->handle, handle))
			revoke_grant(given, false);
	}
}

static int add_to_table(shunt_endpoint *endpoint, shunt_region *region)
{
	size_t index = endpoint->lowest_free_index;
	while (index < endpoint->region_capacity && endpoint->region_by_index[index])
		index++;
	if (index >= REGIONS_MAX)
		return -ENOSPC;
	if (!grow_to_hold(&endpoint->region_by_index, &endpoint->region_capacity, sizeof(void *), index))
		return -ENOMEM;
	store_le32(region->handle.bytes, (uint32_t)index);
	region->handle.bytes[HANDLE_VERSION_AT] = HANDLE_VERSION;
	endpoint->region_by_index[index] = region;
	endpoint->lowest_free_index = index + 1;
	list_append(&endpoint->regions, &region->in_endpoint);
	return 0;
}

static int add_region(shunt_endpoint *endpoint, struct memory memory, bool allocated, shunt_region **out)
{
	shunt_region *region = malloc(sizeof *region);
	if (!region)
		return -ENOMEM;
	*region = (shunt_region){ .endpoint = endpoint, .memory = memory, .allocated = allocated };
	list_init(&region->grants);
	/* The software device has a claim of its own on whatever it registers here. */
	if (!allocated && memory.rights && !endpoint->consumer && endpoint->epoch == process_epoch)
		claim_begin(&region->claim, memory.base, memory.size);
	int error = sys_random(&region->handle, sizeof region->handle);
	if (!error && (error = endpoint_enter_unbiased(endpoint)) == 0) {
		error = add_to_table(endpoint, region);
		endpoint_leave(endpoint);
	}
	if (error) {
		claim_end(&region->claim);
		free(region);
		return error;
	}
	*out = region;
	return 0;
}

int shunt_register(shunt_endpoint *endpoint, void *address, size_t size, unsigned rights, shunt_region **region)
{
	int error =
		!endpoint || !region || (rights & ~(unsigned)ALL_RIGHTS) ? -EINVAL : memory_check_range(address, size);
	return error ? error
	             : add_region(endpoint,
	                          (struct memory){ .base = address, .size = size, .rights = rights, .fd = -1 }, false,
	                          region);
}

static void free_memory(struct memory *memory)
{
	/* Release the pages now, since peers may keep the memfd mapped for a while. */
	if (memory->fd >= 0)
		sys(SYS_madvise, memory->base, memory->size, MADV_REMOVE);
	munmap(memory->base, memory->size);
	own_fd_close(&memory->fd);
}

int shunt_allocate(shunt_endpoint *endpoint, size_t size, unsigned rights, shunt_region **region)
{
	if (!endpoint || !region || size == 0 || (rights & ~(unsigned)ALL_RIGHTS))
		return -EINVAL;
	if (size > SSIZE_MAX)
		return -ENOMEM;
	/* Map private memory first: the kernel refuses an absurd size there, and it serves if no memfd can be made. */
	struct memory memory = { mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		                 size,
		                 rights,
		                 -1,
		                 false,
		                 NULL };
	if (memory.base == MAP_FAILED)
		return -ENOMEM;
	memory.fd = own_fd_private(sealed_memory_create("shunt-region", size));
	if (memory.fd >= 0 &&
	    mmap(memory.base, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory.fd, 0) == MAP_FAILED) {
		free_memory(&memory);
		return -ENOMEM;
	}
	int error = add_region(endpoint, memory, true, region);
	if (error)
		free_memory(&memory);
	return error;
}

void *shunt_address(const shunt_region *region)
{
	return region->memory.base;
}

struct shunt_handle shunt_handle_of(const shunt_region *region)
{
	return region->handle;
}

static void region_free(shunt_region *region)
{
	memory_unpin(&region->memory);
	claim_end(&region->claim);
	if (region->allocated)
		free_memory(&region->memory);
	free(region);
}

void regions_free_all(shunt_endpoint *endpoint)
{
	list_for_each(node, &endpoint->regions)
		region_free(container_of(node, shunt_region, in_endpoint));
	free(endpoint->region_by_index);
}

/* Revokes a grant and tells the peer. A WAY_DEVICE grant could be revoked at once, but an access that the device then
 * refuses ends the peer's connection. So with `waits_for_release` the peer is only asked to release it. */
static void recall(struct given_grant *given, bool waits_for_release)
{
	shunt_connection *connection = given->connection;
	const struct shunt_handle *handle = &given->region->handle;
	bool is_open = connection->state == CONNECTION_OPEN, was_recalled = given->is_recalled;
	given->is_recalled = given->grant.way == WAY_DEVICE && is_open && waits_for_release;
	if ((given->is_recalled || revoke_grant(given, false)) && is_open && !was_recalled) {
		serve_revocation(connection, handle);
		connection_pump(connection);
		progress_schedule(connection);
	}
}

static bool try_to_deregister(shunt_region *region, bool waits_for_release)
{
	shunt_endpoint *endpoint = region->endpoint;
	if (!region->invalidated) {
		endpoint->region_by_index[handle_index(&region->handle)] = NULL;
		endpoint->lowest_free_index = min_size(endpoint->lowest_free_index, handle_index(&region->handle));
		region->invalidated = true;
	}
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a grant leaves the list before it is freed */
	list_for_each(node, &region->grants)
		recall(container_of(node, struct given_grant, in_region), waits_for_release);
	if (region->local_users > 0)
		progress_arm_all(endpoint);
	return list_empty(&region->grants) && region->local_users == 0;
}

int shunt_deregister(shunt_region *region)
{
	uint64_t deadline = deadline_after(LINGER);
	for (unsigned round = 0;; round++) {
		int error = region ? endpoint_enter_unbiased(region->endpoint) : -EINVAL;
		if (error)
			return error;
		bool deregistered = try_to_deregister(region, time_until(deadline) > LINGER / 2);
		if (deregistered)
			list_remove(&region->in_endpoint);
		endpoint_leave(region->endpoint);
		if (deregistered) {
			region_free(region);
			return 0;
		}
		if (time_until(deadline) == 0)
			return -EBUSY;
		spin_back_off(round);
	}
}
