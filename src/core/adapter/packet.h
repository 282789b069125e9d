/* The packets that adapters exchange, each in one endpoint message. ADAPTER_VERSION, which is checked when a connection
 * is made, covers their format.
 *
 * The connection loses nothing, so a reliable queue pair resends only what its peer has refused. Each message has the
 * next sequence number. Each time that the requester goes back to its oldest request starts a new `attempt`. */
#pragma once

#include "core/adapter/adapter.h"

enum { ADAPTER_VERSION = 1, PIECE_SIZE = 32 * KIB, SEQUENCE_MASK = 0xffffff };

enum packet_type {
	PACKET_SEND = 1,
	PACKET_WRITE, /* from here to PACKET_ADD, a message's first packet has a struct packet_target */
	PACKET_READ,
	PACKET_COMPARE_SWAP,
	PACKET_ADD,
	PACKET_DATAGRAM, /* sequence: the qkey; with PACKET_GLOBAL, a struct ibv_grh follows */
	/* Each of these four also acknowledges all earlier messages. */
	PACKET_ACK,
	PACKET_RESPONSE,  /* to a read or an atomic */
	PACKET_NOT_READY, /* immediate: the responder's min_rnr_timer */
	PACKET_FAILED,    /* immediate: the enum ibv_wc_status */
	PACKET_NOT_TAKEN, /* where a device would stay silent; immediate: the enum refusal */
	PACKET_RESUME,    /* a receive has been posted */
	PACKET_GRANT,     /* a struct packet_grant follows */
	PACKET_MANAGER,   /* the connection manager's: all but the type is in core/cm/message.h */
};

enum {
	PACKET_FIRST = 1 << 0,
	PACKET_LAST = 1 << 1,
	PACKET_IMMEDIATE = 1 << 2,
	PACKET_SOLICITED = 1 << 3,
	PACKET_WANTS_GRANT = 1 << 4,
	PACKET_GLOBAL = 1 << 5,
	PACKET_UNRELIABLE = 1 << 6,
	PACKET_CARRIES_ACK = 1 << 7,
};

enum {
	MORE_SRQ_NUMBER = 0xffffff,
	MORE_XRC = 1 << 24,
	MORE_INVALIDATES = 1 << 25, /* the key in `immediate` */
	MORE_ATOMIC_WRITE = 1 << 26,
	MORE_MTU_SHIFT = 27, /* three bits: the requester's enum ibv_mtu, or 0 */
	MORE_MTU = 7 << MORE_MTU_SHIFT,
};

enum refusal { REFUSED_NO_SUCH_QP, REFUSED_NOT_READY, REFUSED_NOT_PAIRED, REFUSED_SEQUENCE, REFUSALS };

struct packet {
	uint8_t type, flags, attempt, service_level;
	uint32_t to, from, sequence;
	uint32_t length; /* of the whole message */
	uint32_t immediate;
	uint32_t acknowledged; /* with PACKET_CARRIES_ACK, the sequence of the piggybacked ack */
	uint32_t more;         /* of a request: the MORE_ fields */
};

struct packet_target {
	uint64_t address;
	uint32_t key;
	uint32_t is_placed; /* on shm: the requester has written the bytes directly, and none follow */
	uint64_t compare_or_add, swap;
};

/* Permission to access a region directly, with no packets, for as long as the handle is valid. */
struct packet_grant {
	uint64_t address;
	uint32_t key, zero;
	struct shunt_handle handle;
};

static inline bool packet_has_target(const struct packet *packet)
{
	return (packet->flags & PACKET_FIRST) && packet->type >= PACKET_WRITE && packet->type <= PACKET_ADD;
}
