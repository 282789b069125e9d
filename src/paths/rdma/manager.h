/* The connection manager's events for the whole process, from one channel that the service thread reads. Under the
 * control lock. */
#pragma once

#include "paths/rdma/device.h"

enum { PRIVATE_DATA_MAX = 56 }; /* what a request leaves to its sender on InfiniBand */

/* A copy, so that whoever gets it may destroy the id. */
struct manager_event {
	enum rdma_cm_event_type type;
	int status;
	struct rdma_cm_id *id; /* a new one for a request */
	uint8_t responder_resources, initiator_depth;
	uint8_t private_data[PRIVATE_DATA_MAX]; /* padded with zeros */
};

struct manager_client {
	struct rdma_cm_id *id;
	void (*take)(struct manager_client *client, const struct manager_event *event);
};

int manager_open_id(struct manager_client *client);
void manager_close_id(struct manager_client *client);
