/* Helpers for the datagram sockets under test. Datagram `number` holds the bytes of the pattern (transfer.h) from
 * offset `number` on. */
#pragma once

#include "support/sockets.h"

#include <stddef.h>

/* Returns a datagram socket that is bound to a free port of `host`. */
int new_datagram_socket(const char *host);
void send_datagram(int fd, size_t number, size_t size);
void send_datagram_to(int fd, struct address to, size_t number, size_t size);
/* Waits for that datagram, checks it, and returns its source address. */
struct address expect_datagram(int fd, size_t number, size_t size);
/* Whether the socket reaches its present destination by the path under test, which for tcp is kernel UDP. */
bool datagrams_on_path(int fd);
/* Sends from the connected client to the server until datagrams_on_path is true. */
void warm_up_datagrams(struct pair pair);
