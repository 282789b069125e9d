/* A peer that exposes a region, arranged so that access takes one particular way. */
#pragma once

#include "endpoint/harness/peer.h"

enum arrangement { ALLOCATED, REGISTERED, COPIES_REFUSED, TWO_USERS, DEVICE_ATOMICS };
enum operation { PUT, GET, ADD, COMPARE_SWAP, OPERATIONS };

#define CASES_BY_EVERY_WAY(function)                                                                                   \
	CASE_WITH(function, ALLOCATED), CASE_WITH(function, REGISTERED), CASE_WITH(function, COPIES_REFUSED),          \
		CASE_WITH(function, TWO_USERS)
#define CASES_BY_EVERY_ATOMIC_WAY(function) CASES_BY_EVERY_WAY(function), CASE_WITH(function, DEVICE_ATOMICS)

/* A region is larger than any ring, and ends inside a page, where a stray write would not fault. */
enum { REGION_SIZE = (1 << 20) + 1000, ALL_RIGHTS = SHUNT_READ | SHUNT_WRITE | SHUNT_ATOMIC };

struct target {
	struct peer peer;
	enum arrangement arrangement;
	struct shunt_handle handle;
	shunt_region *region; /* only the target may use these two */
	uint8_t *memory;      /* which outlasts the region */
	uint8_t awaited;      /* for a case to say what it is about to write */
	uint8_t snapshot[REGION_SIZE];
};

struct initiator {
	struct target *target;
	struct end end;
	shunt_region *region;
	uint8_t *memory; /* REGION_SIZE bytes, at first the pattern */
};

/* Starts a target with a zeroed region. Skips the case if this path or host has no such arrangement. */
struct target *start_target(enum arrangement arrangement, unsigned rights);
struct target *target_of(struct peer *peer);
/* Has the target make a new region, and sets `handle` and `memory` to that region's. */
void expose_region(struct target *target, unsigned rights);
/* Has the target deregister its region, and returns the result of shunt_deregister. */
int withdraw_region(struct target *target);
/* The region's bytes as the target sees them, once it has checked those on either side. */
const uint8_t *snapshot_of(struct target *target);
/* Has the target fill its memory. */
void paint_region(struct target *target, uint8_t value);

enum shunt_way expected_way(const struct target *target, enum operation operation);
/* Connects to the target from a new endpoint. */
struct initiator new_initiator(struct target *target);
/* Reads from the region once, so that later accesses need not ask the target for a grant. */
void learn_region(struct initiator *initiator);
/* new_initiator and learn_region, on a new target that grants every right. */
struct initiator start_initiator(enum arrangement arrangement);

/* Describes an access with the same offset on both sides, and tag(0) as its context. */
struct shunt_access access_to(const struct initiator *initiator, size_t offset, size_t size, unsigned flags);
/* Posts the operation and returns the call's result. Either atomic would change a zeroed word. */
int post_access(const struct initiator *initiator, enum operation operation, struct shunt_access access);
/* The next event must be this operation's success, by the expected way. */
struct shunt_event expect_accessed(const struct initiator *initiator, enum operation operation, size_t number);
/* post_access followed by expect_accessed. */
struct shunt_event complete_access(const struct initiator *initiator, enum operation operation,
                                   struct shunt_access access);
