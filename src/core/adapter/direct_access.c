/* Direct access: RDMA reads and writes that the requester does by itself. They need nothing of the responder, whose
 * program may be spinning on the very core that its service thread would need. Once the responder has served an access
 * by a key, it may grant the region to this queue pair. Whatever the grant does not cover goes in packets, which the
 * responder checks. */
#include <stdlib.h>

#include "core/adapter/queue_pair.h"

enum {
	ACCESSES_BEFORE_ASKING = 2,
	/* An access shorter than this goes in a packet, rather than wait for the requests in flight. */
	WORTH_WAITING = 16 * KIB,
};

static struct known_grant *find(const struct requester *requester, uint32_t key)
{
	for (size_t i = 0; i < min_size(requester->grants_learnt, KNOWN_GRANTS); i++)
		if (requester->grants[i].grant.key == key)
			return &requester->grants[i];
	return NULL;
}

void direct_access_learn(struct queue_pair *pair, const struct packet_grant *grant)
{
	struct requester *requester = &pair->requester;
	struct known_grant *known = find(requester, grant->key);
	if (!known && (requester->grants || (requester->grants = calloc(KNOWN_GRANTS, sizeof *requester->grants))))
		known = &requester->grants[requester->grants_learnt++ % KNOWN_GRANTS];
	if (known)
		*known = (struct known_grant){ .grant = *grant };
}

enum direct_access direct_access_try(struct queue_pair *pair, const struct request *request)
{
	struct requester *requester = &pair->requester;
	struct iovec local[ADAPTER_SGE_MAX];
	size_t count = 0;
	if (!pair->peer->may_be_direct || !pair->peer->connection || request->opcode > IBV_WR_RDMA_READ ||
	    request_gather(pair, request, 0, request->size, local, &count) || count != 1 || request->size == 0)
		return DIRECT_ACCESS_NONE;
	struct known_grant *known = find(requester, request->target.key);
	if (!known)
		return ++requester->accesses > ACCESSES_BEFORE_ASKING ? DIRECT_ACCESS_WANTED : DIRECT_ACCESS_NONE;
	bool is_alone = requester->done == requester->next;
	if (known->is_unusable || (!is_alone && request->size < WORTH_WAITING))
		return DIRECT_ACCESS_NONE;
	struct access access = { .kind = request->opcode == IBV_WR_RDMA_READ ? ACCESS_GET : ACCESS_PUT,
		                 .offset = request->target.address - known->grant.address,
		                 .size = request->size,
		                 .local = local->iov_base };
	int error = connection_access_now(pair->peer->connection, &known->grant.handle, is_alone ? &access : NULL);
	known->is_unusable = error == -EOPNOTSUPP;
	return error ? DIRECT_ACCESS_WANTED : is_alone ? DIRECT_ACCESS_DONE : DIRECT_ACCESS_MUST_WAIT;
}
