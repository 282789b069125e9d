/* Declarations shared by the files that implement plain sockets over RDMA.
 *
 * The program's descriptor stays its own TCP socket. That socket holds the options, and is never connected while the
 * bytes go over RDMA, so a call that bypasses the preload fails and loses nothing. The stream core knows the socket by
 * a high-numbered duplicate, its shadow descriptor. An epoll set gets a shadow descriptor too, when the first socket
 * over RDMA is added to it. */
#pragma once

#include "base/report.h"
#include "core/plain_rdma/api.h"
#include "core/plain_rdma/ordinary.h"
#include "core/stream/sock.h"

/* A candidate is a TCP socket that has not yet connected or listened, and so could still go over RDMA. */
enum role { ROLE_NONE, ROLE_CANDIDATE, ROLE_SOCKET, ROLE_SET };

/* The table entry for one of the program's descriptors. It changes under the control lock, and is never freed. */
struct program_fd {
	_Atomic enum role role;
	_Atomic int shadow; /* the shadow descriptor, or -1 */
	int next;           /* the next descriptor in a circular list of the duplicates of one open file */
	/* The epoll sets that the socket is in, recorded for as long as it could change paths. */
	struct epoll_registration *registrations;
	/* For an epoll set: how many threads are in ordinary_set_wait, and whether the set is itself polled or in
	 * another set. */
	atomic_uint ordinary_waiters;
	bool is_nested;
};

/* The kind_state of a socket of plain_rdma_kind. */
struct plain_rdma {
	int fd; /* any one of the program's descriptors for the socket; -1 once all are closed */
	/* The socket is a plain kernel socket again. Only calls that were already under way still hold this object. */
	atomic_bool is_handed_back;
	struct attempt *attempt;                       /* while CONNECTING */
	_Atomic(struct rdma_listener *) rdma_listener; /* once LISTENING */
};

static inline struct plain_rdma *plain_rdma_of(const struct sock *sock)
{
	return sock->kind_state;
}

/* program_fds.c */

/* Returns the descriptor's entry, or NULL if it has no role. Needs no lock. */
struct program_fd *program_fd_find(int fd);
/* These two need the control lock. program_fd_add returns NULL if memory has run out, or if
 * fd_tables_are_split. program_fd_remove also closes the shadow descriptor, if `fd` was the last duplicate. */
struct program_fd *program_fd_add(int fd, enum role role, int shadow);
void program_fd_remove(int fd);
/* Calls `action` for each descriptor that has a role. Needs the control lock. */
void program_fds_for_each(void (*action)(int fd));
/* Returns a high-numbered duplicate of `fd`, or a negative errno. */
int shadow_open(int fd);

/* unsharing.c */

/* Call this before the thread takes a descriptor table of its own. Ends all use of RDMA if the program has other
 * threads. */
void prepare_to_unshare(void);
/* Whether the program's threads may have different descriptor tables. */
bool fd_tables_are_split(void);

/* socket.c */

extern const struct sock_kind plain_rdma_kind;

/* Takes a reference to the socket behind the program's descriptor. Returns NULL if that is not over RDMA. */
struct sock *plain_rdma_hold(int fd);
/* The next three need the control lock. */
/* Gives the program's socket a shadow descriptor and a stream-core socket in `state`. On failure, returns a negative
 * errno and leaves the socket to the kernel. */
int plain_rdma_open(int fd, enum sock_state state, struct sock **out);
/* Makes a socket that has no link a plain kernel socket again. `sock` may be freed, unless the caller holds it. */
void plain_rdma_hand_back(struct sock *sock);
/* Takes ownership of the link, and makes the socket CONNECTED. Returns 0 or a negative errno. */
int plain_rdma_take_link(struct sock *sock, struct link *link, enum side side);
/* The terms for a link that match the options of the kernel socket `fd`. */
struct rc_terms plain_rdma_terms(int fd);

/* eligibility.c */

