/* The RDMA path, as set-up sees it. All of it runs under the control lock, callbacks too.
 *
 * Errors that name a cause: -ENODEV no device, -ELIBACC no rdma-core, -ENETDOWN no active port, -EHOSTUNREACH no route,
 * -ETIMEDOUT no answer, -ECONNREFUSED no listener, -EDQUOT the locked-memory limit. */
#pragma once

#include "paths/link.h"

enum { RC_TOKEN = 16 };
/* What a stock rsocket sends. */
#define RC_NO_TOKEN ((const uint8_t[RC_TOKEN]){ 0 })

/* Whether a device could be used now. It loads nothing. */
int fabric_probe(void);
/* Does now the slow part of a first dial or listen, which is to load rdma-core. */
int fabric_open(void);
/* Ends every link in good order, and waits until what they accepted is delivered. `exit` does this by itself. It takes
 * the lock. */
void fabric_linger(void);
/* For a process in which rdma-core's names are a face's, also for rdma-core itself. */
void fabric_disable(void);
/* An address of the device that SHUNT_RDMA_DEVICE names: `preferred` if that is one. Family 0 if it has none. */
union ip_address fabric_address_of_forced_device(const union ip_address *preferred);

struct rc_terms {
	unsigned lanes; /* bytes or records */
	uint32_t send_buffer, receive_buffer, send_queue, receive_queue, inline_size, map_slots;
	uint8_t type_of_service;
	const void *route; /* an array of struct ibv_path_data, which lasts until the link is settled */
	size_t route_size;
};

/* Runs once, on the service thread, unless the link is closed first. The owner closes the link either way. Until it
 * sets link->fd and the link's callbacks with rc_adopt, it may do nothing else with it. */
typedef void rc_settled(void *owner, struct link *link, int error);

int rc_dial(union ip_address from, union ip_address to, const struct rc_terms *terms, const uint8_t token[RC_TOKEN],
            rc_settled *settled, void *owner, struct link **out);
void rc_adopt(struct link *link, const struct link *common, bool socket_is_connected);

struct rc_listener;
struct rc_request;
/* A request that it does not accept is rejected. */
typedef void rc_requested(void *owner, struct rc_request *request, const uint8_t token[RC_TOKEN]);

/* Port 0 takes a free one. */
int rc_listen(union ip_address address, bool one_family, rc_requested *requested, void *owner,
              struct rc_listener **out);
/* In network order. */
uint16_t rc_listener_port(const struct rc_listener *listener);
/* In a forked child it only frees. */
void rc_unlisten(struct rc_listener *listener);
union ip_address rc_request_peer(const struct rc_request *request);
int rc_accept(struct rc_request *request, const struct rc_terms *terms, rc_settled *settled, void *owner,
              struct link **out);

/* For an accepted link that the dialer is known to have: it is settled without the handshake's last word. */
void rc_confirm(struct link *link);

/* The bytes that wait to be read, and those that the peer's device is not known to have. Neither needs the lock. */
size_t rc_unread(struct link *link);
size_t rc_unacknowledged(struct link *link);

/* What rdma-core's own rdma_getaddrinfo knows of the way there, to be freed; NULL if nothing. */
void *fabric_find_route(const union ip_address *from, const union ip_address *to, size_t *size);
