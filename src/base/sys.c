#include "base/sys.h"

#include <pthread.h>
#include <sys/ioctl.h>
#include <time.h>

long sys_call_cancellable(long number, long a, long b, long c, long d, long e, long f)
{
	int before;
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &before); // NOLINT(cert-pos47-c): as glibc does
	long result = sys_call(number, a, b, c, d, e, f);
	pthread_setcanceltype(before, NULL);
	return result;
}

unsigned sys_poll_now(int fd, unsigned events)
{
	struct pollfd one = { .fd = fd, .events = (short)events };
	struct timespec now = { 0 };
	while (sys(SYS_ppoll, &one, 1, &now) == -EINTR)
		;
	return (unsigned short)one.revents;
}

int sys_take_socket_error(int fd)
{
	int error = 0;
	socklen_t size = sizeof error;
	int result = sys(SYS_getsockopt, fd, SOL_SOCKET, SO_ERROR, &error, &size);
	return result < 0 ? result : -error;
}

int sys_set_nonblocking(int fd, int nonblocking)
{
	return sys(SYS_ioctl, fd, FIONBIO, &nonblocking);
}

void sys_set_reset_on_close(int fd, int reset)
{
	struct linger linger = { .l_onoff = reset };
	sys(SYS_setsockopt, fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

int sys_random(void *bytes, size_t count)
{
	ssize_t got;
	do
		got = sys_size(SYS_getrandom, bytes, count);
	while (got == -EINTR);
	if (got < 0)
		return (int)got;
	return (size_t)got == count ? 0 : -EIO;
}
