/* Multicast on one host. A group is an IP multicast group on the loopback interface, so the kernel keeps its members,
 * copies each packet to them, and forgets a process that is killed. */
#include <stdlib.h>

#include "base/own_fd.h"
#include "core/adapter/queue_pair.h"

enum { RECEIVE_BUFFER = 4 * MIB, PACKETS_PER_TURN = 256, MULTICAST_GID_PREFIX = 0xff };

struct group {
	struct list in_process, members;
	union ibv_gid gid;
	struct service_watch watch;
	int fd;
};

struct member {
	struct list in_group;
	struct queue_pair *pair;
};

static struct list groups;
static size_t group_count;
static int sending_fd;

void groups_reset(void)
{
	list_init(&groups);
	group_count = 0;
	sending_fd = -1;
}

/* In 239.192.0.0/14, which is for local use. Groups that share an address are told apart by each packet's GID. */
static struct sockaddr_in address_of(const union ibv_gid *gid)
{
	uint64_t hash =
		(gid->global.subnet_prefix * 31 + be64toh(gid->global.interface_id)) * UINT64_C(0x9e3779b97f4a7c15);
	return (struct sockaddr_in){ .sin_family = AF_INET,
		                     .sin_port = htons(settings()->first_slot_port),
		                     .sin_addr.s_addr = htonl(0xefc00000 | (uint32_t)(hash >> 46)) };
}

static int open_socket(void)
{
	const struct in_addr loopback = { htonl(INADDR_LOOPBACK) };
	int fd = own_fd_private(sys(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC));
	int error = fd < 0 ? fd : sys(SYS_setsockopt, fd, IPPROTO_IP, IP_MULTICAST_IF, &loopback, sizeof loopback);
	if (error)
		own_fd_close(&fd);
	return error ? error : fd;
}

void group_send(const union ibv_gid *gid, const struct iovec *pieces, size_t count)
{
	struct sockaddr_in to = address_of(gid);
	const struct msghdr message = {
		.msg_name = &to, .msg_namelen = sizeof to, .msg_iov = (struct iovec *)pieces, .msg_iovlen = count
	};
	if (sending_fd < 0)
		sending_fd = open_socket();
	int result = sys(SYS_sendmsg, sending_fd, &message, MSG_DONTWAIT);
	if (result < 0)
		log_line(LOG_WARN, "shunt0: a multicast datagram was lost: %s", error_text(result));
}

static void take_packets(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct group *group = container_of(watch, struct group, watch);
	struct {
		struct packet packet;
		struct ibv_grh header;
		char bytes[ADAPTER_MTU];
	} in = { 0 };
	ssize_t size;
	adapter_enter_unbiased(NULL);
	for (int i = 0; i < PACKETS_PER_TURN && (size = sys_recv(group->fd, &in, sizeof in, 0)) >= 0; i++) {
		if ((size_t)size < sizeof in - sizeof in.bytes || !(in.packet.flags & PACKET_GLOBAL) ||
		    memcmp(in.header.dgid.raw, group->gid.raw, sizeof group->gid) != 0)
			continue;
		list_for_each(node, &group->members) {
			struct queue_pair *pair = container_of(node, struct member, in_group)->pair;
			if (!pair->ignores_own_multicast || in.packet.from != pair->public.qp_num)
				unconnected_take(pair, &in.packet, (const char *)&in + sizeof in.packet,
				                 (size_t)size - sizeof in.packet, NULL);
		}
	}
	adapter_leave();
}

static void close_if_empty(struct group *group)
{
	if (!list_empty(&group->members))
		return;
	service_unwatch(&group->watch);
	own_fd_close(&group->fd);
	list_remove(&group->in_process);
	group_count--;
	free(group);
}

static int listen_to(struct group *group)
{
	const struct sockaddr_in address = address_of(&group->gid);
	const struct ip_mreq membership = { address.sin_addr, { htonl(INADDR_LOOPBACK) } };
	if ((group->fd = open_socket()) < 0)
		return group->fd;
	sys_set_int_option(group->fd, SOL_SOCKET, SO_REUSEADDR, 1);
	sys_set_int_option(group->fd, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER);
	sys_set_int_option(group->fd, IPPROTO_IP, IP_MULTICAST_ALL, 0); /* nothing from other interfaces */
	int error = sys(SYS_bind, group->fd, &address, sizeof address);
	if (!error)
		error = sys(SYS_setsockopt, group->fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &membership, sizeof membership);
	return error ? error : service_watch(&group->watch, group->fd, EPOLLIN);
}

static struct group *find_group(const union ibv_gid *gid)
{
	list_for_each(node, &groups)
		if (memcmp(container_of(node, struct group, in_process)->gid.raw, gid->raw, sizeof *gid) == 0)
			return container_of(node, struct group, in_process);
	return NULL;
}

static struct member *find_member(struct group *group, const struct queue_pair *pair)
{
	list_for_each(node, &group->members)
		if (container_of(node, struct member, in_group)->pair == pair)
			return container_of(node, struct member, in_group);
	return NULL;
}

static int join(struct queue_pair *pair, const union ibv_gid *gid)
{
	if (pair->public.qp_type != IBV_QPT_UD || gid->raw[0] != MULTICAST_GID_PREFIX)
		return misuse(-EINVAL, "only a datagram queue pair joins a group, and a group's GID begins with ff");
	struct group *group = find_group(gid);
	int error = 0;
	if (group && find_member(group, pair))
		return 0;
	if (!group) {
		if (group_count == ADAPTER_GROUPS_MAX || !(group = malloc(sizeof *group)))
			return -ENOMEM;
		*group = (struct group){ .gid = *gid, .watch.ready = take_packets };
		list_init(&group->members);
		list_append(&groups, &group->in_process);
		group_count++;
		error = listen_to(group);
	}
	struct member *member = error ? NULL : malloc(sizeof *member);
	if (member) {
		member->pair = pair;
		list_append(&group->members, &member->in_group);
		pair->groups++;
	}
	close_if_empty(group);
	return member ? 0 : error ? error : -ENOMEM;
}

static int leave(struct queue_pair *pair, const union ibv_gid *gid)
{
	struct group *group = find_group(gid);
	struct member *member = group ? find_member(group, pair) : NULL;
	if (!member)
		return misuse(-EINVAL, "queue pair %#x is not attached to that group", pair->public.qp_num);
	list_remove(&member->in_group);
	free(member);
	pair->groups--;
	close_if_empty(group);
	return 0;
}

static int change_membership(struct ibv_qp *pair, const union ibv_gid *gid,
                             int (*change)(struct queue_pair *pair, const union ibv_gid *gid))
{
	control_lock(); /* for the watch */
	int error = adapter_enter_unbiased(pair->context);
	if (!error) {
		error = change(queue_pair_of(pair), gid);
		adapter_leave();
	}
	control_unlock();
	return error;
}

int shunt_adapter_join(struct ibv_qp *pair, const union ibv_gid *group)
{
	return change_membership(pair, group, join);
}

int shunt_adapter_leave(struct ibv_qp *pair, const union ibv_gid *group)
{
	return change_membership(pair, group, leave);
}
