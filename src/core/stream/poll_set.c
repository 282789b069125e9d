/* Creating, changing and destroying a poll set. poll_set_wait.c does the waiting. */
#include "core/stream/poll_set.h"

#include "base/grow.h"

void set_warm(struct set_entry *entry)
{
	struct poll_set *set = entry->set;
	entry->idle_since = 0;
	if (entry->disabled || list_linked(&entry->in_hot))
		return;
	list_append(&set->hot, &entry->in_hot);
	set->hot_count++;
}

void set_warm_all(struct poll_set *set)
{
	for (size_t fd = 0; fd < set->capacity; fd++)
		if (set->by_fd[fd]) {
			set->by_fd[fd]->source_signalled = true;
			set_warm(set->by_fd[fd]);
		}
}

void set_drop_from_hot(struct set_entry *entry)
{
	entry->set->hot_count -= list_linked(&entry->in_hot);
	list_remove(&entry->in_hot);
}

void set_wake_sleeper(struct poll_set *set)
{
	if (set->hot_count > 0 && set->sleepers > 0)
		waiter_kick(&set->waiter);
}

int set_ensure_waiter(struct poll_set *set)
{
	struct waiter waiter;
	if (likely(waiter_is_open(&set->waiter)))
		return 0;
	int error = waiter_open(&waiter);
	if (!error &&
	    (error = sys_epoll_ctl(waiter.epoll_fd, EPOLL_CTL_ADD, set->handle.fd, EPOLLIN, KERNEL_SET_COOKIE)))
		waiter_close(&waiter);
	if (error)
		return error;
	leaf_lock(LEAF_WATCHERS);
	set->waiter = waiter;
	set->sleepers = 0;
	leaf_unlock(LEAF_WATCHERS);
	for (size_t fd = 0; fd < set->capacity; fd++)
		if (set->by_fd[fd])
			set->by_fd[fd]->listened_fd = -1;
	set_warm_all(set);
	return 0;
}

static void notify(struct watcher *watcher)
{
	struct set_entry *entry = container_of(watcher, struct set_entry, watcher);
	struct poll_set *set = entry->set;
	if (list_linked(&entry->in_notified))
		return;
	list_append(&set->notified, &entry->in_notified);
	if (!atomic_exchange(&set->has_notified, true) && set->sleepers > 0)
		waiter_kick(&set->waiter);
}

static void remove_entry(struct set_entry *entry)
{
	struct poll_set *set = entry->set;
	sock_unwatch(entry->sock, &entry->watcher);
	leaf_lock(LEAF_WATCHERS);
	list_remove(&entry->in_notified);
	leaf_unlock(LEAF_WATCHERS);
	set_drop_from_hot(entry);
	if (entry->listened_fd >= 0 && waiter_is_open(&set->waiter))
		sys_epoll_ctl(set->waiter.epoll_fd, EPOLL_CTL_DEL, entry->listened_fd, 0, 0);
	set->by_fd[entry->fd] = NULL;
	set->entry_count--;
	free(entry);
}

static void sock_destroyed(struct watcher *watcher)
{
	struct set_entry *entry = container_of(watcher, struct set_entry, watcher);
	struct poll_set *set = entry->set;
	object_lock(&set->lock);
	remove_entry(entry);
	object_unlock(&set->lock);
}

static void set_interest(struct set_entry *entry, const struct epoll_event *event)
{
	entry->interest = *event;
	entry->disabled = false;
	entry->report_pending = true;
	entry->watcher.wants_stalls = (event->events & EPOLLET) && (event->events & (EPOLLOUT | EPOLLWRNORM));
	set_warm(entry);
	set_wake_sleeper(entry->set);
}

static int add_entry(struct poll_set *set, struct sock *sock, const struct epoll_event *event)
{
	int fd = sock->handle.fd;
	struct set_entry *entry = NULL;
	if (!grow_to_hold(&set->by_fd, &set->capacity, sizeof(void *), (size_t)fd) || !(entry = malloc(sizeof *entry)))
		return -ENOMEM;
	*entry = (struct set_entry){ .set = set,
		                     .sock = sock,
		                     .watcher = { .notify = notify, .sock_destroyed = sock_destroyed },
		                     .fd = fd,
		                     .listened_fd = -1 };
	list_init(&entry->in_hot);
	list_init(&entry->in_notified);
	set->by_fd[fd] = entry;
	set->entry_count++;
	sock_watch(sock, &entry->watcher);
	set_interest(entry, event);
	return 0;
}

