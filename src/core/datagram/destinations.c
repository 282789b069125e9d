/* Sending datagrams, and inviting each destination to take them through a ring. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "core/datagram/datagram.h"

/* A lone datagram is not worth a ring. A destination that does not answer is asked less and less often. */
enum { INVITE_AFTER = 2, REFUSALS_MAX = 6 };
#define INVITE_TIMEOUT SECOND

int datagram_set_peer(struct datagram *datagram, const struct sockaddr *address, socklen_t size)
{
	union ip_address peer = { .v6 = { 0 } };
	if (!address)
		return -EFAULT;
	memcpy(&peer, address, min_size(size, sizeof peer));
	if (size < sizeof peer.any.sa_family)
		return -EINVAL;
	if (peer.any.sa_family != AF_UNSPEC && peer.any.sa_family != AF_INET &&
	    peer.any.sa_family != datagram->sock->family)
		return -EAFNOSUPPORT;
	if (peer.any.sa_family != AF_UNSPEC && size < ip_address_size(&peer))
		return -EINVAL;
	/* Copy only the fields that identify the peer, so that addresses can be compared as bytes. */
	memset(&datagram->peer, 0, sizeof datagram->peer);
	if (peer.any.sa_family == AF_INET)
		memcpy(&datagram->peer, &peer, offsetof(struct sockaddr_in, sin_zero));
	else if (peer.any.sa_family == AF_INET6)
		datagram->peer = peer;
	datagram->sock->options_are_fixed = true;
	return 0;
}

static struct list *bucket_of(struct datagram *datagram, const union ip_address *address)
{
	return &datagram->destinations[(ntohs(address->v4.sin_port) ^ ntohl(address->v4.sin_addr.s_addr)) %
	                               PEER_BUCKETS];
}

static struct destination *find_destination(struct datagram *datagram, const union ip_address *address)
{
	list_for_each(node, bucket_of(datagram, address)) {
		struct destination *destination = container_of(node, struct destination, in_bucket);
		if (memcmp(&destination->address, address, ip_address_size(address)) == 0)
			return destination;
	}
	return NULL;
}

/* Whether the address may be a multicast or broadcast one. Those stay on UDP, since a ring reaches only one socket. */
static bool may_be_multicast(const struct datagram *datagram, const union ip_address *peer)
{
	const struct in6_addr *v6 = &peer->v6.sin6_addr;

	if (peer->any.sa_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(v6))
		return IN6_IS_ADDR_MULTICAST(v6);
	return socket_int_option(datagram->sock->handle.fd, SOL_SOCKET, SO_BROADCAST) ||
	       IN_MULTICAST(ntohl(peer->any.sa_family == AF_INET ? peer->v4.sin_addr.s_addr : v6->s6_addr32[3]));
}

static struct destination *add_destination(struct datagram *datagram, const union ip_address *address)
{
	unsigned paths = datagram->sock->options.paths;
	if (!(paths & (path_bit(PATH_SHM) | path_bit(PATH_RDMA))) || !waiter_is_open(&datagram->waiter))
		return NULL;
	if (datagram->destination_count >= DATAGRAM_PEERS_MAX) {
		datagram_schedule_cleanup(datagram, deadline_after(INVITE_TIMEOUT));
		return NULL;
	}
	struct destination *destination = calloc(1, sizeof *destination);
	if (destination) {
		destination->address = *address;
		destination->may_be_multicast = may_be_multicast(datagram, address);
		destination->invite_at = destination->may_be_multicast || !(paths & path_bit(PATH_SHM)) ? NEVER : 0;
		list_append(bucket_of(datagram, address), &destination->in_bucket);
		datagram->destination_count++;
	}
	return destination;
}

struct destination *datagram_destination(struct datagram *datagram, const union ip_address *address)
{
	struct destination *destination = find_destination(datagram, address);
	if (destination || (destination = add_destination(datagram, address)))
		destination->was_used = true;
	return destination;
}

static bool refuse_record(void *owner, const void *record, size_t size)
{
	(void)owner, (void)record, (void)size;
	return false; /* a destination must not send on this ring */
}

static void check_invite(struct destination *destination, bool is_last_chance)
{
	const struct link callbacks = { .changed = datagram_ignore_change, .on_record = refuse_record };
	char peer[ADDRESS_TEXT_MAX];
	int error = invite_collect(&destination->invite, &callbacks, &destination->link);
	if (error == -EAGAIN && !is_last_chance)
		return;
	invite_close(&destination->invite);
	destination->is_invited = false;
	destination->invite_at = error ? deadline_after((INVITE_TIMEOUT << destination->refusals) - INVITE_TIMEOUT) : 0;
	destination->refusals = error ? (unsigned)min_size(destination->refusals + 1, REFUSALS_MAX) : 0;
	if (!error)
		log_line(LOG_INFO, "datagrams to %s path=shm (both ends are on one host)",
		         address_text(&destination->address.any, peer));
}

static void invite_if_due(struct datagram *datagram, struct destination *destination)
{
	struct hello hello;
	if (destination->is_invited || destination->link || ++destination->sent < INVITE_AFTER ||
	    time_until(destination->invite_at) > 0)
		return;
	destination->invite_at = deadline_after(INVITE_TIMEOUT);
	if (invite_open(&destination->invite, &hello) != 0)
		return;
	destination->is_invited = true;
	datagram_schedule_cleanup(datagram, destination->invite_at);
	sys_size(SYS_sendto, datagram->sock->handle.fd, &hello, sizeof hello, MSG_DONTWAIT, &destination->address,
	         ip_address_size(&destination->address));
}

