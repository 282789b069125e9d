/* Accepting from a listener's two queues: the kernel's and ours. */
#include "base/clock.h"
#include "base/sleep.h"
#include "core/plain_rdma/plain_rdma.h"

struct accept_call {
	struct sock *listening;
	struct rdma_listener *rdma_listener;
	struct sockaddr *address;
	socklen_t *size;
	int flags;
};

/* The link leaves the queue last, so that a want of descriptors leaves it waiting, as it would in the kernel. */
static int open_accepted(const struct accept_call *call)
{
	struct sock *sock;
	int fd = sys(SYS_socket, call->listening->family, SOCK_STREAM | call->flags);
	if (fd < 0)
		return fd;
	options_inherit(fd, call->listening->handle.fd);
	name_enter(fd, ROLE_CANDIDATE, -1);
	int error = plain_rdma_open(fd, SOCK_IDLE, &sock);
	if (!error)
		error = plain_rdma_take_link(sock, rdma_listener_take(call->rdma_listener), SIDE_LISTENER);
	if (error) {
		name_forget(fd);
		sys_close(fd);
		return error;
	}
	if (call->address)
		sock_name_end(sock, true, call->address, call->size);
	return fd;
}

static int accept_over_rdma(const struct accept_call *call)
{
	if (!rdma_listener_has_arrival(call->rdma_listener))
		return -EAGAIN;
	control_lock();
	int result = rdma_listener_has_arrival(call->rdma_listener) ? open_accepted(call) : -EAGAIN;
	control_unlock();
	return result;
}

static void end_turn(void *rdma_listener)
{
	((struct rdma_listener *)rdma_listener)->is_asking_kernel = false;
}

/* Threads take turns at a blocking socket: one that lost a race for a connection would sleep where RDMA cannot wake
 * it. */
static int accept_from_kernel(const struct accept_call *call)
{
	/* The twin, since another thread may close the program's number and get it again for something else. */
	int fd = call->listening->handle.fd;
	if (!sock_may_block(call->listening, 0))
		return ordinary_accept(fd, call->address, call->size, call->flags);
	if (atomic_exchange(&call->rdma_listener->is_asking_kernel, true))
		return -EAGAIN;
	int result;
	pthread_cleanup_push(end_turn, call->rdma_listener);
	result = sys_poll_now(fd, POLLIN) ? ordinary_accept(fd, call->address, call->size, call->flags) : -EAGAIN;
	pthread_cleanup_pop(true);
	return result;
}

/* The two go first in turn, so that neither starves the other. */
static int accept_either(const struct accept_call *call)
{
	bool kernel_first = !call->rdma_listener->kernel_goes_first;
	call->rdma_listener->kernel_goes_first = kernel_first;
	int result = kernel_first ? accept_from_kernel(call) : accept_over_rdma(call);
	if (result != -EAGAIN)
		return result;
	return kernel_first ? accept_over_rdma(call) : accept_from_kernel(call);
}

/* On a futex, which restarts after a signal and times out as accept does. */
static int sleep_until_news(struct rdma_listener *rdma_listener, uint32_t news, uint64_t deadline)
{
	control_lock();
	int error = rdma_listener->listener ? rdma_listener_watch_kernel(rdma_listener) : NOT_OVER_RDMA;
	control_unlock();
	if (!error)
		error = sleep_on_word(&rdma_listener->news, news, deadline);
	return error == -ETIMEDOUT ? -EAGAIN : error;
}

static int accept_one(const struct accept_call *call)
{
	if (!call->rdma_listener)
		return -EINVAL;
	if (call->rdma_listener->epoch != process_epoch || (call->flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)))
		return NOT_OVER_RDMA;
	if (call->address && !call->size)
		return -EFAULT;
	uint64_t deadline = deadline_after(call->listening->options.receive_timeout);
	for (;;) {
		uint32_t news = call->rdma_listener->news;
		int result = accept_either(call);
		if (result != -EAGAIN || !sock_may_block(call->listening, 0) ||
		    (result = sleep_until_news(call->rdma_listener, news, deadline)) != 0)
			return result;
	}
}

int shunt_plain_rdma_accept(int fd, struct sockaddr *address, socklen_t *size, int flags)
{
	struct sock *sock = plain_rdma_hold_to_wait(fd);
	if (!sock)
		return NOT_OVER_RDMA;
	const struct accept_call call = { sock, plain_rdma_of(sock)->rdma_listener, address, size, flags };
	int result;
	pthread_cleanup_push(handle_release_on_cancel, &sock->handle);
	pthread_testcancel();
	result = accept_one(&call);
	pthread_cleanup_pop(true);
	return result;
}
