/* Socket addresses for shunt bench: resolving and printing them, listening on one, and connecting with a deadline. */
#pragma once

#include "cli/bench/transport.h"

#include <netinet/in.h>
#include <sys/un.h>

enum { ADDRESS_TEXT_MAX = 64 };

struct address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
		struct sockaddr_un local;
	};
	socklen_t length;
};

/* Fills in up to `capacity` addresses and returns how many. A NULL host means every local address, IPv6 first. */
int address_resolve(const char *host, uint16_t port, struct address *out, int capacity);
/* Gets the local and remote addresses of a connected kernel socket. An IPv4-mapped address is converted to IPv4. */
int address_of_ends(int fd, struct address *local, struct address *remote);
uint16_t address_port(const struct address *address);
void address_set_port(struct address *address, uint16_t port);
/* Writes the address in numeric form, without the port. */
void address_format(const struct address *address, char out[ADDRESS_TEXT_MAX]);

/* address_listen and address_connect return 0, or -1 with errno. They do not set the problem text (cli/problem.h). */
/* Binds and listens, and fills in the port if it was 0. */
int address_listen(const struct socket_calls *calls, int fd, struct address *address);
/* Connects a non-blocking socket, first binding it to `source` unless that is NULL. Waits up to STALL_LIMIT_MS. */
int address_connect(const struct socket_calls *calls, int fd, const struct address *source,
                    const struct address *target);
