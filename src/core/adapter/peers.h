/* A peer is another process with an adapter, named by its host and slot. Queue pairs and the connection manager send
 * through it, and it is dialed on the first send.
 *
 * A slot belongs to whichever process listens on the slot's port. So an incoming connection is trusted only once that
 * port has confirmed the dialer's token. Call everything here under the adapter's lock. */
#pragma once

#include "core/adapter/packet.h"

struct peer {
	struct list in_bucket;
	struct in6_addr host;
	uint32_t slot;
	uint8_t type_of_service;
	unsigned references;
	/* PEER_LOST is final. A process that later takes over the slot is a new peer. */
	enum { PEER_IDLE, PEER_DIALING, PEER_OPEN, PEER_LOST } state;
	shunt_connection *connection; /* on which this end sends */
	struct list connections;      /* struct peer_connection: two, if both ends dialed at once */
	bool may_be_direct;
	size_t quiet_load, backlog_count;
	struct list stalled; /* queue pairs that wait for the connection to open or to have room */
	struct list backlog; /* packets queued by peer_send_or_queue */
	uint64_t token;      /* random; sent when dialing, and confirmed when the peer dials back */
};

/* Finds or makes a peer, and takes a reference. Returns NULL if memory has run out. For another host, each type of
 * service is a separate peer with its own connection. */
struct peer *peer_hold(const struct in6_addr *host, uint32_t slot, uint8_t type_of_service);
/* Like peer_hold, for the process that has `queue_pair` at that address. Also NULL if the address names no host. */
struct peer *peer_hold_by_ah(const struct ibv_ah_attr *ah_attr, uint32_t queue_pair);
void peer_release(struct peer *peer);

static inline bool peers_are_one_process(const struct peer *a, const struct peer *b)
{
	return a == b || (a->slot == b->slot && IN6_ARE_ADDR_EQUAL(&a->host, &b->host));
}

/* Sends one packet. Returns 0; -EAGAIN until the connection is open and has room, at which time the queue pairs in
 * `stalled` are scheduled; or -ECONNRESET once the peer is lost. */
int peer_send(struct peer *peer, const struct iovec *pieces, size_t count);
/* Sends a short packet, or queues a copy that goes before any later packet, and wakes the peer. So the packet waits
 * neither for the caller to retry nor for the peer's program to poll. Returns false if the packet was dropped. */
bool peer_send_or_queue(struct peer *peer, const void *packet, size_t size);
/* Makes the peer's service thread receive packets that the peer's program will not poll for. */
void peer_wake(struct peer *peer);

void peers_reset(void);
/* Whether everything sent to every peer would survive this process's exit. */
bool peers_are_flushed(void);

/* The next four are called by peer_connections.c. */
void peer_open(struct peer *peer, shunt_connection *connection);
void peer_has_room(struct peer *peer);
void peer_lose(struct peer *peer, const char *why);
/* Whether this process dialed that slot with that token. Only "this host or another" is compared, since a host with
 * several addresses may ask from any of them. */
bool peer_was_dialed_with(bool is_on_this_host, uint32_t slot, uint64_t token);

/* peer_connections.c: making connections, and verifying which peer each belongs to. */
void peer_connections_reset(void);
/* Has the service thread dial the peer. Returns false if that cannot even be started. */
bool peer_dial(struct peer *peer);
/* Ends the peer's connections. The peer is lost once the packets that it has already sent have been handled. */
void peer_hang_up(struct peer *peer, const char *why);
/* Handles an event of the adapter's endpoint, and releases the event. */
void peer_connections_take_event(struct shunt_event *event);

/* The connection manager's callbacks. They are set before the device can be opened. */
struct peer_manager {
	/* A packet begins with the byte PACKET_MANAGER, and is 8-byte aligned. */
	void (*take_packet)(struct peer *peer, const void *packet, size_t size);
	void (*peer_lost)(struct peer *peer);
};
extern const struct peer_manager *peer_manager;
