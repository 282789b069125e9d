/* An epoll set that holds both the core's sockets and kernel descriptors, for repoll_* and core/plain_rdma.
 *
 * The program's descriptor is a kernel epoll set that holds its kernel descriptors, untouched. Each of the core's
 * sockets has an entry that is either hot (checked by every wait) or cold (armed, and skipped until its wait source
 * fires or its watcher is notified). So a wait costs in proportion to the active sockets, and changing a socket's
 * interest makes no system call. */
#pragma once

#include "base/waiter.h"
#include "core/stream/sock.h"

/* The event data under which the program's kernel set is registered in the waiter. */
#define KERNEL_SET_COOKIE (WAITER_KICKED - 1)

struct set_entry {
	struct poll_set *set;
	struct sock *sock; /* no reference is held: a socket removes its entries before it is freed */
	struct watcher watcher;
	struct list in_hot, in_notified;
	/* `fd` is the socket's descriptor. `listened_fd` is its wait source as registered in the waiter, or -1. */
	int fd, listened_fd;
	struct epoll_event interest;
	bool disabled;       /* by EPOLLONESHOT */
	uint64_t idle_since; /* 0 until a wait has found nothing to report */
	/* For EPOLLET: the socket's state at the last report, against which has_edge finds new edges. */
	bool report_pending, source_signalled, lacked_room;
	unsigned stalls_seen, ends_seen;
	uint64_t arrivals_seen;
};

struct poll_set {
	struct handle handle;
	struct object_lock lock;
	struct waiter waiter; /* holds the entries' sources and the program's kernel set */
	struct set_entry **by_fd;
	size_t capacity, entry_count, hot_count;
	struct list hot;
	bool has_kernel_fds, kernel_goes_first;
	struct spin_history spin_history;
	unsigned empty_polls; /* consecutive polls of the kernel that returned no event */
	uint64_t polled_at;
	/* The entries whose watchers were notified since the last wait. Changed under LEAF_WATCHERS. */
	struct list notified;
	atomic_bool has_notified;
	atomic_uint sleepers;
};

/* The functions from here to set_ensure_waiter need the set's lock. set_warm makes an entry hot. */
void set_warm(struct set_entry *entry);
void set_warm_all(struct poll_set *set);
void set_drop_from_hot(struct set_entry *entry);
/* Wakes a thread that sleeps on the set, if any entry is hot. Hot entries are not armed, so a thread that leaves some
 * behind must call this. */
void set_wake_sleeper(struct poll_set *set);
/* Opens the set's waiter if this process has none: at creation, and at first use in a forked child. Returns 0 or a
 * negative errno. */
int set_ensure_waiter(struct poll_set *set);

/* Makes a poll set around the kernel epoll set `fd`, which it then owns, and returns `fd` or a negative errno. A
 * negative `fd` is returned as it is. `is_shadow` says that `fd` duplicates a set of the program's, whose members may
 * change without the core's knowledge. */
int set_wrap(int fd, bool is_shadow);
/* shunt_sock_set_wait, sleeping under a signal mask if there is one. */
int set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout, const sigset_t *mask);

/* The error that epoll's calls give for a descriptor that is not a set: -EBADF or -EINVAL. */
int set_error_for(int fd);
