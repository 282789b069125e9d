/* The socket object of the stream core, shared by its files and by the cores that add kinds of socket (datagram and
 * plain_rdma). A stream's descriptor is a real TCP socket, so the kernel handles addresses, ports and keepalives. The
 * bytes go by whichever link the hello chose. */
#pragma once

#include <signal.h>

#include "base/spin.h"
#include "base/stats_page.h"
#include "core/stream/api.h"
#include "core/stream/handle.h"
#include "setup/dial.h"
#include "setup/listener.h"

/* A socket may alternate between IDLE and CONNECTING. CONNECTED and LISTENING are final, except that a kind may return
 * a listener to IDLE. */
enum sock_state { SOCK_IDLE, SOCK_CONNECTING, SOCK_CONNECTED, SOCK_LISTENING };

/* The options that the core keeps. An accepted socket inherits them from its listener; the kernel passes on its own
 * options. */
struct sock_options {
	_Atomic uint64_t send_timeout, receive_timeout; /* or NEVER */
	uint32_t number[OPTION_NUMBER_COUNT];
	struct linger linger;
	uint8_t paths;
	/* The program cleared TCP_NODELAY. Unless it does, rsockets never delays a send. */
	bool asked_for_delay;
};
_Static_assert(sizeof(struct sock_options) <= ACCEPTOR_OWNER_DATA_SIZE, "they travel with each arrival");

/* A waiting thread or a poll set, to be notified of changes to a socket that the socket's wait source does not show. */
struct watcher {
	struct list in_sock;
	/* Called when the socket's readiness may have changed. Runs under LEAF_WATCHERS. */
	void (*notify)(struct watcher *watcher);
	/* Called when the socket is being destroyed, and must call sock_unwatch. NULL for a thread, whose reference
	 * keeps the socket alive. */
	void (*sock_destroyed)(struct watcher *watcher);
	atomic_bool wants_stalls; /* also notify this watcher when a send finds no room */
};

struct sock;

/* The operations that differ between kinds of socket. A core above this one adds a kind, and the stream core knows the
 * kind only by this table. `source`, `ready`, `arm` and `arrivals` are like a link's, but work in any state. */
struct sock_kind {
	int type, protocol;
	enum stats_face face; /* the face under which `shunt stat` lists the connections */
	/* The reason reported for every connection's path, or NULL if each has a reason from its hello. */
	const char *fixed_reason;
	/* True if bind, rather than connect, freezes the buffer sizes and the allowed paths. */
	bool bind_fixes_options;
	int (*open)(struct sock *sock); /* optional */
	/* Closes the descriptor and frees the kind's state. Runs under the control lock, also after `open` has
	 * failed. */
	void (*close)(struct sock *sock);
	int (*connect)(struct sock *sock, const struct sockaddr *address, socklen_t size);
	int (*name_peer)(struct sock *sock, struct sockaddr *address, socklen_t *size);
	const char *(*path)(struct sock *sock); /* the name of the path; NULL if the socket has no peer */
	/* Sends if `event` is POLLOUT, else receives, and releases the caller's reference to the socket. `message` may
	 * be NULL. */
	ssize_t (*transfer)(struct sock *sock, struct iov_cursor *cursor, struct msghdr *message, unsigned event,
	                    int flags);
	struct wait_source (*source)(struct sock *sock);
	unsigned (*ready)(struct sock *sock, unsigned want, unsigned kernel_events);
	void (*arm)(struct sock *sock, unsigned want);
	/* Stores a count that grows when input arrives, for EPOLLET. Returns false if the count misses some arrivals,
	 * in which case every edge of the wait source counts as one too. */
	bool (*arrivals)(struct sock *sock, uint64_t *count);
};
extern const struct sock_kind stream_kind;

struct sock {
	struct handle handle;
	_Atomic uint32_t state; /* also a futex */
	atomic_bool nonblocking;
	struct link *link;                /* once CONNECTED */
	_Atomic(struct link *) fast_link; /* `link` again if its fast path may be used, else NULL */
	struct stats_slot stats_slot;
	struct listener *listener;   /* once LISTENING */
	struct mapped_io *mapped_io; /* if the link has records */
	const struct sock_kind *kind;
	void *kind_state;              /* what the kind keeps for this socket; the stream core never looks inside */
	atomic_bool options_are_fixed; /* set by a kind that has no connection, once the socket is bound or used */
	struct spin_history send_spins, receive_spins;
	struct sock_options options;

	/* The watchers, under LEAF_WATCHERS. Threads have their own list because a forked child must drop it: the nodes
	 * are on the stacks of threads that the child does not have. */
	struct list watching_sets, watching_threads;
	uint32_t threads_epoch;
	atomic_uint watcher_count;
	atomic_uint stalls;
	uint64_t serial; /* distinguishes this socket from earlier ones with the same descriptor number */

