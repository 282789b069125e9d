/* Asks the kernel for a list of sockets, in any network namespace that the caller may enter. */
#pragma once

#include <linux/netlink.h>
#include <stddef.h>
#include <sys/types.h>

/* Sends `body` as a request for a dump in that process's network namespace, and passes each socket's message to `take`
 * until that fails. Returns UNAVAILABLE, with no problem set, if sock_diag cannot be reached there or does not answer.
 */
int sock_diag_dump(pid_t pid, const void *body, size_t size, int (*take)(struct nlmsghdr *message, void *context),
                   void *context);
