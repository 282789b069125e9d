/* RDMA unreliable datagrams (UD), as stock rsockets sends them, for core/datagram. A ud_port is a queue pair with its
 * buffers, and a ud_route is an address handle for one destination. Only one thread at a time may use a port and its
 * routes. */
#pragma once

#include "paths/link.h"

enum { UD_PACKET_MAX = 2048 };

struct ud_port;
struct ud_route;

/* Opens a port on the device that has the local address `source`. Errors are as in rdma.h. */
int ud_open(union ip_address source, uint32_t send_queue, uint32_t receive_queue, uint32_t inline_size,
            struct ud_port **out);
/* Forget a port's routes before closing it. In a forked child, both calls only free memory. */
void ud_close(struct ud_port *port);
/* Frees the route, after waiting briefly for the packets sent on it to leave. Needs the control lock, except in a
 * forked child. */
void ud_forget_route(struct ud_route *route);

/* The port's queue pair number, which peers send to. */
uint32_t ud_number(const struct ud_port *port);
/* Makes a route, which the service thread then resolves. Does not block. Returns 0 or a negative errno. */
int ud_find_route(struct ud_port *port, union ip_address destination, uint8_t type_of_service, struct ud_route **out);
/* Returns 0 once the route can be sent on, -EINPROGRESS until then, or -EHOSTUNREACH if it never can. */
int ud_route_status(const struct ud_route *route);
/* Sends `head` and then the cursor's bytes to queue pair `number`. Returns false if nothing was sent. */
bool ud_send(struct ud_port *port, struct ud_route *route, uint32_t number, const void *head, size_t head_size,
             struct iov_cursor from);
/* Copies the next packet and returns its size, or 0 if there is none. */
size_t ud_receive(struct ud_port *port, char packet[UD_PACKET_MAX]);

/* A descriptor that becomes readable at the first packet after ud_arm. */
int ud_descriptor(const struct ud_port *port);
/* Arms the descriptor. Returns whether that consumed an event, which another waiting thread may then have missed. */
bool ud_arm(struct ud_port *port);
