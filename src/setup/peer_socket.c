#include "setup/peer_socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <string.h>

#include "base/address.h"
#include "base/identity.h"
#include "base/sys.h"

uint64_t socket_cookie(int fd)
{
	uint64_t cookie = 0;
	socklen_t size = sizeof cookie;
	sys(SYS_getsockopt, fd, SOL_SOCKET, SO_COOKIE, &cookie, &size);
	return cookie;
}

static void fill_in(__be32 to[4], const union ip_address *address)
{
	if (address->any.sa_family == AF_INET)
		to[0] = address->v4.sin_addr.s_addr;
	else
		memcpy(to, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
}

/* The socket at `local` that is connected to `remote`. Where there is none the kernel may give a listener instead. */
static int look_up(int netlink, const union ip_address *local, const union ip_address *remote,
                   struct inet_diag_msg *out)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = { { .nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST },
		      { .sdiag_family = (uint8_t)local->any.sa_family,
		        .sdiag_protocol = IPPROTO_TCP,
		        .idiag_states = UINT32_MAX,
		        .id = { .idiag_sport = local->v4.sin_port,
		                .idiag_dport = remote->v4.sin_port,
		                .idiag_if = local->any.sa_family == AF_INET6 ? local->v6.sin6_scope_id : 0,
		                .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } } };
	struct {
		struct nlmsghdr header;
		union {
			struct inet_diag_msg found;
			int error;
		};
	} answer = { 0 };
	struct sockaddr_nl sender = { .nl_pid = UINT32_MAX };
	socklen_t sender_size = sizeof sender;
	fill_in(request.body.id.idiag_src, local);
	fill_in(request.body.id.idiag_dst, remote);
	ssize_t size = sys_send(netlink, &request, sizeof request, 0);
	if (size >= 0)
		size = sys_size(SYS_recvfrom, netlink, &answer, sizeof answer, MSG_DONTWAIT, &sender, &sender_size);
	if (size < 0)
		return size == -EAGAIN ? -EPROTO : (int)size;
	if (answer.header.nlmsg_type == NLMSG_ERROR && answer.error < 0)
		return answer.error;
	if (sender.nl_pid != 0 || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || (size_t)size < sizeof answer)
		return -EPROTO;
	*out = answer.found;
	return out->idiag_state == TCP_LISTEN || out->id.idiag_dport != remote->v4.sin_port ? -ENOENT : 0;
}

static uint64_t cookie_of(const struct inet_diag_msg *socket)
{
	return (uint64_t)socket->id.idiag_cookie[1] << 32 | socket->id.idiag_cookie[0];
}

static int check_states(const struct inet_diag_msg *own, const struct inet_diag_msg *peer)
{
	if (peer->idiag_state == TCP_SYN_RECV || (peer->idiag_state == TCP_ESTABLISHED && !peer->idiag_inode))
		return -EAGAIN;
	if (own->idiag_state != TCP_ESTABLISHED || peer->idiag_state != TCP_ESTABLISHED ||
	    cookie_of(own) == cookie_of(peer))
		return -ESHUTDOWN;
	return uid_names_one_user(peer->idiag_uid) ? 0 : -EUSERS;
}

int peer_socket_find(int fd, struct peer_socket *out)
{
	union ip_address local = ip_address_unmapped(ip_address_of_socket(fd)), remote = { .v6 = { 0 } };
	struct inet_diag_msg own = { 0 }, peer = { 0 };
	socklen_t size = sizeof remote;
	if (sys(SYS_getpeername, fd, &remote, &size) != 0)
		return -EAGAIN;
	remote = ip_address_unmapped(remote);
	int netlink = sys(SYS_socket, AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	int error = netlink < 0 ? netlink : look_up(netlink, &local, &remote, &own);
	if (!error && cookie_of(&own) != socket_cookie(fd))
		error = -ENOENT; /* the socket is of another namespace than this thread */
	if (!error && (error = look_up(netlink, &remote, &local, &peer)) == -ENOENT)
		error = -EREMOTE;
	sys_close(netlink);
	if (error == -EPROTO || error == -EPROTONOSUPPORT || error == -EOPNOTSUPP || error == -EINVAL)
		return -ENOENT; /* this kernel's sock_diag is missing, or not Linux's */
	if (error)
		return error;
	*out = (struct peer_socket){ cookie_of(&own), cookie_of(&peer), peer.idiag_uid };
	return check_states(&own, &peer);
}
