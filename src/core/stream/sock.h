/* A socket of the stream core. A stream's descriptor is a real TCP socket, so addresses, ports and keepalives are the
 * kernel's; its bytes go by whichever link the hello chose. */
#pragma once

#include <signal.h>

#include "base/spin.h"
#include "base/stats_page.h"
#include "core/stream/api.h"
#include "core/stream/handle.h"
#include "setup/dial.h"
#include "setup/listener.h"

/* IDLE and CONNECTING alternate. The other two are final, except that a kind may return a listener to IDLE. */
enum sock_state { SOCK_IDLE, SOCK_CONNECTING, SOCK_CONNECTED, SOCK_LISTENING };

/* All that an accepted socket inherits from us; the kernel hands on its own options. */
struct sock_options {
	_Atomic uint64_t send_timeout, receive_timeout; /* or NEVER */
	uint32_t number[OPTION_NUMBER_COUNT];
	struct linger linger;
	uint8_t paths;
	bool asked_for_delay; /* by clearing TCP_NODELAY; rsockets otherwise holds nothing back */
};
_Static_assert(sizeof(struct sock_options) <= ACCEPTOR_NOTE_SIZE, "they travel with each arrival");

/* A thread or a poll set that must hear of news which the socket's wait source does not show. */
struct watcher {
	struct list in_sock;
	/* Runs under LEAF_WATCHERS. */
	void (*poke)(struct watcher *watcher);
	/* The socket is being destroyed: call sock_unwatch. NULL for a thread, which holds the socket. */
	void (*orphaned)(struct watcher *watcher);
	atomic_bool hears_stalls; /* is poked too when a send finds no room */
};

struct sock;

/* What differs between kinds of socket. A core above this one adds a kind, and this table is all that the stream core
 * knows of it. The last four operations are as a link's, but work in any state. */
struct sock_kind {
	int type, protocol;
	enum stats_face face;           /* under which `shunt stat` lists its connections */
	const char *fixed_reason;       /* why they take their path, or NULL if each has a reason from its hello */
	bool bind_fixes_options;        /* whether bind, rather than connect, ends the choice of buffers and paths */
	int (*open)(struct sock *sock); /* optional */
	/* Closes the descriptor. Under the control lock, also after `open` has failed. */
	void (*close)(struct sock *sock);
	int (*connect)(struct sock *sock, const struct sockaddr *address, socklen_t size);
	int (*name_peer)(struct sock *sock, struct sockaddr *address, socklen_t *size);
	const char *(*path)(struct sock *sock); /* NULL if it has no peer */
	/* Sends for POLLOUT, else receives, and releases the socket. `message` may be NULL. */
	ssize_t (*transfer)(struct sock *sock, struct iov_cursor *cursor, struct msghdr *message, unsigned event,
	                    int flags);
	struct wait_source (*source)(struct sock *sock);
	unsigned (*ready)(struct sock *sock, unsigned want, unsigned kernel_events);
	void (*arm)(struct sock *sock, unsigned want);
	/* False where every edge of the wait source is an arrival, beside any that it counts. */
	bool (*arrivals)(struct sock *sock, uint64_t *count);
};
extern const struct sock_kind stream_kind;

struct sock {
	struct handle handle;
	_Atomic uint32_t state; /* also a futex */
	atomic_bool nonblocking;
	struct link *link;                /* once CONNECTED */
	_Atomic(struct link *) fast_link; /* the same, if it has short cuts that may be used */
	struct stats_slot stats_slot;
	struct listener *listener;   /* once LISTENING */
	struct mapped_io *mapped_io; /* if the link has records */
	const struct sock_kind *kind;
	void *kind_state;              /* what the kind keeps for this socket; the stream core never looks inside */
	atomic_bool options_are_fixed; /* set by a kind that has no connection, once the socket is bound or used */
	struct spin_history send_spins, receive_spins;
	struct sock_options options;

	/* Under LEAF_WATCHERS. Threads are listed apart: a forked child must forget them, and their stacks. */
	struct list watching_sets, watching_threads;
	uint32_t threads_epoch;
	atomic_uint watcher_count;
	atomic_uint stalls;
	uint64_t serial; /* tells it from earlier sockets with its number */

	/* Under the control lock. */
	int family, descriptor_flags, backlog;
	struct dial *dial;
	_Atomic int connect_error;  /* until reported */
	atomic_bool connect_failed; /* until the next attempt */
	atomic_bool connect_unreported;
	_Atomic uint32_t dial_epoch;
	struct list unexposed;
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
	/* Acquire, paired with the store in sock_set_state: the link or listener is whole. */
	return (enum sock_state)atomic_load_explicit(&sock->state, memory_order_acquire);
}

static inline bool sock_may_block(const struct sock *sock, int flags)
{
	return !(flags & MSG_DONTWAIT) && !atomic_load_explicit(&sock->nonblocking, memory_order_relaxed);
}

/* stats.c. A stream is listed once connected, and in a forked child once it is used there. */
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
/* As shunt_sock_open, for a kind. */
int sock_open(const struct sock_kind *kind, int family, int type, int protocol);
struct sock *sock_create(int fd, int family, const struct sock_kind *kind, const struct sock_options *options);
/* Gives the descriptor to the program, or destroys the socket. */
int sock_publish(struct sock *sock);
void sock_set_state(struct sock *sock, enum sock_state state);
int sock_name_end(const struct sock *sock, bool of_peer, struct sockaddr *address, socklen_t *size);
/* stream.c */
/* Makes it CONNECTED. */
int sock_take_handshake(struct sock *sock, struct handshake *handshake);

/* options.c */
struct sock_options sock_default_options(void);
struct terms sock_terms(const struct sock *sock);
struct listener_terms sock_listener_terms(const struct sock *sock);
/* Replaces what was asked for with what the new connection grants. */
void sock_settle_options(struct sock *sock);

/* transfer.c */
/* The long way for one buffer, on a socket of any kind. It sends for POLLOUT, else receives. */
ssize_t sock_transfer_buffer(int fd, const void *buffer, size_t size, int flags, unsigned event);
ssize_t stream_transfer(struct sock *sock, struct iov_cursor *cursor, struct msghdr *message, unsigned event,
                        int flags);

/* connect.c */
int stream_connect(struct sock *sock, const struct sockaddr *address, socklen_t size);
/* Waits while CONNECTING. Returns 0 once CONNECTED, else why not. */
int sock_await_connection(struct sock *sock, bool may_block, uint64_t deadline);
/* In a forked child, fails a connect that stayed with the parent, and returns true. */
bool sock_check_inherited_dial(struct sock *sock);

/* readiness.c: the kind's operations, for all of poll's events. */
struct wait_source sock_source(struct sock *sock);
/* The events to ask of a source that the kernel knows. */
unsigned sock_want(const struct sock *sock, unsigned events);
unsigned sock_ready(struct sock *sock, unsigned events, unsigned kernel_events);
void sock_arm(struct sock *sock, unsigned events);
bool sock_arrivals(struct sock *sock, uint64_t *count);
void sock_watch(struct sock *sock, struct watcher *watcher);
void sock_unwatch(struct sock *sock, struct watcher *watcher);
void sock_changed(void *sock);
void sock_doorbell_taken(void *sock);
void sock_stalled(struct sock *sock);
void sock_orphan_watchers(struct sock *sock);

/* poll.c: shunt_sock_poll, sleeping under a signal mask if there is one. */
int sock_poll(struct pollfd *fds, nfds_t count, uint64_t timeout, const sigset_t *mask);
