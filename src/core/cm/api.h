/* The software device's connection manager, as the verbs face sees it. Each call behaves as its namesake in librdmacm,
 * except that failure is a negative errno.
 *
 * libshunt exports these to the face under a private symbol version; they are no promise to programs. */
#pragma once

#include <rdma/rdma_cma.h>
#include <stdbool.h>

/* Registers the manager with the adapter. Call it before the device is first opened, so that a connection request is
 * rejected even by a process that has no ids. */
void shunt_cm_install(void);
/* Gives the device context that all ids share. */
int shunt_cm_device(struct ibv_context **out);

int shunt_cm_create_channel(struct rdma_event_channel **out);
void shunt_cm_destroy_channel(struct rdma_event_channel *channel);
/* Waits unless the descriptor is non-blocking, and is a cancellation point, as are the calls on a synchronous id. */
int shunt_cm_next_event(struct rdma_event_channel *channel, struct rdma_cm_event **out);
int shunt_cm_acknowledge(struct rdma_cm_event *event);
int shunt_cm_next_request(struct rdma_cm_id *listener, struct rdma_cm_id **out);

/* A `type` of 0 means the usual queue pair type for the port space. */
int shunt_cm_create_id(struct rdma_event_channel *channel, void *owner, enum rdma_port_space space,
                       enum ibv_qp_type type, struct rdma_cm_id **out);
int shunt_cm_destroy_id(struct rdma_cm_id *public);
int shunt_cm_migrate(struct rdma_cm_id *public, struct rdma_event_channel *channel);
int shunt_cm_set_option(struct rdma_cm_id *public, int level, int name, const void *value, size_t size);
int shunt_cm_set_local_ece(struct rdma_cm_id *public, const struct ibv_ece *ece);
int shunt_cm_remote_ece(struct rdma_cm_id *public, struct ibv_ece *out);

int shunt_cm_bind(struct rdma_cm_id *public, const struct sockaddr *address);
int shunt_cm_resolve_address(struct rdma_cm_id *public, const struct sockaddr *from, const struct sockaddr *to);
int shunt_cm_resolve_route(struct rdma_cm_id *public);

int shunt_cm_listen(struct rdma_cm_id *public, int backlog);
int shunt_cm_connect(struct rdma_cm_id *public, const struct rdma_conn_param *wanted);
int shunt_cm_accept(struct rdma_cm_id *public, const struct rdma_conn_param *wanted);
int shunt_cm_reject(struct rdma_cm_id *public, const void *data, uint8_t size, bool is_for_ece);
int shunt_cm_establish(struct rdma_cm_id *public);
int shunt_cm_notify(struct rdma_cm_id *public, enum ibv_event_type event);
int shunt_cm_disconnect(struct rdma_cm_id *public);

int shunt_cm_join(struct rdma_cm_id *public, const struct sockaddr *group, bool only_sends, void *owner);
int shunt_cm_leave(struct rdma_cm_id *public, const struct sockaddr *group);

/* The face creates an id's queue pair between prepare and adopt, and destroys it after disown. Preparing fills in what
 * `wanted` leaves out, and may create completion queues, which stay until shunt_cm_drop_completion_queues. */
int shunt_cm_prepare_qp(struct rdma_cm_id *public, struct ibv_qp_init_attr_ex *wanted);
int shunt_cm_adopt_qp(struct rdma_cm_id *public, struct ibv_qp *pair);
/* Detaches the id's queue pair and returns it, or NULL if there was none. */
struct ibv_qp *shunt_cm_disown_qp(struct rdma_cm_id *public);
void shunt_cm_drop_completion_queues(struct rdma_cm_id *public);
/* Gives the attributes and mask for the transition to attributes->qp_state, as rdma_init_qp_attr does. */
int shunt_cm_qp_attributes(struct rdma_cm_id *public, struct ibv_qp_attr *attributes, int *mask);
/* Where a listener keeps the attributes for the queue pair of each request. They begin zeroed. */
struct ibv_qp_init_attr *shunt_cm_qp_model(struct rdma_cm_id *public);
