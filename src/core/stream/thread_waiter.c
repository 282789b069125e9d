#include "core/stream/thread_waiter.h"

#include <stdlib.h>

#include "base/grow.h"

enum { EVENT_BATCH = 32 };

struct doorbell {
	uint64_t serial; /* the serial of the socket whose doorbell is registered; 0 if none */
	uint64_t round;
};

static pthread_key_t key;
static int key_error;

static void destroy(void *argument)
{
	struct thread_waiter *waiter = argument;
	waiter_close(&waiter->waiter);
	free(waiter->doorbells);
	free(waiter);
}

static void create_key(void)
{
	key_error = pthread_key_create(&key, destroy);
}

int thread_waiter_begin(struct thread_waiter **out)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, create_key);
	if (key_error)
		return -ENOMEM;
	struct thread_waiter *waiter = pthread_getspecific(key);
	if (!waiter && (!(waiter = calloc(1, sizeof *waiter)) || pthread_setspecific(key, waiter) != 0)) {
		free(waiter);
		return -ENOMEM;
	}
	if (!waiter_is_open(&waiter->waiter)) {
		waiter->capacity = 0;
		if (waiter_open(&waiter->waiter) != 0)
			return -ENOMEM; /* the only shortage that poll can report */
	}
	waiter->round++;
	*out = waiter;
	return 0;
}

int thread_waiter_listen(struct thread_waiter *waiter, const struct sock *sock, struct wait_source source)
{
	if (!grow_to_hold(&waiter->doorbells, &waiter->capacity, sizeof *waiter->doorbells, (size_t)source.fd))
		return -ENOMEM;
	struct doorbell *doorbell = &waiter->doorbells[source.fd];
	if (doorbell->serial != sock->serial) {
		int error = sys_epoll_ctl(waiter->waiter.epoll_fd, EPOLL_CTL_ADD, source.fd,
		                          source.doorbell_events | EPOLLET, (uint64_t)source.fd);
		if (error && error != -EEXIST)
			return -ENOMEM;
	}
	*doorbell = (struct doorbell){ sock->serial, waiter->round };
	return 0;
}

int thread_waiter_sleep(struct thread_waiter *waiter, uint64_t deadline)
{
	struct epoll_event events[EVENT_BATCH] = { 0 };
	int count = waiter_sleep(&waiter->waiter, events, EVENT_BATCH, deadline);
	for (int i = 0; i < count; i++) {
		uint64_t fd = events[i].data.u64;
		if (fd < waiter->capacity && waiter->doorbells[fd].round != waiter->round) {
			sys_epoll_ctl(waiter->waiter.epoll_fd, EPOLL_CTL_DEL, (int)fd, 0, 0);
			waiter->doorbells[fd].serial = 0;
		}
	}
	return count;
}
