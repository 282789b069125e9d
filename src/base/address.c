#include "base/address.h"

#include "base/bytes.h"
#include "base/sys.h"

union ip_address ip_address_from(const struct sockaddr *address, socklen_t size)
{
	union ip_address copy = { .v6 = { 0 } };
	if (address)
		memcpy(&copy, address, min_size(size, address->sa_family == AF_INET ? sizeof copy.v4 : sizeof copy));
	return copy;
}

union ip_address ip_address_of_socket(int fd)
{
	union ip_address address = { .v6 = { 0 } };
	socklen_t size = sizeof address;
	sys(SYS_getsockname, fd, &address, &size);
	return address;
}

union ip_address ip_address_unmapped(union ip_address address)
{
	if (address.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr))
		return address;
	union ip_address plain = { .v6 = { .sin6_family = AF_INET, .sin6_port = address.v6.sin6_port } };
	plain.v4.sin_addr.s_addr = address.v6.sin6_addr.s6_addr32[3];
	return plain;
}

union ip_address ip_address_for_family(union ip_address address, int family)
{
	if (family != AF_INET6 || address.any.sa_family != AF_INET)
		return address;
	union ip_address mapped = { .v6 = { .sin6_family = AF_INET6, .sin6_port = address.v4.sin_port } };
	mapped.v6.sin6_addr.s6_addr16[5] = UINT16_MAX;
	mapped.v6.sin6_addr.s6_addr32[3] = address.v4.sin_addr.s_addr;
	return mapped;
}

union ip_address ip_address_towards(const union ip_address *destination)
{
	union ip_address source = { .v6 = { 0 } };
	int fd = sys(SYS_socket, destination->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC);
	if (fd >= 0 && sys(SYS_connect, fd, destination, ip_address_size(destination)) == 0) /* which sends nothing */
		source = ip_address_of_socket(fd);
	sys_close(fd);
	source.v4.sin_port = 0;
	return source;
}

bool ip_address_is_any(const union ip_address *address)
{
	union ip_address plain = ip_address_unmapped(*address);
	return plain.any.sa_family == AF_INET ? plain.v4.sin_addr.s_addr == INADDR_ANY
	                                      : IN6_IS_ADDR_UNSPECIFIED(&plain.v6.sin6_addr);
}

bool ip_address_is_loopback(const union ip_address *address)
{
	union ip_address plain = ip_address_unmapped(*address);
	return plain.any.sa_family == AF_INET ? ntohl(plain.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
	                                      : IN6_IS_ADDR_LOOPBACK(&plain.v6.sin6_addr);
}

bool ip_address_same_host(const union ip_address *a, const union ip_address *b)
{
	union ip_address x = ip_address_for_family(*a, AF_INET6), y = ip_address_for_family(*b, AF_INET6);
	return IN6_ARE_ADDR_EQUAL(&x.v6.sin6_addr, &y.v6.sin6_addr);
}

int ip_address_copy_out(const union ip_address *address, struct sockaddr *to, socklen_t *size)
{
	if (!to || !size)
		return -EFAULT;
	memcpy(to, address, min_size(*size, ip_address_size(address)));
	*size = ip_address_size(address);
	return 0;
}

int socket_set_type_of_service(int fd, int type_of_service)
{
	sys_set_int_option(fd, IPPROTO_IPV6, IPV6_TCLASS, type_of_service);
	return sys_set_int_option(fd, IPPROTO_IP, IP_TOS, type_of_service);
}

int socket_int_option(int fd, int level, int name)
{
	int value = 0;
	socklen_t size = sizeof value;
	sys(SYS_getsockopt, fd, level, name, &value, &size);
	return value;
}

bool socket_is_tcp(int family, int type, int protocol)
{
	return (family == AF_INET || family == AF_INET6) && (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
	       (protocol == 0 || protocol == IPPROTO_TCP);
}
