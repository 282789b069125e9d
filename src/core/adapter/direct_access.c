/* Direct access: RDMA reads, writes and atomics that the requester does by itself. They need nothing of the responder,
 * whose program may be spinning on the very core that its service thread would need. Once the responder has served an
 * access by a key, it may grant the region to this queue pair. Whatever the grant does not cover goes in packets, which
 * the responder checks. */
#include "base/grow.h"
#include "core/adapter/queue_pair.h"

/* So long can the peer's link and its revoked grants outlive their use. */
#define LOAN_TERM (100 * MILLISECOND)

enum {
	ACCESSES_BEFORE_ASKING = 2,
	KNOWN_GRANTS = 1024,
	/* A shorter access goes in a packet, rather than wait for the requests in flight. So does a scatter list of
	 * shorter pieces, if each would be a system call. */
	WORTH_WAITING = 16 * KIB,
	/* But with so many in flight the stream may never pause, and a mapping is worth draining it for. */
	LONG_STREAM = 16,
};

/* A peer's keys have small, dense indices. */
static size_t place_of(uint32_t key)
{
	return (key >> KEY_INDEX_SHIFT) % KNOWN_GRANTS;
}

static struct known_grant *find(const struct requester *requester, uint32_t key)
{
	struct known_grant *known =
		place_of(key) < requester->grant_capacity ? &requester->grants[place_of(key)] : NULL;
	return known && known->is_known && known->grant.key == key ? known : NULL;
}

void direct_access_learn(struct queue_pair *pair, const struct packet_grant *grant)
{
	struct requester *requester = &pair->requester;
	bypass_stop(completion_queue_of(pair->public.send_cq));
	if (grow_to_hold(&requester->grants, &requester->grant_capacity, sizeof *requester->grants,
	                 place_of(grant->key)))
		requester->grants[place_of(grant->key)] = (struct known_grant){ .grant = *grant, .is_known = true };
}

static struct access access_for(const struct request *request, const struct known_grant *known)
{
	struct access access = { .kind = request->opcode == IBV_WR_RDMA_READ ? ACCESS_GET : ACCESS_PUT,
		                 .offset = request->target.address - known->grant.address,
		                 .size = request->size };
	if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		access.kind = ACCESS_ADD;
		access.operand = request->target.compare_or_add;
	} else if (request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		access.kind = ACCESS_COMPARE_SWAP;
		access.expected = request->target.compare_or_add;
		access.operand = request->target.swap;
	}
	return access;
}

void direct_access_end_loans(void)
{
	list_for_each(node, &adapter.borrowers) {
		struct queue_pair *pair = container_of(node, struct queue_pair, in_borrowers);
		bypass_leave(pair);
		list_remove(node);
		loan_end(&pair->loan);
	}
	adapter.loan_term++;
}

void direct_access_timer_expired(struct service_timer *timer)
{
	(void)timer;
	adapter_enter_unbiased(NULL);
	direct_access_end_loans();
	adapter_leave();
}

static bool is_borrowed(const struct known_grant *known)
{
	return known->remote && known->loan_term == adapter.loan_term;
}

/* Returns as loan_borrow does, or -EAGAIN for want of a timer. */
static int borrow(struct queue_pair *pair, struct known_grant *known)
{
	if (!service_timer_is_running(&adapter.loan_timer) &&
	    service_timer_start(&adapter.loan_timer, deadline_after(LOAN_TERM)) != 0)
		return -EAGAIN;
	if (!pair->loan.connection) {
		loan_begin(&pair->loan, pair->peer->connection);
		list_append(&adapter.borrowers, &pair->in_borrowers);
	}
	known->remote = NULL;
	known->loan_term = adapter.loan_term;
	return loan_borrow(&pair->loan, &known->grant.handle, &known->remote);
}

static int access_now(const struct queue_pair *pair, const struct request *request, const struct known_grant *known,
                      const struct iovec *local, size_t count)
{
	struct access access = access_for(request, known);
	int error = loan_access(&pair->loan, known->remote, &access, local, count);
	if (!error && access_is_atomic(access.kind))
		keys_scatter(pair->public.pd, request->list, 0, (const char *)&access.before, sizeof access.before,
		             PAGES_MAPPED);
	return error;
}

static bool is_many_system_calls(const struct request *request, const struct known_grant *known, size_t count)
{
	return count > 1 && known->remote->grant.way == WAY_KERNEL && request->size < count * WORTH_WAITING;
}

/* For a request behind others that are in flight, which a direct access would overtake. */
static enum direct_access choose_behind_others(const struct requester *requester, const struct request *request,
                                               enum way way)
{
	const bool is_worth_waiting = request->size >= WORTH_WAITING ||
	                              (way == WAY_MAPPED && requester->next - requester->done >= LONG_STREAM);
	return is_worth_waiting && request->opcode != IBV_WR_RDMA_WRITE_WITH_IMM ? DIRECT_ACCESS_MUST_WAIT
	                                                                         : DIRECT_ACCESS_NONE;
}

/* A device holds back a write with immediate data for want of a receive only at its last packet. So the bytes of a
 * longer one may land first. */
static bool may_be_direct(const struct queue_pair *pair, const struct request *request)
{
	return !adapter.is_checking && pair->peer->may_be_direct && pair->peer->connection &&
	       request->size > (request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? ADAPTER_MTU : 0);
}

enum direct_access direct_access_try(struct queue_pair *pair, const struct request *request)
{
	struct requester *requester = &pair->requester;
	struct iovec local[ADAPTER_SGE_MAX];
	size_t count = 0;
	if (!may_be_direct(pair, request) || request_gather(pair, request, 0, request->size, local, &count))
		return DIRECT_ACCESS_NONE;
	struct known_grant *known = find(requester, request->target.key);
	if (!known)
		return ++requester->accesses > ACCESSES_BEFORE_ASKING ? DIRECT_ACCESS_WANTED : DIRECT_ACCESS_NONE;
	int error = is_borrowed(known) ? 0 : borrow(pair, known);
	if (error || !known->remote || known->remote->grant.way == WAY_SERVED)
		return error == -EAGAIN ? DIRECT_ACCESS_WANTED : DIRECT_ACCESS_NONE;
	if (requester->done != requester->next)
		return choose_behind_others(requester, request, (enum way)known->remote->grant.way);
	/* A few are made all the same, to find a new mapping. */
	if (is_many_system_calls(request, known, count) && ++requester->accesses % LONG_STREAM != 0)
		return DIRECT_ACCESS_NONE;
	error = access_now(pair, request, known, local, count);
	if (error == -ESTALE)
		known->remote = NULL;
	return !error ? DIRECT_ACCESS_DONE : error == -EOPNOTSUPP ? DIRECT_ACCESS_NONE : DIRECT_ACCESS_WANTED;
}

bool direct_access_repeat(const struct queue_pair *pair, const struct request *request)
{
	struct iovec local[ADAPTER_SGE_MAX];
	size_t count = 0;
	const struct known_grant *known = find(&pair->requester, request->target.key);
	return known && is_borrowed(known) && !request_gather(pair, request, 0, request->size, local, &count) &&
	       !is_many_system_calls(request, known, count) && access_now(pair, request, known, local, count) == 0;
}
