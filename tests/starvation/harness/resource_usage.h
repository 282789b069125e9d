/* Counts the resources that a process could leak. trial.c checks them after each trial. */
#pragma once

#include <stdbool.h>

struct resource_usage {
	long blocks, descriptors, shared_mappings, threads;
};

/* Opens /proc/self. Call this before a shortage hides /proc. */
void resource_usage_prepare(void);
struct resource_usage resource_usage_now(void);
bool resource_usage_is_within(struct resource_usage actual, struct resource_usage allowed);
