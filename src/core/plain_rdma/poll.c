/* poll, where some of the descriptors are carried. */
#include "core/plain_rdma/plain_rdma.h"

#include <stdlib.h>

enum { ON_STACK = 16 };

struct mixed_poll {
	struct pollfd *shadows;
	struct sock **socks; /* held, so that a twin's number keeps its meaning */
	size_t count;
};

static int survey(const struct pollfd *fds, nfds_t count)
{
	int result = NOT_OVER_RDMA;
	for (size_t i = 0; fds && i < count; i++) {
		const struct program_fd *name = name_of(fds[i].fd);
		int error = name && name->role == ROLE_SET ? set_note_nesting(fds[i].fd) : 0;
		struct sock *sock = name ? plain_rdma_hold_to_wait(fds[i].fd) : NULL;
		if (error)
			return error;
		if (sock) {
			result = 0;
			sock_release(sock);
		}
	}
	return result;
}

static void let_go(void *argument)
{
	struct mixed_poll *call = argument;
	for (size_t i = 0; i < call->count; i++)
		if (call->socks[i])
			sock_release(call->socks[i]);
	if (call->count > ON_STACK)
		free(call->socks);
}

static int poll_shadows(const struct mixed_poll *call, struct pollfd *fds, uint64_t timeout, const sigset_t *mask)
{
	int result = sock_poll(call->shadows, call->count, timeout, mask);
	for (size_t i = 0; i < call->count; i++)
		fds[i].revents = call->shadows[i].revents;
	return result;
}

int shunt_plain_rdma_poll(struct pollfd *fds, nfds_t count, uint64_t timeout, const sigset_t *mask)
{
	struct pollfd shadows[ON_STACK];
	struct sock *socks[ON_STACK];
	struct mixed_poll call = { shadows, socks, count };
	int result = count <= INT_MAX ? survey(fds, count) : NOT_OVER_RDMA;
	if (result)
		return result;
	if (count > ON_STACK) {
		if (!(call.socks = malloc(count * (sizeof(void *) + sizeof *shadows))))
			return -ENOMEM;
		call.shadows = (struct pollfd *)(void *)(call.socks + count);
	}
	for (size_t i = 0; i < count; i++) {
		call.socks[i] = plain_rdma_hold(fds[i].fd);
		call.shadows[i] =
			(struct pollfd){ call.socks[i] ? call.socks[i]->handle.fd : fds[i].fd, fds[i].events, 0 };
		if (!call.socks[i] && fds[i].fd >= 0)
			ordinary_stay_in_kernel(fds[i].fd);
	}
	pthread_cleanup_push(let_go, &call);
	result = poll_shadows(&call, fds, timeout, mask);
	pthread_cleanup_pop(true);
	return result;
}
