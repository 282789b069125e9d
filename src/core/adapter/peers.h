/* Another process with an adapter, named by its host and slot. It is dialed when something is first sent to it.
 *
 * Whoever listens on a slot's port is that slot. So a dialer is believed only once that port has vouched for it.
 * Under the adapter's lock. */
#pragma once

#include "core/adapter/packet.h"

struct peer {
	struct list in_bucket;
	struct in6_addr host;
	uint32_t slot;
	uint8_t type_of_service;
	unsigned references;
	/* A lost one stays so. A process that takes over its slot is another peer. */
	enum { PEER_IDLE, PEER_DIALING, PEER_OPEN, PEER_LOST } state;
	shunt_connection *connection; /* on which this end sends */
	struct list ties;             /* two, if both ends dialed at once */
	bool may_be_direct;
	size_t quiet_load, backlog_count;
	struct list stalled; /* queue pairs that wait for it */
	struct list backlog; /* of peer_send_surely */
	uint64_t token;
};

/* NULL if memory has run out. Another type of service to another host takes another connection. */
struct peer *peer_hold(const struct in6_addr *host, uint32_t slot, uint8_t type_of_service);
/* The same for a queue pair that an address leads to; NULL too if it leads nowhere. */
struct peer *peer_hold_by_ah(const struct ibv_ah_attr *ah_attr, uint32_t queue_pair);
void peer_release(struct peer *peer);

static inline bool peers_are_one_process(const struct peer *a, const struct peer *b)
{
	return a == b || (a->slot == b->slot && IN6_ARE_ADDR_EQUAL(&a->host, &b->host));
}

/* -EAGAIN until it is open and has room, when its stalled queue pairs become busy; -ECONNRESET once it is lost. */
int peer_send(struct peer *peer, const struct iovec *pieces, size_t count);
/* For a short packet that must not wait for its sender, nor for the peer's program. It keeps its place in the order.
 * False if it was dropped. */
bool peer_send_surely(struct peer *peer, const void *packet, size_t size);
/* For packets that the peer's program will not poll for. */
void peer_nudge(struct peer *peer);

void peers_reset(void);
bool peers_are_flushed(void);

/* For ties.c. */
void peer_open(struct peer *peer, shunt_connection *connection);
void peer_has_room(struct peer *peer);
void peer_lose(struct peer *peer, const char *why);
/* A host with several addresses may ask from any of them. */
bool peer_was_dialed_with(bool is_on_this_host, uint32_t slot, uint64_t token);

/* ties.c: making connections, and knowing whose each one is. */
void ties_reset(void);
/* False if it cannot even be tried. */
bool tie_dial(struct peer *peer);
/* The peer is then lost, once what it has sent has been taken. */
void ties_hang_up(struct peer *peer, const char *why);
/* Releases the event. */
void ties_take_event(struct shunt_event *event);

/* What the connection manager is told. It is set before the device can be opened. */
struct peer_manager {
	/* A packet begins with the byte PACKET_MANAGER, and is 8-byte aligned. */
	void (*take_packet)(struct peer *peer, const void *packet, size_t size);
	void (*peer_lost)(struct peer *peer);
};
extern const struct peer_manager *peer_manager;
