/* Passes an accepted RDMA link to the thread that calls accept, for setup/listener.c. Such a link cannot pass through
 * the listener's queue, so it waits here while a random id goes through the queue. A descriptor goes with the id. If
 * that is closed unclaimed, by another process or with the queue, the link is reset. The caller holds the control lock.
 */
#pragma once

#include "paths/link.h"

/* Takes the link and sets *handoff_id. Returns the private descriptor to send with the id, or a negative errno. */
int accept_handoff_put(struct link *link, uint64_t *handoff_id);
/* Returns the link with that id, or NULL if another process has it. */
struct link *accept_handoff_claim(uint64_t handoff_id);