	/* Under the control lock. */
	int family, descriptor_flags, backlog;
	struct dial *dial;
	_Atomic int connect_error;  /* why the last connect failed, until that is reported */
	atomic_bool connect_failed; /* set until the next connect */
	atomic_bool connect_unreported;
	_Atomic uint32_t dial_epoch;
	struct list mapped_buffers; /* see mappings.c */
	void *route;
	size_t route_size;
	char reason[REASON_MAX];
};

static inline struct sock *sock_hold(int fd)
{
	return (struct sock *)handle_hold(fd, HANDLE_SOCK);
}

static inline void sock_release(struct sock *sock)
{
	handle_release(&sock->handle);
}

static inline enum sock_state sock_state(const struct sock *sock)
{
	/* Acquire, paired with the store in sock_set_state: the link or listener is fully initialised. */
	return (enum sock_state)atomic_load_explicit(&sock->state, memory_order_acquire);
}

static inline bool sock_may_block(const struct sock *sock, int flags)
{
	return !(flags & MSG_DONTWAIT) && !atomic_load_explicit(&sock->nonblocking, memory_order_relaxed);
}

/* stats.c. A stream gets its stats slot when it connects, and in a forked child at its first use there. */
void sock_open_stats_slot(struct sock *sock);
void sock_count_first(struct sock *sock, enum flow flow, size_t bytes);

static inline void sock_count(struct sock *sock, enum flow flow, size_t bytes)
{
	if (unlikely(!stats_slot_count(&sock->stats_slot, flow, bytes)))
		sock_count_first(sock, flow, bytes);
}

static inline enum flow flow_of_event(unsigned event)
{
	return event & POLLIN ? FLOW_RECEIVED : FLOW_SENT;
}

/* sock.c */
/* As shunt_sock_open, for any kind of socket. */
int sock_open(const struct sock_kind *kind, int family, int type, int protocol);
/* Allocates an IDLE socket around `fd`, not yet in the handle table. Returns NULL if memory has run out. */
struct sock *sock_create(int fd, int family, const struct sock_kind *kind, const struct sock_options *options);
/* Enters the socket in the handle table and returns its descriptor. On failure, destroys the socket and returns a
 * negative errno. */
int sock_publish(struct sock *sock);
/* Sets the state, and wakes the threads and poll sets that wait on the socket. */
void sock_set_state(struct sock *sock, enum sock_state state);
/* getpeername if `of_peer`, else getsockname. The addresses are the link's if it has its own, else the kernel's. */
int sock_name_end(const struct sock *sock, bool of_peer, struct sockaddr *address, socklen_t *size);
/* stream.c */
/* Opens the link that a finished handshake agreed on, and makes the socket CONNECTED. Returns 0 or a negative errno. */
int sock_take_handshake(struct sock *sock, struct handshake *handshake);

/* options.c */
struct sock_options sock_default_options(void);
struct terms sock_terms(const struct sock *sock);
struct listener_terms sock_listener_terms(const struct sock *sock);
/* Replaces the requested queue sizes with those that the new link granted, and applies keepalive and delay to it. */
void sock_apply_link_options(struct sock *sock);

/* transfer.c */
/* The slow path for one buffer, on a socket of any kind. Sends if `event` is POLLOUT, else receives. */
ssize_t sock_transfer_buffer(int fd, const void *buffer, size_t size, int flags, unsigned event);
ssize_t stream_transfer(struct sock *sock, struct iov_cursor *cursor, struct msghdr *message, unsigned event,
                        int flags);

/* connect.c */
int stream_connect(struct sock *sock, const struct sockaddr *address, socklen_t size);
/* Waits while the socket is CONNECTING. Returns 0 once it is CONNECTED, -EAGAIN if it may wait no longer, or another
 * negative errno. */
int sock_await_connection(struct sock *sock, bool may_block, uint64_t deadline);
/* In a forked child, fails a connect that the parent had under way, and returns true. Otherwise returns false. */
bool sock_check_inherited_dial(struct sock *sock);

/* readiness.c: wrappers of the kind's operations that accept all of poll's event bits. */
struct wait_source sock_source(struct sock *sock);
/* Reduces `events` to the bits to poll for on a wait source whose readiness the kernel knows. */
unsigned sock_want(const struct sock *sock, unsigned events);
unsigned sock_ready(struct sock *sock, unsigned events, unsigned kernel_events);
void sock_arm(struct sock *sock, unsigned events);
bool sock_arrivals(struct sock *sock, uint64_t *count);
void sock_watch(struct sock *sock, struct watcher *watcher);
void sock_unwatch(struct sock *sock, struct watcher *watcher);
/* Notifies every watcher. This and sock_doorbell_taken are also the link's callbacks. */
void sock_changed(void *sock);
void sock_doorbell_taken(void *sock);
/* Records that a send found no room, so that an EPOLLET set reports the next EPOLLOUT. */
void sock_stalled(struct sock *sock);
/* Removes a socket that is being destroyed from every poll set. Needs the control lock. */
void sock_detach_watchers(struct sock *sock);

/* poll.c: shunt_sock_poll, sleeping under a signal mask if there is one. */
int sock_poll(struct pollfd *fds, nfds_t count, uint64_t timeout, const sigset_t *mask);
