/* The connection manager's ids: a listener, a client and the server's end of it, each side on a channel of its own. */
#pragma once

#include <rdma/rdma_cma.h>

#include "ends.h"

extern struct rdma_cm_id *listener, *client, *server;
/* The latest event taken, with a copy of its private data. */
extern struct rdma_cm_event latest;

struct rdma_cm_id *new_id(enum rdma_port_space space);
/* Destroys the id and its channel. */
void destroy_id(struct rdma_cm_id *id);
/* This host's address, or its wildcard, until the next call. The port is in network order. */
struct sockaddr *address_with(uint16_t port, bool is_wildcard);
void bind_listener(enum rdma_port_space space);
void start_listener(enum rdma_port_space space);
void resolve_address(struct rdma_cm_id *id, uint16_t port);
void resolve_route(struct rdma_cm_id *id);
/* A client of the listener, with a route and a queue pair. */
void prepare_client(void);
void give_queue_pair(struct rdma_cm_id *id);
/* Takes the listener's next event, and gives `server` a queue pair. */
void take_request(void);
/* Takes the next event on that id's channel, and says it if it is not the one expected or `is_said`. */
void take_event(struct rdma_cm_id *id, enum rdma_cm_event_type expected, bool is_said);
/* From a prepared client to ESTABLISHED on both sides. */
void establish(void);
