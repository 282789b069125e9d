/* Shared by the files of carried sockets.
 *
 * The program's descriptor stays its own TCP socket, which holds the options and is never connected while RDMA carries
 * the bytes: so a call that goes round us fails, and loses nothing. The stream core knows the socket by a high-numbered
 * duplicate, its twin. An epoll set gets a twin too, with its first carried member. */
#pragma once

#include "base/report.h"
#include "core/plain_rdma/api.h"
#include "core/plain_rdma/ordinary.h"
#include "core/stream/sock.h"

enum role { ROLE_NONE, ROLE_CANDIDATE, ROLE_SOCKET, ROLE_SET };

/* What we know of one of the program's descriptors. It changes under the control lock, and is never freed. */
struct program_fd {
	_Atomic enum role role;
	_Atomic int shadow; /* or -1 */
	int next;           /* round the names of one open file */
	/* Where a socket is registered with epoll, for as long as it could change paths. */
	struct epoll_registration *registrations;
	/* Of a set. */
	atomic_uint ordinary_waiters;
	bool is_nested;
};

struct plain_rdma {
	int name; /* any one; -1 once there is none */
	/* It is the kernel's again, and only calls that were under way still hold it. */
	atomic_bool is_handed_back;
	struct attempt *attempt;                       /* while CONNECTING */
	_Atomic(struct rdma_listener *) rdma_listener; /* once LISTENING */
};

static inline struct plain_rdma *plain_rdma_of(const struct sock *sock)
{
	return sock->kind_state;
}

/* names.c */

/* NULL if the descriptor has no role. */
struct program_fd *name_of(int fd);
/* These need the control lock. The first gives NULL for want of memory. */
struct program_fd *name_enter(int fd, enum role role, int shadow);
void name_forget(int fd);
/* A high-numbered duplicate, or a negative errno. */
int shadow_open(int fd);

/* socket.c */

extern const struct sock_kind plain_rdma_kind;

/* Holds the socket; NULL if the descriptor is not carried. */
struct sock *plain_rdma_hold(int fd);
/* The next three need the control lock. */
/* Carries the program's socket from now on, in the state given. On failure it is left to the kernel. */
int plain_rdma_open(int fd, enum sock_state state, struct sock **out);
/* Gives a socket that has no link back to the kernel. It may be freed. */
void plain_rdma_hand_back(struct sock *sock);
/* Makes it CONNECTED. Takes the link. */
int plain_rdma_take_link(struct sock *sock, struct link *link, enum side side);
/* What the options of a kernel socket ask of a link. */
struct rc_terms plain_rdma_terms(int fd);

/* eligibility.c */

bool is_rdma_peer(const union ip_address *address);
/* The use for which the process takes no more connections over RDMA, or NULL. */
const char *use_that_disables_all(void);
/* Says in the log why, and gives -EOPNOTSUPP. */
int refuse_use(const char *use);

/* connect.c: under the control lock. */
void attempt_end(struct plain_rdma *plain_rdma);
/* As shutdown does to a connect under way. */
int attempt_abort(struct sock *sock);

/* failures.c: recent tries that failed, under the control lock. */
void failure_remember(const union ip_address *peer, enum obstacle obstacle);
enum obstacle failure_recall(const union ip_address *peer);

/* listener.c: a listener's side that faces RDMA. */

struct rdma_listener {
	struct sock *sock;
	struct rc_listener *listener; /* NULL once shut */
	struct list entering, waiting;
	unsigned count, backlog; /* of both */
	atomic_uint waiting_count;
	_Atomic uint32_t news; /* a futex, for blocking accepts */
	_Atomic uint64_t arrivals;
	struct service_watch kernel_watch;
	struct service_timer abandonment;
	uint32_t epoch, forks_at_first;
	atomic_bool is_used, kernel_goes_first, is_asking_kernel;
	atomic_bool *is_shared; /* in memory that forked children share */
};

/* These four need the control lock. */
void rdma_listener_shut(struct rdma_listener *rdma_listener);
void rdma_listener_free(struct rdma_listener *rdma_listener);
/* The oldest link that waits, or NULL. */
struct link *rdma_listener_take(struct rdma_listener *rdma_listener);
/* Sees to it that `news` changes when the kernel's socket has a connection. */
int rdma_listener_watch_kernel(struct rdma_listener *rdma_listener);
bool rdma_listener_has_arrival(struct rdma_listener *rdma_listener);
/* As plain_rdma_hold, for a call that accepts or waits. A forked child's listener becomes the kernel's. */
struct sock *plain_rdma_hold_to_wait(int fd);

/* options.c */

/* Takes on the flags and options of the kernel's socket. Under the control lock. */
void options_follow_kernel(struct sock *sock);
void options_inherit(int fd, int listening);

/* state.c: FIONREAD and SIOCOUTQ; NOT_OVER_RDMA for any other request. */
int query_queue(int fd, unsigned long request, int *count);

/* registrations.c: under the control lock. */

/* Moves a socket's registrations from the kernel's sets to their twins. */
int registrations_carry(int fd);
/* The way back has two steps: out of the twins, and into the kernel's sets. */
void registrations_withdraw(int fd);
void registrations_restore(int fd);
void registrations_drop(struct program_fd *name);

/* sets.c */

/* The set's twin, which is made if need be, or a negative errno. Under the control lock. */
int set_shadow(int set_fd);
/* The program waits on the set from outside, where no carried member would show. -EOPNOTSUPP if it may have one. */
int set_note_nesting(int set_fd);

/* outcome.c: for the log and the report. */

void outcome_explain(enum obstacle obstacle, enum side side, char reason[REASON_MAX]);
void outcome_fell_back(int fd, const union ip_address *peer, enum obstacle obstacle);
