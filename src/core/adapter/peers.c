#include "core/adapter/peers.h"

#include <arpa/inet.h>
#include <stdlib.h>

#include "core/adapter/queue_pair.h"

enum {
	BUCKETS = 64,
	SILENCE_MAX_SECONDS = 20,
	SHORT_PACKET = 256,
	BACKLOG_MAX = 65536,
	/* Most sends are SHUNT_QUIET. One in about 512, or in each half MiB, makes a DONE event, so a full connection
	 * always has an event coming to restart its stalled queue pairs. */
	QUIET_LOAD_MAX = 512 * KIB,
	LOAD_OF_A_SEND = 1 * KIB,
};

struct held_packet {
	struct list in_backlog;
	size_t size;
	char bytes[];
};

const struct peer_manager *peer_manager;
static struct list buckets[BUCKETS];

void peers_reset(void)
{
	for (size_t i = 0; i < BUCKETS; i++)
		list_init(&buckets[i]);
}

static struct peer *find(const struct in6_addr *host, uint32_t slot, uint8_t type_of_service)
{
	list_for_each(node, &buckets[slot % BUCKETS]) {
		struct peer *peer = container_of(node, struct peer, in_bucket);
		if (peer->slot == slot && peer->type_of_service == type_of_service &&
		    IN6_ARE_ADDR_EQUAL(&peer->host, host))
			return peer;
	}
	return NULL;
}

bool peer_was_dialed_with(bool is_on_this_host, uint32_t slot, uint64_t token)
{
	list_for_each(node, &buckets[slot % BUCKETS]) {
		const struct peer *peer = container_of(node, struct peer, in_bucket);
		if (peer->slot == slot && peer->token == token && token != 0 &&
		    host_is_this(&peer->host) == is_on_this_host)
			return true;
	}
	return false;
}

struct peer *peer_hold(const struct in6_addr *host, uint32_t slot, uint8_t type_of_service)
{
	type_of_service = host_is_this(host) ? 0 : type_of_service;
	struct peer *peer = find(host, slot, type_of_service);
	if (!peer && (peer = malloc(sizeof *peer))) {
		*peer = (struct peer){ .host = *host, .slot = slot, .type_of_service = type_of_service };
		list_init(&peer->stalled);
		list_init(&peer->backlog);
		list_init(&peer->connections);
		list_append(&buckets[slot % BUCKETS], &peer->in_bucket);
	}
	if (peer)
		peer->references++;
	return peer;
}

struct peer *peer_hold_by_ah(const struct ibv_ah_attr *ah_attr, uint32_t queue_pair)
{
	struct in6_addr host;
	if (!host_of_ah(ah_attr, &host))
		return NULL;
	return peer_hold(&host, queue_pair >> QP_INDEX_BITS, ah_attr->is_global ? ah_attr->grh.traffic_class : 0);
}

void peer_release(struct peer *peer)
{
	if (peer && --peer->references == 0) {
		list_remove(&peer->in_bucket);
		free(peer);
	}
}

static void drop_held(struct peer *peer, struct held_packet *held)
{
	list_remove(&held->in_backlog);
	peer->backlog_count--;
	free(held);
}

void peer_lose(struct peer *peer, const char *why)
{
	char host[INET6_ADDRSTRLEN];
	log_line(LOG_INFO, "shunt0: lost the process in slot %u of %s: %s", peer->slot,
	         inet_ntop(AF_INET6, &peer->host, host, sizeof host), why);
	peer->state = PEER_LOST;
	list_remove(&peer->in_bucket);
	list_for_each(node, &peer->backlog)
		drop_held(peer, container_of(node, struct held_packet, in_backlog));
	list_append_all(&adapter.busy, &peer->stalled);
	queue_pairs_lose_peer(peer);
	peer_manager->peer_lost(peer);
}

static int send_now(struct peer *peer, const struct iovec *pieces, size_t count)
{
	char joined[SHORT_PACKET];
	size_t size = 0;
	for (size_t i = 0; i < count; size += pieces[i++].iov_len)
		if (size + pieces[i].iov_len <= sizeof joined && count > 1)
			copy_bytes(joined + size, pieces[i].iov_base, pieces[i].iov_len);
	size_t load = peer->quiet_load + size + LOAD_OF_A_SEND;
	unsigned flags = load < QUIET_LOAD_MAX ? SHUNT_QUIET : 0;
	int error = count > 1 && size > sizeof joined
	                    ? shunt_sendv(peer->connection, pieces, count, NULL, flags)
	                    : shunt_send(peer->connection, count > 1 ? joined : pieces->iov_base, size, NULL, flags);
	adapter.may_have_events = true;
	if (!error)
		peer->quiet_load = flags ? load : 0;
	/* Even an ended connection gives -EAGAIN: the peer is lost at the CLOSED event, after all that it sent is
	 * handled. */
	return error ? -EAGAIN : 0;
}

int peer_send(struct peer *peer, const struct iovec *pieces, size_t count)
{
	if (likely(peer->connection && list_empty(&peer->backlog)))
		return send_now(peer, pieces, count);
	if (peer->state == PEER_IDLE && !peer_dial(peer)) {
		peer->state = PEER_LOST;
		list_remove(&peer->in_bucket);
	}
	return peer->state == PEER_LOST ? -ECONNRESET : -EAGAIN;
}

void peer_wake(struct peer *peer)
{
	if (peer->connection)
		connection_wake_peer(peer->connection);
}

bool peer_send_or_queue(struct peer *peer, const void *packet, size_t size)
{
	struct held_packet *held;
	int error = peer_send(peer, &(struct iovec){ (void *)packet, size }, 1);
	if (!error) {
		peer_wake(peer);
	} else if (error == -EAGAIN && peer->backlog_count < BACKLOG_MAX && (held = malloc(sizeof *held + size))) {
		held->size = size;
		memcpy(held->bytes, packet, size);
		list_append(&peer->backlog, &held->in_backlog);
		peer->backlog_count++;
	} else {
		if (error == -EAGAIN)
			peer_hang_up(peer, "it does not take its answers, or this end ran out of memory");
		return false;
	}
	return true;
}

void peer_has_room(struct peer *peer)
{
	bool had_backlog = !list_empty(&peer->backlog);
	list_for_each(node, &peer->backlog) {
		struct held_packet *held = container_of(node, struct held_packet, in_backlog);
		if (!peer->connection || send_now(peer, &(struct iovec){ held->bytes, held->size }, 1) != 0)
			break;
		drop_held(peer, held);
	}
	if (had_backlog)
		peer_wake(peer);
	list_append_all(&adapter.busy, &peer->stalled);
}

void peer_open(struct peer *peer, shunt_connection *connection)
{
	if (!host_is_this(&peer->host))
		connection_set_tcp_options(connection, peer->type_of_service, SILENCE_MAX_SECONDS);
	if (peer->state == PEER_OPEN && !peer->connection)
		peer_hang_up(peer, "its other connection has ended");
	if (peer->state == PEER_OPEN)
		return;
	peer->state = PEER_OPEN;
	peer->connection = connection;
	peer->may_be_direct = connection_may_be_direct(connection);
	peer_has_room(peer);
}

bool peers_are_flushed(void)
{
	for (size_t i = 0; i < BUCKETS; i++)
		list_for_each(node, &buckets[i]) {
			struct peer *peer = container_of(node, struct peer, in_bucket);
			if (!list_empty(&peer->backlog) || !list_empty(&peer->stalled) ||
			    (peer->connection && !connection_is_flushed(peer->connection)))
				return false;
		}
	return true;
}
