#include "base/own_fd.h"

#include <sys/resource.h>
#include <sys/select.h>

#include "base/bytes.h"
#include "base/grow.h"
#include "base/process.h"
#include "base/sys.h"

/* Indexed by descriptor, under LEAF_DESCRIPTORS. */
static bool *is_private;
static size_t capacity;

static void close_all_private(void)
{
	for (size_t fd = 0; fd < capacity; fd++)
		if (is_private[fd])
			sys_close((int)fd);
	capacity = 0;
}

/* Just above what select can name, where the limit allows: any higher would only grow the kernel's table. */
static int lowest_number(void)
{
	struct rlimit limit = { .rlim_cur = FD_SETSIZE };
	getrlimit(RLIMIT_NOFILE, &limit);
	return (int)min_size(FD_SETSIZE, limit.rlim_cur / 4 * 3);
}

int own_fd_inherited(int fd)
{
	int lowest = lowest_number();
	int moved = fd >= 0 && fd < lowest ? sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, lowest) : -1;
	if (moved < 0)
		return fd;
	sys_close(fd);
	return moved;
}

static int mark_private(int fd, bool moves)
{
	static struct fork_action on_fork = { .run = close_all_private };
	process_on_fork(&on_fork);
	leaf_lock(LEAF_DESCRIPTORS);
	fd = moves ? own_fd_inherited(fd) : fd;
	bool has_room = grow_to_hold(&is_private, &capacity, sizeof *is_private, (size_t)fd);
	if (has_room)
		is_private[fd] = true;
	else if (moves)
		sys_close(fd);
	leaf_unlock(LEAF_DESCRIPTORS);
	return has_room ? fd : -ENOMEM;
}

int own_fd_private(int fd)
{
	return fd < 0 ? fd : mark_private(fd, true);
}

int own_fd_adopt(int fd)
{
	return fd < 0 ? fd : mark_private(fd, false);
}

void own_fd_close(int *fd)
{
	if (*fd >= 0) {
		leaf_lock(LEAF_DESCRIPTORS);
		is_private[*fd] = false;
		sys_close(*fd);
		leaf_unlock(LEAF_DESCRIPTORS);
	}
	*fd = -1;
}

int own_fd_release(int *fd)
{
	int released = *fd;
	if (released >= 0) {
		leaf_lock(LEAF_DESCRIPTORS);
		if ((size_t)released < capacity)
			is_private[released] = false;
		leaf_unlock(LEAF_DESCRIPTORS);
	}
	*fd = -1;
	return released;
}
