#include "setup/rendezvous.h"

#include <unistd.h>

#include "base/fd_passing.h"
#include "base/identity.h"
#include "base/log.h"
#include "base/own_fd.h"
#include "setup/places.h"

/* Room for other processes that saw the name, besides the dialer. */
enum { CALLERS_MAX = 16 };

enum obstacle rendezvous_open(struct rendezvous *rendezvous, const struct invitation *invitation)
{
	folder_sweep();
	rendezvous->abstract_fd = place_listen(PLACE_ABSTRACT, invitation->abstract_name, CALLERS_MAX);
	if (settings()->dir[0] &&
	    (rendezvous->file_fd = place_listen(PLACE_FOLDER, invitation->file_name, CALLERS_MAX)) < 0)
		log_line(LOG_WARN, "cannot make a socket in SHUNT_DIR: %s", error_text(rendezvous->file_fd));
	return rendezvous->abstract_fd >= 0 || rendezvous->file_fd >= 0 ? OBSTACLE_NONE : OBSTACLE_NO_RESOURCES;
}

/* Compares in constant time. */
static bool is_secret(const uint8_t offered[HELLO_TOKEN], const struct invitation *invitation)
{
	unsigned difference = 0;
	for (size_t i = 0; i < HELLO_TOKEN; i++)
		difference |= (unsigned)(offered[i] ^ invitation->secret[i]);
	return difference == 0;
}

static int collect_from(int listening_fd, const struct invitation *invitation, int *unix_fd)
{
	for (int i = 0; i <= CALLERS_MAX && listening_fd >= 0; i++) {
		int caller = sys(SYS_accept4, listening_fd, 0, 0, SOCK_CLOEXEC), fds[PASSED_FDS_MAX];
		if (caller < 0)
			return caller == -EAGAIN ? -EPROTO : caller;
		uint8_t secret[HELLO_TOKEN] = { 0 };
		bool proved = receive_with_fds(caller, secret, sizeof secret, fds) == sizeof secret &&
		              is_secret(secret, invitation);
		sys_close(fds[1]);
		if (proved && fds[0] >= 0) {
			*unix_fd = own_fd_private(caller);
			return own_fd_private(fds[0]);
		}
		sys_close(caller);
		sys_close(fds[0]);
		if (proved)
			return -EMFILE;
	}
	return -EPROTO;
}

int rendezvous_collect(struct rendezvous *rendezvous, const struct invitation *invitation, int *unix_fd)
{
	int fd = collect_from(rendezvous->file_fd, invitation, unix_fd);
	return fd == -EPROTO ? collect_from(rendezvous->abstract_fd, invitation, unix_fd) : fd;
}

void rendezvous_close(struct rendezvous *rendezvous, const struct invitation *invitation)
{
	if (rendezvous->file_fd >= 0)
		rendezvous_remove_file(invitation);
	own_fd_close(&rendezvous->file_fd);
	own_fd_close(&rendezvous->abstract_fd);
}

int rendezvous_reach(const struct invitation *invitation)
{
	int fd = settings()->dir[0] ? place_connect(PLACE_FOLDER, invitation->file_name) : -ENOENT;
	return fd >= 0 ? fd : place_connect(PLACE_ABSTRACT, invitation->abstract_name);
}

int rendezvous_hand_over(int fd, const struct invitation *invitation, int memory_fd)
{
	ssize_t sent = send_with_fds(fd, invitation->secret, HELLO_TOKEN, (const int[PASSED_FDS_MAX]){ memory_fd, -1 });
	return sent < 0 ? (int)sent : 0;
}

void rendezvous_remove_file(const struct invitation *invitation)
{
	folder_remove(invitation->file_name);
}

struct link_peer rendezvous_peer(int unix_fd)
{
	struct ucred peer = { 0 };
	socklen_t size = sizeof peer;
	if (sys(SYS_getsockopt, unix_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
		return (struct link_peer){ 0 };
	return (struct link_peer){ peer.pid, peer.uid == geteuid() && uid_names_one_user(peer.uid) };
}
