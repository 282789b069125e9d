/* riomap and riounmap: exposing memory to a stream's peer, and withdrawing it. */
#include "core/stream/mappings.h"

#include <stdlib.h>

#include "base/clock.h"
#include "core/in_place/claims.h"

/* Memory that this process has given to riomap. With PROT_NONE the peer cannot write it, and the copying paths have no
 * use for it, but riounmap must recognise it. */
struct mapped_buffer {
	struct list in_sock;
	const void *base;
	size_t size;
	bool is_exposed;
	struct page_claim claim;
};

static int expose_locked(struct mapped_io *io, struct memory *memory, uint64_t offset)
{
	struct link *link = io->sock->link;
	size_t slot = 0;
	while (slot < io->own_slots && io->own[slot].generation)
		slot++;
	if (slot == io->own_slots)
		return -ENOMEM;
	struct mapping *mapping = &io->own[slot];
	io->state->generations = io->state->generations % UINT32_MAX + 1;
	*mapping = (struct mapping){
		.generation = io->state->generations,
		.unannounced = true,
		.offset = offset,
		.base = memory->base,
		.remote.grant = { .size = memory->size, .rights = memory->rights, .way = WAY_SERVED },
	};
	if (link->ops->grant)
		link->ops->grant(link, memory, &mapping->remote.grant);
	io->state->own_used = max_size(io->state->own_used, slot + 1);
	io->state->unannounced++;
	io->state->owner_pid = process_id();
	return 0;
}

static int expose(struct sock *sock, void *buffer, size_t size, uint64_t offset)
{
	struct mapped_io *io = sock->mapped_io;
	if (sock->link->ops->map)
		return sock->link->ops->map(sock->link, buffer, size, offset);
	if (!io || io->own_slots == 0)
		return -ENOMEM;
	if (sock->link->ops->take_over) /* a connection with mappings is used by one process */
		sock->link->ops->take_over(sock->link);
	int error = sock->link->ops->serve(sock->link);
	if (!error && (error = link_lock(sock->link, &io->state->lock)) == 0) {
		error = expose_locked(
			io, &(struct memory){ .base = buffer, .size = size, .rights = RIGHT_WRITE, .fd = -1 }, offset);
		shared_unlock(&io->state->lock);
	}
	return error;
}

static void buffer_free(struct mapped_buffer *mapped)
{
	claim_end(&mapped->claim);
	free(mapped);
}

static int map_buffer(struct sock *sock, void *buffer, size_t size, bool exposed, uint64_t offset)
{
	struct mapped_buffer *mapped = malloc(sizeof *mapped);
	if (!mapped)
		return -ENOMEM;
	*mapped = (struct mapped_buffer){ .base = buffer, .size = size, .is_exposed = exposed };
	if (exposed && sock->link->path == PATH_SHM && sock->link->peer.same_user)
		claim_begin(&mapped->claim, buffer, size);
	int error = exposed ? expose(sock, buffer, size, offset) : 0;
	if (error) {
		buffer_free(mapped);
		return error;
	}
	control_lock();
	list_append(&sock->mapped_buffers, &mapped->in_sock);
	control_unlock();
	return 0;
}

int shunt_sock_map(int fd, void *buffer, size_t size, bool exposed, uint64_t offset)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	int error = sock_state(sock) == SOCK_CONNECTED ? memory_check_range(buffer, size) : -ENOTCONN;
	if (!error)
		error = map_buffer(sock, buffer, size, exposed, offset);
	sock_release(sock);
	return error;
}

/* Revokes one mapping. Returns -EBUSY while the peer is writing to it. */
static int withdraw(struct mapped_io *io, struct mapping *mapping)
{
	struct link *link = io->sock->link;
	io->state->unannounced -= mapping->unannounced;
	mapping->unannounced = false;
	mapping->withdrawn = true;
	int error = link->ops->revoke ? link->ops->revoke(link, &mapping->remote.grant) : 0;
	if (!error)
		mapping->generation = 0;
	return error;
}

/* Withdraws the mapping of this buffer, or every mapping if `buffer` is NULL. Returns -EINVAL if none matches. */
static int try_to_unexpose(struct mapped_io *io, const void *buffer, size_t size)
{
	int result = shared_lock_unbiased(&io->state->lock);
	if (result)
		return result;
	result = -EINVAL;
	for (struct mapping *mapping = io->own;
	     mapping < io->own + io->state->own_used && (!buffer || result == -EINVAL); mapping++)
		if (mapping->generation && (!buffer || (mapping->base == buffer && mapping->remote.grant.size == size)))
			result = withdraw(io, mapping) == -EBUSY || result == -EBUSY ? -EBUSY : 0;
	shared_unlock(&io->state->lock);
	return result;
}

static int unexpose(struct mapped_io *io, const void *buffer, size_t size)
{
	uint64_t deadline = deadline_after(SECOND);
	int result;
	for (unsigned round = 0; (result = try_to_unexpose(io, buffer, size)) == -EBUSY && time_until(deadline) > 0;
	     round++)
		spin_back_off(round);
	return result;
}

/* Frees one entry for this buffer. Returns -EINVAL if none matches. */
static int forget_buffer(struct sock *sock, const void *buffer, size_t size, bool is_exposed)
{
	int result = -EINVAL;
	control_lock();
	list_for_each(node, &sock->mapped_buffers) {
		struct mapped_buffer *mapped = container_of(node, struct mapped_buffer, in_sock);
		if (mapped->base == buffer && mapped->size == size && mapped->is_exposed == is_exposed) {
			list_remove(node);
			buffer_free(mapped);
			result = 0;
			break;
		}
	}
	control_unlock();
	return result;
}

int shunt_sock_unmap(int fd, void *buffer, size_t size)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	int result = -EINVAL;
	if (buffer && sock_state(sock) == SOCK_CONNECTED && sock->mapped_io)
		result = unexpose(sock->mapped_io, buffer, size);
	else if (sock_state(sock) == SOCK_CONNECTED && sock->link->ops->unmap)
		result = sock->link->ops->unmap(sock->link, buffer, size);
	if (result == 0)
		forget_buffer(sock, buffer, size, true);
	else if (result == -EINVAL)
		result = forget_buffer(sock, buffer, size, false);
	sock_release(sock);
	return result;
}

void mappings_end_all(struct sock *sock)
{
	struct mapped_io *io = sock->mapped_io;
	/* Withdraw now, because the program may free its buffers next. A process that only inherited the mappings
	 * leaves them to their owner. */
	if (io && sock->link && io->state->owner_pid == process_id())
		unexpose(io, NULL, 0);
	list_for_each(node, &sock->mapped_buffers)
		buffer_free(container_of(node, struct mapped_buffer, in_sock));
	list_init(&sock->mapped_buffers);
}
