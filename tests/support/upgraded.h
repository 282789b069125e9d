/* Moving a connection under the preload to the ring, and proving by the kernel's own counts that it is there.
 * On every other path, warming up and the proofs do nothing. */
#pragma once

#include "support/sockets.h"

#include <stdint.h>

/* The bytes that the program, or the preload for it, has given the kernel to send; and the bytes that the kernel has
 * received. */
uint64_t tcp_bytes_sent(int fd);
uint64_t tcp_bytes_received(int fd);

/* Passes bytes in both directions until neither direction uses TCP. No bytes may be unread before the call, and none
 * are after it. */
void warm_up(struct pair pair);
/* As warm_up, for ends in different processes: one calls lead_warm_up and the other follow_warm_up. */
void lead_warm_up(int fd);
void follow_warm_up(int fd);

/* Checks that no byte has crossed TCP, in either direction, since this descriptor was warmed up. A stall of the host
 * sends any connection back to TCP, so a miss only makes the run inconclusive. */
#define expect_on_ring(fd) check_on_ring((fd), __FILE__, __LINE__)
/* Sends the text, which must go by the ring. */
#define send_by_ring(fd, text) (send_text((fd), (text)), expect_on_ring(fd))

void check_on_ring(int fd, const char *file, int line);
