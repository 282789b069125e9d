/* Chooses the CPUs of the two ends and pins them there. On one host, placement affects the results more than anything
 * else. */
#pragma once

#include <stdbool.h>

enum { CPU_UNPINNED = -1, CPU_ANY = -2 };
enum { HOST_ID_MAX = 40 };

struct placement {
	int client_cpu, server_cpu; /* a number or CPU_UNPINNED */
	bool same_host;
};

/* Gets the kernel's boot ID, which is equal for all processes on one host. Empty if it is unknown. */
void placement_host_id(char out[HOST_ID_MAX]);
/* Pins this process to `wanted`, and stores the CPU or CPU_UNPINNED in *cpu. CPU_ANY prefers another core in the
 * package of `peer_cpu`. */
int placement_pin(int wanted, int peer_cpu, int *cpu);

bool placement_shares_cpu(const struct placement *placement);
/* Describes how the two CPUs are related, such as "separate cores". */
const char *placement_relation(const struct placement *placement);
