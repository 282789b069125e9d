/* The table of the program's descriptors, and the calls that keep it up to date as they are made, duplicated and
 * closed. */
#include "core/plain_rdma/plain_rdma.h"

#include <stdlib.h>

#include "base/own_fd.h"
#include "base/select.h"

enum { FDS_PER_PAGE = 1024, FD_PAGES = 4096 };

static _Atomic(struct program_fd *) pages[FD_PAGES];
static atomic_uint fd_limit; /* above every descriptor that has had a role, and every shadow descriptor */

static struct program_fd *slot_of(int fd)
{
	if ((unsigned)fd >= FDS_PER_PAGE * FD_PAGES)
		return NULL;
	/* Acquire, paired with the release in program_fd_add: the page is zeroed. */
	struct program_fd *page = atomic_load_explicit(&pages[fd / FDS_PER_PAGE], memory_order_acquire);
	return page ? &page[fd % FDS_PER_PAGE] : NULL;
}

struct program_fd *program_fd_find(int fd)
{
	struct program_fd *entry = slot_of(fd);
	return entry && entry->role != ROLE_NONE ? entry : NULL;
}

bool shunt_plain_rdma_is_wanted(void)
{
	return settings()->rdma_peers.count > 0 && (settings()->paths & path_bit(PATH_RDMA));
}

struct program_fd *program_fd_add(int fd, enum role role, int shadow)
{
	program_fd_remove(fd); /* an existing entry is stale: its descriptor was closed unseen */
	if (fd_tables_are_split())
		return NULL;
	if ((unsigned)fd < FDS_PER_PAGE * FD_PAGES && !slot_of(fd))
		/* Release, paired with the acquire in slot_of. */
		atomic_store_explicit(&pages[fd / FDS_PER_PAGE], calloc(FDS_PER_PAGE, sizeof(struct program_fd)),
		                      memory_order_release);
	struct program_fd *entry = slot_of(fd);
	if (!entry)
		return NULL;
	entry->shadow = shadow;
	entry->next = fd;
	entry->is_nested = false;
	entry->role = role;
	fd_limit = (unsigned)max_size(fd_limit, (size_t)fd + 1);
	return entry;
}

static void unlink_duplicate(int fd, const struct program_fd *entry, int shadow)
{
	struct program_fd *previous = slot_of(entry->next);
	while (previous->next != fd)
		previous = slot_of(previous->next);
	previous->next = entry->next;
	struct sock *sock = sock_hold(shadow);
	if (sock) {
		plain_rdma_of(sock)->fd = entry->next == fd ? -1 : entry->next;
		sock_release(sock);
	}
}

void program_fd_remove(int fd)
{
	struct program_fd *entry = program_fd_find(fd);
	if (!entry)
		return;
	/* Cleared before the shadow descriptor is closed, paired with the second load in plain_rdma_hold. */
	int shadow = atomic_exchange(&entry->shadow, -1);
	entry->role = ROLE_NONE;
	registrations_drop(entry);
	unlink_duplicate(fd, entry, shadow);
	if (entry->next == fd && shadow >= 0)
		shunt_sock_close(shadow);
}

void program_fds_for_each(void (*action)(int fd))
{
	for (int fd = 0; (unsigned)fd < fd_limit; fd++)
		if (program_fd_find(fd))
			action(fd);
}

int shadow_open(int fd)
{
	if (fd_tables_are_split())
		return -EOPNOTSUPP;
	int shadow = own_fd_inherited(sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
	if (shadow >= 0)
		fd_limit = (unsigned)max_size(fd_limit, (size_t)shadow + 1);
	return shadow;
}

static bool is_shadow(int fd)
{
	struct handle *handle = handle_hold(fd, HANDLE_KINDS);
	bool is_hidden = handle && handle->is_hidden;
	if (handle)
		handle_release(handle);
	return is_hidden;
}

static void add_new(int fd, enum role role)
{
	if ((role == ROLE_NONE && !program_fd_find(fd)) || !may_change_fd_table())
		return;
	control_lock();
	program_fd_add(fd, role, -1);
	control_unlock();
}

void shunt_plain_rdma_socket_made(int fd, int family, int type, int protocol)
{
	add_new(fd, socket_is_tcp(family, type, protocol) ? ROLE_CANDIDATE : ROLE_NONE);
}

void shunt_plain_rdma_set_made(int fd)
{
	add_new(fd, ROLE_SET);
}

void shunt_plain_rdma_duplicated(int fd, int copy)
{
	if (fd == copy || !(program_fd_find(fd) || program_fd_find(copy)) || !may_change_fd_table())
		return;
	control_lock();
	program_fd_remove(copy);
	struct program_fd *entry = program_fd_find(fd), *other;
	if (entry && entry->role == ROLE_CANDIDATE) {
		shunt_plain_rdma_leave_to_kernel(fd, "a duplicate made before connect or listen");
	} else if (entry && (other = program_fd_add(copy, entry->role, entry->shadow))) {
		other->is_nested = entry->is_nested;
		other->next = entry->next;
		entry->next = copy;
	}
	control_unlock();
}

bool shunt_plain_rdma_closing(int fd)
{
	if (!program_fd_find(fd))
		return !is_shadow(fd) || !may_change_fd_table();
	if (may_change_fd_table()) {
		control_lock();
		program_fd_remove(fd);
		control_unlock();
	}
	return true;
}

bool shunt_plain_rdma_replacing(int old, int fd)
{
	return old == fd || (!program_fd_find(fd) && !is_shadow(fd)) || sys(SYS_fcntl, old, F_GETFD) < 0 ||
	       shunt_plain_rdma_closing(fd);
}

static int close_all_but_shadows(unsigned first, unsigned last)
{
	int error = 0;
	for (unsigned fd = first; fd <= last && fd < fd_limit && !error; fd++)
		if (!shunt_plain_rdma_closing((int)fd)) {
			error = fd > first ? ordinary_close_range(first, fd - 1, 0) : 0;
			first = fd + 1;
		}
	return error || first > last ? error : ordinary_close_range(first, last, 0);
}

int shunt_plain_rdma_close_range(unsigned first, unsigned last, int flags)
{
	if (first > last || !may_change_fd_table())
		return NOT_OVER_RDMA;
	/* No descriptor has this number. A kernel that lacks the call, or dislikes the flags, must find everything as
	 * it was. */
	int error = sys(SYS_close_range, UINT32_MAX, UINT32_MAX, flags & ~CLOSE_RANGE_IN_OWN_TABLE);
	if (!error && (flags & CLOSE_RANGE_IN_OWN_TABLE)) {
		prepare_to_unshare();
		error = ordinary_close_range(UINT32_MAX, UINT32_MAX, flags);
	}
	if (error)
		return error;
	return flags & CLOSE_RANGE_ON_EXEC ? ordinary_close_range(first, last, CLOSE_RANGE_ON_EXEC)
	                                   : close_all_but_shadows(first, last);
}

bool shunt_plain_rdma_has(int fd)
{
	const struct program_fd *entry = program_fd_find(fd);
	return entry && entry->role != ROLE_CANDIDATE;
}

bool shunt_plain_rdma_selects(int limit, fd_set *const sets[3])
{
	for (int fd = 0; fd < limit && (unsigned)fd < fd_limit; fd++)
		if (shunt_plain_rdma_has(fd) && select_has_fd(sets, fd))
			return true;
	return false;
}

void shunt_plain_rdma_exiting(void)
{
	if (may_change_fd_table())
		fabric_linger();
}
