/* Remote memory access: cci_rma_register, cci_rma_deregister and cci_rma. */
#include <stdlib.h>
#include <string.h>

#include "faces/cci/operation.h"

struct region {
	struct cci_rma_handle handle; /* the same bytes as the core's handle */
	shunt_region *core;
	cci_endpoint_t *endpoint;
	uint64_t size;
	struct list node;
};

_Static_assert(sizeof(struct cci_rma_handle) == sizeof(struct shunt_handle), "a handle passes through as it is");

static struct region *region_of(const cci_rma_handle_t *handle)
{
	return container_of(handle, struct region, handle);
}

/* CCI's tcp transport checks no rights, and its rma_threaded registers with these numbers in place of the flags. */
enum { METHOD_WRITE = 1, METHOD_READ = 2 };

static unsigned rights_in(int flags)
{
	if (flags == METHOD_WRITE || flags == METHOD_READ)
		return flags == METHOD_WRITE ? SHUNT_WRITE : SHUNT_READ;
	return (flags & CCI_FLAG_READ ? SHUNT_READ : 0U) | (flags & CCI_FLAG_WRITE ? SHUNT_WRITE : 0U);
}

int cci_rma_register(cci_endpoint_t *endpoint, void *start, uint64_t length, int flags, cci_rma_handle_t **rma_handle)
{
	if (!endpoint || !start || !length || !rma_handle)
		return CCI_EINVAL;
	struct endpoint *owner = endpoint_of(endpoint);
	struct region *region = malloc(sizeof *region);
	if (!region)
		return CCI_ENOMEM;
	*region = (struct region){ .endpoint = endpoint, .size = length };
	int error = shunt_register(owner->core, start, length, rights_in(flags), &region->core);
	if (error) {
		free(region);
		return call_status(error);
	}
	struct shunt_handle handle = shunt_handle_of(region->core);
	memcpy(&region->handle, &handle, sizeof handle);
	pthread_mutex_lock(&owner->lock);
	list_append(&owner->regions, &region->node);
	pthread_mutex_unlock(&owner->lock);
	*rma_handle = &region->handle;
	return CCI_SUCCESS;
}

int cci_rma_deregister(cci_endpoint_t *endpoint, const cci_rma_handle_t *rma_handle)
{
	if (!endpoint || !rma_handle || region_of(rma_handle)->endpoint != endpoint)
		return CCI_EINVAL;
	struct region *region = region_of(rma_handle);
	int error = shunt_deregister(region->core);
	if (error)
		return call_status(error);
	pthread_mutex_lock(&endpoint_of(endpoint)->lock);
	list_remove(&region->node);
	pthread_mutex_unlock(&endpoint_of(endpoint)->lock);
	free(region);
	return CCI_SUCCESS;
}

void regions_free(struct endpoint *endpoint)
{
	list_for_each(node, &endpoint->regions)
		free(container_of(node, struct region, node));
}

/* Checks the local side. The core would too, but with CCI_FLAG_BLOCKING its error would look like the peer's. */
static bool local_range_is_valid(const struct region *local, cci_connection_t *connection, uint64_t offset,
                                 uint64_t size)
{
	return local->endpoint == connection->endpoint && offset <= local->size && size <= local->size - offset;
}

int cci_rma(cci_connection_t *connection, const void *msg_ptr, uint32_t msg_len, const cci_rma_handle_t *local_handle,
            uint64_t local_offset, const cci_rma_handle_t *remote_handle, uint64_t remote_offset, uint64_t data_len,
            const void *context, int flags)
{
	bool reads = flags & CCI_FLAG_READ, writes = flags & CCI_FLAG_WRITE;
	if (!connection || !is_reliable(connection) || !local_handle || !remote_handle || !data_len || reads == writes)
		return CCI_EINVAL;
	if (!local_range_is_valid(region_of(local_handle), connection, local_offset, data_len))
		return CCI_EINVAL;
	if (msg_ptr && msg_len > connection->max_send_size)
		return CCI_EMSGSIZE;
	struct shunt_access access = {
		.remote_offset = remote_offset,
		.local = region_of(local_handle)->core,
		.local_offset = local_offset,
		.size = data_len,
		.message = msg_ptr,
		.message_size = msg_ptr ? msg_len : 0,
		.context = (void *)context,
		.flags = completion_flags(flags) | (flags & CCI_FLAG_FENCE ? SHUNT_FENCE : 0U),
	};
	/* Copied as bytes, because programs pass a handle that lies unaligned in a message. */
	memcpy(&access.remote, (const void *)remote_handle, sizeof access.remote);
	return operation_status((reads ? shunt_get : shunt_put)(core_connection(connection), &access));
}
