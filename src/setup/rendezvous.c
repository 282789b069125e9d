#include "setup/rendezvous.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd_passing.h"
#include "base/identity.h"
#include "base/log.h"
#include "base/own_fd.h"

/* Room for other processes that saw the name, besides the dialer. */
enum { CALLERS_MAX = 16, NAME_SIZE = sizeof "shunt-" + 2 * (size_t)HELLO_TOKEN };

/* The age at which a socket file that refuses connections is removed. Far longer than any hello lasts, since a live
 * socket of another kernel that shares the folder refuses us too. */
enum { STALE_SECONDS = 60 };
#define SWEEP_PERIOD (10 * SECOND)

struct place {
	struct sockaddr_un address;
	socklen_t size;
	int folder_fd;
};

/* In hexadecimal, so that a peer's bytes cannot name any other file. */
static const char *name_of(const uint8_t token[HELLO_TOKEN], char out[NAME_SIZE])
{
	char *end = stpcpy(out, "shunt-");
	for (size_t i = 0; i < HELLO_TOKEN; i++)
		snprintf(end + 2 * i, 3, "%02x", token[i]);
	return out;
}

static struct place abstract_place(const struct invitation *invitation)
{
	struct place place = { .address.sun_family = AF_UNIX, .folder_fd = -1 };
	name_of(invitation->abstract_name, place.address.sun_path + 1);
	place.size = offsetof(struct sockaddr_un, sun_path) + NAME_SIZE;
	return place;
}

static int open_folder(void)
{
	return sys(SYS_openat, AT_FDCWD, settings()->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static struct place place_in_folder(const char *name)
{
	struct place place = { .address.sun_family = AF_UNIX, .size = sizeof place.address, .folder_fd = -1 };
	char *path = place.address.sun_path;
	const int room = sizeof place.address.sun_path;
	if (snprintf(path, (size_t)room, "%s/%s", settings()->dir, name) >= room) {
		/* A socket's address is short, and a pod's volumes have long paths. */
		place.folder_fd = open_folder();
		snprintf(path, (size_t)room, "/proc/thread-self/fd/%d/%s", place.folder_fd, name);
	}
	return place;
}

static struct place file_place(const struct invitation *invitation)
{
	char name[NAME_SIZE];
	return place_in_folder(name_of(invitation->file_name, name));
}

static int new_socket(void)
{
	return own_fd_private(sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK));
}

static int listen_at(struct place place)
{
	int fd = new_socket();
	int error = fd < 0 ? fd : sys(SYS_bind, fd, &place.address, place.size);
	/* The folder's own permissions say who may come, whatever this process's umask. */
	if (!error && place.address.sun_path[0])
		sys(SYS_fchmodat, AT_FDCWD, place.address.sun_path, 0666);
	if (!error)
		error = sys(SYS_listen, fd, CALLERS_MAX);
	sys_close(place.folder_fd);
	if (error)
		own_fd_close(&fd);
	return error ? error : fd;
}

static int connect_to(struct place place)
{
	int fd = new_socket();
	int error = fd < 0 ? fd : sys(SYS_connect, fd, &place.address, place.size);
	sys_close(place.folder_fd);
	if (error)
		own_fd_close(&fd);
	return error ? error : fd;
}

static bool is_stale(int folder_fd, const char *name)
{
	struct stat status = { 0 };
	if (strncmp(name, "shunt-", strlen("shunt-")) != 0 || strlen(name) != NAME_SIZE - 1 ||
	    sys(SYS_newfstatat, folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISSOCK(status.st_mode) ||
	    status.st_mtime > time(NULL) - STALE_SECONDS)
		return false;
	int fd = connect_to(place_in_folder(name));
	bool is_refused = fd == -ECONNREFUSED;
	own_fd_close(&fd);
	return is_refused;
}

/* Removes stale socket files. One is left if its creator is killed and the other end is gone too, or has not read the
 * invitation. */
static void sweep_folder(void)
{
	static _Atomic uint64_t due_at;
	_Alignas(struct dirent64) char entries[1024] = { 0 };
	if (!settings()->dir[0] || time_until(due_at) > 0)
		return;
	due_at = deadline_after(SWEEP_PERIOD);
	int fd = own_fd_private(sys(SYS_openat, AT_FDCWD, settings()->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	for (int size; fd >= 0 && (size = sys(SYS_getdents64, fd, entries, sizeof entries)) > 0;)
		for (int at = 0; at < size;) {
			const struct dirent64 *entry = (const void *)(entries + at);
			if (is_stale(fd, entry->d_name))
				sys(SYS_unlinkat, fd, entry->d_name, 0);
			at += entry->d_reclen;
		}
	own_fd_close(&fd);
}

enum obstacle rendezvous_open(struct rendezvous *rendezvous, const struct invitation *invitation)
{
	sweep_folder();
	rendezvous->abstract_fd = listen_at(abstract_place(invitation));
	if (settings()->dir[0] && (rendezvous->file_fd = listen_at(file_place(invitation))) < 0)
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
	int fd = settings()->dir[0] ? connect_to(file_place(invitation)) : -ENOENT;
	return fd >= 0 ? fd : connect_to(abstract_place(invitation));
}

int rendezvous_hand_over(int fd, const struct invitation *invitation, int memory_fd)
{
	ssize_t sent = send_with_fds(fd, invitation->secret, HELLO_TOKEN, (const int[PASSED_FDS_MAX]){ memory_fd, -1 });
	return sent < 0 ? (int)sent : 0;
}

void rendezvous_remove_file(const struct invitation *invitation)
{
	char name[NAME_SIZE], path[PATH_MAX + NAME_SIZE];
	if (settings()->dir[0]) {
		snprintf(path, sizeof path, "%s/%s", settings()->dir, name_of(invitation->file_name, name));
		sys(SYS_unlinkat, AT_FDCWD, path, 0);
	}
}

struct link_peer rendezvous_peer(int unix_fd)
{
	struct ucred peer = { 0 };
	socklen_t size = sizeof peer;
	if (sys(SYS_getsockopt, unix_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
		return (struct link_peer){ 0 };
	return (struct link_peer){ peer.pid, peer.uid == geteuid() && uid_names_one_user(peer.uid) };
}
