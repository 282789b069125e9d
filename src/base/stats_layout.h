/* The layout of the stats page, in which a process lists its connections. base/stats_page.c writes it and `shunt stat`
 * reads it.
 *
 * The page is a memfd of this name, which only those who may look into /proc/PID/fd can open, and which goes with the
 * process. It is an array of slots: a header with the totals, and then entries. A reader must treat all of it as
 * untrusted input. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/address.h"
#include "base/fallback_reason.h"

#define STATS_MEMFD_NAME "shunt-ledger"
#define STATS_TAG UINT64_C(0x72676465746e6873)

enum {
	STATS_VERSION = 2,
	STATS_SLOT_SIZE = 512,
	STATS_HEADER_SLOTS = 2,
	STATS_SLOTS_MAX = 1 << 17,
	STATS_REASON_MAX = 304
};

/* These numbers are part of the layout: add to the end only. */
enum stats_face {
	FACE_NONE, /* a free slot */
	FACE_SOCKET,
	FACE_RSOCKET,
	FACE_DATAGRAM,
	FACE_ENDPOINT,
	FACE_VERBS,
	FACE_PROCESS,    /* no connection, but the reason for every plain socket that has no entry */
	FACE_QUEUE_PAIR, /* whose bytes a FACE_VERBS entry counts too */
	FACE_COUNT,
};
enum stats_path { STATS_SHM, STATS_RDMA, STATS_TCP, STATS_UDP, STATS_PATH_COUNT };
enum stats_way { STATS_NO_WAY, STATS_MAPPED, STATS_KERNEL, STATS_SERVED, STATS_DEVICE, STATS_WAY_COUNT };

struct stats_path_totals {
	_Atomic uint64_t connections; /* that have ended */
	_Atomic uint64_t bytes[2];    /* sent and received */
};

/* What outlives connections. A plain socket's bytes are added as it goes, and other faces' when they close. */
struct stats_totals {
	struct stats_path_totals paths[STATS_PATH_COUNT];
	/* Counted here alone, and with no atomic instruction: they belong to STATS_TCP and to FALLBACK_SHORT. */
	struct stats_path_totals short_lived;
	_Atomic uint64_t fallbacks[RECORDED_REASONS];
};

struct stats_header {
	uint64_t tag;
	uint32_t version, slot_size;
	struct stats_totals totals;
};
_Static_assert(sizeof(struct stats_header) <= (size_t)STATS_HEADER_SLOTS * STATS_SLOT_SIZE, "it fits its slots");

/* A message is one call that moved bytes, or one message, put or get. A sleep is a wait that gave up spinning. */
struct stats_flow {
	_Alignas(64) _Atomic uint64_t bytes;
	_Atomic uint64_t messages, sleeps;
	_Atomic uint8_t way; /* in `sent` alone: of the latest put, get or atomic */
};

struct stats_description {
	uint8_t face, path;
	uint8_t why, is_peers; /* for a plain socket on TCP: an enum fallback_reason, and whether it is the peer's */
	uint64_t inode;        /* of its TCP or UDP socket, or 0 */
	union ip_address local, peer;
	char reason[STATS_REASON_MAX];
};

/* Whether the process adds an entry's bytes to its totals only when the entry closes. */
static inline bool stats_counts_at_close(enum stats_face face, enum stats_path path)
{
	return face == FACE_SOCKET ? path == STATS_RDMA : face != FACE_PROCESS && face != FACE_QUEUE_PAIR;
}

struct stats_entry {
	struct stats_flow sent, received;
	/* Odd while the rest changes. A reader takes an entry only if two copies agree on an even number. */
	_Alignas(64) _Atomic uint32_t revision;
	uint32_t serial; /* tells this entry from earlier ones in the slot */
	struct stats_description description;
};
_Static_assert(sizeof(struct stats_entry) == STATS_SLOT_SIZE, "an entry fills its slot");
