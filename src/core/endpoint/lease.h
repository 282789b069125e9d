/* Leases: small puts and gets that a polling target serves from the ring, in place of a system call by the initiator.
 *
 * An initiator that makes many asks for a lease. If the target's program itself takes that request, it is polling, and
 * grants one. The link is then not armed, so no request rings a doorbell. Each tick of the service thread ends a lease
 * that has been slower than the kernel's copies would be, so a target that stops polling holds an access up for two
 * ticks at most. The initiator asks less often after each lease that did not repay that risk.
 *
 * Everything here needs the endpoint's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"

struct shunt_connection;

/* Larger accesses gain little, and would hold up the target's program. */
enum { LEASED_ACCESS_MAX = 2 * KIB };
/* The `value` of a RECORD_LEASE. */
enum { LEASE_ASKED, LEASE_GRANTED, LEASE_ENDED };

/* Starts as zeros. */
struct lease {
	/* At the initiator. */
	bool is_held, was_ever_held;
	unsigned backoff;
	uint32_t by_kernel; /* small accesses since the last request */
	uint64_t used;      /* accesses under the present lease */

	/* At the target. */
	bool is_given, is_announced; /* is_announced: what the peer was last told of is_given */
	uint32_t served;             /* since `reviewed_at` */
	uint64_t reviewed_at;
};

/* At the initiator: counts a small access by the kernel that a lease would have served, and may ask for one. */
void lease_count_kernel_access(struct shunt_connection *connection);
/* At the initiator: stops using the lease. */
void lease_drop(struct lease *lease);
/* Acts on a RECORD_LEASE. Returns false if it is not valid. */
bool lease_take_record(struct shunt_connection *connection, uint32_t value);

/* At the target: tells the peer of any change. Returns false if there is no room. */
bool lease_announce(struct shunt_connection *connection);
/* At the target, at each tick: whether the lease has been worth keeping. */
bool lease_review(struct lease *lease);
