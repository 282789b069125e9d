#include "setup/discovery.h"

#include <endian.h>
#include <string.h>
#include <sys/un.h>

#include "base/fd_passing.h"
#include "base/own_fd.h"
#include "base/sys.h"
#include "paths/shm/plain_ring.h"
#include "setup/peer_socket.h"

/* The top 16 bits are the version of the handshake message and of the memory's layout. The Unix name has no version, so
 * that two releases find each other and can say why they stay on TCP. */
#define HANDSHAKE_TAG UINT64_C(0x0002707574686e73)
#define HANDSHAKE_VERSION_MASK (UINT64_C(0xffff) << 48)

enum { BACKLOG = 8 };

struct handshake_message {
	uint64_t tag, cookie;
};

static char *put_hex(char *at, uint64_t value)
{
	for (int shift = 60; shift >= 0; shift -= 4)
		*at++ = "0123456789abcdef"[value >> shift & 15];
	return at;
}

/* The abstract name, made from the two sockets' cookies rather than their addresses, which a later connection may have
 * again. */
static socklen_t name_for(const struct peer_socket *peer, struct sockaddr_un *name)
{
	bool is_lower = peer->own_cookie < peer->cookie;
	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };
	char *end = stpcpy(name->sun_path + 1, "shunt/upgrade/");
	end = put_hex(end, is_lower ? peer->own_cookie : peer->cookie);
	*end++ = '-';
	end = put_hex(end, is_lower ? peer->cookie : peer->own_cookie);
	return (socklen_t)(end - (char *)name);
}

static bool is_owner(int channel, const struct peer_socket *peer)
{
	struct ucred who = { 0 };
	socklen_t size = sizeof who;
	return sys(SYS_getsockopt, channel, SOL_SOCKET, SO_PEERCRED, &who, &size) == 0 && who.uid == peer->owner;
}

static int send_handshake(int channel, const struct peer_socket *peer, int *memory)
{
	const struct handshake_message handshake_message = { HANDSHAKE_TAG, peer->own_cookie };
	if (!is_owner(channel, peer))
		return -EBUSY;
	if ((*memory = plain_rings_create()) < 0)
		return *memory;
	ssize_t sent = send_with_fds(channel, &handshake_message, sizeof handshake_message, (int[]){ *memory, -1 });
	if (sent == sizeof handshake_message)
		return 0;
	sys_close(*memory);
	return sent == -ETOOMANYREFS ? -EMFILE : -EAGAIN;
}

static int connect_or_listen(struct discovery *discovery, int tcp_fd, bool may_listen, int *memory)
{
	struct peer_socket peer;
	struct sockaddr_un name;
	int error = peer_socket_find(tcp_fd, &peer);
	if (error)
		return error;
	socklen_t size = name_for(&peer, &name);
	int fd = own_fd_private(sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK));
	if (fd < 0)
		return fd;
	*discovery = (struct discovery){ .fd = fd };
	if ((error = sys(SYS_connect, fd, &name, size)) == 0)
		return send_handshake(fd, &peer, memory);
	if (error != -ECONNREFUSED || !may_listen)
		return error == -EAGAIN ? -EBUSY : error;
	if ((error = sys(SYS_bind, fd, &name, size)) || (error = sys(SYS_listen, fd, BACKLOG)))
		return error == -EADDRINUSE ? -EAGAIN : error; /* both ends came at once */
	return -EINPROGRESS;
}

static int accept_peer(struct discovery *discovery, const struct peer_socket *peer)
{
	for (int waiting = 0; waiting <= BACKLOG; waiting++) {
		int accepted =
			own_fd_private(sys(SYS_accept4, discovery->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
		if (accepted < 0)
			return accepted == -EAGAIN ? -EINPROGRESS : accepted;
		/* A peer that has waited too long has hung up. */
		if (is_owner(accepted, peer) && !(sys_poll_now(accepted, POLLRDHUP) & POLLRDHUP)) {
			own_fd_close(&discovery->fd);
			*discovery = (struct discovery){ accepted, true };
			return 0;
		}
		own_fd_close(&accepted);
	}
	return -EINPROGRESS;
}

static int receive_handshake(int channel, const struct peer_socket *peer, int *memory)
{
	struct handshake_message handshake_message = { 0 };
	int fds[PASSED_FDS_MAX];
	ssize_t got = receive_with_fds(channel, &handshake_message, sizeof handshake_message, fds);
	if (got == -EAGAIN)
		return -EINPROGRESS;
	bool is_valid = got == sizeof handshake_message && handshake_message.tag == HANDSHAKE_TAG &&
	                handshake_message.cookie == peer->cookie;
	sys_close(fds[1]);
	*memory = fds[0];
	if (is_valid && *memory >= 0)
		return 0;
	sys_close(fds[0]);
	if (got <= 0)
		return -ECONNREFUSED;
	if (handshake_message.tag != HANDSHAKE_TAG &&
	    ((handshake_message.tag ^ HANDSHAKE_TAG) & ~HANDSHAKE_VERSION_MASK) == 0)
		return -EPROTONOSUPPORT;
	discovery_decline(channel);
	return is_valid ? -EMFILE : -EPROTO;
}

static int poll_for_peer(struct discovery *discovery, int tcp_fd, int *memory)
{
	struct peer_socket peer;
	if (!sys_poll_now(discovery->fd, POLLIN))
		return -EINPROGRESS;
	int error = peer_socket_find(tcp_fd, &peer);
	if (!error && !discovery->came_first)
		error = accept_peer(discovery, &peer);
	return error ? error : receive_handshake(discovery->fd, &peer, memory);
}

int discovery_step(struct discovery *discovery, int tcp_fd, bool may_listen, int *memory)
{
	int error = discovery->fd < 0 ? connect_or_listen(discovery, tcp_fd, may_listen, memory)
	                              : poll_for_peer(discovery, tcp_fd, memory);
	if (error && error != -EINPROGRESS)
		discovery_abandon(discovery);
	return error;
}

void discovery_abandon(struct discovery *discovery)
{
	own_fd_close(&discovery->fd);
}

void discovery_decline(int channel)
{
	sys_send(channel, "", 1, 0);
}
