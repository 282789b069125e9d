/* The table of the program's descriptors, and the calls that keep it true. */
#include "core/plain_rdma/plain_rdma.h"

#include <stdlib.h>

#include "base/own_fd.h"
#include "base/select.h"

enum { NAMES_PER_PAGE = 1024, NAME_PAGES = 4096 };

static _Atomic(struct program_fd *) pages[NAME_PAGES];
static atomic_uint name_limit; /* above every descriptor that has had a role, and every twin */

static struct program_fd *place_of(int fd)
{
	if ((unsigned)fd >= NAMES_PER_PAGE * NAME_PAGES)
		return NULL;
	/* Acquire, paired with the release in name_enter: the page is zeroed. */
	struct program_fd *page = atomic_load_explicit(&pages[fd / NAMES_PER_PAGE], memory_order_acquire);
	return page ? &page[fd % NAMES_PER_PAGE] : NULL;
}

struct program_fd *name_of(int fd)
{
	struct program_fd *name = place_of(fd);
	return name && name->role != ROLE_NONE ? name : NULL;
}

bool shunt_plain_rdma_is_wanted(void)
{
	return settings()->rdma_peers.count > 0 && (settings()->paths & path_bit(PATH_RDMA));
}

struct program_fd *name_enter(int fd, enum role role, int shadow)
{
	name_forget(fd); /* which was closed behind our back, if it has a role */
	if ((unsigned)fd < NAMES_PER_PAGE * NAME_PAGES && !place_of(fd))
		/* Release, paired with the acquire in place_of. */
		atomic_store_explicit(&pages[fd / NAMES_PER_PAGE], calloc(NAMES_PER_PAGE, sizeof(struct program_fd)),
		                      memory_order_release);
	struct program_fd *name = place_of(fd);
	if (!name)
		return NULL;
	name->shadow = shadow;
	name->next = fd;
	name->is_nested = false;
	name->role = role;
	name_limit = (unsigned)max_size(name_limit, (size_t)fd + 1);
	return name;
}

static void leave_ring(int fd, const struct program_fd *name, int shadow)
{
	struct program_fd *previous = place_of(name->next);
	while (previous->next != fd)
		previous = place_of(previous->next);
	previous->next = name->next;
	struct sock *sock = sock_hold(shadow);
	if (sock) {
		plain_rdma_of(sock)->name = name->next == fd ? -1 : name->next;
		sock_release(sock);
	}
}

void name_forget(int fd)
{
	struct program_fd *name = name_of(fd);
	if (!name)
		return;
	/* Before the twin is closed, paired with the second look in plain_rdma_hold. */
	int shadow = atomic_exchange(&name->shadow, -1);
	name->role = ROLE_NONE;
	registrations_drop(name);
	leave_ring(fd, name, shadow);
	if (name->next == fd && shadow >= 0)
		shunt_sock_close(shadow);
}

int shadow_open(int fd)
{
	int shadow = own_fd_inherited(sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
	if (shadow >= 0)
		name_limit = (unsigned)max_size(name_limit, (size_t)shadow + 1);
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

static void enter_new(int fd, enum role role)
{
	if ((role == ROLE_NONE && !name_of(fd)) || !names_are_ours())
		return;
	control_lock();
	name_enter(fd, role, -1);
	control_unlock();
}

void shunt_plain_rdma_socket_made(int fd, int family, int type, int protocol)
{
	enter_new(fd, socket_is_tcp(family, type, protocol) ? ROLE_CANDIDATE : ROLE_NONE);
}

void shunt_plain_rdma_set_made(int fd)
{
	enter_new(fd, ROLE_SET);
}

void shunt_plain_rdma_duplicated(int fd, int copy)
{
	if (fd == copy || !(name_of(fd) || name_of(copy)) || !names_are_ours())
		return;
	control_lock();
	name_forget(copy);
	struct program_fd *name = name_of(fd), *other;
	if (name && name->role == ROLE_CANDIDATE) {
		shunt_plain_rdma_leave_to_kernel(fd, "a duplicate made before connect or listen");
	} else if (name && (other = name_enter(copy, name->role, name->shadow))) {
		other->is_nested = name->is_nested;
		other->next = name->next;
		name->next = copy;
	}
	control_unlock();
}

bool shunt_plain_rdma_closing(int fd)
{
	if (!name_of(fd))
		return !is_shadow(fd) || !names_are_ours();
	if (names_are_ours()) {
		control_lock();
		name_forget(fd);
		control_unlock();
	}
	return true;
}

bool shunt_plain_rdma_replacing(int old, int fd)
{
	return old == fd || (!name_of(fd) && !is_shadow(fd)) || sys(SYS_fcntl, old, F_GETFD) < 0 ||
	       shunt_plain_rdma_closing(fd);
}

int shunt_plain_rdma_close_range(unsigned first, unsigned last, int flags)
{
	if (first > last || first >= name_limit || flags || !names_are_ours())
		return NOT_OVER_RDMA;
	int error = 0;
	for (unsigned fd = first; fd <= last && fd < name_limit && !error; fd++)
		if (!shunt_plain_rdma_closing((int)fd)) {
			error = fd > first ? ordinary_close_range(first, fd - 1, flags) : 0;
			first = fd + 1;
		}
	return error || first > last ? error : ordinary_close_range(first, last, flags);
}

bool shunt_plain_rdma_has(int fd)
{
	const struct program_fd *name = name_of(fd);
	return name && name->role != ROLE_CANDIDATE;
}

bool shunt_plain_rdma_selects(int limit, fd_set *const sets[3])
{
	for (int fd = 0; fd < limit && (unsigned)fd < name_limit; fd++)
		if (shunt_plain_rdma_has(fd) && select_names(sets, fd))
			return true;
	return false;
}

void shunt_plain_rdma_exiting(void)
{
	if (names_are_ours())
		fabric_linger();
}
