/* The socket options that only kernel TCP can honour, for the plain core and for plain sockets over RDMA. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

/* The option's name, as static text, if this setting of it keeps a socket on TCP; else NULL. Options that act only
 * while the connection is being made count if `for_rdma`, where TCP makes none. */
const char *option_needing_kernel(int level, int name, const void *value, socklen_t size, bool for_rdma);
/* For such an option: whether only the kernel can serve reads once it is set, even of bytes already in the ring. */
bool option_changes_reads(int level, int name);
/* Whether the kernel says that any such option is set, as it is on a socket whose listener had it. */
bool socket_has_option_needing_kernel(int fd);
