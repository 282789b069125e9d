/* For ThreadSanitizer alone. That tool takes poll and epoll_wait for the kernel's, and ignores every atomic operation
 * within them, so that all which the preload's locks protect would seem to race. These definitions replace its own. */
#include <dlfcn.h>
#include <poll.h>
#include <sys/epoll.h>

#define PRELOADS(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

int poll(struct pollfd *entries, nfds_t count, int timeout_ms)
{
	return PRELOADS(poll)(entries, count, timeout_ms);
}

int ppoll(struct pollfd *entries, nfds_t count, const struct timespec *limit, const sigset_t *mask)
{
	return PRELOADS(ppoll)(entries, count, limit, mask);
}

int epoll_wait(int set, struct epoll_event *events, int room, int timeout_ms)
{
	return PRELOADS(epoll_wait)(set, events, room, timeout_ms);
}

int epoll_pwait(int set, struct epoll_event *events, int room, int timeout_ms, const sigset_t *mask)
{
	return PRELOADS(epoll_pwait)(set, events, room, timeout_ms, mask);
}
