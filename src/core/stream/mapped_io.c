#include "base/owned_lock.h"
#include "base/pages.h"
#include "core/stream/mappings.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { RECORD_MAP = 1, RECORD_WRITE, DRAIN_TIMEOUT_SECONDS = 10 };

struct mapped_head {
	uint16_t type, slot;
	uint32_t generation; /* so that a stale write cannot land in the slot's next mapping */
	uint64_t offset;     /* RECORD_MAP: the mapping's offset; RECORD_WRITE: the offset within the mapping */
};

struct map_record {
	struct mapped_head head;
	struct grant grant;
};

/* Under all_lock. Calls other than exit take the control lock first, so that fork copies all_lock free. Exit must not:
 * a signal handler may call it while the service thread holds the control lock and waits for the interrupted thread. */
static struct list all_mapped_io = { &all_mapped_io, &all_mapped_io };
static struct owned_lock all_lock;
static atomic_bool ever_opened;

static size_t state_size(const struct mapped_io *io)
{
	return sizeof *io->state + (io->own_slots + io->peer_slots) * sizeof(struct mapping);
}

int mapped_io_open(struct sock *sock, size_t own_slots, size_t peer_slots)
{
	struct mapped_io *io = malloc(sizeof *io);
	if (!io)
		return -ENOMEM;
	*io = (struct mapped_io){ .sock = sock, .own_slots = own_slots, .peer_slots = peer_slots };
	if (!(io->state = pages_map(state_size(io), MAP_SHARED))) {
		free(io);
		return -ENOMEM;
	}
	shared_lock_init(&io->state->lock);
	io->own = io->state->slots;
	io->peer = io->own + own_slots;
	sock->mapped_io = io;
	ever_opened = true;
	control_lock();
	owned_lock(&all_lock, NEVER);
	list_append(&all_mapped_io, &io->in_process);
	owned_unlock(&all_lock);
	control_unlock();
	return 0;
}

static bool take_map(struct mapped_io *io, const struct map_record *record)
{
	if (record->head.slot >= io->peer_slots || record->head.generation == 0)
		return false;
	struct link *link = io->sock->link;
	struct mapping *mapping = &io->peer[record->head.slot];
	if (link->ops->detach)
		link->ops->detach(link, &mapping->remote);
	*mapping = (struct mapping){ .generation = record->head.generation,
		                     .offset = record->head.offset,
		                     .remote.grant = record->grant };
	if (link->ops->attach)
		link->ops->attach(link, &mapping->remote);
	else
		mapping->remote.grant.way = WAY_SERVED;
	io->state->peer_used = max_size(io->state->peer_used, record->head.slot + (size_t)1);
	return true;
}

static bool take_write(struct mapped_io *io, const struct mapped_head *head, const char *bytes, size_t size)
{
	const struct mapping *mapping = head->slot < io->own_slots ? &io->own[head->slot] : NULL;
	struct access access = { .kind = ACCESS_PUT, .offset = head->offset, .size = size, .local = (char *)bytes };
	if (!mapping || mapping->generation == 0 || mapping->generation != head->generation || mapping->withdrawn ||
	    size == 0 || access_check(&access, 0, mapping->remote.grant.size, RIGHT_WRITE) != 0)
		return false;
	access_apply(&access, mapping->base);
	return true;
}

bool mapped_io_take_record(void *owner, const void *record, size_t size)
{
	struct sock *sock = owner;
	struct mapped_io *io = sock->mapped_io;
	struct map_record copy = { 0 };
	memcpy(&copy, record, min_size(size, sizeof copy));
	keep_private(&copy);
	if (size < sizeof copy.head || shared_lock_unbiased(&io->state->lock) != 0)
		return false;
	bool valid =
		copy.head.type == RECORD_WRITE
			? take_write(io, &copy.head, (const char *)record + sizeof copy.head, size - sizeof copy.head)
			: copy.head.type == RECORD_MAP && size == sizeof copy && take_map(io, &copy);
	shared_unlock(&io->state->lock);
	return valid;
}

static int no_room(struct link *link)
{
	unsigned ended = link_ended(link);
	return ended & ENDS_WRITES ? link_write_refusal(link, ended) : -EAGAIN;
}

static int announce_one(struct mapped_io *io, size_t slot)
{
	struct link *link = io->sock->link;
	struct mapping *mapping = &io->own[slot];
	const struct map_record record = { { RECORD_MAP, (uint16_t)slot, mapping->generation, mapping->offset },
		                           mapping->remote.grant };
	void *room = link->ops->reserve(link, sizeof record);
	if (!room)
		return no_room(link);
	memcpy(room, &record, sizeof record);
	link->ops->commit(link, sizeof record, false);
	mapping->unannounced = false;
	io->state->unannounced--;
	return 0;
}

int mapped_io_announce(struct sock *sock)
{
	struct mapped_io *io = sock->mapped_io;
	if (io->state->unannounced == 0)
		return 0;
	int error = link_lock(sock->link, &io->state->lock);
	if (error)
		return error;
	for (size_t slot = 0; slot < io->state->own_used && !error; slot++)
		if (io->own[slot].unannounced)
			error = announce_one(io, slot);
	shared_unlock(&io->state->lock);
	return error;
}

