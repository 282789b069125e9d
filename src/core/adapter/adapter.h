/* Internals of the software RDMA adapter, shunt0, used by this folder and by the connection manager (core/cm). Queue
 * pairs are multiplexed over one endpoint in each process, and one connection for each peer process.
 *
 * One lock guards the whole adapter, except as bypass.c says. It is taken after the control lock and before the
 * endpoint's. Whichever thread holds it does the work: a thread of the program while one polls, else the service
 * thread. */
#pragma once

#include "base/bytes.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/shared_lock.h"
#include "core/adapter/api.h"
#include "core/adapter/event_queue.h"
#include "core/endpoint/driven.h"

/* A queue pair's number has its process's slot in the high bits, and its index in that process in the low bits. A slot
 * identifies a process on its host: the process listens on TCP port first_slot_port + slot. */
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

/* The kinds of object that the checker counts. */
enum object_kind {
	OBJECT_QUEUE_PAIR,
	OBJECT_SHARED_QUEUE,
	OBJECT_COMPLETION_QUEUE,
	OBJECT_REGION,
	OBJECT_DOMAIN,
	OBJECT_KINDS
};

struct adapter {
	struct shared_lock lock;
	shunt_endpoint *endpoint; /* NULL until adapter_start */
	uint32_t slot;
	struct list busy;                    /* queue pairs with something to send */
	struct queue_pair *delayed_ack_pair; /* see delayed_ack.c */
	bool may_have_events;                /* the endpoint has been called since its queue was last empty */
	unsigned armed_queues;               /* completion queues armed by ibv_req_notify_cq */
	_Atomic unsigned polls;
	unsigned polls_seen;
	struct service_timer consumer, idle_timer, loan_timer;
	struct list borrowers; /* queue pairs that have a loan; all loans end together */
	uint64_t loan_term;    /* how often they have */
	struct list bypassing; /* completion queues */
	struct list xrc_domains, xrc_queues;
	bool is_in_poll;  /* the lock's holder is the program, polling a completion queue */
	bool is_checking; /* SHUNT_VERBS_CHECK */
	bool has_carried; /* SHUNT_VERBS_USED has been told */
	struct list held; /* queue pairs whose new requests the checker holds back */
	struct service_timer hold_timer;
	uint64_t writes; /* how often the device has written to the program's memory, for the checker */
	unsigned objects[OBJECT_KINDS];
	size_t private_size; /* bytes for the face before each queue pair and completion queue */
	uint64_t random;
};
extern struct adapter adapter;

struct context {
	uint32_t epoch;
	unsigned domains, queues; /* how many protection domains and completion queues it has */
	struct event_queue events;
	struct verbs_context public;
};

static inline struct context *context_of(struct ibv_context *public)
{
	return container_of(public, struct context, public.context);
}

/* adapter.c */

/* Opens the endpoint, once. Call it without the lock, before making anything that a peer can reach. */
int adapter_start(void);
/* Pumps the busy queue pairs, and handles the endpoint events that result. adapter_leave calls it. */
void adapter_run_deferred_work(void);
/* Polls the endpoint for one event and handles it, under the lock. Returns false if there was none. */
bool adapter_poll(void);
/* Adds `change` to the count of armed completion queues. While any is armed the program may be asleep, so the service
 * thread handles arrivals. Needs the lock. */
void adapter_count_armed(int change);
/* Logs that a forked child used an object of its parent's, and returns -EBADF. */
int adapter_refuse_child(void);
/* A pseudo-random number below `bound`, seeded by SHUNT_VERBS_FAULTS. Needs the lock. */
uint32_t adapter_random(uint32_t bound);

/* Takes the lock for a frequent call, which may claim its bias. Returns -EBADF for a context inherited through fork. */
static inline int adapter_enter(struct ibv_context *context)
{
	return likely(context_of(context)->epoch == process_epoch) ? shared_lock(&adapter.lock)
	                                                           : adapter_refuse_child();
}

/* Takes the lock for any other call, without claiming its bias. The service thread's callbacks pass a NULL context. */
static inline int adapter_enter_unbiased(struct ibv_context *context)
{
	return !context || context_of(context)->epoch == process_epoch ? shared_lock_unbiased(&adapter.lock)
	                                                               : adapter_refuse_child();
}

static inline void adapter_leave(void)
{
	if (!list_empty(&adapter.busy) || adapter.may_have_events)
		adapter_run_deferred_work();
	shared_unlock(&adapter.lock);
}

/* Logs what the program did wrong, and evaluates to `error`. */
#define misuse(error, ...) (log_line(LOG_ERROR, "shunt0: " __VA_ARGS__), (error))
/* The same, for what a healthy program tries in order to learn what the device has. */
#define refusal(error, ...) (log_line(LOG_INFO, "shunt0: " __VA_ARGS__), (error))

/* identity.c: hosts are named by IPv6 or mapped addresses, and this one always by its mapped loopback address. */

uint16_t adapter_lid(void);
/* 0 for a host that no LID reaches from here. */
uint16_t lid_of_host(const struct in6_addr *host);
bool host_has_only_loopback(void);
struct in6_addr this_host(void);
bool host_is_this(const struct in6_addr *host);
struct in6_addr host_of_address(const union ip_address *address);
/* The GID that stands for an IP address, and its index here or -1. */
union ibv_gid gid_of_address(const union ip_address *address);
int adapter_gid_index(const union ibv_gid *gid);
/* Finds the host that an address handle's attributes name. Returns false if they name no reachable host. */
bool host_of_ah(const struct ibv_ah_attr *ah_attr, struct in6_addr *out);
int ah_check(const struct ibv_ah_attr *ah_attr);

/* context.c */

void context_set_model(const struct verbs_context *model, struct verbs_ex_private *(*find_priv)(void));
/* Queues an asynchronous event about the object `subject`, under the lock. *count rises when the program takes the
 * event, and so counts the events that it must acknowledge. */
void context_raise(struct ibv_context *context, struct ibv_async_event event, const void *subject, uint32_t *count);
/* Waits until the program has acknowledged `taken` events, as libibverbs does before it frees an object. Call it
 * without the lock. */
void await_acknowledgements(pthread_mutex_t *mutex, pthread_cond_t *changed, const uint32_t *acknowledged,
                            uint32_t taken);
/* Allocates a zeroed object, preceded by the face's private bytes. Free it with adapter_free. */
void *adapter_allocate(size_t size);
void adapter_free(void *object);
