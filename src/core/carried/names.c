/* The table of the program's descriptors, and the calls that keep it true. */
#include "core/carried/carried.h"

#include <stdlib.h>

#include "base/own_fd.h"
#include "base/select.h"

enum { NAMES_PER_PAGE = 1024, NAME_PAGES = 4096 };

static _Atomic(struct name *) pages[NAME_PAGES];
static atomic_uint name_limit; /* above every descriptor that has had a role, and every twin */

static struct name *place_of(int fd)
{
	if ((unsigned)fd >= NAMES_PER_PAGE * NAME_PAGES)
		return NULL;
	/* Acquire, paired with the release in name_enter: the page is zeroed. */
	struct name *page = atomic_load_explicit(&pages[fd / NAMES_PER_PAGE], memory_order_acquire);
	return page ? &page[fd % NAMES_PER_PAGE] : NULL;
}

struct name *name_of(int fd)
{
	struct name *name = place_of(fd);
	return name && name->role != ROLE_NONE ? name : NULL;
}

bool shunt_carried_is_wanted(void)
{
	return settings()->rdma_peers.count > 0 && (settings()->paths & path_bit(PATH_RDMA));
}

struct name *name_enter(int fd, enum role role, int twin)
{
	name_forget(fd); /* which was closed behind our back, if it has a role */
	if ((unsigned)fd < NAMES_PER_PAGE * NAME_PAGES && !place_of(fd))
		/* Release, paired with the acquire in place_of. */
		atomic_store_explicit(&pages[fd / NAMES_PER_PAGE], calloc(NAMES_PER_PAGE, sizeof(struct name)),
		                      memory_order_release);
	struct name *name = place_of(fd);
	if (!name)
		return NULL;
	name->twin = twin;
	name->next = fd;
	name->is_nested = false;
	name->role = role;
	name_limit = (unsigned)max_size(name_limit, (size_t)fd + 1);
	return name;
}

static void leave_ring(int fd, const struct name *name, int twin)
{
	struct name *previous = place_of(name->next);
	while (previous->next != fd)
		previous = place_of(previous->next);
	previous->next = name->next;
	struct sock *sock = sock_hold(twin);
	if (sock) {
		carried_of(sock)->name = name->next == fd ? -1 : name->next;
		sock_release(sock);
	}
}

void name_forget(int fd)
{
	struct name *name = name_of(fd);
	if (!name)
		return;
	/* Before the twin is closed, paired with the second look in carried_hold. */
	int twin = atomic_exchange(&name->twin, -1);
	name->role = ROLE_NONE;
	interests_drop(name);
	leave_ring(fd, name, twin);
	if (name->next == fd && twin >= 0)
		shunt_sock_close(twin);
}

int twin_open(int fd)
{
	int twin = own_fd_inherited(sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
	if (twin >= 0)
		name_limit = (unsigned)max_size(name_limit, (size_t)twin + 1);
	return twin;
}

static bool is_twin(int fd)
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

void shunt_carried_socket_made(int fd, int family, int type, int protocol)
{
	enter_new(fd, socket_is_tcp(family, type, protocol) ? ROLE_CANDIDATE : ROLE_NONE);
}

void shunt_carried_set_made(int fd)
{
	enter_new(fd, ROLE_SET);
}

void shunt_carried_duplicated(int fd, int copy)
{
	if (fd == copy || !(name_of(fd) || name_of(copy)) || !names_are_ours())
		return;
	control_lock();
	name_forget(copy);
	struct name *name = name_of(fd), *other;
	if (name && name->role == ROLE_CANDIDATE) {
		shunt_carried_leave_to_kernel(fd, "a duplicate made before connect or listen");
	} else if (name && (other = name_enter(copy, name->role, name->twin))) {
		other->is_nested = name->is_nested;
		other->next = name->next;
		name->next = copy;
	}
	control_unlock();
}

bool shunt_carried_closing(int fd)
{
	if (!name_of(fd))
		return !is_twin(fd) || !names_are_ours();
	if (names_are_ours()) {
		control_lock();
		name_forget(fd);
		control_unlock();
	}
	return true;
}

bool shunt_carried_replacing(int old, int fd)
{
	return old == fd || (!name_of(fd) && !is_twin(fd)) || sys(SYS_fcntl, old, F_GETFD) < 0 ||
	       shunt_carried_closing(fd);
}

int shunt_carried_close_range(unsigned first, unsigned last, int flags)
{
	if (first > last || first >= name_limit || flags || !names_are_ours())
		return NOT_CARRIED;
	int error = 0;
	for (unsigned fd = first; fd <= last && fd < name_limit && !error; fd++)
		if (!shunt_carried_closing((int)fd)) {
			error = fd > first ? ordinary_close_range(first, fd - 1, flags) : 0;
			first = fd + 1;
		}
	return error || first > last ? error : ordinary_close_range(first, last, flags);
}

bool shunt_carried_has(int fd)
{
	const struct name *name = name_of(fd);
	return name && name->role != ROLE_CANDIDATE;
}

bool shunt_carried_selects(int limit, fd_set *const sets[3])
{
	for (int fd = 0; fd < limit && (unsigned)fd < name_limit; fd++)
		if (shunt_carried_has(fd) && select_names(sets, fd))
			return true;
	return false;
}

void shunt_carried_exiting(void)
{
	if (names_are_ours())
		fabric_linger();
}
