/* A link over RDMA cannot pass through a listener's queue, so it waits here while its ticket does. A descriptor goes
 * with the ticket, and when that is closed unclaimed, by another process or with the queue, the link is reset. Under
 * the control lock. */
#pragma once

#include "paths/link.h"

/* Takes the link, and returns the private descriptor; or a negative errno. */
int accept_handoff_put(struct link *link, uint64_t *ticket);
/* NULL if the ticket is another process's. */
struct link *accept_handoff_claim(uint64_t ticket);
