#include "setup/discovery.h"

#include <endian.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/fd_passing.h"
#include "base/identity.h"
#include "base/own_fd.h"
#include "base/sandbox.h"
#include "base/settings.h"
#include "base/sys.h"
#include "paths/shm/plain_ring.h"
#include "setup/peer_socket.h"
#include "setup/places.h"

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

static bool peer_is_user(int channel, uid_t user)
{
	struct ucred who = { 0 };
	socklen_t size = sizeof who;
	return sys(SYS_getsockopt, channel, SOL_SOCKET, SO_PEERCRED, &who, &size) == 0 && who.uid == user;
}

static int send_handshake(int channel, uint64_t cookie, int *memory)
{
	const struct handshake_message handshake_message = { HANDSHAKE_TAG, cookie };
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
		return peer_is_user(fd, peer.owner) ? send_handshake(fd, peer.own_cookie, memory) : -EBUSY;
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
		if (peer_is_user(accepted, peer->owner) && !(sys_poll_now(accepted, POLLRDHUP) & POLLRDHUP)) {
			own_fd_close(&discovery->fd);
			*discovery = (struct discovery){ .fd = accepted, .came_first = true };
			return 0;
		}
		own_fd_close(&accepted);
	}
	return -EINPROGRESS;
}

static int receive_handshake(int channel, uint64_t cookie, int *memory)
{
	struct handshake_message handshake_message = { 0 };
	int fds[PASSED_FDS_MAX];
	ssize_t got = receive_with_fds(channel, &handshake_message, sizeof handshake_message, fds);
	if (got == -EAGAIN)
		return -EINPROGRESS;
	bool is_valid = got == sizeof handshake_message && handshake_message.tag == HANDSHAKE_TAG &&
	                handshake_message.cookie == cookie;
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

static enum place place_for_tokens(void)
{
	return settings()->dir[0] ? PLACE_FOLDER : PLACE_ABSTRACT;
}

static uint64_t cookie_for(const uint8_t token[HELLO_TOKEN])
{
	uint64_t cookie;
	memcpy(&cookie, token, sizeof cookie);
	return cookie;
}

static bool peer_is_our_user(int channel)
{
	struct stat own = { 0 };
	return sys(SYS_fstat, channel, &own) == 0 && peer_is_user(channel, own.st_uid) &&
	       uid_names_one_user(own.st_uid);
}

static bool folder_is_usable(void)
{
	return sandbox_allows(SYS_newfstatat) && sandbox_allows(SYS_fchmodat) && sandbox_allows(SYS_unlinkat) &&
	       sandbox_allows(SYS_getdents64) && sandbox_allows(SYS_openat) && folder_is_exclusive() >= 0;
}

static bool is_shortage(int error)
{
	return error == -EMFILE || error == -ENFILE || error == -ENOMEM || error == -ENOBUFS;
}

int discovery_listen_at(struct discovery *discovery, const uint8_t token[HELLO_TOKEN])
{
	bool is_in_folder = place_for_tokens() == PLACE_FOLDER;
	if (is_in_folder && !folder_is_usable())
		return -ENOTDIR;
	folder_sweep();
	int fd = place_listen(place_for_tokens(), token, BACKLOG);
	if (fd < 0)
		return fd == -EADDRINUSE ? -EBUSY : is_in_folder && !is_shortage(fd) ? -ENOTDIR : fd;
	*discovery = (struct discovery){ .fd = fd, .has_token = true, .has_file = is_in_folder };
	memcpy(discovery->token, token, HELLO_TOKEN);
	return -EINPROGRESS;
}

/* Another user is trusted if it may write to the folder, and not everyone may. The listener has shown that by making
 * the file, and we show it by removing the file. */
static int check_listener(int channel, const uint8_t token[HELLO_TOKEN])
{
	bool is_in_folder = place_for_tokens() == PLACE_FOLDER;
	if (peer_is_our_user(channel))
		return 0;
	return is_in_folder && folder_is_exclusive() == 1 && folder_remove(token) == 0 ? 0 : -EKEYREJECTED;
}

int discovery_connect_to(struct discovery *discovery, const uint8_t token[HELLO_TOKEN], int *memory)
{
	if (place_for_tokens() == PLACE_FOLDER && !folder_is_usable())
		return -ENOTDIR;
	int fd = place_connect(place_for_tokens(), token);
	if (fd < 0)
		return fd == -ENOENT ? -ECONNREFUSED : fd == -EAGAIN ? -EBUSY : fd == -EACCES ? -ENOTDIR : fd;
	*discovery = (struct discovery){ .fd = fd };
	int error = check_listener(fd, token);
	if (error || (error = send_handshake(fd, cookie_for(token), memory)))
		discovery_abandon(discovery);
	return error;
}

/* Whoever removed the file had connected by then. So if it is gone, and only one process has connected, that process
 * may write to the folder. */
static int accept_at_token(struct discovery *discovery)
{
	if (discovery->has_file && !folder_is_usable()) /* a filter may have come since we began to listen */
		return -ENOTDIR;
	bool was_removed = discovery->has_file && folder_lacks(discovery->token);
	int accepted = own_fd_private(sys(SYS_accept4, discovery->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
	if (accepted < 0)
		return accepted == -EAGAIN ? -EINPROGRESS : accepted;
	if (!peer_is_our_user(accepted) &&
	    !(was_removed && folder_is_exclusive() == 1 && !sys_poll_now(discovery->fd, POLLIN))) {
		own_fd_close(&accepted);
		return -EKEYREJECTED;
	}
	discovery_abandon(discovery);
	discovery->fd = accepted;
	discovery->came_first = true;
	return 0;
}

static int poll_at_token(struct discovery *discovery, int *memory)
{
	int error = discovery->came_first ? 0 : accept_at_token(discovery);
	return error ? error : receive_handshake(discovery->fd, cookie_for(discovery->token), memory);
}

static int poll_for_peer(struct discovery *discovery, int tcp_fd, int *memory)
{
	struct peer_socket peer;
	if (!sys_poll_now(discovery->fd, POLLIN))
		return -EINPROGRESS;
	if (discovery->has_token)
		return poll_at_token(discovery, memory);
	int error = peer_socket_find(tcp_fd, &peer);
	if (!error && !discovery->came_first)
		error = accept_peer(discovery, &peer);
	return error ? error : receive_handshake(discovery->fd, peer.cookie, memory);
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
	if (discovery->has_file && sandbox_allows(SYS_unlinkat))
		folder_remove(discovery->token);
	discovery->has_file = false;
	own_fd_close(&discovery->fd);
}

void discovery_decline(int channel)
{
	sys_send(channel, "", 1, 0);
}
