/* The groups that an id has joined. The list changes under both locks, so either is enough to read it. */
#include <stdlib.h>

#include "core/cm/manager.h"

enum { GROUP_PREFIX = 0xff, GLOBAL_SCOPE = 0x0e, MULTICAST_LID = 0xc000 };

struct membership {
	struct list in_id;
	union ip_address address;
	union ibv_gid gid;
	bool only_sends, is_attached;
};

/* As on RoCE. The wildcard asks for a new group. */
static union ibv_gid gid_of_group(const union ip_address *address)
{
	union ibv_gid gid = gid_of_address(address);
	if (gid.raw[0] == GROUP_PREFIX)
		return gid;
	if (ip_address_is_any(address))
		sys_random(&gid.global.interface_id, sizeof gid.global.interface_id);
	gid.raw[0] = GROUP_PREFIX;
	gid.raw[1] = GLOBAL_SCOPE;
	return gid;
}

static int join(struct id *id, const union ip_address *address, bool only_sends, void *owner)
{
	if (!is_for_datagrams(id))
		return misuse(-EINVAL, "only an id of a datagram port space joins a group");
	if (!id->public.verbs || (id->state != ID_BOUND && id->state != ID_HAS_ADDRESS))
		return misuse(-EINVAL, "joining a group needs an id that has only been bound to an address of the "
		                       "device, or resolved one");
	struct membership *membership = malloc(sizeof *membership);
	struct cm_event *event = membership ? event_post(id, RDMA_CM_EVENT_MULTICAST_JOIN, 0) : NULL;
	if (!event) {
		free(membership);
		return -ENOMEM;
	}
	*membership =
		(struct membership){ .address = *address, .gid = gid_of_group(address), .only_sends = only_sends };
	list_append(&id->memberships, &membership->in_id);
	struct ibv_ah_attr ah_attr = route_ah_attr(id);
	ah_attr.dlid = MULTICAST_LID;
	ah_attr.grh.dgid = membership->gid;
	ah_attr.grh.hop_limit = 1;
	ah_attr.grh.traffic_class = id->type_of_service;
	event->queued_event.subject = membership;
	event->public.param.ud = (struct rdma_ud_param){
		.private_data = owner, .ah_attr = ah_attr, .qp_num = MULTICAST_QP, .qkey = qkey_of(id)
	};
	return 0;
}

int shunt_cm_join(struct rdma_cm_id *public, const struct sockaddr *group, bool only_sends, void *owner)
{
	struct id *id = id_of(public);
	union ip_address address;
	int error = address_read(group, &address);
	if (error || (error = manager_enter(id->epoch)) != 0)
		return error;
	return event_await(id, manager_leave(join(id, &address, only_sends, owner)));
}

static struct ibv_qp *live_pair(const struct id *id)
{
	adapter_enter_unbiased(NULL);
	struct queue_pair *pair = pair_of(id);
	adapter_leave();
	return pair ? &pair->public : NULL;
}

int memberships_attach(struct id *id, const union ibv_gid *group)
{
	struct ibv_qp *pair = live_pair(id);
	int error = 0;
	list_for_each(node, &id->memberships) {
		struct membership *membership = container_of(node, struct membership, in_id);
		if (pair && !membership->only_sends && memcmp(membership->gid.raw, group->raw, sizeof *group) == 0)
			membership->is_attached = (error = shunt_adapter_join(pair, group)) == 0;
	}
	return error;
}

static void detach(struct id *id, struct membership *membership)
{
	struct ibv_qp *pair = membership->is_attached ? live_pair(id) : NULL;
	if (pair)
		shunt_adapter_leave(pair, &membership->gid);
	membership->is_attached = false;
}

void memberships_detach(struct id *id)
{
	list_for_each(node, &id->memberships)
		detach(id, container_of(node, struct membership, in_id));
}

void memberships_move_events(struct id *id, struct event_queue *from, struct event_queue *to)
{
	list_for_each(node, &id->memberships)
		event_queue_withdraw(from, container_of(node, struct membership, in_id), to);
}

void memberships_free(struct id *id)
{
	list_for_each(node, &id->memberships)
		free(container_of(node, struct membership, in_id));
}

static struct membership *withdraw(struct id *id, const union ip_address *address)
{
	list_for_each(node, &id->memberships) {
		struct membership *membership = container_of(node, struct membership, in_id);
		if (ip_address_same_host(&membership->address, address)) {
			event_queue_withdraw(&channel_of(id->public.channel)->events, membership, NULL);
			list_remove(node);
			return membership;
		}
	}
	return NULL;
}

int shunt_cm_leave(struct rdma_cm_id *public, const struct sockaddr *group)
{
	struct id *id = id_of(public);
	union ip_address address;
	int error = address_read(group, &address);
	if (error || (error = manager_enter(id->epoch)) != 0)
		return error;
	struct membership *membership = withdraw(id, &address);
	adapter_leave();
	if (membership)
		detach(id, membership);
	else
		error = misuse(-EADDRNOTAVAIL, "rdma_leave_multicast was given a group that the id has not joined");
	control_unlock();
	free(membership);
	return error;
}
