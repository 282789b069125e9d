/* Registering endpoints' regions with a device. A region is pinned separately for each link that uses it, in that
 * link's protection domain, and stays pinned until it is deregistered or the link is freed. */
#include <stdlib.h>

#include "base/log.h"
#include "paths/rdma/rc_link.h"

/* Belongs to its memory, whose list is under the endpoint's lock. The link may go first, on another thread, so pins are
 * released under LEAF_DEVICES. */
struct pin {
	struct pin *next;
	struct list in_link;
	_Atomic(struct rc_link *) link; /* NULL once released, after which only the memory's owner touches the pin */
	struct ibv_mr *region;          /* NULL if the device refused */
	int rights;
};

static struct ibv_mr *register_with_device(const struct rc_link *rc, const struct memory *memory, int rights)
{
	PRESERVE_THREAD_STATE;
	/* An allocated region has its pages to itself. */
	if (memory->fd < 0 && device_pin_harms_children(memory->base, memory->size)) {
		log_line(LOG_WARN,
		         "a region of %ju bytes will be copied, since on this kernel pinning it would take its "
		         "neighbours from forked children: align its start and size to pages",
		         (uintmax_t)memory->size);
		return NULL;
	}
	struct ibv_mr *region = verbs.reg_mr(rc->domain, memory->base, memory->size, rights);
	if (!region && errno != EFAULT) /* which only means that the memory is read-only */
		log_line(LOG_WARN, "a region of %ju bytes will be copied, since it cannot be pinned: %s",
		         (uintmax_t)memory->size,
		         device_pin_error() == -EDQUOT ? "raise the locked-memory limit" : error_text(library_error()));
	return region;
}

static const struct pin *add_pin(struct rc_link *rc, struct memory *memory, int rights)
{
	struct pin *pin = malloc(sizeof *pin);
	if (!pin)
		return NULL;
	*pin = (struct pin){
		.next = memory->pins, .link = rc, .region = register_with_device(rc, memory, rights), .rights = rights
	};
	leaf_lock(LEAF_DEVICES);
	list_append(&rc->pins, &pin->in_link);
	leaf_unlock(LEAF_DEVICES);
	return memory->pins = pin;
}

static void free_released_pins(struct memory *memory)
{
	struct pin *first = memory->pins;
	for (struct pin **place = &first, *pin; (pin = *place);) {
		if (pin->link) {
			place = &pin->next;
		} else {
			*place = pin->next;
			free(pin);
		}
	}
	memory->pins = first;
}

/* A pin with these rights or more, or the record that exactly these were refused. */
static const struct pin *find_pin(const struct rc_link *rc, const struct memory *memory, int rights)
{
	const struct pin *pin = memory->pins;
	while (pin && !(pin->link == rc && (pin->region ? pin->rights & rights : pin->rights) == rights))
		pin = pin->next;
	return pin;
}

static const struct ibv_mr *pin_with(struct rc_link *rc, struct memory *memory, int rights)
{
	const struct pin *pin = find_pin(rc, memory, rights);
	if (!pin) {
		free_released_pins(memory);
		pin = add_pin(rc, memory, rights);
	}
	return pin ? pin->region : NULL;
}

const struct ibv_mr *rc_pin(struct rc_link *rc, struct memory *memory, int rights)
{
	/* Writable if possible, so that one pin serves for both puts and gets. */
	const struct ibv_mr *region = pin_with(rc, memory, rights | IBV_ACCESS_LOCAL_WRITE);
	return region || (rights & IBV_ACCESS_LOCAL_WRITE) ? region : pin_with(rc, memory, rights);
}

static void release(struct pin *pin)
{
	PRESERVE_THREAD_STATE;
	if (pin->region)
		verbs.dereg_mr(pin->region);
	list_remove(&pin->in_link);
	pin->link = NULL; /* last, paired with the load in free_released_pins */
}

void rc_unpin_all(struct rc_link *rc)
{
	leaf_lock(LEAF_DEVICES);
	list_for_each(node, &rc->pins)
		release(container_of(node, struct pin, in_link));
	leaf_unlock(LEAF_DEVICES);
}

void memory_unpin(struct memory *memory)
{
	for (struct pin *pin; (pin = memory->pins); free(pin)) {
		memory->pins = pin->next;
		leaf_lock(LEAF_DEVICES);
		if (pin->link)
			release(pin);
		leaf_unlock(LEAF_DEVICES);
	}
}
