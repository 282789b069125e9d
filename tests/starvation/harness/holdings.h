/* What a process could leak. */
#pragma once

#include <stdbool.h>

struct holdings {
	long blocks, descriptors, shared_mappings, threads;
};

/* Before /proc is hidden. */
void holdings_prepare(void);
struct holdings holdings_now(void);
bool holdings_are_within(struct holdings actual, struct holdings allowed);
