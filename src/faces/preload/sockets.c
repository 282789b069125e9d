/* The calls that make, connect and query sockets. */
#include "faces/preload/face.h"

INTERPOSE HOT int socket(int family, int type, int protocol)
{
	route_start();
	int fd = WITH_ROOM(NEXT(socket)(family, type, protocol), -1);
	if (fd >= 0)
		route_socket_made(fd, family, type, protocol);
	return fd;
}

static ALWAYS_INLINE int note_accepted(int listener, int fd)
{
	if (fd >= 0)
		route_accepted(listener, fd);
	return fd;
}

static ALWAYS_INLINE int accept_once(int listener, __SOCKADDR_ARG address, socklen_t *size)
{
	return OURS_OR(route_accept(listener, address.__sockaddr__, size, 0), NEXT(accept)(listener, address, size));
}

INTERPOSE HOT int accept(int listener, __SOCKADDR_ARG address, socklen_t *size)
{
	return note_accepted(listener, WITH_ROOM(accept_once(listener, address, size), -1));
}

static ALWAYS_INLINE int accept4_once(int listener, __SOCKADDR_ARG address, socklen_t *size, int flags)
{
	return OURS_OR(route_accept(listener, address.__sockaddr__, size, flags),
	               NEXT(accept4)(listener, address, size, flags));
}

INTERPOSE HOT int accept4(int listener, __SOCKADDR_ARG address, socklen_t *size, int flags)
{
	return note_accepted(listener, WITH_ROOM(accept4_once(listener, address, size, flags), -1));
}

static int connect_by_tcp(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
	shunt_plain_connecting(fd, address.__sockaddr__, size);
	int result = NEXT(connect)(fd, address, size);
	if (result == 0 || errno == EINPROGRESS || errno == EINTR)
		shunt_plain_connected(fd, address.__sockaddr__, size);
	return result;
}

INTERPOSE HOT int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
	return OURS_OR(route_connect(fd, address.__sockaddr__, size), connect_by_tcp(fd, address, size));
}

INTERPOSE int listen(int fd, int backlog)
{
	return OURS_OR(route_listen(fd, backlog), NEXT(listen)(fd, backlog));
}

INTERPOSE HOT int getsockname(int fd, __SOCKADDR_ARG address, socklen_t *size)
{
	return OURS_OR(route_name(fd, false, address.__sockaddr__, size), NEXT(getsockname)(fd, address, size));
}

INTERPOSE HOT int getpeername(int fd, __SOCKADDR_ARG address, socklen_t *size)
{
	return OURS_OR(route_name(fd, true, address.__sockaddr__, size), NEXT(getpeername)(fd, address, size));
}

INTERPOSE int shutdown(int fd, int how)
{
	return OURS_OR(route_shutdown(fd, how), NEXT(shutdown)(fd, how));
}

INTERPOSE HOT int setsockopt(int fd, int level, int name, const void *value, socklen_t size)
{
	return OURS_OR(route_set_option(fd, level, name, value, size), NEXT(setsockopt)(fd, level, name, value, size));
}

INTERPOSE int getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
	return OURS_OR(route_get_option(fd, level, name, value, size), NEXT(getsockopt)(fd, level, name, value, size));
}

INTERPOSE int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	va_start(arguments, request);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);
	if ((uint32_t)request == TIOCGPTPEER)
		return note_opened(WITH_ROOM(NEXT(ioctl)(fd, request, argument), -1));
	return OURS_OR(route_ioctl(fd, (uint32_t)request, argument), NEXT(ioctl)(fd, request, argument));
}
