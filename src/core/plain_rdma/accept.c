/* accept on a listener that has two queues: the kernel's for TCP, and the RDMA listener's. */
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

/* Makes a socket for the oldest link. The link is dequeued last, so that it stays queued if descriptors have run out,
 * as a connection does in the kernel. */
static int open_accepted(const struct accept_call *call)
{
	struct sock *sock;
	int fd = sys(SYS_socket, call->listening->family, SOCK_STREAM | call->flags);
	if (fd < 0)
		return fd;
	options_inherit(fd, call->listening->handle.fd);
	program_fd_add(fd, ROLE_CANDIDATE, -1);
	int error = plain_rdma_open(fd, SOCK_IDLE, &sock);
	if (!error)
		error = plain_rdma_take_link(sock, rdma_listener_take(call->rdma_listener), SIDE_LISTENER);
	if (error) {
		program_fd_remove(fd);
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

/* Only one thread at a time accepts from a blocking kernel socket: a thread that lost the race for a connection would
 * sleep in the kernel, where a connection over RDMA cannot wake it. */
static int accept_from_kernel(const struct accept_call *call)
{
	/* Use the shadow descriptor, since another thread may close the program's and get its number again for
	 * something else. */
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

/* The two queues take turns to go first, so that neither starves the other. */
static int accept_either(const struct accept_call *call)
{
	bool kernel_first = !call->rdma_listener->kernel_goes_first;
	call->rdma_listener->kernel_goes_first = kernel_first;
	int result = kernel_first ? accept_from_kernel(call) : accept_over_rdma(call);
	if (result != -EAGAIN)
		return result;
	return kernel_first ? accept_over_rdma(call) : accept_from_kernel(call);
}

/* Sleeps on a futex, which restarts after a signal and times out as accept does. */
static int sleep_until_woken(struct rdma_listener *rdma_listener, uint32_t wake_sequence, uint64_t deadline)
{
	control_lock();
	int error = rdma_listener->listener ? rdma_listener_watch_kernel(rdma_listener) : NOT_OVER_RDMA;
	control_unlock();
	if (!error)
		error = sleep_on_word(&rdma_listener->wake_sequence, wake_sequence, deadline);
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
		uint32_t wake_sequence = call->rdma_listener->wake_sequence;
		int result = accept_either(call);
		if (result != -EAGAIN || !sock_may_block(call->listening, 0) ||
		    (result = sleep_until_woken(call->rdma_listener, wake_sequence, deadline)) != 0)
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
