/* The framed TCP path: everything travels on the connection's own socket. */
#pragma once

#include "paths/link.h"

/* `common` gives fd (in blocking mode), changed and owner. An even number of bytes has been read from it so far. On
 * success the link owns the socket. */
int tcp_link_open(const struct link *common, struct link **out);