/* A full ring drops the datagram, as a full socket would. False if there is no ring. */
static bool send_by_ring(struct datagram *datagram, struct destination *destination, struct iov_cursor *from)
{
	struct link *link = destination->link;
	size_t size = from->left;
	char *room = link ? link->ops->reserve(link, DATAGRAM_RECORD_HEAD + size) : NULL;
	if (room) {
		memset(room, 0, DATAGRAM_RECORD_HEAD);
		iov_gather(from, room + DATAGRAM_RECORD_HEAD, size);
		link->ops->commit(link, DATAGRAM_RECORD_HEAD + size, false);
	} else if (link && link_ended(link) && datagram_retire_link(datagram, link)) {
		destination->link = NULL;
	}
	return destination->link != NULL;
}

ssize_t datagram_send_by_udp(struct datagram *datagram, const union ip_address *to, uint8_t operation,
                             uint32_t queue_pair, struct iov_cursor from)
{
	char packet[UDP_HEADER_V6 + PACKET_SIZE];
	bool is_v4 = to->any.sa_family == AF_INET;
	const struct udp_header header = { .tag = UDP_TAG,
		                           .ip_version = is_v4 ? 4 : 6,
		                           .operation = operation,
		                           .length = is_v4 ? UDP_HEADER_V4 : UDP_HEADER_V6,
		                           .queue_pair = htonl(queue_pair) };
	size_t size = from.left;
	memset(packet, 0, header.length);
	memcpy(packet, &header, sizeof header);
	iov_gather(&from, packet + header.length, size);
	ssize_t sent = sys_size(SYS_sendto, datagram->sock->handle.fd, packet, header.length + size, MSG_DONTWAIT, to,
	                        ip_address_size(to));
	return sent < 0 ? sent : (ssize_t)size;
}

static ssize_t send_locked(struct datagram *datagram, struct iov_cursor *from, const struct msghdr *message)
{
	size_t size = from->left;
	int error =
		message && message->msg_name ? datagram_set_peer(datagram, message->msg_name, message->msg_namelen) : 0;
	if (error || !datagram->peer.any.sa_family)
		return error ? error : -EDESTADDRREQ;
	if (size >
	    PACKET_SIZE - (size_t)(datagram->peer.any.sa_family == AF_INET ? PACKET_HEADER_V4 : PACKET_HEADER_V6))
		return -EMSGSIZE;
	struct destination *destination = datagram_destination(datagram, &datagram->peer);
	if (!destination)
		return datagram_send_by_udp(datagram, &datagram->peer, UDP_DATA, 0, *from);
	if (destination->is_invited) /* the timer cannot be counted on, since it needs a thread */
		check_invite(destination, time_until(destination->invite_at) == 0);
	if (send_by_ring(datagram, destination, from) || device_send(datagram, destination, *from))
		return (ssize_t)size;
	/* Invite before sending the datagram, so that a receiver that reads no further than the datagram has already
	 * answered. */
	invite_if_due(datagram, destination);
	return datagram_send_by_udp(datagram, &datagram->peer, UDP_DATA, device_queue_pair(datagram, destination),
	                            *from);
}

ssize_t datagram_send(struct sock *sock, struct iov_cursor *from, struct msghdr *message, int flags)
{
	struct pollfd room = { .fd = sock->handle.fd, .events = POLLOUT };
	struct timespec timeout, *limit = timespec_or_null(sock->options.send_timeout, &timeout);
	for (;;) {
		struct datagram *datagram = datagram_lock(sock);
		ssize_t result = send_locked(datagram, from, message);
		object_unlock(&datagram->lock);
		if (result != -EAGAIN || !sock_may_block(sock, flags))
			return result;
		if ((result = sys_wait(SYS_ppoll, &room, 1, limit)) <= 0)
			return result ? result : -EAGAIN;
	}
}

const char *datagram_peer_path(struct datagram *datagram)
{
	const struct destination *destination = find_destination(datagram, &datagram->peer);
	if (destination && destination->link && !link_ended(destination->link))
		return path_name(PATH_SHM);
	return destination && device_reaches(destination) ? path_name(PATH_RDMA) : "udp";
}

static void free_destination(struct datagram *datagram, struct destination *destination, bool closing)
{
	if (closing && destination->is_invited)
		invite_close(&destination->invite);
	if (closing && destination->link)
		invite_close_link(destination->link);
	if (destination->route)
		ud_forget_route(destination->route);
	list_remove(&destination->in_bucket);
	datagram->destination_count--;
	free(destination);
}

/* Ends expired invitations and, when the table is full, frees the destinations that were not used since the last
 * call. */
void destinations_expire(struct datagram *datagram)
{
	bool is_full = datagram->destination_count >= DATAGRAM_PEERS_MAX;
	for (size_t i = 0; i < PEER_BUCKETS; i++)
		list_for_each(node, &datagram->destinations[i]) {
			struct destination *destination = container_of(node, struct destination, in_bucket);
			if (destination->is_invited)
				check_invite(destination, time_until(destination->invite_at) == 0);
			if (destination->is_invited)
				datagram_schedule_cleanup(datagram, destination->invite_at);
			if (is_full && !destination->was_used)
				free_destination(datagram, destination, true);
			else if (is_full)
				destination->was_used = false;
		}
}

void destinations_free(struct datagram *datagram, bool closing)
{
	for (size_t i = 0; i < PEER_BUCKETS; i++)
		list_for_each(node, &datagram->destinations[i])
			free_destination(datagram, container_of(node, struct destination, in_bucket), closing);
}
