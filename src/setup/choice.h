/* Chooses a connection's path during the hello, and explains the choice. Each end records an obstacle for each path
 * that it cannot use, and the most preferred path with no obstacle wins. */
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
	OBSTACLE_NO_PERMISSION,
	OBSTACLE_IWARP_NEEDS_HELLO,
	OBSTACLE_COUNT
};
enum { OBSTACLE_AT_LISTENER = 0x80 };

struct choice {
	uint8_t obstacle[PATH_COUNT]; /* enum obstacle, with OBSTACLE_AT_LISTENER */
};

/* Starts a choice with the obstacles that this end knows of before it hears from the peer. */
struct choice choice_begin(unsigned allowed_paths, enum side side);
/* Records an obstacle that `side` met, unless the path has one already. OBSTACLE_NONE changes nothing. */
void choice_block(struct choice *choice, enum path path, enum obstacle obstacle, enum side side);
void choice_merge(struct choice *choice, const struct choice *peer);

/* The most preferred path with no obstacle, or PATH_COUNT if none is left. */
enum path choice_best(const struct choice *choice);
void choice_explain(const struct choice *choice, enum side side, char out[REASON_MAX]);
/* For a choice with no path left: writes the reason, and returns the negative errno to give. */
int choice_refuse(const struct choice *choice, enum side side, char out[REASON_MAX]);

/* The obstacle for an error from the RDMA path; OBSTACLE_NONE for 0. */
enum obstacle obstacle_of_rdma_error(int error);
/* The obstacle for an error from making, passing or mapping a segment; OBSTACLE_NONE for 0. */
enum obstacle obstacle_of_shm_error(int error);
