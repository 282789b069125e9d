/* The RDMA path's interface for making connections, used by setup/ and core/plain_rdma. "rc" is a reliable connection,
 * and "fabric" is the host's RDMA support as a whole. Calls and callbacks run under the control lock, unless their
 * comment says otherwise.
 *
 * Errors that name a cause: -ENODEV no device, -ELIBACC no rdma-core, -ENETDOWN no active port, -EHOSTUNREACH no route,
 * -ETIMEDOUT no answer, -ECONNREFUSED no listener, -EDQUOT the locked-memory limit, -EACCES no permission to open
 * the device, and RC_NEEDS_HELLO. */
#pragma once

#include "paths/link.h"

/* The size of the token in a connect request, which identifies the hello that the request belongs to. */
enum { RC_TOKEN = 16 };
/* The token of a request with no hello, which is what a stock rsocket sends. */
#define RC_NO_TOKEN ((const uint8_t[RC_TOKEN]){ 0 })

/* The error for a dial with no token, or a listener on a given port, if the device is iWARP. */
enum { RC_NEEDS_HELLO = -ESOCKTNOSUPPORT };

/* Returns 0 if a device could be used now, else a negative errno. Does not load rdma-core. */
int fabric_probe(void);
/* Whether any device of the host is iWARP, whatever the settings say. Does not load rdma-core. */
bool fabric_has_iwarp(void);
/* Loads rdma-core now, which is the slow part of the first dial or listen. Returns 0 or a negative errno. */
int fabric_open(void);
/* Ends every link in good order, and waits until the bytes that they accepted are delivered. Also runs as a destructor,
 * at `exit`. Does not take the control lock, so a signal handler may call it. */
void fabric_linger(void);
/* Makes fabric_probe fail from now on. For a process in which a face has replaced rdma-core's functions, even for calls
 * from within rdma-core. */
void fabric_disable(void);
/* Returns an address of the device that SHUNT_RDMA_DEVICE names: `preferred` if the device has it. The family is 0 if
 * the device has no address. */
union ip_address fabric_address_of_forced_device(const union ip_address *preferred);

struct rc_terms {
	unsigned lanes; /* bytes or records */
	uint32_t send_buffer, receive_buffer, send_queue, receive_queue, inline_size, map_slots;
	uint8_t type_of_service;
	/* An array of struct ibv_path_data, which must stay valid until rc_connect_done is called. */
	const void *route;
	size_t route_size;
};

/* Reports that a dial or an accept has succeeded or failed. Runs once, on the service thread, unless the link is closed
 * first. The owner must close the link in both cases, and may do nothing else with it before rc_adopt. */
typedef void rc_connect_done(void *owner, struct link *link, int error);

/* Starts connecting, and stores the link in *out. Returns 0 or a negative errno. */
int rc_dial(union ip_address from, union ip_address to, const struct rc_terms *terms, const uint8_t token[RC_TOKEN],
            rc_connect_done *connect_done, void *owner, struct link **out);
/* Copies the descriptor and the callbacks from `common`. If `socket_is_connected`, the link reports no addresses of its
 * own, so that the kernel socket's are used. */
void rc_adopt(struct link *link, const struct link *common, bool socket_is_connected);

struct rc_listener;
struct rc_request;
/* Called for each connect request. The request is rejected unless the callback accepts it with rc_accept. */
typedef void rc_requested(void *owner, struct rc_request *request, const uint8_t token[RC_TOKEN]);

/* Listens on `address`; port 0 picks a free port, and any other port leaves out iWARP devices. Returns 0 or a negative
 * errno. */
int rc_listen(union ip_address address, bool one_family, rc_requested *requested, void *owner,
              struct rc_listener **out);
/* The listener's port, in network byte order. */
uint16_t rc_listener_port(const struct rc_listener *listener);
/* Whether the listener has stopped for good, because its event channel was lost. */
bool rc_listener_is_lost(const struct rc_listener *listener);
/* Stops listening and frees the listener. In a forked child it only frees the memory. */
void rc_unlisten(struct rc_listener *listener);
union ip_address rc_request_peer(const struct rc_request *request);
int rc_accept(struct rc_request *request, const struct rc_terms *terms, rc_connect_done *connect_done, void *owner,
              struct link **out);

/* Marks an accepted link as established without waiting for the connection manager's last message. Call it when the
 * dialer is known to have its end. */
void rc_confirm(struct link *link);

/* rc_unread counts the bytes that wait to be read, and rc_unacknowledged those that the peer's device is not known to
 * have received. Neither needs the control lock. */
size_t rc_unread(struct link *link);
size_t rc_unacknowledged(struct link *link);

/* Returns the route that rdma-core's own rdma_getaddrinfo finds, which the caller frees; or NULL if there is none. */
void *fabric_find_route(const union ip_address *from, const union ip_address *to, size_t *size);
