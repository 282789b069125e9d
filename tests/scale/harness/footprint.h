/* A process's use of memory, descriptors and CPU, read from /proc. The footprints of several processes can be added. */
#pragma once

#include <sys/types.h>

struct footprint {
	long private_bytes, page_table_bytes;
	long shared_bytes; /* rings, states and stats pages; a page that two processes map counts half in each */
	long mappings, descriptors, threads;
	long cpu_us, sleeps;
};

struct footprint footprint_of(pid_t pid);
/* a + sign * b */
struct footprint footprint_add(struct footprint a, int sign, struct footprint b);
long footprint_bytes(struct footprint footprint);
/* The slab memory of the whole host, which is meaningful only if the host is idle. */
long kernel_object_bytes(void);
