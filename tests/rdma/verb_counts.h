/* Counts what this process asks of its RDMA device, whichever library asks. */
#pragma once

#include <stdatomic.h>

extern struct verb_counts {
	atomic_long sends, receives, completions; /* the first two are work requests */
} verb_counts;
