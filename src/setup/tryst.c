#include "setup/tryst.h"

#include <endian.h>
#include <string.h>
#include <sys/un.h>

#include "base/fd_passing.h"
#include "base/own_fd.h"
#include "base/sys.h"
#include "paths/shm/plain_ring.h"
#include "setup/peer_socket.h"

/* The top 16 bits are the version of the greeting and of the memory's layout. The meeting's name has none, so that two
 * releases find each other and can say why they stay on TCP. */
#define GREETING_TAG UINT64_C(0x0002707574686e73)
#define GREETING_VERSION_MASK (UINT64_C(0xffff) << 48)

enum { BACKLOG = 8 };

struct greeting {
	uint64_t tag, cookie;
};

static char *put_hex(char *at, uint64_t value)
{
	for (int shift = 60; shift >= 0; shift -= 4)
		*at++ = "0123456789abcdef"[value >> shift & 15];
	return at;
}

/* From the cookies rather than the addresses, which a later connection may have again. */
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

static int greet(int channel, const struct peer_socket *peer, int *memory)
{
	const struct greeting greeting = { GREETING_TAG, peer->own_cookie };
	if (!is_owner(channel, peer))
		return -EBUSY;
	if ((*memory = plain_rings_create()) < 0)
		return *memory;
	ssize_t sent = send_with_fds(channel, &greeting, sizeof greeting, (int[]){ *memory, -1 });
	if (sent == sizeof greeting)
		return 0;
	sys_close(*memory);
	return sent == -ETOOMANYREFS ? -EMFILE : -EAGAIN;
}

static int arrive(struct tryst *tryst, int tcp_fd, bool may_listen, int *memory)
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
	*tryst = (struct tryst){ .fd = fd };
	if ((error = sys(SYS_connect, fd, &name, size)) == 0)
		return greet(fd, &peer, memory);
	if (error != -ECONNREFUSED || !may_listen)
		return error == -EAGAIN ? -EBUSY : error;
	if ((error = sys(SYS_bind, fd, &name, size)) || (error = sys(SYS_listen, fd, BACKLOG)))
		return error == -EADDRINUSE ? -EAGAIN : error; /* both came at once */
	return -EINPROGRESS;
}

static int admit(struct tryst *tryst, const struct peer_socket *peer)
{
	for (int waiting = 0; waiting <= BACKLOG; waiting++) {
		int guest = own_fd_private(sys(SYS_accept4, tryst->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
		if (guest < 0)
			return guest == -EAGAIN ? -EINPROGRESS : guest;
		/* A peer that has waited too long has hung up. */
		if (is_owner(guest, peer) && !(sys_poll_now(guest, POLLRDHUP) & POLLRDHUP)) {
			own_fd_close(&tryst->fd);
			*tryst = (struct tryst){ guest, true };
			return 0;
		}
		own_fd_close(&guest);
	}
	return -EINPROGRESS;
}

static int hear(int channel, const struct peer_socket *peer, int *memory)
{
	struct greeting greeting = { 0 };
	int fds[PASSED_FDS_MAX];
	ssize_t got = receive_with_fds(channel, &greeting, sizeof greeting, fds);
	if (got == -EAGAIN)
		return -EINPROGRESS;
	bool is_sound = got == sizeof greeting && greeting.tag == GREETING_TAG && greeting.cookie == peer->cookie;
	sys_close(fds[1]);
	*memory = fds[0];
	if (is_sound && *memory >= 0)
		return 0;
	sys_close(fds[0]);
	if (got <= 0)
		return -ECONNREFUSED;
	if (greeting.tag != GREETING_TAG && ((greeting.tag ^ GREETING_TAG) & ~GREETING_VERSION_MASK) == 0)
		return -EPROTONOSUPPORT;
	tryst_decline(channel);
	return is_sound ? -EMFILE : -EPROTO;
}

static int look_for_guest(struct tryst *tryst, int tcp_fd, int *memory)
{
	struct peer_socket peer;
	if (!sys_poll_now(tryst->fd, POLLIN))
		return -EINPROGRESS;
	int error = peer_socket_find(tcp_fd, &peer);
	if (!error && !tryst->has_guest)
		error = admit(tryst, &peer);
	return error ? error : hear(tryst->fd, &peer, memory);
}

int tryst_keep(struct tryst *tryst, int tcp_fd, bool may_listen, int *memory)
{
	int error = tryst->fd < 0 ? arrive(tryst, tcp_fd, may_listen, memory) : look_for_guest(tryst, tcp_fd, memory);
	if (error && error != -EINPROGRESS)
		tryst_give_up(tryst);
	return error;
}

void tryst_give_up(struct tryst *tryst)
{
	own_fd_close(&tryst->fd);
}

void tryst_decline(int channel)
{
	sys_send(channel, "", 1, 0);
}
