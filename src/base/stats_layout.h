/* The layout of the stats page, in which a process lists its connections. base/stats_page.c writes it and `shunt stat`
 * reads it.
 *
 * The page is a memfd of this name, which only those who may look into /proc/PID/fd can open, and which goes with the
 * process. It is an array of slots: a header, and then entries. A reader must treat all of it as untrusted input. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/address.h"

#define STATS_MEMFD_NAME "shunt-ledger"
#define STATS_TAG UINT64_C(0x72676465746e6873)

enum { STATS_VERSION = 1, STATS_SLOT_SIZE = 512, STATS_SLOTS_MAX = 1 << 17, STATS_REASON_MAX = 304 };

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

struct stats_header {
	uint64_t tag;
	uint32_t version, slot_size;
};

/* A message is one call that moved bytes, or one message, put or get. A sleep is a wait that gave up spinning. */
struct stats_flow {
	_Alignas(64) _Atomic uint64_t bytes;
	_Atomic uint64_t messages, sleeps;
	_Atomic uint8_t way; /* in `sent` alone: of the latest put, get or atomic */
};

struct stats_description {
	uint8_t face, path;
	uint64_t inode; /* of its TCP or UDP socket, or 0 */
	union ip_address local, peer;
	char reason[STATS_REASON_MAX];
};

struct stats_entry {
	struct stats_flow sent, received;
	/* Odd while the rest changes. A reader takes an entry only if two copies agree on an even number. */
	_Alignas(64) _Atomic uint32_t revision;
	uint32_t serial; /* tells this entry from earlier ones in the slot */
	struct stats_description description;
};
_Static_assert(sizeof(struct stats_entry) == STATS_SLOT_SIZE, "an entry fills its slot");
