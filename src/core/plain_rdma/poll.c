/* poll, when some of the descriptors are sockets over RDMA. The stream core polls their shadow descriptors. */
#include "core/plain_rdma/plain_rdma.h"

#include <stdlib.h>

enum { ON_STACK = 16 };

struct mixed_poll {
	struct pollfd *shadows;
	struct sock **socks; /* held, so that no shadow descriptor's number is reused meanwhile */
	size_t count;
};

/* Returns 0 if any descriptor is a socket over RDMA, NOT_OVER_RDMA if none is, or a negative errno. */
static int check_descriptors(const struct pollfd *fds, nfds_t count)
{
	int result = NOT_OVER_RDMA;
	for (size_t i = 0; fds && i < count; i++) {
		const struct program_fd *entry = program_fd_find(fds[i].fd);
		int error = entry && entry->role == ROLE_SET ? set_mark_nested(fds[i].fd) : 0;
		struct sock *sock = entry ? plain_rdma_hold_to_wait(fds[i].fd) : NULL;
		if (error)
			return error;
		if (sock) {
			result = 0;
			sock_release(sock);
		}
	}
	return result;
}

static void release_socks(void *argument)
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
	int result = count <= INT_MAX ? check_descriptors(fds, count) : NOT_OVER_RDMA;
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
	pthread_cleanup_push(release_socks, &call);
	result = poll_shadows(&call, fds, timeout, mask);
	pthread_cleanup_pop(true);
	return result;
}
