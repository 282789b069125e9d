/* The shm path, as setup/ opens it. The connection's socket carries no data: it is the doorbell, and it tells when the
 * peer has gone. */
#pragma once

#include "paths/link.h"
#include "paths/shm/segment.h"

/* `common` gives fd, changed and owner. On success the link owns the socket and the mapping. */
int shm_link_open(const struct link *common, const struct segment *segment, enum side side, struct link **out);
