/* Datagram sockets under test. Datagram `number` is the pattern from that offset on. */
#pragma once

#include "support/sockets.h"

#include <stddef.h>

/* Bound to a free port of the host. */
int new_datagram_socket(const char *host);
void send_datagram(int fd, size_t number, size_t size);
void send_datagram_to(int fd, struct address to, size_t number, size_t size);
/* Waits for it, and gives its source. */
struct address expect_datagram(int fd, size_t number, size_t size);
/* Whether the socket reaches its present destination by the path under test, which for tcp is kernel UDP. */
bool datagrams_settled(int fd);
/* The connected client sends to the server until that is so. */
void settle_datagrams(struct pair pair);
