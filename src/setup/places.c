#include "setup/places.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/listing.h"
#include "base/own_fd.h"
#include "base/settings.h"

enum { NAME_SIZE = sizeof "shunt-" + 2 * (size_t)HELLO_TOKEN };

/* The age at which a socket file that refuses connections is removed. Far longer than any hello lasts, since a live
 * socket of another kernel that shares the folder refuses us too. */
enum { STALE_SECONDS = 60 };
#define SWEEP_PERIOD (10 * SECOND)

struct address {
	struct sockaddr_un un;
	socklen_t size;
	int folder_fd; /* to close once the address has been used, or -1 */
};

/* In hexadecimal, so that a peer's bytes cannot name any other file. */
static const char *name_of(const uint8_t token[HELLO_TOKEN], char out[NAME_SIZE])
{
	char *end = stpcpy(out, "shunt-");
	for (size_t i = 0; i < HELLO_TOKEN; i++)
		snprintf(end + 2 * i, 3, "%02x", token[i]);
	return out;
}

static int open_folder(void)
{
	return sys(SYS_openat, AT_FDCWD, settings()->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static struct address address_of(enum place place, const char *name)
{
	struct address address = { .un.sun_family = AF_UNIX, .size = sizeof address.un, .folder_fd = -1 };
	char *path = address.un.sun_path;
	const int room = sizeof address.un.sun_path;
	if (place == PLACE_ABSTRACT) {
		memcpy(path + 1, name, NAME_SIZE);
		address.size = offsetof(struct sockaddr_un, sun_path) + NAME_SIZE;
	} else if (snprintf(path, (size_t)room, "%s/%s", settings()->dir, name) >= room) {
		/* A socket's address is short, and a pod's volumes have long paths. */
		address.folder_fd = open_folder();
		snprintf(path, (size_t)room, "/proc/thread-self/fd/%d/%s", address.folder_fd, name);
	}
	return address;
}

static int new_socket(void)
{
	return own_fd_private(sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK));
}

/* The folder's own permissions say who may come, whatever this process's umask. Not by the file's name, which another
 * user of the folder may have given to a link by now. */
static void open_to_all(const char *path)
{
	char by_descriptor[48];
	struct stat status = { 0 };
	int fd = sys(SYS_openat, AT_FDCWD, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	snprintf(by_descriptor, sizeof by_descriptor, "/proc/thread-self/fd/%d", fd);
	if (sys(SYS_fstat, fd, &status) == 0 && S_ISSOCK(status.st_mode))
		sys(SYS_fchmodat, AT_FDCWD, by_descriptor, 0666);
	sys_close(fd);
}

int place_listen(enum place place, const uint8_t token[HELLO_TOKEN], int backlog)
{
	char name[NAME_SIZE];
	const struct address address = address_of(place, name_of(token, name));
	int fd = new_socket();
	int error = fd < 0 ? fd : sys(SYS_bind, fd, &address.un, address.size);
	if (!error && place == PLACE_FOLDER)
		open_to_all(address.un.sun_path);
	if (!error)
		error = sys(SYS_listen, fd, backlog);
	sys_close(address.folder_fd);
	if (error)
		own_fd_close(&fd);
	return error ? error : fd;
}

static int connect_to(enum place place, const char *name)
{
	const struct address address = address_of(place, name);
	int fd = new_socket();
	int error = fd < 0 ? fd : sys(SYS_connect, fd, &address.un, address.size);
	sys_close(address.folder_fd);
	if (error)
		own_fd_close(&fd);
	return error ? error : fd;
}

int place_connect(enum place place, const uint8_t token[HELLO_TOKEN])
{
	char name[NAME_SIZE];
	return connect_to(place, name_of(token, name));
}

int folder_remove(const uint8_t token[HELLO_TOKEN])
{
	char name[NAME_SIZE], path[PATH_MAX + NAME_SIZE];
	if (!settings()->dir[0])
		return -ENOENT;
	snprintf(path, sizeof path, "%s/%s", settings()->dir, name_of(token, name));
	return sys(SYS_unlinkat, AT_FDCWD, path, 0);
}

bool folder_lacks(const uint8_t token[HELLO_TOKEN])
{
	char name[NAME_SIZE];
	struct stat status;
	int fd = open_folder();
	bool lacks = fd >= 0 && sys(SYS_newfstatat, fd, name_of(token, name), &status, AT_SYMLINK_NOFOLLOW) == -ENOENT;
	sys_close(fd);
	return lacks;
}

int folder_is_exclusive(void)
{
	struct stat status = { 0 };
	int error = sys(SYS_newfstatat, AT_FDCWD, settings()->dir, &status, 0);
	return error ? error : !S_ISDIR(status.st_mode) ? -ENOTDIR : !(status.st_mode & S_IWOTH);
}

static bool is_stale(int folder_fd, const char *name)
{
	struct stat status = { 0 };
	if (strncmp(name, "shunt-", strlen("shunt-")) != 0 || strlen(name) != NAME_SIZE - 1 ||
	    sys(SYS_newfstatat, folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISSOCK(status.st_mode) ||
	    status.st_mtime > time(NULL) - STALE_SECONDS)
		return false;
	int fd = connect_to(PLACE_FOLDER, name);
	bool is_refused = fd == -ECONNREFUSED;
	own_fd_close(&fd);
	return is_refused;
}

/* A file is left if its creator is killed and the other end is gone too, or has yet to learn its name. */
void folder_sweep(void)
{
	static _Atomic uint64_t due_at;
	struct listing listing;
	if (!settings()->dir[0] || time_until(due_at) > 0)
		return;
	due_at = deadline_after(SWEEP_PERIOD);
	listing_open(&listing, AT_FDCWD, settings()->dir);
	for (const char *name; (name = listing_next(&listing));)
		if (is_stale(listing.fd, name))
			sys(SYS_unlinkat, listing.fd, name, 0);
	listing_close(&listing);
}
