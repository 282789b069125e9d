/* rsetsockopt and rgetsockopt: maps each option to one of the core's, or passes it to the kernel's socket. */
#include <fcntl.h>
#include <netinet/tcp.h>

#include "faces/rsocket/face.h"

enum { BY_KERNEL = -1 };

static const struct known_option {
	int level, name, option;
} known_options[] = {
	{ SOL_SOCKET, SO_SNDBUF, OPTION_SEND_BUFFER },
	{ SOL_SOCKET, SO_RCVBUF, OPTION_RECEIVE_BUFFER },
	{ SOL_SOCKET, SO_SNDTIMEO, OPTION_SEND_TIMEOUT },
	{ SOL_SOCKET, SO_RCVTIMEO, OPTION_RECEIVE_TIMEOUT },
	{ SOL_SOCKET, SO_LINGER, OPTION_LINGER },
	{ SOL_SOCKET, SO_OOBINLINE, OPTION_URGENT_INLINE },
	{ SOL_SOCKET, SO_ERROR, OPTION_ERROR },
	{ SOL_SOCKET, SO_REUSEADDR, BY_KERNEL },
	{ SOL_SOCKET, SO_KEEPALIVE, BY_KERNEL },
	{ SOL_SOCKET, SO_TYPE, BY_KERNEL },
	{ SOL_SOCKET, SO_DOMAIN, BY_KERNEL },
	{ SOL_SOCKET, SO_PROTOCOL, BY_KERNEL },
	{ SOL_SOCKET, SO_ACCEPTCONN, BY_KERNEL },
	{ SOL_SOCKET, SO_BROADCAST, BY_KERNEL },
	{ IPPROTO_TCP, TCP_NODELAY, OPTION_NO_DELAY },
	{ IPPROTO_TCP, TCP_KEEPIDLE, BY_KERNEL },
	{ IPPROTO_TCP, TCP_KEEPINTVL, BY_KERNEL },
	{ IPPROTO_TCP, TCP_KEEPCNT, BY_KERNEL },
	{ IPPROTO_TCP, TCP_USER_TIMEOUT, BY_KERNEL },
	{ IPPROTO_TCP, TCP_MAXSEG, BY_KERNEL },
	{ IPPROTO_TCP, TCP_CONGESTION, BY_KERNEL },
	{ IPPROTO_TCP, TCP_INFO, BY_KERNEL },
	{ IPPROTO_IP, IP_TOS, BY_KERNEL },
	{ IPPROTO_IPV6, IPV6_TCLASS, BY_KERNEL },
	{ IPPROTO_IPV6, IPV6_V6ONLY, BY_KERNEL },
	{ SOL_RDMA, RDMA_SQSIZE, OPTION_SEND_QUEUE },
	{ SOL_RDMA, RDMA_RQSIZE, OPTION_RECEIVE_QUEUE },
	{ SOL_RDMA, RDMA_INLINE, OPTION_INLINE },
	{ SOL_RDMA, RDMA_IOMAPSIZE, OPTION_MAP_SLOTS },
	{ SOL_RDMA, RDMA_ROUTE, OPTION_ROUTE },
	{ SOL_SHUNT, SHUNT_SO_PATH, OPTION_PATH },
	{ SOL_SHUNT, SHUNT_SO_REASON, OPTION_REASON },
	{ SOL_SHUNT, SHUNT_SO_ALLOWED_PATHS, OPTION_ALLOWED_PATHS },
};

static const struct known_option *find(int level, int name)
{
	for (size_t i = 0; i < sizeof known_options / sizeof *known_options; i++)
		if (known_options[i].level == level && known_options[i].name == name)
			return &known_options[i];
	return NULL;
}

static int unknown_option(int socket)
{
	int flags = shunt_sock_fcntl(socket, F_GETFL, 0);
	return int_or_errno(flags < 0 ? flags : -ENOTSUP);
}

int rsetsockopt(int socket, int level, int optname, const void *optval, socklen_t optlen)
{
	const struct known_option *known = find(level, optname);
	if (!known)
		return unknown_option(socket);
	if (known->option == BY_KERNEL)
		return int_or_errno(shunt_sock_set_kernel_option(socket, level, optname, optval, optlen));
	return int_or_errno(shunt_sock_set_option(socket, (enum sock_option)known->option, optval, optlen));
}

int rgetsockopt(int socket, int level, int optname, void *optval, socklen_t *optlen)
{
	const struct known_option *known = find(level, optname);
	if (!known)
		return unknown_option(socket);
	if (known->option == BY_KERNEL)
		return int_or_errno(shunt_sock_get_kernel_option(socket, level, optname, optval, optlen));
	return int_or_errno(shunt_sock_get_option(socket, (enum sock_option)known->option, optval, optlen));
}
