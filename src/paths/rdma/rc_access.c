/* One-sided puts, gets and atomics that the device performs. Accesses to a region that cannot be pinned are served by
 * the target instead. */
#include "paths/rdma/rc_link.h"

enum { TOKEN_KEY, TOKEN_DOES_ATOMICS };

static bool has_atomics(const struct device *device)
{
	return device->limits.atomic_cap != IBV_ATOMIC_NONE;
}

static int rights_for_peer(const struct device *device, const struct memory *memory)
{
	int writes = (memory->rights & RIGHT_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
	             ((memory->rights & RIGHT_ATOMIC) && has_atomics(device) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
	return (memory->rights & RIGHT_READ ? IBV_ACCESS_REMOTE_READ : 0) |
	       (writes ? writes | IBV_ACCESS_LOCAL_WRITE : 0);
}

/* Pins the initiator's side of a put or a get, without opening it to the peer. Returns NULL if the device cannot do the
 * access. */
static const struct ibv_mr *pin_local_side(struct rc_link *rc, const struct access *access)
{
	struct memory *memory = access->local_memory;
	if (access->kind == ACCESS_PUT)
		return rc_pin(rc, memory, 0);
	if (!rc->is_iwarp)
		return rc_pin(rc, memory, IBV_ACCESS_LOCAL_WRITE);
	/* On iWARP the answer to a get comes as a write, so only memory that peers may write can take it. */
	return memory->rights & RIGHT_WRITE ? rc_pin(rc, memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
	                                    : NULL;
}

void rc_grant(struct link *link, struct memory *memory, struct grant *grant)
{
	struct device *device = rc_of(link)->device;
	const struct ibv_mr *region = rc_pin(rc_of(link), memory, rights_for_peer(device, memory));
	if (!region)
		return;
	grant->way = WAY_DEVICE;
	grant->address = (uintptr_t)memory->base;
	grant->token[TOKEN_KEY] = region->rkey;
	grant->token[TOKEN_DOES_ATOMICS] =
		device->limits.atomic_cap == IBV_ATOMIC_GLOB || (has_atomics(device) && memory->lets_device_do_atomics);
}

int rc_revoke(struct link *link, const struct grant *grant)
{
	(void)link, (void)grant;
	return 0; /* memory_unpin revokes the device's access */
}

void rc_attach(struct link *link, struct remote *remote)
{
	(void)link;
	if (remote->grant.way != WAY_DEVICE)
		remote->grant.way = WAY_SERVED;
}

void rc_detach(struct link *link, struct remote *remote)
{
	(void)link, (void)remote;
}

static bool add_atomic(struct rc_link *rc, const struct grant *grant, const struct access *access)
{
	struct rc_sender *sender = &rc->sender;
	if (sender->atomics - sender->atomics_done == ATOMICS_MAX || !rc_queue_has_room(rc, FOR_DATA))
		return false;
	const struct ibv_sge result = { (uintptr_t)&rc->page->atomic_results[sender->atomics++ % ATOMICS_MAX],
		                        sizeof(uint64_t), rc->ring_region->lkey };
	bool adds = access->kind == ACCESS_ADD;
	struct ibv_send_wr *request =
		rc_add_request(rc, adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP, result, 0, 0);
	request->wr.atomic.remote_addr = grant->address + access->offset;
	request->wr.atomic.rkey = (uint32_t)grant->token[TOKEN_KEY];
	request->wr.atomic.compare_add = adds ? access->operand : access->expected;
	request->wr.atomic.swap = access->operand;
	return true;
}

/* On iWARP a write completes once TCP has its bytes. The peer answers a read only after the writes before it have
 * landed, so an empty read follows each put. Some drivers check the local key of an empty read too. */
static void add_landing_check(struct rc_link *rc, const struct grant *grant)
{
	const struct ibv_sge nothing = { (uintptr_t)rc->page, 0, rc->ring_region->lkey };
	rc_add_request(rc, IBV_WR_RDMA_READ, nothing, grant->address, (uint32_t)grant->token[TOKEN_KEY])->num_sge = 1;
}

static bool add_transfer(struct rc_link *rc, const struct grant *grant, struct access *access, uint32_t local_key)
{
	while (access->posted < access->size && rc_queue_has_room(rc, FOR_DATA)) {
		rc_post_if_full(rc);
		const struct ibv_sge local = { (uintptr_t)access->local + access->posted,
			                       (uint32_t)min_size(access->size - access->posted, rc->sender.access_max),
			                       local_key };
		rc_add_request(rc, access->kind == ACCESS_PUT ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, local,
		               grant->address + access->offset + access->posted, (uint32_t)grant->token[TOKEN_KEY]);
		access->posted += local.length;
		rc->sender.needs_fence |= access->kind == ACCESS_GET;
	}
	return access->posted == access->size;
}

static int access_locked(struct rc_link *rc, const struct grant *grant, struct access *access,
                         const struct ibv_mr *local)
{
	struct rc_sender *sender = &rc->sender;
	if (!rc_queue_has_room(rc, FOR_DATA))
		rc_progress(rc);
	unsigned ended = link_ended(&rc->link);
	if (ended & ENDS_WRITES)
		return link_write_refusal(&rc->link, ended);
	while (rc_send_filled(rc)) /* records that were committed first go first */
		;
	if (sender->posted != sender->filled ||
	    !(local ? add_transfer(rc, grant, access, local->lkey) : add_atomic(rc, grant, access))) {
		sender->is_stalled = true;
		return -EAGAIN;
	}
	if (rc->is_iwarp && access->kind == ACCESS_PUT)
		add_landing_check(rc, grant);
	access->request_number = sender->last_access = sender->requests;
	sender->wants_signal = true;
	rc_post_if_full(rc);
	return -EINPROGRESS;
}

int rc_access(struct link *link, struct remote *remote, struct access *access)
{
	struct rc_link *rc = rc_of(link);
	bool is_atomic = access_is_atomic(access->kind);
	const struct ibv_mr *local = is_atomic ? NULL : pin_local_side(rc, access);
	if (is_atomic ? !remote->grant.token[TOKEN_DOES_ATOMICS] || !has_atomics(rc->device) : !local)
		return -EOPNOTSUPP;
	int result = (access->kind == ACCESS_PUT && !rc->is_iwarp) || rc->can_read ? rc_lock(rc) : -EOPNOTSUPP;
	if (result == 0) {
		result = access_locked(rc, &remote->grant, access, local);
		rc_unlock(rc);
	}
	return result;
}

bool rc_access_is_done(struct link *link, struct access *access)
{
	struct rc_link *rc = rc_of(link);
	struct rc_sender *sender = &rc->sender;
	if (rc_lock(rc) != 0)
		return false;
	bool is_done = sender->requests_done >= access->request_number;
	if (is_done && access_is_atomic(access->kind))
		access->before = rc->page->atomic_results[sender->atomics_done++ % ATOMICS_MAX];
	if (is_done && access->request_number == sender->last_access)
		sender->last_access = 0;
	rc_unlock(rc);
	return is_done;
}
