/* Moving a connection under the preload to the ring, and proving by the kernel's own counts that it is there.
 * On every other path, warming up and the proofs do nothing. */
#pragma once

#include "support/sockets.h"

#include <stdint.h>

/* What the program, or the preload for it, has handed to the kernel, and what the kernel has received. */
uint64_t tcp_bytes_sent(int fd);
uint64_t tcp_bytes_received(int fd);

/* Passes bytes both ways until neither way uses TCP. Nothing may be unread, and nothing is left so. */
void warm_up(struct pair pair);
/* The same for ends in different processes: one leads and the other follows. */
void lead_warm_up(int fd);
void follow_warm_up(int fd);

/* No byte has crossed TCP, either way, since this descriptor was warmed up. A stall of the host sends any connection
 * back to TCP, so a miss only puts the case in doubt. */
#define expect_on_ring(fd) check_on_ring((fd), __FILE__, __LINE__)
/* Sends the text, which must go by the ring. */
#define send_by_ring(fd, text) (send_text((fd), (text)), expect_on_ring(fd))

void check_on_ring(int fd, const char *file, int line);
