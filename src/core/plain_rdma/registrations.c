/* epoll_ctl. A program may register a socket before it connects, and a try over RDMA may fail after that, so
 * registrations are remembered until the path is settled, and move with the socket. */
#include "core/plain_rdma/plain_rdma.h"

#include <stdlib.h>

struct epoll_registration {
	struct epoll_registration *next;
	int set_fd;
	struct epoll_event event;
	bool has_moved; /* out of the kernel's set */
};

void registrations_drop(struct program_fd *name)
{
	while (name->registrations) {
		struct epoll_registration *first = name->registrations;
		name->registrations = first->next;
		free(first);
	}
}

int registrations_carry(int fd)
{
	const struct program_fd *name = name_of(fd);
	for (struct epoll_registration *epoll_registration = name->registrations; epoll_registration;
	     epoll_registration = epoll_registration->next) {
		if (ordinary_set_control(epoll_registration->set_fd, EPOLL_CTL_DEL, fd, NULL) != 0)
			continue; /* the set has been closed */
		int set = set_shadow(epoll_registration->set_fd);
		int error =
			set < 0 ? set
				: shunt_sock_set_control(set, EPOLL_CTL_ADD, name->shadow, &epoll_registration->event);
		if (error) {
			ordinary_set_control(epoll_registration->set_fd, EPOLL_CTL_ADD, fd, &epoll_registration->event);
			return error;
		}
		epoll_registration->has_moved = true;
	}
	return 0;
}

void registrations_withdraw(int fd)
{
	const struct program_fd *name = name_of(fd);
	for (struct epoll_registration *epoll_registration = name->registrations; epoll_registration;
	     epoll_registration = epoll_registration->next) {
		const struct program_fd *set =
			epoll_registration->has_moved ? name_of(epoll_registration->set_fd) : NULL;
		epoll_registration->has_moved =
			set && shunt_sock_set_control(set->shadow, EPOLL_CTL_DEL, name->shadow, NULL) == 0;
	}
}

void registrations_restore(int fd)
{
	for (struct epoll_registration *epoll_registration = name_of(fd)->registrations; epoll_registration;
	     epoll_registration = epoll_registration->next)
		if (epoll_registration->has_moved)
			ordinary_set_control(epoll_registration->set_fd, EPOLL_CTL_ADD, fd, &epoll_registration->event);
}

static int control_shadow(int set_fd, int operation, const struct sock *sock, const struct epoll_event *event)
{
	const struct program_fd *name = name_of(set_fd);
	int set = name && name->role == ROLE_SET ? name->shadow : -1;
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
	struct program_fd *name = name_of(fd);
	if (!name || name->role == ROLE_SET)
		return NOT_OVER_RDMA;
	struct epoll_registration *epoll_registration = malloc(sizeof *epoll_registration),
				  **place = &name->registrations;
	int error = !epoll_registration ? -ENOMEM
	            : sock              ? control_shadow(set_fd, operation, sock, event)
	                                : ordinary_set_control(set_fd, operation, fd, event);
	while (*place && (*place)->set_fd != set_fd)
		place = &(*place)->next;
	if (!error && *place) {
		struct epoll_registration *old = *place;
		*place = old->next;
		free(old);
	}
	if (!error && operation != EPOLL_CTL_DEL) {
		*epoll_registration = (struct epoll_registration){ name->registrations, set_fd, *event, sock != NULL };
		name->registrations = epoll_registration;
	} else {
		free(epoll_registration);
	}
	if (sock)
		sock_release(sock);
	return error;
}

int shunt_plain_rdma_set_control(int set_fd, int operation, int fd, struct epoll_event *event)
{
	const struct program_fd *name = name_of(fd);
	if (!name)
		return NOT_OVER_RDMA;
	int result = NOT_OVER_RDMA;
	if (name->role == ROLE_SET) {
		result = operation == EPOLL_CTL_ADD && fd != set_fd ? set_note_nesting(fd) : 0;
		return result ? result : NOT_OVER_RDMA;
	}
	struct sock *sock = plain_rdma_hold(fd);
	if (sock) {
		const struct program_fd *set = name_of(set_fd);
		/* As set_shadow will, but ahead of the control lock: the members' way back needs the service thread. */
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