/* Where mappings overlap, the lowest slot wins. */
static struct mapping *find_peer_mapping(const struct mapped_io *io, uint64_t offset)
{
	for (struct mapping *mapping = io->peer; mapping < io->peer + io->state->peer_used; mapping++)
		if (mapping->generation && offset >= mapping->offset &&
		    offset - mapping->offset < mapping->remote.grant.size)
			return mapping;
	return NULL;
}

static int flush(struct link *link)
{
	return link->ops->flush ? link->ops->flush(link) : 0;
}

static ssize_t write_in_records(struct link *link, struct mapped_head head, const struct access *access)
{
	int error = flush(link);
	size_t done = 0;
	while (!error && done < access->size) {
		size_t size = min_size(access->size - done, LINK_RECORD_BESIDE_BYTES_MAX - sizeof head);
		char *room = link->ops->reserve(link, sizeof head + size);
		if (!room)
			break;
		head.offset = access->offset + done;
		memcpy(room, &head, sizeof head);
		memcpy(room + sizeof head, access->local + done, size);
		link->ops->commit(link, sizeof head + size, true);
		done += size;
	}
	if (done > 0 && flush(link) == -EAGAIN && link->ops->serve(link) != 0)
		return link_fail(link, -ENOMEM, LINK_CANNOT_FINISH);
	return done > 0 ? (ssize_t)done : no_room(link);
}

/* Writes directly if the grant allows, else in records. A write with a stale grant also goes in records, and the peer
 * then ends the connection. */
static ssize_t write_locked(struct mapped_io *io, const struct iov_cursor *from, uint64_t offset)
{
	struct link *link = io->sock->link;
	struct mapping *mapping = find_peer_mapping(io, offset);
	if (!mapping)
		return 0;
	struct access access = { .kind = ACCESS_PUT, .offset = offset - mapping->offset, .local = from->at };
	access.size = min_size(from->here, mapping->remote.grant.size - access.offset);
	if (!io->state->served_only && mapping->remote.grant.way != WAY_SERVED) {
		int error = link->ops->access(link, &mapping->remote, &access);
		stats_slot_set_way(&io->sock->stats_slot, (enum stats_way)mapping->remote.grant.way);
		if (error != -ESTALE && error != -EOPNOTSUPP)
			return error ? error : (ssize_t)access.size;
	}
	stats_slot_set_way(&io->sock->stats_slot, STATS_SERVED);
	io->state->served_only = true;
	const struct mapped_head head = { RECORD_WRITE, (uint16_t)(mapping - io->peer), mapping->generation, 0 };
	return write_in_records(link, head, &access);
}

static ssize_t write_once(struct mapped_io *io, const struct iov_cursor *from, uint64_t offset)
{
	ssize_t result = link_lock(io->sock->link, &io->state->lock);
	if (result == 0) {
		result = write_locked(io, from, offset);
		shared_unlock(&io->state->lock);
	}
	return result;
}

ssize_t mapped_io_write(struct sock *sock, struct iov_cursor *from, uint64_t offset)
{
	struct mapped_io *io = sock->mapped_io;
	/* The program may have learnt of a new mapping by a direct write that overtook the announcement. So take the
	 * pending records first, or the table could be stale. */
	if (io && sock->link->ops->access)
		sock->link->ops->deliver(sock->link, INT_MAX);
	ssize_t result = io ? write_once(io, from, offset) : 0;
	/* The mapping may have been announced just now. */
	if (result == 0 && io && sock->link->ops->deliver(sock->link, INT_MAX) > 0)
		result = write_once(io, from, offset);
	if (result > 0)
		iov_skip(from, (size_t)result);
	return result;
}

void mapped_io_close(struct sock *sock)
{
	struct mapped_io *io = sock->mapped_io;
	mappings_end_all(sock);
	if (!io)
		return;
	for (size_t slot = 0; slot < io->state->peer_used && sock->link && sock->link->ops->detach; slot++)
		if (io->peer[slot].remote.mapper == process_id())
			sock->link->ops->detach(sock->link, &io->peer[slot].remote);
	owned_lock(&all_lock, NEVER);
	list_remove(&io->in_process);
	owned_unlock(&all_lock);
	munmap(io->state, state_size(io));
	free(io);
}

void mapped_io_drain(struct sock *sock)
{
	struct pollfd room = { .fd = sock->handle.fd, .events = POLLOUT };
	struct timespec timeout;
	if (sock_state(sock) != SOCK_CONNECTED || !sock->mapped_io)
		return;
	do
		timeout = (struct timespec){ .tv_sec = DRAIN_TIMEOUT_SECONDS };
	while (flush(sock->link) == -EAGAIN && sys(SYS_ppoll, &room, 1, &timeout) != 0);
}

/* Removes an entry from all_mapped_io, and holds its socket; *sock is NULL if that is closed. Returns false once the
 * list is empty. */
static bool take_any(struct sock **sock)
{
	if (!owned_lock(&all_lock, DRAIN_TIMEOUT_SECONDS * SECOND))
		return false;
	struct list *node = all_mapped_io.next;
	bool found = node != &all_mapped_io;
	if (found) {
		*sock = sock_hold(container_of(node, struct mapped_io, in_process)->sock->handle.fd);
		list_remove(node);
	}
	owned_unlock(&all_lock);
	return found;
}

static __attribute__((destructor)) void drain_all_at_exit(void)
{
	for (struct sock *sock; ever_opened && take_any(&sock);)
		if (sock) {
			mapped_io_drain(sock);
			sock_release(sock);
		}
}
