/* The tcp path, as setup/ opens it: bytes and records travel in frames on the connection's own socket. */
#pragma once

#include "paths/link.h"

/* `common` gives fd (in blocking mode), changed and owner. An even number of bytes must have been read from the socket
 * so far: see ended_without_fin in inbox.c. On success the link owns the socket. */
int tcp_link_open(const struct link *common, struct link **out);
