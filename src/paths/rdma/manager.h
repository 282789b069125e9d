/* The events of the RDMA connection manager (rdma_cm), for rc_connect.c. The whole process has one event channel, which
 * the service thread reads. Everything here runs under the control lock. */
#pragma once

#include "paths/rdma/device.h"

enum { PRIVATE_DATA_MAX = 56 }; /* the private data that an InfiniBand request has room for */

/* A copy of an rdma_cm_event that is already acknowledged, so that the handler may destroy the id. */
struct manager_event {
	enum rdma_cm_event_type type;
	int status;
	struct rdma_cm_id *id; /* for a connect request, the new connection's id */
	uint8_t responder_resources, initiator_depth;
	uint8_t private_data[PRIVATE_DATA_MAX]; /* padded with zeros */
};

/* The owner of an rdma_cm_id. The service thread calls `take` with each of the id's events. */
struct manager_client {
	struct rdma_cm_id *id;
	void (*take)(struct manager_client *client, const struct manager_event *event);
};

/* Creates client->id. Returns 0 or a negative errno. */
int manager_open_id(struct manager_client *client);
void manager_close_id(struct manager_client *client);
