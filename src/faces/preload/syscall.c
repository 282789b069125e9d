/* The wrapper for libc's syscall(). A number that has a wrapper of its own in this folder is passed to that wrapper. */
#include "faces/preload/face.h"

#include <linux/aio_abi.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/sys.h"

enum { ARGUMENTS = 6, ERRNO_MAX = 4095 };

#define INT(index) ((int)a[index])
#define SIZE(index) ((size_t)a[index])
#define POINTER(index) ((void *)a[index])
#define ADDRESS(index) ((struct sockaddr *)a[index])

/* The system calls count their time-out down, where libc's functions hide that. */
static long wait_counting_down(long number, const long *a, struct timespec *timeout)
{
	const struct {
		const sigset_t *set;
		size_t size;
	} *masking = number == SYS_pselect6 ? POINTER(5) : NULL;
	uint64_t start = clock_now();
	long result = number == SYS_ppoll ? ppoll(POINTER(0), SIZE(1), timeout, POINTER(3))
	                                  : pselect(INT(0), POINTER(1), POINTER(2), POINTER(3), timeout,
	                                            masking ? masking->set : NULL);
	if (timeout && (result >= 0 || errno == EINTR) && (timeout->tv_sec || timeout->tv_nsec) &&
	    timeout->tv_sec <= UINT32_MAX)
		timespec_or_null(time_until(start + duration_of_timespec(timeout)), timeout);
	return result;
}

static long move_bytes(long number, const long *a)
{
	switch (number) {
	case SYS_read:
		return read(INT(0), POINTER(1), SIZE(2));
	case SYS_write:
		return write(INT(0), POINTER(1), SIZE(2));
	case SYS_readv:
		return readv(INT(0), POINTER(1), INT(2));
	case SYS_writev:
		return writev(INT(0), POINTER(1), INT(2));
	case SYS_preadv2:
		return preadv2(INT(0), POINTER(1), INT(2), a[3], INT(5));
	case SYS_pwritev2:
		return pwritev2(INT(0), POINTER(1), INT(2), a[3], INT(5));
	case SYS_recvfrom:
		return recvfrom(INT(0), POINTER(1), SIZE(2), INT(3), ADDRESS(4), POINTER(5));
	case SYS_sendto:
		return sendto(INT(0), POINTER(1), SIZE(2), INT(3), ADDRESS(4), (socklen_t)a[5]);
	case SYS_recvmsg:
		return recvmsg(INT(0), POINTER(1), INT(2));
	case SYS_recvmmsg:
		return recvmmsg(INT(0), POINTER(1), (unsigned)a[2], INT(3), POINTER(4));
	default:
		return NOT_OURS;
	}
}

static long manage_socket(long number, const long *a)
{
	switch (number) {
	case SYS_sendmsg:
		return sendmsg(INT(0), POINTER(1), INT(2));
	case SYS_sendmmsg:
		return sendmmsg(INT(0), POINTER(1), (unsigned)a[2], INT(3));
	case SYS_sendfile:
		return sendfile(INT(0), INT(1), POINTER(2), SIZE(3));
	case SYS_splice:
		return splice(INT(0), POINTER(1), INT(2), POINTER(3), SIZE(4), (unsigned)a[5]);
	case SYS_socket:
		return socket(INT(0), INT(1), INT(2));
	case SYS_accept:
		return accept(INT(0), ADDRESS(1), POINTER(2));
	case SYS_accept4:
		return accept4(INT(0), ADDRESS(1), POINTER(2), INT(3));
	case SYS_connect:
		return connect(INT(0), ADDRESS(1), (socklen_t)a[2]);
	case SYS_listen:
		return listen(INT(0), INT(1));
	case SYS_getsockname:
		return getsockname(INT(0), ADDRESS(1), POINTER(2));
	case SYS_getpeername:
		return getpeername(INT(0), ADDRESS(1), POINTER(2));
	case SYS_shutdown:
		return shutdown(INT(0), INT(1));
	case SYS_setsockopt:
		return setsockopt(INT(0), INT(1), INT(2), POINTER(3), (socklen_t)a[4]);
	case SYS_getsockopt:
		return getsockopt(INT(0), INT(1), INT(2), POINTER(3), POINTER(4));
	case SYS_ioctl:
		return ioctl(INT(0), SIZE(1), a[2]);
	case SYS_fcntl:
		return fcntl(INT(0), INT(1), a[2]);
	case SYS_dup:
		return dup(INT(0));
	case SYS_dup3:
		return dup3(INT(0), INT(1), INT(2));
#ifdef SYS_dup2
	case SYS_dup2:
		return dup2(INT(0), INT(1));
#endif
	case SYS_close:
		return route_closing(INT(0)) ? NOT_OURS : close(INT(0));
	case SYS_close_range:
		return OURS_OR(route_close_range((unsigned)a[0], (unsigned)a[1], INT(2)), (int)NOT_OURS);
	default:
		return NOT_OURS;
	}
}

