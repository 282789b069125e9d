/* fabric_probe: finds out from sysfs whether there is a usable device, so that rdma-core is loaded only if there is. */
#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "paths/rdma/rdma.h"

#define PROBE_LIFETIME (100 * MILLISECOND)

static bool is_shortage(int error)
{
	return error == -EMFILE || error == -ENFILE || error == -ENOMEM;
}

/* Opens each entry of a folder and calls `check` on it, until a call returns 0. Returns 0 then, else the last error
 * other than -ENODEV, else `if_none`. */
static int search_folder(int parent, const char *path, int (*check)(int entry, const char *name), int if_none)
{
	_Alignas(struct dirent64) char entries[1024] = { 0 };
	int folder = sys(SYS_openat, parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
	    result = is_shortage(folder) ? folder : if_none;
	for (int size; folder >= 0 && result != 0 && (size = sys(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
		for (int at = 0; at < size && result != 0;) {
			const struct dirent64 *entry = (const void *)(entries + at);
			int fd = entry->d_name[0] == '.' ? -1
			                                 : sys(SYS_openat, folder, entry->d_name, O_PATH | O_CLOEXEC);
			int found = fd >= 0 ? check(fd, entry->d_name) : is_shortage(fd) ? fd : -ENODEV;
			result = found == -ENODEV ? result : found;
			sys_close(fd);
			at += entry->d_reclen;
		}
	sys_close(folder);
	return result;
}

/* Returns 0 if a file in `folder` begins with `digit`, a shortage's error, or else `if_not`. */
static int check_first_digit(int folder, const char *file, char digit, int if_not)
{
	char first = 0;
	int fd = sys(SYS_openat, folder, file, O_RDONLY | O_CLOEXEC);
	if (is_shortage(fd))
		return fd;
	if (fd >= 0)
		sys_size(SYS_read, fd, &first, 1);
	sys_close(fd);
	return first == digit ? 0 : if_not;
}

static int check_port(int port, const char *name)
{
	enum { STATE_ACTIVE = '4' };
	if (settings()->rdma_port && strtoul(name, NULL, 10) != settings()->rdma_port)
		return -ENODEV;
	return check_first_digit(port, "state", STATE_ACTIVE, -ENETDOWN);
}

static int check_device(int device, const char *name)
{
	const char *forced = settings()->rdma_device;
	return *forced && strcmp(name, forced) != 0 ? -ENODEV : search_folder(device, "ports", check_port, -ENODEV);
}

static atomic_bool is_disabled;

void fabric_disable(void)
{
	is_disabled = true;
}

int fabric_probe(void)
{
	static _Atomic uint64_t stale_at;
	static _Atomic int result;
	if (is_disabled)
		return -ENODEV;
	if (time_until(stale_at) == 0) {
		/* A container often sees the host's devices in sysfs, and cannot open them. */
		int error = sys(SYS_faccessat, AT_FDCWD, "/dev/infiniband/rdma_cm", R_OK | W_OK);
		if (error)
			result = error == -EACCES ? error : -ENODEV;
		else
			result = search_folder(AT_FDCWD, "/sys/class/infiniband", check_device, -ENODEV);
		if (!is_shortage(result)) /* a shortage says nothing about the devices, so is not cached */
			stale_at = deadline_after(PROBE_LIFETIME);
	}
	return result;
}

static int check_for_iwarp(int device, const char *name)
{
	enum { NODE_RNIC = '4' };
	(void)name;
	return check_first_digit(device, "node_type", NODE_RNIC, -ENODEV);
}

/* A shortage counts as yes, which is the answer that does no harm. */
bool fabric_has_iwarp(void)
{
	return search_folder(AT_FDCWD, "/sys/class/infiniband", check_for_iwarp, -ENODEV) != -ENODEV;
}
