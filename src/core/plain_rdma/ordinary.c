#include "core/plain_rdma/ordinary.h"

#include "core/plain/end.h"
#include "core/plain/wait/event_set.h"

bool may_change_fd_table(void)
{
	return !process_is_vfork_child();
}

/* The preload starts tracking the new descriptor itself. The caller has seen a connection waiting, or does not
 * block. */
int ordinary_accept(int fd, struct sockaddr *address, socklen_t *size, int flags)
{
	return sys(SYS_accept4, fd, address, size, flags);
}

int ordinary_close_range(unsigned first, unsigned last, int flags)
{
	int error = shunt_plain_close_range(first, last, flags);
	return error == NOT_OURS ? sys(SYS_close_range, first, last, flags) : error;
}

int ordinary_set_control(int set_fd, int operation, int fd, struct epoll_event *event)
{
	int error = shunt_plain_epoll_control(set_fd, operation, fd, event);
	return error == NOT_OURS ? sys(SYS_epoll_ctl, set_fd, operation, fd, event) : error;
}

int ordinary_set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout, const sigset_t *mask)
{
	enum wait_call call = timeout != NEVER && timeout % MILLISECOND != 0 ? BY_EPOLL_PWAIT2 : BY_EPOLL_PWAIT;
	int count = shunt_plain_epoll_wait(call, set_fd, events, room, timeout, mask);
	return count == NOT_OURS ? sys_wait(SYS_epoll_pwait, set_fd, events, room, milliseconds_in(timeout), mask,
	                                    KERNEL_SIGSET_SIZE)
	                         : count;
}

bool ordinary_owns_cookie(uint64_t cookie)
{
	return is_cookie(cookie);
}

void ordinary_stay_in_kernel(int fd)
{
	const struct tracked *tracked = tracked_peek(fd);
	if (tracked && !tracked->disabled)
		shunt_plain_disable(fd, DISABLED_WAITS_WITH_RDMA);
}

void ordinary_record_fallback(int fd, enum rdma_failure why)
{
	static const enum fallback_reason reasons[] = { [RDMA_FAILURE_NO_DEVICE] = DISABLED_NO_RDMA_DEVICE,
		                                        [RDMA_FAILURE_REFUSED] = DISABLED_RDMA_REFUSED,
		                                        [RDMA_FAILURE_UNREACHED] = DISABLED_RDMA_UNREACHED,
		                                        [RDMA_FAILURE_RESOURCES] = DISABLED_RDMA_RESOURCES,
		                                        [RDMA_FAILURE_IWARP] = DISABLED_RDMA_IWARP };
	struct tcp_end *end = end_hold(fd);
	if (!end)
		return;
	end_disable(end, fd, reasons[why]);
	end_note_fallback(end, reasons[why]); /* replaces any earlier reason, which says less */
	end_release(end);
}

void ordinary_record_connected(int fd, const union ip_address *peer)
{
	shunt_plain_connected(fd, &peer->any, ip_address_size(peer));
}
