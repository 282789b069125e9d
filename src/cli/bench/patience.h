/* How an end that tries again and again gives way, and when it gives up. */
#pragma once

#include "cli/bench/kind.h"

struct pace {
	unsigned tries_per_pause; /* a power of two; a pause reads the clock */
	bool yields;              /* in each pause */
};
/* For an end whose CPU is needed by whatever it waits for. */
#define PACE_GIVING_WAY ((struct pace){ .tries_per_pause = 1, .yields = true })

/* One wait, which starts as all zero. */
struct patience {
	uint64_t tries, first_pause_ns, waited_ns;
};

struct pace pace_of(const struct session *session);

int patience_pause(struct patience *patience, struct pace pace);
/* Call it after each try that came to nothing. Fails on stop_signal, and after STALL_LIMIT_S. */
static inline int patience_spend(struct patience *patience, struct pace pace)
{
	return ++patience->tries & (pace.tries_per_pause - 1) ? 0 : patience_pause(patience, pace);
}

/* Starts the stall limit afresh, and keeps the pace. */
static inline void patience_renew(struct patience *patience)
{
	patience->first_pause_ns = patience->waited_ns = 0;
}

/* Whether a wait on memory has gone on for so long that it should ask the library if the other end is still there. */
static inline bool patience_wears_thin(const struct patience *patience)
{
	return patience->waited_ns > 100 * NS_PER_MS;
}

/* These two return FAILED: the other end is silent, or has closed the connection. */
int patience_exhausted(void);
int patience_deserted(void);
