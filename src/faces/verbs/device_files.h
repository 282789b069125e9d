/* The device's files in /sys and /dev, for programs that look there. A tree of empty files beside this library supplies
 * the names, so that nothing is written or left behind at run time. Opening one gives a memfd with its
 * text. file_calls.c intercepts libc's calls. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Whether `path`, which may be NULL, is a full name within one of the device's folders. */
bool is_device_file(const char *path);
/* For such a path: returns the one that stands in for it, which may be in `room`. */
const char *device_file_path(const char *path, char room[PATH_MAX]);
/* Call before any open. If this returns true, the open fails with the errno that it has set. */
bool device_file_refuses(const char *path, int flags);
/* Call after any open, since a relative path may have led to one of the device's attributes. Returns `fd`. */
int device_file_opened(int fd, const char *path, int flags);
