/* What a process costs, by the kernel's account. Footprints of several processes add up. */
#pragma once

#include <sys/types.h>

struct footprint {
	long private_bytes, page_table_bytes;
	long shared_bytes; /* rings, states and counter pages; a page that two processes map is half in each */
	long mappings, descriptors, threads;
	long cpu_us, sleeps;
};

struct footprint footprint_of(pid_t pid);
/* a + sign * b */
struct footprint footprint_add(struct footprint a, int sign, struct footprint b);
long footprint_bytes(struct footprint footprint);
/* Of the whole host, and so only of use on one that is idle. */
long kernel_object_bytes(void);
