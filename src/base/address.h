/* IPv4 and IPv6 socket addresses in one type, and a few socket queries. Used by every layer. */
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

/* Copies at most `size` bytes of a caller's address. All zeros if `address` is NULL. */
union ip_address ip_address_from(const struct sockaddr *address, socklen_t size);
/* The socket's local address, from getsockname; family 0 on failure. */
union ip_address ip_address_of_socket(int fd);
/* Turns an IPv4-mapped address into an IPv4 address, and returns any other unchanged. */
union ip_address ip_address_unmapped(union ip_address address);
/* The address as a socket of `family` would report it: for AF_INET6, an IPv4 address becomes IPv4-mapped. */
union ip_address ip_address_for_family(union ip_address address, int family);
/* The local address that routing picks for a destination; family 0 if there is none. */
union ip_address ip_address_towards(const union ip_address *destination);

/* These three tests treat an IPv4-mapped address as IPv4, and ignore the port. */
bool ip_address_is_any(const union ip_address *address);
bool ip_address_is_loopback(const union ip_address *address);
bool ip_address_same_host(const union ip_address *a, const union ip_address *b);

/* Copies the address out as getsockname does: cut to *size, which becomes the full size. 0 or -EFAULT. */
int ip_address_copy_out(const union ip_address *address, struct sockaddr *to, socklen_t *size);

/* Sets both IP_TOS and IPV6_TCLASS. Returns the result for IP_TOS. */
int socket_set_type_of_service(int fd, int type_of_service);
/* The value of an integer socket option, or 0 on failure. */
int socket_int_option(int fd, int level, int name);
/* Whether these arguments of socket(2) ask for a TCP socket. */
bool socket_is_tcp(int family, int type, int protocol);
