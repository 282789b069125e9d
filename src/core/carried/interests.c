/* epoll_ctl. A program may register a socket before it connects, and a try over RDMA may fail after that, so
 * registrations are remembered until the path is settled, and move with the socket. */
#include "core/carried/carried.h"

#include <stdlib.h>

struct interest {
	struct interest *next;
	int set_fd;
	struct epoll_event event;
	bool has_moved; /* out of the kernel's set */
};

void interests_drop(struct name *name)
{
	while (name->interests) {
		struct interest *first = name->interests;
		name->interests = first->next;
		free(first);
	}
}

int interests_carry(int fd)
{
	const struct name *name = name_of(fd);
	for (struct interest *interest = name->interests; interest; interest = interest->next) {
		if (ordinary_set_control(interest->set_fd, EPOLL_CTL_DEL, fd, NULL) != 0)
			continue; /* the set has been closed */
		int set = set_twin(interest->set_fd);
		int error = set < 0 ? set : shunt_sock_set_control(set, EPOLL_CTL_ADD, name->twin, &interest->event);
		if (error) {
			ordinary_set_control(interest->set_fd, EPOLL_CTL_ADD, fd, &interest->event);
			return error;
		}
		interest->has_moved = true;
	}
	return 0;
}

void interests_withdraw(int fd)
{
	const struct name *name = name_of(fd);
	for (struct interest *interest = name->interests; interest; interest = interest->next) {
		const struct name *set = interest->has_moved ? name_of(interest->set_fd) : NULL;
		interest->has_moved = set && shunt_sock_set_control(set->twin, EPOLL_CTL_DEL, name->twin, NULL) == 0;
	}
}

void interests_restore(int fd)
{
	for (struct interest *interest = name_of(fd)->interests; interest; interest = interest->next)
		if (interest->has_moved)
			ordinary_set_control(interest->set_fd, EPOLL_CTL_ADD, fd, &interest->event);
}

static int control_twin(int set_fd, int operation, const struct sock *sock, const struct epoll_event *event)
{
	const struct name *name = name_of(set_fd);
	int set = name && name->role == ROLE_SET ? name->twin : -1;
	if (set < 0) {
		control_lock();
		set = set_twin(set_fd);
		control_unlock();
	}
	return set < 0 ? set : shunt_sock_set_control(set, operation, sock->handle.fd, event);
}

static int control_and_remember(int set_fd, int operation, int fd, struct epoll_event *event)
{
	struct sock *sock = carried_hold_to_wait(fd);
	struct name *name = name_of(fd);
	if (!name || name->role == ROLE_SET)
		return NOT_CARRIED;
	struct interest *interest = malloc(sizeof *interest), **place = &name->interests;
	int error = !interest ? -ENOMEM
	            : sock    ? control_twin(set_fd, operation, sock, event)
	                      : ordinary_set_control(set_fd, operation, fd, event);
	while (*place && (*place)->set_fd != set_fd)
		place = &(*place)->next;
	if (!error && *place) {
		struct interest *old = *place;
		*place = old->next;
		free(old);
	}
	if (!error && operation != EPOLL_CTL_DEL) {
		*interest = (struct interest){ name->interests, set_fd, *event, sock != NULL };
		name->interests = interest;
	} else {
		free(interest);
	}
	if (sock)
		sock_release(sock);
	return error;
}

int shunt_carried_set_control(int set_fd, int operation, int fd, struct epoll_event *event)
{
	const struct name *name = name_of(fd);
	if (!name)
		return NOT_CARRIED;
	int result = NOT_CARRIED;
	if (name->role == ROLE_SET) {
		result = operation == EPOLL_CTL_ADD && fd != set_fd ? set_note_nesting(fd) : 0;
		return result ? result : NOT_CARRIED;
	}
	struct sock *sock = carried_hold(fd);
	if (sock) {
		const struct name *set = name_of(set_fd);
		/* As set_twin will, but ahead of the control lock: the members' way back needs the service thread. */
		if (operation == EPOLL_CTL_ADD && set && set->role == ROLE_SET && sock_state(sock) != SOCK_LISTENING)
			ordinary_stay_in_kernel(set_fd);
		if (sock_state(sock) == SOCK_CONNECTED)
			result = control_twin(set_fd, operation, sock, event);
		sock_release(sock);
	}
	if (result == NOT_CARRIED) {
		control_lock();
		result = control_and_remember(set_fd, operation, fd, event);
		control_unlock();
	}
	return result;
}