bool is_rdma_peer(const union ip_address *address);
/* The use, passed to shunt_plain_rdma_leave_all_to_kernel, that has disabled RDMA for new connections; or NULL. */
const char *use_that_disables_all(void);
/* Logs that a connection over RDMA cannot support `use`, and returns -EOPNOTSUPP. */
int refuse_use(const char *use);

/* connect.c. An attempt is a connect under way. These two need the control lock. */
void attempt_end(struct plain_rdma *plain_rdma);
/* Aborts the attempt, as shutdown does. Returns 0, or NOT_OVER_RDMA if the kernel's socket is the one connecting. */
int attempt_abort(struct sock *sock);

/* failures.c: a cache of peers that RDMA recently failed to reach. Needs the control lock. failure_recall returns
 * OBSTACLE_NONE for a peer that is not in it. */
void failure_remember(const union ip_address *peer, enum obstacle obstacle);
enum obstacle failure_recall(const union ip_address *peer);

/* listener.c: the RDMA listener that runs beside a listening kernel socket. */

struct rdma_listener {
	struct sock *sock;
	struct rc_listener *listener; /* NULL once shut */
	struct list connecting, accept_queue;
	unsigned count, backlog; /* `count` is the length of both lists together */
	atomic_uint queued_count;
	_Atomic uint32_t wake_sequence; /* a futex that changes whenever a blocked accept should try again */
	_Atomic uint64_t arrivals;
	struct service_watch kernel_watch;
	struct service_timer fork_check;
	uint32_t epoch, forks_at_listen;
	atomic_bool is_used, kernel_goes_first, is_asking_kernel;
	/* Set once a forked child uses the listener. Points into memory that is shared across fork. */
	atomic_bool *is_shared;
};

/* These four need the control lock. */
void rdma_listener_shut(struct rdma_listener *rdma_listener);
void rdma_listener_free(struct rdma_listener *rdma_listener);
/* Removes and returns the oldest link in the accept queue, or NULL. */
struct link *rdma_listener_take(struct rdma_listener *rdma_listener);
/* Arranges for wake_sequence to change when the kernel's socket has a connection. Returns 0 or a negative errno. */
int rdma_listener_watch_kernel(struct rdma_listener *rdma_listener);
/* Whether the accept queue has a link. In a forked child, sets is_shared and returns false. */
bool rdma_listener_has_arrival(struct rdma_listener *rdma_listener);
/* As plain_rdma_hold, for a call that accepts or waits. In a forked child, hands an inherited listener back to the
 * kernel where it can, and then returns NULL. */
struct sock *plain_rdma_hold_to_wait(int fd);

/* options.c */

/* Copies the kernel socket's O_NONBLOCK, time-outs and linger to `sock`. Needs the control lock. */
void options_follow_kernel(struct sock *sock);
/* Copies to `fd` the options that an accepted TCP socket inherits from `listening`. */
void options_inherit(int fd, int listening);

/* state.c: answers FIONREAD and SIOCOUTQ. Returns NOT_OVER_RDMA for any other request. */
int query_queue(int fd, unsigned long request, int *count);

/* registrations.c. These four need the control lock. */

/* Moves a socket's registrations from the program's epoll sets to their shadows. Returns 0 or a negative errno. */
int registrations_move_to_shadows(int fd);
/* Moving them back takes two steps: withdraw from the shadow sets, then restore to the program's sets. */
void registrations_withdraw(int fd);
void registrations_restore(int fd);
void registrations_drop(struct program_fd *entry);

/* sets.c */

/* Returns the set's shadow descriptor, which is created at first use, or a negative errno. Needs the control lock. */
int set_shadow(int set_fd);
/* Records that the program polls the set, or has added it to another set, where sockets over RDMA would not show as
 * ready. Disables RDMA for new connections. Returns -EOPNOTSUPP if the set already has a shadow. */
int set_mark_nested(int set_fd);

/* outcome.c: for the log and the report. */

void outcome_explain(enum obstacle obstacle, enum side side, char reason[REASON_MAX]);
void outcome_fell_back(int fd, const union ip_address *peer, enum obstacle obstacle);
