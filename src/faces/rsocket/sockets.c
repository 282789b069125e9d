/* The r* calls that make, name and end sockets. */
#include <fcntl.h>
#include <stdarg.h>

#include "core/datagram/api.h"
#include "faces/rsocket/face.h"

int rsocket(int domain, int type, int protocol)
{
	bool is_datagram = (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_DGRAM;
	return int_or_errno((is_datagram ? shunt_sock_open_datagram : shunt_sock_open)(domain, type, protocol));
}

int rbind(int socket, const struct sockaddr *addr, socklen_t addrlen)
{
	return int_or_errno(shunt_sock_bind(socket, addr, addrlen));
}

int rlisten(int socket, int backlog)
{
	return int_or_errno(shunt_sock_listen(socket, backlog));
}

int raccept(int socket, struct sockaddr *addr, socklen_t *addrlen)
{
	return int_or_errno(shunt_sock_accept(socket, addr, addrlen));
}

int rconnect(int socket, const struct sockaddr *addr, socklen_t addrlen)
{
	return int_or_errno(shunt_sock_connect(socket, addr, addrlen));
}

int rshutdown(int socket, int how)
{
	return int_or_errno(shunt_sock_shutdown(socket, how));
}

int rclose(int socket)
{
	return int_or_errno(shunt_sock_close(socket));
}

int rgetpeername(int socket, struct sockaddr *addr, socklen_t *addrlen)
{
	return int_or_errno(shunt_sock_name(socket, true, addr, addrlen));
}

int rgetsockname(int socket, struct sockaddr *addr, socklen_t *addrlen)
{
	return int_or_errno(shunt_sock_name(socket, false, addr, addrlen));
}

int rfcntl(int socket, int cmd, ...)
{
	va_list arguments;
	va_start(arguments, cmd);
	int argument = cmd == F_SETFL || cmd == F_SETFD ? va_arg(arguments, int) : 0;
	va_end(arguments);
	return int_or_errno(shunt_sock_fcntl(socket, cmd, argument));
}
