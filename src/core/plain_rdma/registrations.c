/* epoll_ctl. A program may register a socket before it connects, and an attempt over RDMA may fail after that. So
 * registrations are recorded until the path is final, and move between the program's set and its shadow with the
 * socket. */
#include "core/plain_rdma/plain_rdma.h"

#include <stdlib.h>

struct epoll_registration {
	struct epoll_registration *next;
	int set_fd;
	struct epoll_event event;
	bool has_moved; /* from the program's set to its shadow */
};

void registrations_drop(struct program_fd *entry)
{
	while (entry->registrations) {
		struct epoll_registration *first = entry->registrations;
		entry->registrations = first->next;
		free(first);
	}
}

int registrations_move_to_shadows(int fd)
{
	const struct program_fd *entry = program_fd_find(fd);
	for (struct epoll_registration *registration = entry->registrations; registration;
	     registration = registration->next) {
		if (ordinary_set_control(registration->set_fd, EPOLL_CTL_DEL, fd, NULL) != 0)
			continue; /* the set has been closed */
		int set = set_shadow(registration->set_fd);
		int error =
			set < 0 ? set : shunt_sock_set_control(set, EPOLL_CTL_ADD, entry->shadow, &registration->event);
		if (error) {
			ordinary_set_control(registration->set_fd, EPOLL_CTL_ADD, fd, &registration->event);
			return error;
		}
		registration->has_moved = true;
	}
	return 0;
}

void registrations_withdraw(int fd)
{
	const struct program_fd *entry = program_fd_find(fd);
	for (struct epoll_registration *registration = entry->registrations; registration;
	     registration = registration->next) {
		const struct program_fd *set = registration->has_moved ? program_fd_find(registration->set_fd) : NULL;
		registration->has_moved =
			set && shunt_sock_set_control(set->shadow, EPOLL_CTL_DEL, entry->shadow, NULL) == 0;
	}
}

void registrations_restore(int fd)
{
	for (struct epoll_registration *registration = program_fd_find(fd)->registrations; registration;
	     registration = registration->next)
		if (registration->has_moved)
			ordinary_set_control(registration->set_fd, EPOLL_CTL_ADD, fd, &registration->event);
}

static int control_shadow(int set_fd, int operation, const struct sock *sock, const struct epoll_event *event)
{
	const struct program_fd *entry = program_fd_find(set_fd);
	int set = entry && entry->role == ROLE_SET ? entry->shadow : -1;
	if (set < 0) {
		control_lock();
		set = set_shadow(set_fd);
		control_unlock();
	}
	return set < 0 ? set : shunt_sock_set_control(set, operation, sock->handle.fd, event);
}

static int control_and_remember(int set_fd, int operation, int fd, struct epoll_event *event)
{
	struct sock *sock = plain_rdma_hold_to_wait(fd);
	struct program_fd *entry = program_fd_find(fd);
	if (!entry || entry->role == ROLE_SET)
		return NOT_OVER_RDMA;
	struct epoll_registration *registration = malloc(sizeof *registration), **place = &entry->registrations;
	int error = !registration ? -ENOMEM
	            : sock        ? control_shadow(set_fd, operation, sock, event)
	                          : ordinary_set_control(set_fd, operation, fd, event);
	while (*place && (*place)->set_fd != set_fd)
		place = &(*place)->next;
	if (!error && *place) {
		struct epoll_registration *old = *place;
		*place = old->next;
		free(old);
	}
	if (!error && operation != EPOLL_CTL_DEL) {
		*registration = (struct epoll_registration){ entry->registrations, set_fd, *event, sock != NULL };
		entry->registrations = registration;
	} else {
		free(registration);
	}
	if (sock)
		sock_release(sock);
	return error;
}

int shunt_plain_rdma_set_control(int set_fd, int operation, int fd, struct epoll_event *event)
{
	const struct program_fd *entry = program_fd_find(fd);
	if (!entry)
		return NOT_OVER_RDMA;
	int result = NOT_OVER_RDMA;
	if (entry->role == ROLE_SET) {
		result = operation == EPOLL_CTL_ADD && fd != set_fd ? set_mark_nested(fd) : 0;
		return result ? result : NOT_OVER_RDMA;
	}
	struct sock *sock = plain_rdma_hold(fd);
	if (sock) {
		const struct program_fd *set = program_fd_find(set_fd);
		/* set_shadow does this too, but under the control lock. Do it first, because moving the set's members
		 * off shared memory needs the service thread. */
		if (operation == EPOLL_CTL_ADD && set && set->role == ROLE_SET && sock_state(sock) != SOCK_LISTENING)
			ordinary_stay_in_kernel(set_fd);
		if (sock_state(sock) == SOCK_CONNECTED)
			result = control_shadow(set_fd, operation, sock, event);
		sock_release(sock);
	}
	if (result == NOT_OVER_RDMA) {
		control_lock();
		result = control_and_remember(set_fd, operation, fd, event);
		control_unlock();
	}
	return result;
}
