/* One-sided puts, gets and atomics that the device performs. A region is pinned for a device at its first use there,
 * and stays pinned until it is deregistered. Accesses to a region that cannot be pinned are served by the target
 * instead. */
#include <stdlib.h>

#include "base/log.h"
#include "paths/rdma/rc_link.h"

enum { TOKEN_KEY, TOKEN_DOES_ATOMICS };

struct pin {
	struct pin *next;
	struct device *device;
	struct ibv_mr *region; /* NULL if the device refused */
	bool is_writable;
};

static bool has_atomics(const struct device *device)
{
	return device->limits.atomic_cap != IBV_ATOMIC_NONE;
}

static void register_with_device(struct pin *pin, const struct memory *memory)
{
	PRESERVE_THREAD_STATE;
	int rights = memory->rights & RIGHT_READ ? IBV_ACCESS_REMOTE_READ : 0;
	/* On iWARP, the answer to a get comes as a write. */
	int writes = IBV_ACCESS_LOCAL_WRITE | (memory->rights & RIGHT_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
	             ((memory->rights & RIGHT_ATOMIC) && has_atomics(pin->device) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
	pin->region = verbs.reg_mr(pin->device->domain, memory->base, memory->size, rights | writes);
	pin->is_writable = pin->region && (!pin->device->is_iwarp || (memory->rights & RIGHT_WRITE));
	if (!pin->region && errno == EFAULT && writes == IBV_ACCESS_LOCAL_WRITE)
		pin->region = verbs.reg_mr(pin->device->domain, memory->base, memory->size, rights);
	if (!pin->region)
		log_line(LOG_WARN, "a region of %ju bytes will be copied, since it cannot be pinned: %s",
		         (uintmax_t)memory->size,
		         device_pin_error() == -EDQUOT ? "raise the locked-memory limit" : error_text(library_error()));
}

static const struct pin *pin_for(struct memory *memory, struct device *device)
{
	struct pin *pin = memory->pins;
	while (pin && pin->device != device)
		pin = pin->next;
	if (!pin && (pin = malloc(sizeof *pin))) {
		*pin = (struct pin){ .next = memory->pins, .device = device };
		device->references++;
		register_with_device(pin, memory);
		memory->pins = pin;
	}
	return pin && pin->region ? pin : NULL;
}

void memory_unpin(struct memory *memory)
{
	for (struct pin *pin; (pin = memory->pins); free(pin)) {
		PRESERVE_THREAD_STATE;
		memory->pins = pin->next;
		if (pin->region)
			verbs.dereg_mr(pin->region);
		device_release(pin->device);
	}
}

void rc_grant(struct link *link, struct memory *memory, struct grant *grant)
{
	struct device *device = rc_of(link)->device;
	const struct pin *pin = pin_for(memory, device);
	if (!pin)
		return;
	grant->way = WAY_DEVICE;
	grant->address = (uintptr_t)memory->base;
	grant->token[TOKEN_KEY] = pin->region->rkey;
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
	}
	return access->posted == access->size;
}

static int access_locked(struct rc_link *rc, const struct grant *grant, struct access *access, const struct pin *pin)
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
	    !(pin ? add_transfer(rc, grant, access, pin->region->lkey) : add_atomic(rc, grant, access))) {
		sender->is_stalled = true;
		return -EAGAIN;
	}
	access->request_number = sender->last_access = sender->requests;
	sender->wants_signal = true;
	rc_post_if_full(rc);
	return -EINPROGRESS;
}

int rc_access(struct link *link, struct remote *remote, struct access *access)
{
	struct rc_link *rc = rc_of(link);
	bool is_atomic = access_is_atomic(access->kind);
	const struct pin *pin = is_atomic ? NULL : pin_for(access->local_memory, rc->device);
	if (is_atomic ? !remote->grant.token[TOKEN_DOES_ATOMICS] || !has_atomics(rc->device)
	              : !pin || (access->kind == ACCESS_GET && !pin->is_writable))
		return -EOPNOTSUPP;
	int result = access->kind == ACCESS_PUT || rc->can_read ? rc_lock(rc) : -EOPNOTSUPP;
	if (result == 0) {
		result = access_locked(rc, &remote->grant, access, pin);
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
