/* Whether this kernel is older than the oldest that shunt supports. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <sys/utsname.h>

#define OLDEST_KERNEL "4.14"
enum { OLDEST_KERNEL_MAJOR = 4, OLDEST_KERNEL_MINOR = 14 };

/* Fills in *kernel. If uname fails, the release is left empty and the kernel is taken to be new enough. */
static inline bool kernel_is_too_old(struct utsname *kernel)
{
	char *rest;
	if (uname(kernel) != 0)
		kernel->release[0] = '\0';
	long major = strtol(kernel->release, &rest, 10);
	return *rest == '.' && (major < OLDEST_KERNEL_MAJOR ||
	                        (major == OLDEST_KERNEL_MAJOR && strtol(rest + 1, NULL, 10) < OLDEST_KERNEL_MINOR));
}
