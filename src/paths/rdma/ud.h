/* Unreliable datagrams, as stock rsockets sends them. One thread at a time uses a port and its routes. */
#pragma once

#include "paths/link.h"

enum { UD_PACKET_MAX = 2048 };

struct ud_port;
struct ud_route;

/* On the device that has this local address. Errors are as in rdma.h. */
int ud_open(union ip_address source, uint32_t send_queue, uint32_t receive_queue, uint32_t inline_size,
            struct ud_port **out);
/* In a forked child these two only free. A port's routes go first. */
void ud_close(struct ud_port *port);
/* Waits briefly for what was sent on it to leave. */
void ud_forget_route(struct ud_route *route);

uint32_t ud_number(const struct ud_port *port);
/* It blocks while the kernel resolves the address, for under half a second. */
int ud_find_route(struct ud_port *port, union ip_address destination, uint8_t type_of_service, struct ud_route **out);
/* Sends `head` and then the cursor's bytes, or returns false having done nothing. */
bool ud_send(struct ud_port *port, struct ud_route *route, uint32_t number, const void *head, size_t head_size,
             struct iov_cursor from);
/* The size of the packet copied, or 0 if none waits. */
size_t ud_receive(struct ud_port *port, char packet[UD_PACKET_MAX]);

/* Readable at the next packet after an arming. */
int ud_descriptor(const struct ud_port *port);
/* Returns whether it took an edge that another thread may have missed. */
bool ud_arm(struct ud_port *port);
