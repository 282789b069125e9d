/* Version 1 of the rsockets wire protocol, which stock peers speak. A link of records uses the same protocol, and
 * frames its records in the byte stream.
 *
 * Each message is an RDMA write with an immediate word; on iWARP the word follows in a send. Bytes go into one half of
 * the reader's ring at a time. The reader grants a half by writing an entry into the writer's target list. */
#pragma once

#include <stdint.h>

#include "paths/rdma/rdma.h"

enum { WIRE_VERSION = 1, WIRE_BIG_ENDIAN = 1 << 0, WIRE_HAS_MAPPINGS = 1 << 1, TARGET_ENTRIES = 2 };

enum message_kind {
	MESSAGE_DATA = 0, /* value: bytes */
	/* Value: the count of data and mapping messages at which the sender must stop. May also write a target list
	 * entry. Only the low 16 bits count: a stock peer adds its queue size to a 16-bit count and sends the carry
	 * too. shunt sends no carry, because release 0.1.0 refuses one. */
	MESSAGE_CREDIT = 4,
	MESSAGE_MAPPING = 6, /* value: the slot */
	MESSAGE_CONTROL = 7,
};
enum { MESSAGE_VALUE_BITS = 29, MESSAGE_VALUE_MAX = (1 << MESSAGE_VALUE_BITS) - 1 };
enum { CONTROL_DISCONNECT = 0, CONTROL_KEEPALIVE = 1, CONTROL_SHUTDOWN = 2 };

/* A range of registered memory. In the byte order of the end that reads it, except in the private data. */
struct wire_entry {
	uint64_t address;
	uint32_t key, length;
};

struct wire_mapping {
	uint64_t offset;
	struct wire_entry entry;
};

/* The private data of a request or a reply. Numbers are big-endian. */
struct wire_conn_data {
	uint8_t version, flags;
	uint16_t credits;
	uint8_t zero[3], map_slots;
	struct wire_entry target_list; /* its length counts entries; the mapping table follows them */
	struct wire_entry first_half;
	uint8_t token[RC_TOKEN]; /* shunt's extension: identifies the hello that a request belongs to */
};
_Static_assert(sizeof(struct wire_conn_data) == 56, "the layout is the wire format");

static inline struct wire_entry entry_swapped(struct wire_entry entry)
{
	return (struct wire_entry){ __builtin_bswap64(entry.address), __builtin_bswap32(entry.key),
		                    __builtin_bswap32(entry.length) };
}

enum { SLOTS_EXACT_MAX = 128, SLOTS_STEP = 256 };

static inline uint8_t slots_encoded(uint32_t slots)
{
	return (uint8_t)(slots <= SLOTS_EXACT_MAX ? slots : SLOTS_EXACT_MAX + slots / SLOTS_STEP);
}

static inline uint32_t slots_decoded(uint8_t code)
{
	return code <= SLOTS_EXACT_MAX ? code : (uint32_t)(code - SLOTS_EXACT_MAX) * SLOTS_STEP;
}
