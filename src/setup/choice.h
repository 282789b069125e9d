/* Which path a connection takes, and why: each end names what stands in the way, and the best clear path wins. */
#pragma once

#include "base/settings.h"
#include "paths/shm/segment.h"

enum { REASON_MAX = 320 };

/* These numbers travel in hellos: add to the end only. */
enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_NOT_ALLOWED,
	OBSTACLE_OTHER_HOST,
	OBSTACLE_OUT_OF_REACH,
	OBSTACLE_NO_RESOURCES,
	OBSTACLE_BAD_MEMORY,
	OBSTACLE_NO_RDMA,
	OBSTACLE_NO_RDMA_LIBRARY,
	OBSTACLE_PORT_DOWN,
	OBSTACLE_NO_ROUTE,
	OBSTACLE_NO_ANSWER,
	OBSTACLE_RDMA_REFUSED,
	OBSTACLE_LOCKED_MEMORY,
	OBSTACLE_SHARED_LISTENER,
	OBSTACLE_NO_HELLO,
	OBSTACLE_MEMORY_CAP,
	OBSTACLE_COUNT
};
enum { OBSTACLE_AT_LISTENER = 0x80 };

struct choice {
	uint8_t obstacle[PATH_COUNT]; /* enum obstacle, with OBSTACLE_AT_LISTENER */
};

/* What this end knows before it hears from the peer. */
struct choice choice_begin(unsigned allowed_paths, enum side side);
/* The first obstacle to a path is the one that is kept. */
void choice_block(struct choice *choice, enum path path, enum obstacle obstacle, enum side side);
void choice_merge(struct choice *choice, const struct choice *peer);

/* PATH_COUNT if none is left. */
enum path choice_best(const struct choice *choice);
void choice_explain(const struct choice *choice, enum side side, char out[REASON_MAX]);
/* For one with no path left: explains, and returns the error to give. */
int choice_refuse(const struct choice *choice, enum side side, char out[REASON_MAX]);

/* For an error from the RDMA path, or 0. */
enum obstacle obstacle_of_rdma_error(int error);
/* For an error from making, passing or mapping a segment, or 0. */
enum obstacle obstacle_of_shm_error(int error);
