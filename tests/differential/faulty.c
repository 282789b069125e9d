/* A preload that departs from TCP in the way that SHUNT_TEST_FAULT names, to show that the tester notices. */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static bool fault_is(const char *name)
{
	const char *fault = getenv("SHUNT_TEST_FAULT");
	return fault && strcmp(fault, name) == 0;
}

ssize_t readv(int fd, const struct iovec *pieces, int count)
{
	ssize_t size = REAL(readv)(fd, pieces, count);
	if (size > 0 && fault_is("wrong-byte"))
		*(char *)pieces[0].iov_base ^= 1;
	return size;
}

ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
	ssize_t result = REAL(recv)(fd, buffer, size, flags);
	if (result < 0 && errno == EAGAIN && fault_is("wrong-errno"))
		errno = EINTR;
	return result;
}

ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
	return REAL(send)(fd, buffer, size, fault_is("no-sigpipe") ? flags | MSG_NOSIGNAL : flags);
}

int epoll_ctl(int set, int operation, int fd, struct epoll_event *event)
{
	struct epoll_event changed = *event;
	if (fault_is("edge-is-level"))
		changed.events &= ~EPOLLET;
	if (fault_is("edge-fires-once") && changed.events & EPOLLET)
		changed.events |= EPOLLONESHOT;
	return REAL(epoll_ctl)(set, operation, fd, &changed);
}

int epoll_wait(int set, struct epoll_event *events, int room, int timeout)
{
	if (timeout >= 0)
		return REAL(epoll_wait)(set, events, room, timeout);
	int count = REAL(epoll_wait)(set, events, room, 0);
	if (count || fault_is("never-blocks"))
		return count;
	return fault_is("lost-wake-up") ? pause() : REAL(epoll_wait)(set, events, room, timeout);
}