static long wait_for_events(long number, const long *a)
{
	switch (number) {
#ifdef SYS_poll
	case SYS_poll:
		return poll(POINTER(0), SIZE(1), INT(2));
	case SYS_select:
		if (!route_selects(&(int){ INT(0) }, (fd_set *const[]){ POINTER(1), POINTER(2), POINTER(3) }))
			return NOT_OURS; /* since libc's select is another system call */
		return select(INT(0), POINTER(1), POINTER(2), POINTER(3), POINTER(4));
	case SYS_epoll_create:
		return epoll_create(INT(0));
	case SYS_epoll_wait:
		return epoll_wait(INT(0), POINTER(1), INT(2), INT(3));
#endif
	case SYS_ppoll:
		return a[3] && a[4] != KERNEL_SIGSET_SIZE ? NOT_OURS : wait_counting_down(number, a, POINTER(2));
	case SYS_pselect6:
		return wait_counting_down(number, a, POINTER(4));
	case SYS_epoll_create1:
		return epoll_create1(INT(0));
	case SYS_epoll_ctl:
		return epoll_ctl(INT(0), INT(1), INT(2), POINTER(3));
	case SYS_epoll_pwait:
		return epoll_pwait(INT(0), POINTER(1), INT(2), INT(3), POINTER(4));
	case SYS_epoll_pwait2:
		return is_ours(INT(0)) ? epoll_pwait2(INT(0), POINTER(1), INT(2), POINTER(3), POINTER(4)) : NOT_OURS;
	default:
		return NOT_OURS;
	}
}

/* For the calls that go on to the kernel as they are. */
static void prepare_for(long number, const long *a)
{
	const struct iocb *const *requests = POINTER(2);
	switch (number) {
	case SYS_execve:
	case SYS_execveat:
		shunt_plain_before_exec();
		shunt_plain_halt();
		break;
	case SYS_io_submit:
		for (long i = 0; requests && i < a[1]; i++)
			if (requests[i])
				shunt_plain_disable((int)requests[i]->aio_fildes, DISABLED_ASYNCHRONOUS);
		break;
	default:
		break;
	}
}

long call_kernel(long number, const long *a)
{
	long result = sys_call(number, a[0], a[1], a[2], a[3], a[4], a[5]);
	if (result >= 0 || result < -ERRNO_MAX)
		return result;
	errno = (int)-result;
	return -1;
}

INTERPOSE long syscall(long number, ...)
{
	long a[ARGUMENTS];
	va_list rest;
	va_start(rest, number);
	for (int i = 0; i < ARGUMENTS; i++)
		a[i] = va_arg(rest, long);
	va_end(rest);
	/* An allocator calls this to get round other libraries' read and write, so only our sockets go to those. */
	long result = is_ours(INT(0)) ? move_bytes(number, a) : NOT_OURS;
	if (result != NOT_OURS || (result = manage_socket(number, a)) != NOT_OURS ||
	    (result = wait_for_events(number, a)) != NOT_OURS || (result = open_by_number(number, a)) != NOT_OURS ||
	    (result = limit_by_number(number, a)) != NOT_OURS || (result = change_process(number, a)) != NOT_OURS)
		return result;
	prepare_for(number, a);
	result = call_kernel(number, a);
	if (number == SYS_execve || number == SYS_execveat)
		shunt_plain_resume();
	return result;
}
