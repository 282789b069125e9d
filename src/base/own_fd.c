#include "base/own_fd.h"

#include <sys/resource.h>
#include <sys/select.h>

#include "base/bytes.h"

#include "base/process.h"
#include "base/sys.h"

enum { WORD_BITS = 64, NUMBERS_MAX = 1 << 20 };

/* A bit for each descriptor, changed under LEAF_DESCRIPTORS. */
static _Atomic uint64_t private_bits[NUMBERS_MAX / WORD_BITS], kept_bits[NUMBERS_MAX / WORD_BITS];
static _Atomic int past_highest;

static uint64_t bit_of(int fd)
{
	return UINT64_C(1) << fd % WORD_BITS;
}

HOT bool own_fd_is_private(int fd)
{
	return fd >= 0 && fd < past_highest && (private_bits[fd / WORD_BITS] & bit_of(fd));
}

int own_fd_next_private(int fd)
{
	for (; fd < past_highest; fd += WORD_BITS - fd % WORD_BITS) {
		uint64_t from_here = private_bits[fd / WORD_BITS] >> fd % WORD_BITS;
		if (from_here)
			return fd + __builtin_ctzll(from_here);
	}
	return -1;
}

static void unmark(int fd)
{
	if (own_fd_is_private(fd)) {
		private_bits[fd / WORD_BITS] &= ~bit_of(fd);
		kept_bits[fd / WORD_BITS] &= ~bit_of(fd);
	}
}

void own_fd_keep_in_child(int fd)
{
	kept_bits[fd / WORD_BITS] |= bit_of(fd);
}

static void close_in_child(void)
{
	int past_kept = 0;
	for (int fd = 0; (fd = own_fd_next_private(fd)) >= 0; fd++) {
		if (kept_bits[fd / WORD_BITS] & bit_of(fd)) {
			past_kept = fd + 1;
		} else {
			sys_close(fd);
			unmark(fd);
		}
	}
	past_highest = past_kept;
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
	static struct fork_action on_fork = { .run = close_in_child };
	process_on_fork(&on_fork);
	leaf_lock(LEAF_DESCRIPTORS);
	fd = moves ? own_fd_inherited(fd) : fd;
	bool has_room = fd < NUMBERS_MAX;
	if (has_room) {
		private_bits[fd / WORD_BITS] |= bit_of(fd);
		past_highest = fd < past_highest ? past_highest : fd + 1;
	} else if (moves) {
		sys_close(fd);
	}
	leaf_unlock(LEAF_DESCRIPTORS);
	return has_room ? fd : -EMFILE;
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
		unmark(*fd);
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
		unmark(released);
		leaf_unlock(LEAF_DESCRIPTORS);
	}
	*fd = -1;
	return released;
}
