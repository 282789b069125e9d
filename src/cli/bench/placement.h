/* Which CPUs the two ends run on. On one host this matters more than anything else about a run. */
#pragma once

#include <stdbool.h>

enum { CPU_UNPINNED = -1, CPU_ANY = -2 };
enum { HOST_ID_MAX = 40 };

struct placement {
	int client_cpu, server_cpu; /* a number or CPU_UNPINNED */
	bool same_host;
};

/* The same text for all processes under one running kernel; empty if unknown. */
void placement_host_id(char out[HOST_ID_MAX]);
/* Pins this process as wanted, and gives the result. CPU_ANY picks a core near peer_cpu, but apart from it. */
int placement_pin(int wanted, int peer_cpu, int *cpu);

bool placement_shares_cpu(const struct placement *placement);
/* Such as "separate cores". */
const char *placement_relation(const struct placement *placement);
