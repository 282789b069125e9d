/* poll over the core's sockets and kernel descriptors. Readiness that shows in memory costs no system call; one ppoll
 * asks the kernel about everything else. */
#include <stdlib.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/interruption.h"
#include "core/stream/thread_waiter.h"

enum { ON_STACK = 16 };

struct item {
	struct sock *sock; /* held; NULL for a kernel descriptor */
	struct watcher watcher;
	struct thread_waiter *waiter;
	bool asks_kernel;
};

struct poll_call {
	struct pollfd *fds;
	size_t count, sock_count;
	struct item *items;
	struct pollfd *asked; /* what is passed to ppoll, with one spare entry for the waiter */
	size_t asked_count;
	struct thread_waiter *waiter; /* NULL until the call starts watching its sockets */
	const sigset_t *mask;
	struct interruption since; /* the signal counts when the call first found nothing ready */
};

static int look_in_memory(struct poll_call *call)
{
	int ready = 0;
	call->asked_count = 0;
	for (size_t i = 0; i < call->count; i++) {
		struct pollfd *fd = &call->fds[i], ask = *fd;
		struct item *item = &call->items[i];
		unsigned events = (unsigned short)fd->events;
		fd->revents = 0;
		item->asks_kernel = fd->fd >= 0;
		if (item->sock) {
			struct wait_source source = sock_source(item->sock);
			item->asks_kernel = !source.doorbell_events;
			ask = (struct pollfd){ .fd = source.fd, .events = (short)sock_want(item->sock, events) };
			/* The kernel does not know of bytes that a link has already taken from it. */
			fd->revents = (short)sock_ready(item->sock, events, item->asks_kernel ? 0 : KERNEL_UNASKED);
		}
		if (item->asks_kernel)
			call->asked[call->asked_count++] = ask;
		ready += fd->revents != 0;
	}
	return ready;
}

static int merge_answers(struct poll_call *call)
{
	int ready = 0;
	const struct pollfd *answer = call->asked;
	for (size_t i = 0; i < call->count; i++) {
		struct pollfd *fd = &call->fds[i];
		struct sock *sock = call->items[i].sock;
		unsigned said = call->items[i].asks_kernel ? (unsigned short)answer++->revents : 0;
		if (said)
			fd->revents = (short)(sock ? sock_ready(sock, (unsigned short)fd->events, said) : said);
		ready += fd->revents != 0;
	}
	return ready;
}

static int ask_kernel(struct poll_call *call, size_t count, uint64_t timeout)
{
	struct timespec time;
	int result = sys_wait(SYS_ppoll, call->asked, count, timespec_or_null(timeout, &time), call->mask,
	                      KERNEL_SIGSET_SIZE);
	return result < 0 ? result : merge_answers(call);
}

static int look(struct poll_call *call)
{
	int ready = look_in_memory(call), result;
	if (call->asked_count == 0 && (ready || !call->mask))
		return ready;
	result = ask_kernel(call, call->asked_count, 0);
	return result == -EINTR && ready ? ready : result;
}

static void notify(struct watcher *watcher)
{
	waiter_kick(&container_of(watcher, struct item, watcher)->waiter->waiter);
}

static int begin_watching(struct poll_call *call)
{
	int error = thread_waiter_begin(&call->waiter);
	for (size_t i = 0; i < call->count && !error; i++) {
		struct item *item = &call->items[i];
		if (item->sock) {
			item->waiter = call->waiter;
			item->watcher = (struct watcher){ .notify = notify };
			sock_watch(item->sock, &item->watcher);
		}
	}
	return error;
}

static int arm_doorbells(struct poll_call *call)
{
	for (size_t i = 0; i < call->count; i++) {
		struct sock *sock = call->items[i].sock;
		if (!sock)
			continue;
		struct wait_source source = sock_source(sock);
		int error =
			source.fd >= 0 && source.doorbell_events ? thread_waiter_listen(call->waiter, sock, source) : 0;
		if (error)
			return error;
		sock_arm(sock, (unsigned short)call->fds[i].events);
	}
	return 0;
}

static int sleep_once(struct poll_call *call, uint64_t deadline)
{
	int result = arm_doorbells(call);
	if (result)
		return result;
	if (look_in_memory(call) > 0)
		return look(call);
	if (interruption_came(call->since, false))
		return -EINTR;
	if (call->asked_count == 0 && !call->mask) {
		result = thread_waiter_sleep(call->waiter, deadline);
		return result < 0 ? result : look(call);
	}
	struct pollfd *doorbells = &call->asked[call->asked_count];
	*doorbells = (struct pollfd){ .fd = call->waiter->waiter.epoll_fd, .events = POLLIN };
	result = ask_kernel(call, call->asked_count + 1, time_until(deadline));
	if (result < 0 || !doorbells->revents)
		return result;
	thread_waiter_sleep(call->waiter, 0);
	return look(call);
}

static int wait_for_events(struct poll_call *call, uint64_t timeout)
{
	static _Thread_local struct spin_history spin_history;
	uint64_t deadline = deadline_after(timeout);
	struct spin spin;
	int result;
	call->since = interruption_begin();
	for (spin_begin(&spin, &spin_history, deadline, call->count > ON_STACK ? 1 : 8);
	     !interruption_came(call->since, false) && spin_again(&spin);)
		if ((result = look(call)) != 0) {
			spin_succeeded(&spin);
			return result;
		}
	result = begin_watching(call);
	while (result == 0 && (result = sleep_once(call, deadline)) == 0 && time_until(deadline) > 0)
		;
	return result;
}

static void release_socks(void *argument)
{
	struct poll_call *call = argument;
	for (size_t i = 0; i < call->count; i++) {
		struct item *item = &call->items[i];
		if (item->sock && call->waiter)
			sock_unwatch(item->sock, &item->watcher);
		if (item->sock)
			sock_release(item->sock);
	}
	if (call->count > ON_STACK)
		free(call->items);
}

static int run(struct poll_call *call, uint64_t timeout)
{
	struct timespec time;
	if (call->sock_count == 0)
		return sys_wait(SYS_ppoll, call->fds, call->count, timespec_or_null(timeout, &time), call->mask,
		                KERNEL_SIGSET_SIZE);
	int result = look(call);
	return result != 0 || timeout == 0 ? result : wait_for_events(call, timeout);
}

int sock_poll(struct pollfd *fds, nfds_t count, uint64_t timeout, const sigset_t *mask)
{
	struct item items[ON_STACK];
	struct pollfd asked[ON_STACK + 1];
	struct poll_call call = { .fds = fds, .count = count, .items = items, .asked = asked, .mask = mask };
	struct rlimit limit;
	int result;
	pthread_testcancel();
	if (count > FD_SETSIZE && (getrlimit(RLIMIT_NOFILE, &limit) != 0 || count > limit.rlim_cur))
		return -EINVAL;
	if (count > 0 && !fds)
		return -EFAULT;
	if (count > ON_STACK) {
		if (!(call.items = malloc(count * sizeof *items + (count + 1) * sizeof *asked)))
			return -ENOMEM;
		call.asked = (struct pollfd *)(void *)(call.items + count);
	}
	for (size_t i = 0; i < count; i++)
		call.sock_count += (call.items[i].sock = sock_hold(fds[i].fd)) != NULL;
	pthread_cleanup_push(release_socks, &call);
	result = run(&call, timeout);
	pthread_cleanup_pop(true);
	return result;
}

int shunt_sock_poll(struct pollfd *fds, nfds_t count, uint64_t timeout)
{
	return sock_poll(fds, count, timeout, NULL);
}
