/* The software adapter: queue pairs, multiplexed over one endpoint a process and one connection for each peer process.
 *
 * One lock guards all of it, and ranks between the control lock and the endpoint's. Whoever has it does the work: a
 * thread of the program while one polls, else the service thread. */
#pragma once

#include "base/clock.h"
#include "base/log.h"
#include "base/shared_lock.h"
#include "core/adapter/api.h"
#include "core/adapter/notices.h"
#include "core/endpoint/driven.h"

/* A queue pair's number is its process's slot on the host, above its index there. */
enum { QP_INDEX_BITS = 14, QP_INDEXES = 1 << QP_INDEX_BITS, QP_NUMBER_MASK = 0xffffff, MULTICAST_QP = QP_NUMBER_MASK };
enum {
	ADAPTER_MTU = 4096,
	ADAPTER_QUEUE_MAX = 16384,
	ADAPTER_CQ_MAX = (1 << 20) - 1,
	ADAPTER_READS_MAX = 16,
	ADAPTER_REGIONS_MAX = 1 << 20,
	ADAPTER_GROUPS_MAX = 1024,
	ADAPTER_GIDS = 32,
};
#define ADAPTER_MESSAGE_MAX (UINT32_C(1) << 31)

struct adapter {
	struct shared_lock lock;
	shunt_endpoint *endpoint; /* once started */
	uint32_t slot;
	struct list busy;              /* queue pairs with something to send */
	struct queue_pair *ack_holder; /* see held_ack.c */
	bool may_have_events;          /* the endpoint has been called since its queue was last empty */
	unsigned armed_queues;
	_Atomic unsigned polls;
	unsigned polls_seen;
	struct service_timer consumer, idle_timer;
	size_t spare;
	uint64_t random;
};
extern struct adapter adapter;

struct context {
	uint32_t epoch;
	unsigned users; /* domains and completion queues */
	struct notices events;
	struct verbs_context public;
};

static inline struct context *context_of(struct ibv_context *public)
{
	return container_of(public, struct context, public.context);
}

/* adapter.c */

/* Opens the endpoint, once. Call it without the lock, before making anything that a peer can reach. */
int adapter_start(void);
/* Sends what has become due, and acts on the events that this brings. */
void adapter_settle(void);
/* Looks for one event from the peers, and acts on it. False if there was none. */
bool adapter_poll(void);
/* Counts the completion queues whose program may be asleep. */
void adapter_count_armed(int change);
int adapter_refuse_child(void);
/* Seeded by SHUNT_VERBS_FAULTS: a number below `bound`. */
uint32_t adapter_random(uint32_t bound);

/* For the calls of the fast path. -EBADF for a context that was inherited through fork. */
static inline int adapter_enter(struct ibv_context *context)
{
	return likely(context_of(context)->epoch == process_epoch) ? shared_lock(&adapter.lock)
	                                                           : adapter_refuse_child();
}

/* For all others. The service thread's callbacks name no context. */
static inline int adapter_enter_unbiased(struct ibv_context *context)
{
	return !context || context_of(context)->epoch == process_epoch ? shared_lock_unbiased(&adapter.lock)
	                                                               : adapter_refuse_child();
}

static inline void adapter_leave(void)
{
	if (!list_empty(&adapter.busy) || adapter.may_have_events)
		adapter_settle();
	shared_unlock(&adapter.lock);
}

/* Says in words what the program did wrong, and gives `error`. */
#define misuse(error, ...) (log_line(LOG_ERROR, "shunt0: " __VA_ARGS__), (error))

/* identity.c: hosts are named by IPv6 or mapped addresses, and this one always by its mapped loopback address. */

uint16_t adapter_lid(void);
struct in6_addr this_host(void);
bool host_is_this(const struct in6_addr *host);
struct in6_addr host_of_address(const union ip_address *address);
/* The GID that stands for an IP address, and its index here or -1. */
union ibv_gid gid_of_address(const union ip_address *address);
int adapter_gid_index(const union ibv_gid *gid);
/* False if it leads nowhere. */
bool host_of_ah(const struct ibv_ah_attr *ah_attr, struct in6_addr *out);
int ah_check(const struct ibv_ah_attr *ah_attr);

/* context.c */

void context_set_model(const struct verbs_context *model);
/* `count` is of the object's events that the program has taken, and so must acknowledge. */
void context_raise(struct ibv_context *context, struct ibv_async_event event, const void *subject, uint32_t *count);
/* Without the lock, before freeing an object: waits as libibverbs does. */
void await_acknowledgements(pthread_mutex_t *mutex, pthread_cond_t *changed, const uint32_t *acknowledged,
                            uint32_t taken);
/* Zeroed, with the face's spare bytes before it. */
void *adapter_allocate(size_t size);
void adapter_free(void *object);
