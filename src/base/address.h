/* IP addresses of either family. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

union ip_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static inline socklen_t ip_address_size(const union ip_address *address)
{
	return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

union ip_address ip_address_from(const struct sockaddr *address, socklen_t size);
union ip_address ip_address_of_socket(int fd);
/* An IPv4-mapped address becomes an IPv4 one. */
union ip_address ip_address_unmapped(union ip_address address);
/* As a socket of that family would give it. */
union ip_address ip_address_for_family(union ip_address address, int family);
/* The local address that routing picks for a destination; family 0 if there is none. */
union ip_address ip_address_towards(const union ip_address *destination);

/* These three look through a mapping, and at no port. */
bool ip_address_is_any(const union ip_address *address);
bool ip_address_is_loopback(const union ip_address *address);
bool ip_address_same_host(const union ip_address *a, const union ip_address *b);

/* As getsockname hands one over. */
int ip_address_copy_out(const union ip_address *address, struct sockaddr *to, socklen_t *size);

/* One type of service, whatever the family. */
int socket_set_type_of_service(int fd, int type_of_service);
int socket_int_option(int fd, int level, int name);
/* For the arguments of socket(2). */
bool socket_is_tcp(int family, int type, int protocol);
