/* Socket options and file flags. The kernel's socket stores them and answers queries; the stream core gets a copy of
 * the few that it must implement. */
#include "core/plain_rdma/plain_rdma.h"

#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "core/plain/options.h"
#include "core/plain/tcp.h"

void options_follow_kernel(struct sock *sock)
{
	int fd = sock->handle.fd;
	socklen_t size = sizeof sock->options.linger;
	sock->nonblocking = socket_is_nonblocking(fd);
	sock->options.send_timeout = socket_timeout(fd, SO_SNDTIMEO);
	sock->options.receive_timeout = socket_timeout(fd, SO_RCVTIMEO);
	sys(SYS_getsockopt, fd, SOL_SOCKET, SO_LINGER, &sock->options.linger, &size);
	if (sock_state(sock) == SOCK_CONNECTED)
		sock_apply_link_options(sock);
}

void options_inherit(int fd, int listening)
{
	static const struct {
		int level, name;
	} inherited[] = {
		{ SOL_SOCKET, SO_KEEPALIVE },
		{ SOL_SOCKET, SO_REUSEADDR },
		{ SOL_SOCKET, SO_LINGER },
		{ SOL_SOCKET, SO_SNDTIMEO },
		{ SOL_SOCKET, SO_RCVTIMEO },
		{ SOL_SOCKET, SO_OOBINLINE },
		{ IPPROTO_TCP, TCP_NODELAY },
		{ IPPROTO_TCP, TCP_KEEPIDLE },
		{ IPPROTO_TCP, TCP_KEEPINTVL },
		{ IPPROTO_TCP, TCP_KEEPCNT },
		{ IPPROTO_IP, IP_TOS },
		{ IPPROTO_IPV6, IPV6_V6ONLY },
		{ SOL_SOCKET, SO_REUSEPORT },
		{ SOL_SOCKET, SO_MARK },
		{ IPPROTO_TCP, TCP_USER_TIMEOUT },
		{ IPPROTO_TCP, TCP_NOTSENT_LOWAT },
		{ IPPROTO_TCP, TCP_CONGESTION },
		{ IPPROTO_TCP, TCP_CORK },
		{ IPPROTO_IP, IP_TTL },
		{ IPPROTO_IPV6, IPV6_TCLASS },
		{ IPPROTO_IPV6, IPV6_UNICAST_HOPS },
	};
	for (size_t i = 0; i < COUNT_OF(inherited); i++) {
		struct timeval value; /* the largest of these options' types */
		socklen_t size = sizeof value;
		if (sys(SYS_getsockopt, listening, inherited[i].level, inherited[i].name, &value, &size) == 0)
			sys(SYS_setsockopt, fd, inherited[i].level, inherited[i].name, &value, size);
	}
	/* The kernel doubles what it is given. */
	sys_set_int_option(fd, SOL_SOCKET, SO_SNDBUF, socket_int_option(listening, SOL_SOCKET, SO_SNDBUF) / 2);
	sys_set_int_option(fd, SOL_SOCKET, SO_RCVBUF, socket_int_option(listening, SOL_SOCKET, SO_RCVBUF) / 2);
}

/* Makes a system call on the kernel's socket and, if it `changes` something, copies the options again. Takes the
 * control lock, because a fallback to TCP makes the socket non-blocking for a moment. */
static int call_kernel(int fd, bool changes, long number, long a, long b, long c, long d)
{
	struct sock *sock = plain_rdma_hold(fd);
	if (!sock)
		return NOT_OVER_RDMA;
	control_lock();
	int result = sys(number, fd, a, b, c, d);
	if (result == 0 && changes)
		options_follow_kernel(sock);
	control_unlock();
	sock_release(sock);
	return result;
}

int shunt_plain_rdma_set_option(int fd, int level, int name, const void *value, socklen_t size)
{
	const char *use = program_fd_find(fd) ? option_needing_kernel(level, name, value, size, true) : NULL;
	int error = use ? shunt_plain_rdma_leave_to_kernel(fd, use) : 0;
	if (error)
		return error;
	/* These three need no copy, since a link over RDMA never delays a send, and servers set them for each reply. */
	if (level == IPPROTO_TCP && (name == TCP_CORK || name == TCP_NODELAY || name == TCP_QUICKACK))
		return NOT_OVER_RDMA;
	return call_kernel(fd, true, SYS_setsockopt, level, name, (long)value, size);
}

int shunt_plain_rdma_fcntl(int fd, int command, long argument)
{
	int error = command == F_SETFL && (argument & O_ASYNC) ? shunt_plain_rdma_leave_to_kernel(fd, "O_ASYNC") : 0;
	if (error || (command != F_SETFL && command != F_GETFL))
		return error ? error : NOT_OVER_RDMA;
	return call_kernel(fd, command == F_SETFL, SYS_fcntl, command, argument, 0, 0);
}

int shunt_plain_rdma_ioctl(int fd, unsigned long request, void *argument)
{
	if (request == FIONBIO)
		return call_kernel(fd, true, SYS_ioctl, FIONBIO, (long)argument, 0, 0);
	if (!argument || !program_fd_find(fd))
		return NOT_OVER_RDMA;
	int error = request == FIOASYNC && *(int *)argument ? shunt_plain_rdma_leave_to_kernel(fd, "O_ASYNC") : 0;
	return error ? error : query_queue(fd, request, argument);
}
