/* shunt's own descriptors, which the program does not know of. They are moved to high numbers, out of its way. A forked
 * child keeps an "inherited" descriptor, and closes a "private" one. */
#pragma once

#include <stdbool.h>

/* Each of the next three calls takes a close-on-exec descriptor and returns its new number. A negative errno passes
 * through. */

/* Makes an inherited descriptor. Close it with sys_close. */
int own_fd_inherited(int fd);
/* Makes a private descriptor, whose number a forked child must not use again. On failure `fd` is closed. */
int own_fd_private(int fd);
/* As own_fd_private, but keeps the number, for a descriptor that another library opened. Call own_fd_release before
 * that library closes it. */
int own_fd_adopt(int fd);

/* Has a forked child keep a private descriptor, which is then private there too. */
void own_fd_keep_in_child(int fd);

/* Closes a private descriptor, if *fd is one, and sets *fd to -1. */
void own_fd_close(int *fd);
/* Turns a private descriptor into an inherited one, and returns it. *fd becomes -1. */
int own_fd_release(int *fd);

/* Neither of these takes a lock. own_fd_next_private returns the lowest private descriptor from `fd` on, or -1. */
bool own_fd_is_private(int fd);
int own_fd_next_private(int fd);
