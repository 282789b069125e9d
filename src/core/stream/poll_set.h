/* An epoll set over our sockets and kernel descriptors.
 *
 * The program's descriptor is a kernel epoll set that holds its kernel descriptors, untouched. Each of our sockets has
 * an entry that is hot (looked at by every wait) or cold (armed, and left alone until its source or a poke says so).
 * So a wait costs in proportion to the active sockets, and changing a socket's interest makes no system call. */
#pragma once

#include "base/waiter.h"
#include "core/stream/sock.h"

#define KERNEL_SET_COOKIE (WAITER_KICKED - 1)

struct set_entry {
	struct poll_set *set;
	struct sock *sock; /* not held: it removes its entries before it goes */
	struct watcher watcher;
	struct list in_hot, in_poked;
	int fd, listened_fd; /* the second is the source in the waiter, or -1 */
	struct epoll_event interest;
	bool disabled;       /* by EPOLLONESHOT */
	uint64_t idle_since; /* 0 until a wait has found nothing to report */
	/* For EPOLLET: what the last report stood for. */
	bool owes_report, source_signalled, lacked_room;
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
	struct spin_history habit;
	unsigned quiet_asks; /* of the kernel, in a row, that brought nothing */
	uint64_t asked_at;
	/* Changed under LEAF_WATCHERS. */
	struct list poked;
	atomic_bool has_poked;
	atomic_uint sleepers;
};

/* The caller holds the set's lock. */
void set_warm(struct set_entry *entry);
void set_warm_all(struct poll_set *set);
void set_drop_from_hot(struct set_entry *entry);
/* Hot entries are not armed, so a thread that leaves some behind must pass them to any that sleeps. */
void set_hand_over(struct poll_set *set);
/* Gives a forked child a waiter of its own. */
int set_adopt(struct poll_set *set);

/* Takes a kernel epoll set, or passes a negative errno through. Returns the descriptor. A twin duplicates one of the
 * program's, whose members may change without our knowing. */
int set_open_around(int fd, bool is_twin);
/* shunt_sock_set_wait, sleeping under a signal mask if there is one. */
int set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout, const sigset_t *mask);

/* What epoll's calls say of a descriptor that is not a set. */
int set_error_for(int fd);
