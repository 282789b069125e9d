/* The ids and events of the RDMA connection manager (rdma_cm), for rc_connect.c, rc_listen.c and ud.c. The service
 * thread reads the events. Everything here runs under the control lock, unless its comment says otherwise. */
#pragma once

#include "paths/rdma/device.h"

enum { PRIVATE_DATA_MAX = 56 }; /* the private data that an InfiniBand request has room for */

/* A copy of an rdma_cm_event that is already acknowledged, so that the handler may destroy the id. */
struct manager_event {
	enum rdma_cm_event_type type;
	/* A negative errno if shunt made the event itself, because the id's channel was lost or a connect could not
	 * start. The type is then RDMA_CM_EVENT_CONNECT_ERROR. */
	int error;
	struct rdma_cm_id *id; /* for a connect request, the new connection's id */
	struct manager_channel *channel;
	uint8_t responder_resources, initiator_depth;
	uint8_t private_data[PRIVATE_DATA_MAX]; /* padded with zeros */
};

/* The owner of an rdma_cm_id. The service thread calls `take` with each of the id's events. */
struct manager_client {
	struct rdma_cm_id *id;
	void (*take)(struct manager_client *client, const struct manager_event *event);
	/* Set while a connect or accept over iWARP waits for its answer. Destroying the id or its queue pair would
	 * block until then, so the owner keeps both until `take` finds this clear. */
	bool is_pending;
	bool is_for_datagrams; /* set before manager_open_id, to choose the UDP port space */

	struct manager_channel *channel;
	struct list in_channel;
	struct connect_call *call; /* while a thread is in rdma_connect */
	atomic_bool wants_disconnect;
};

/* Creates client->id. Returns 0 or a negative errno. */
int manager_open_id(struct manager_client *client);
/* Makes `client` the owner of a connect request's id. */
void manager_adopt_id(struct manager_client *client, const struct manager_event *request);
void manager_close_id(struct manager_client *client);
/* Rejects a connect request, and destroys its id. */
void manager_reject(const struct manager_event *request);

/* These two start a connect or an accept, without blocking. Each returns 0 or a negative errno. */
int manager_connect(struct manager_client *client, struct rdma_conn_param *request);
int manager_accept(struct manager_client *client, struct rdma_conn_param *reply);
/* Disconnects an established id. Does not need the control lock. */
void manager_disconnect(struct manager_client *client);

/* Whether `id` is bound to an iWARP device. */
static inline bool manager_is_iwarp(const struct rdma_cm_id *id)
{
	return id->verbs && id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

/* Between manager.c and manager_connect.c. */

/* Waits for the thread of client->call, which must be about to finish, and returns what rdma_connect gave. */
int manager_end_call(struct manager_client *client);
/* Has the service thread check every channel soon. Does not need the control lock. */
void manager_check_soon(void);
