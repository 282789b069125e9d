/* The records that two endpoints exchange over a link. The version in the hello covers their format.
 *
 * Only messages need credit. So a receiver can always take in whatever is in its link, and nothing waits behind a
 * message that the program has not fetched. */
#pragma once

#include <shunt.h>

#include "paths/link.h"

enum record_type {
	RECORD_REQUEST = 1, /* value: the connection's flags; then its payload */
	RECORD_ACCEPT,
	RECORD_REJECT,
	RECORD_BYE,
	RECORD_PING, /* asks for a status */
	RECORD_STATUS,
	RECORD_MESSAGE, /* followed by the message's bytes */
	/* From an initiator. Each access gets one result, in order, and a lookup gets a grant. */
	RECORD_ACCESS, /* for a put, followed by its first bytes */
	RECORD_PUT_DATA,
	RECORD_LOOKUP,
	/* From a target. */
	RECORD_GET_DATA,
	RECORD_RESULT, /* for a leased get, followed by its bytes */
	RECORD_GRANT,
	RECORD_REVOKE,
	/* The answer to a revoke of a WAY_DEVICE grant: an access that the device refused would end the connection. */
	RECORD_RELEASE,
	/* On shm; see lease.h. */
	RECORD_LEASE,
	RECORD_LEASED_ACCESS,
	RECORD_TYPES
};

enum { MESSAGE_IF_PUT_SUCCEEDED = 1 };

struct record_head {
	uint8_t type, flags;
	uint16_t zero;
	uint32_t value;
};
/* A message's head with no flags, as one word. */
#define PLAIN_MESSAGE ((uint64_t)RECORD_MESSAGE)

/* A status has the credit returned in head.value, and the count of all messages received in `number`. A result has an
 * errno in head.value, and an atomic's old value in `number`. */
struct number_record {
	struct record_head head;
	uint64_t number;
};

/* Asks the target to serve an access. head.flags is the enum access_kind. */
struct access_record {
	struct record_head head;
	struct shunt_handle handle;
	uint64_t offset, size, operand, expected;
};

/* A put, with all of its bytes, or a get, whose result need not wake the initiator. With the ring's header, a get fits
 * one cache line and a put of 64 bytes fits two. */
struct leased_record {
	struct record_head head; /* flags: the enum access_kind; value: the size */
	struct shunt_handle handle;
	uint64_t offset;
};

/* A lookup, a revoke or a release. */
struct handle_record {
	struct record_head head;
	struct shunt_handle handle;
};

/* The answer to a lookup. head.value is an errno, or 0. */
struct grant_record {
	struct record_head head;
	struct grant grant;
};

enum {
	WINDOW = 384 * KIB,
	CREDIT_BATCH = WINDOW / 4,
	MESSAGE_OVERHEAD = 128, /* so that empty messages are bounded too */
	CHUNK = 64 * KIB,       /* the most bytes of a put or a get in one record */
	ACCESSES_AWAITED_MAX = 256,
	REGIONS_MAX = 1 << 20,
};
_Static_assert(sizeof(struct access_record) + CHUNK <= LINK_RECORD_MAX && (int)SHUNT_MESSAGE_MAX <= CHUNK,
               "records fit");

static inline uint32_t message_cost(size_t size)
{
	return (uint32_t)size + MESSAGE_OVERHEAD;
}

/* A handle is the region's index, a version, and random bytes. */
enum { HANDLE_VERSION_AT = 4, HANDLE_VERSION = 1 };

static inline uint32_t handle_index(const struct shunt_handle *handle)
{
	return load_le32(handle->bytes);
}

static inline bool handles_match(const struct shunt_handle *a, const struct shunt_handle *b)
{
	uint64_t x[4], y[4];
	memcpy(x, a, sizeof x);
	memcpy(y, b, sizeof y);
	return ((x[0] ^ y[0]) | (x[1] ^ y[1]) | (x[2] ^ y[2]) | (x[3] ^ y[3])) == 0; /* in constant time */
}
