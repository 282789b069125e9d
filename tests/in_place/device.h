/* Queue pairs of the software device between a case's own process, the requester, and a child, the responder. An access
 * that completes while the child is stopped has been direct. */
#pragma once

#include "support/suite.h"
#include "verbs/conformance/ends.h"

enum { PAIRS_MAX = 3, KEYS_MAX = 600, SIZE_OF_A_KEY = 128 };

struct far_end {
	struct end end; /* with `mr` pointing to the next field */
	struct ibv_mr mr;
	uint32_t near_number;
};

/* In shared memory. */
extern struct responder {
	pid_t pid;
	struct far_end far[PAIRS_MAX];
	uint32_t keys[KEYS_MAX]; /* of consecutive pieces of the first end's memory */
	int (*_Atomic errand)(struct end *ends);
	int result;
} * responder;
extern struct end near[PAIRS_MAX];

void start_responder(int pairs);
/* Has the responder run a function on its ends, and returns the result. */
int in_responder(int (*errand)(struct end *ends));

/* As work_of, from near[pair] to its peer. */
struct work work_on(int pair, enum ibv_wr_opcode opcode, uint32_t size);
/* Waits for one completion, which must have that status. */
struct ibv_wc expect_completion(struct end *end, enum ibv_wc_status status);
/* Repeats the request until it completes within its post, and then until it bypasses the adapter's lock. */
void make_direct(int pair, struct work work);
/* Copies from the responder's memory, unaided. */
void read_far(int pair, void *to, size_t size);
