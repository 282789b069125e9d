/* Options and flags. The kernel's socket keeps them and answers for them; the stream core follows the few that it must
 * carry out. */
#include "core/carried/carried.h"

#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "core/plain/modes.h"

/* Those that TCP alone can honour. */
static const struct {
	int level, name;
	int harmless_up_to; /* as a value; -1 where it is not a number */
	const char *text;
} kernel_only[] = {
	{ SOL_SOCKET, SO_RCVLOWAT, 1, "SO_RCVLOWAT" },
	{ SOL_SOCKET, SO_ZEROCOPY, 0, "SO_ZEROCOPY" },
	{ SOL_SOCKET, SO_TIMESTAMPING, 0, "SO_TIMESTAMPING" },
	{ SOL_SOCKET, SO_PEEK_OFF, -1, "SO_PEEK_OFF" },
	{ SOL_SOCKET, SO_BINDTODEVICE, -1, "SO_BINDTODEVICE" },
	{ SOL_SOCKET, SO_BINDTOIFINDEX, 0, "SO_BINDTOIFINDEX" },
	{ SOL_SOCKET, SO_ATTACH_FILTER, -1, "a socket filter" },
	{ SOL_SOCKET, SO_ATTACH_BPF, -1, "a socket filter" },
	{ IPPROTO_TCP, TCP_ULP, -1, "kernel TLS" },
	{ IPPROTO_TCP, TCP_INQ, 0, "TCP_INQ" },
	{ IPPROTO_TCP, TCP_MD5SIG, -1, "TCP_MD5SIG" },
	{ IPPROTO_TCP, TCP_MD5SIG_EXT, -1, "TCP_MD5SIG" },
	{ IPPROTO_TCP, TCP_REPAIR, 0, "TCP_REPAIR" },
	{ IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 0, "TCP_FASTOPEN_CONNECT" },
};

void options_follow_kernel(struct sock *sock)
{
	int fd = sock->handle.fd;
	socklen_t size = sizeof sock->options.linger;
	sock->nonblocking = socket_is_nonblocking(fd);
	sock->options.send_timeout = socket_timeout(fd, SO_SNDTIMEO);
	sock->options.receive_timeout = socket_timeout(fd, SO_RCVTIMEO);
	sys(SYS_getsockopt, fd, SOL_SOCKET, SO_LINGER, &sock->options.linger, &size);
	if (sock_state(sock) == SOCK_CONNECTED)
		sock_settle_options(sock);
}

void options_inherit(int fd, int listening)
{
	static const struct {
		int level, name;
	} inherited[] = {
		{ SOL_SOCKET, SO_KEEPALIVE }, { SOL_SOCKET, SO_REUSEADDR },  { SOL_SOCKET, SO_LINGER },
		{ SOL_SOCKET, SO_SNDTIMEO },  { SOL_SOCKET, SO_RCVTIMEO },   { SOL_SOCKET, SO_OOBINLINE },
		{ IPPROTO_TCP, TCP_NODELAY }, { IPPROTO_TCP, TCP_KEEPIDLE }, { IPPROTO_TCP, TCP_KEEPINTVL },
		{ IPPROTO_TCP, TCP_KEEPCNT }, { IPPROTO_IP, IP_TOS },        { IPPROTO_IPV6, IPV6_V6ONLY },
	};
	for (size_t i = 0; i < COUNT_OF(inherited); i++) {
		struct timeval value; /* the largest of them */
		socklen_t size = sizeof value;
		if (sys(SYS_getsockopt, listening, inherited[i].level, inherited[i].name, &value, &size) == 0)
			sys(SYS_setsockopt, fd, inherited[i].level, inherited[i].name, &value, size);
	}
	/* The kernel doubles what it is given. */
	sys_set_int_option(fd, SOL_SOCKET, SO_SNDBUF, socket_int_option(listening, SOL_SOCKET, SO_SNDBUF) / 2);
	sys_set_int_option(fd, SOL_SOCKET, SO_RCVBUF, socket_int_option(listening, SOL_SOCKET, SO_RCVBUF) / 2);
}

/* Under the control lock, because a fallback makes the socket non-blocking for a moment. */
static int call_kernel(int fd, bool changes, long number, long a, long b, long c, long d)
{
	struct sock *sock = carried_hold(fd);
	if (!sock)
		return NOT_CARRIED;
	control_lock();
	int result = sys(number, fd, a, b, c, d);
	if (result == 0 && changes)
		options_follow_kernel(sock);
	control_unlock();
	sock_release(sock);
	return result;
}

static const char *kernel_only_use(int level, int name, const void *value, socklen_t size)
{
	int number = INT_MAX;
	for (size_t i = 0; i < COUNT_OF(kernel_only); i++) {
		if (kernel_only[i].level != level || kernel_only[i].name != name)
			continue;
		if (value && size >= sizeof number && kernel_only[i].harmless_up_to >= 0)
			memcpy(&number, value, sizeof number);
		return number >= 0 && number <= kernel_only[i].harmless_up_to ? NULL : kernel_only[i].text;
	}
	return NULL;
}

int shunt_carried_set_option(int fd, int level, int name, const void *value, socklen_t size)
{
	const char *use = name_of(fd) ? kernel_only_use(level, name, value, size) : NULL;
	int error = use ? shunt_carried_leave_to_kernel(fd, use) : 0;
	if (error)
		return error;
	/* Servers cork and uncork for each reply, and we hold nothing back in any case. */
	if (level == IPPROTO_TCP && (name == TCP_CORK || name == TCP_NODELAY || name == TCP_QUICKACK))
		return NOT_CARRIED;
	return call_kernel(fd, true, SYS_setsockopt, level, name, (long)value, size);
}

int shunt_carried_fcntl(int fd, int command, long argument)
{
	int error = command == F_SETFL && (argument & O_ASYNC) ? shunt_carried_leave_to_kernel(fd, "O_ASYNC") : 0;
	if (error || (command != F_SETFL && command != F_GETFL))
		return error ? error : NOT_CARRIED;
	return call_kernel(fd, command == F_SETFL, SYS_fcntl, command, argument, 0, 0);
}

int shunt_carried_ioctl(int fd, unsigned long request, void *argument)
{
	if (request == FIONBIO)
		return call_kernel(fd, true, SYS_ioctl, FIONBIO, (long)argument, 0, 0);
	if (!argument || !name_of(fd))
		return NOT_CARRIED;
	int error = request == FIOASYNC && *(int *)argument ? shunt_carried_leave_to_kernel(fd, "O_ASYNC") : 0;
	return error ? error : query_queue(fd, request, argument);
}