static int control_sock(struct poll_set *set, int operation, struct sock *sock, const struct epoll_event *event)
{
	struct set_entry *entry = (size_t)sock->handle.fd < set->capacity ? set->by_fd[sock->handle.fd] : NULL;
	if (operation == EPOLL_CTL_ADD)
		return entry ? -EEXIST : add_entry(set, sock, event);
	if (operation != EPOLL_CTL_MOD && operation != EPOLL_CTL_DEL)
		return -EINVAL;
	if (!entry)
		return -ENOENT;
	if (operation == EPOLL_CTL_DEL)
		remove_entry(entry);
	else if ((event->events | entry->interest.events) & EPOLLEXCLUSIVE)
		return -EINVAL;
	else
		set_interest(entry, event);
	return 0;
}

/* Whether `fd` is a poll set. The table alone cannot tell: the program may have closed a set with libc's close, and got
 * the same number for something else. */
static bool is_a_set(int fd)
{
	struct poll_set *set = (struct poll_set *)handle_hold(fd, HANDLE_SET);
	if (!set)
		return false;
	object_lock(&set->lock);
	bool same_file = waiter_is_open(&set->waiter) &&
	                 sys_epoll_ctl(set->waiter.epoll_fd, EPOLL_CTL_MOD, fd, EPOLLIN, KERNEL_SET_COOKIE) == 0;
	object_unlock(&set->lock);
	handle_release(&set->handle);
	return same_file;
}

static int control(struct poll_set *set, int operation, int fd, const struct epoll_event *event)
{
	if (operation != EPOLL_CTL_DEL && !event)
		return -EFAULT;
	if (is_a_set(fd)) /* nested, a set would show the kernel only its kernel descriptors */
		return -EINVAL;
	struct sock *sock = sock_hold(fd);
	object_lock(&set->lock);
	int error = set_ensure_waiter(set);
	set->has_kernel_fds |= !sock;
	if (!error)
		error = sock ? control_sock(set, operation, sock, event)
		             : sys(SYS_epoll_ctl, set->handle.fd, operation, fd, event);
	object_unlock(&set->lock);
	if (sock)
		sock_release(sock);
	return error;
}

int shunt_sock_set_control(int set_fd, int operation, int fd, const struct epoll_event *event)
{
	struct poll_set *set = (struct poll_set *)handle_hold(set_fd, HANDLE_SET);
	if (!set)
		return set_error_for(set_fd);
	int error = control(set, operation, fd, event);
	handle_release(&set->handle);
	return error;
}

int set_error_for(int fd)
{
	return sys(SYS_fcntl, fd, F_GETFD) < 0 ? -EBADF : -EINVAL;
}

static void destroy(struct handle *handle)
{
	struct poll_set *set = container_of(handle, struct poll_set, handle);
	for (size_t fd = 0; fd < set->capacity; fd++)
		if (set->by_fd[fd])
			remove_entry(set->by_fd[fd]);
	waiter_close(&set->waiter);
	sys_close(handle->fd);
	object_lock_destroy(&set->lock);
	free(set->by_fd);
	free(set);
}

int set_wrap(int fd, bool is_shadow)
{
	if (fd < 0)
		return fd;
	struct poll_set *set = calloc(1, sizeof *set);
	if (!set) {
		sys_close(fd);
		return -ENOMEM;
	}
	set->handle = (struct handle){ .fd = fd, .kind = HANDLE_SET, .destroy = destroy };
	set->handle.is_hidden = is_shadow;
	set->has_kernel_fds = is_shadow;
	object_lock_init(&set->lock);
	list_init(&set->hot);
	list_init(&set->notified);
	int error = set_ensure_waiter(set);
	if (!error)
		error = handle_install(&set->handle);
	if (error)
		handle_destroy(&set->handle);
	return error ? error : fd;
}

int shunt_sock_set_open(int flags)
{
	return set_wrap(sys(SYS_epoll_create1, flags), false);
}
