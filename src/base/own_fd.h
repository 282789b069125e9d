/* Descriptors that the program does not know of. They are moved to high numbers, out of its way. */
#pragma once

#include <stdbool.h>

/* Each takes a close-on-exec descriptor and returns its new number. A negative errno passes through. */

/* For one that a forked child goes on using. Close it with sys_close. */
int own_fd_inherited(int fd);
/* For one that is closed in a forked child, where its number must not be used again. On failure it is closed. */
int own_fd_private(int fd);
/* The same for one that another library opened, and whose number must stay. Release it before that library closes it.
 */
int own_fd_adopt(int fd);

/* Has a forked child keep a private descriptor, which is then private there too. */
void own_fd_keep_in_child(int fd);

/* Closes a private descriptor, if *fd is one, and sets *fd to -1. */
void own_fd_close(int *fd);
/* Makes a private descriptor an inherited one, and hands it over: *fd becomes -1. */
int own_fd_release(int *fd);

/* These two take no lock. The second gives the lowest private descriptor from `fd` on, or -1. */
bool own_fd_is_private(int fd);
int own_fd_next_private(int fd);
