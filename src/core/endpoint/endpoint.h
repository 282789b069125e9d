/* Internals of the endpoint core, which implements <shunt.h> for programs, the CCI face and the software adapter.
 *
 * One lock guards an endpoint and all that it holds. Whichever thread holds the lock does the work: a thread of the
 * program while one is in a call, else the service thread. Functions declared here need that lock unless they say
 * otherwise. Opening and closing links also needs the control lock, which is taken first. */
#pragma once

#include "base/clock.h"
#include "base/spin.h"
#include "base/stats_page.h"
#include "core/endpoint/lease.h"
#include "core/endpoint/wire.h"
#include "core/in_place/claims.h"
#include "setup/acceptor.h"
#include "setup/dial.h"

enum { URI_MAX = 80, OPTION_COUNT = SHUNT_DEVICE_ATOMICS + 1 };
/* How long a disconnect, a close or a deregistration waits for operations under way. */
#define LINGER SECOND

struct event {
	struct shunt_event public;
	struct list node; /* in the endpoint's `queue`, `held` or `spare` */
	shunt_endpoint *endpoint;
	size_t capacity; /* bytes that follow this struct; 0 for an event embedded in its connection */
};

struct shunt_endpoint {
	struct shared_lock lock;
	uint32_t epoch; /* process_epoch at open; differs in a forked child */
	uint64_t option[OPTION_COUNT];
	/* The connections last found eligible for the receive and send fast paths, or NULL. Every slow-path call clears
	 * both. */
	shunt_connection *fast_source, *fast_target;

	/* events.c */
	struct list queue, held, spare; /* events not yet fetched; fetched but not released; free for reuse */
	size_t held_messages, spare_count;
	struct event *cached_event; /* a released event, left in `held` for the receive fast path to reuse */

	/* progress.c */
	struct list hot; /* the connections that each poll checks */
	size_t hot_count, linked_count;
	unsigned poll_count, needless_wakes, sleepers;
	bool has_polled; /* the program has polled since the service thread last checked */
	/* signalled: signal_fd is readable. watch_paused: the service thread is not watching links_fd. served_lately: a
	 * one-sided access was served since the last needless wake was counted. */
	bool signalled, watch_paused, served_lately;
	/* An epoll set of all links; an eventfd that wakes sleepers; and the epoll set of those two that
	 * shunt_descriptor returns, or -1. */
	int links_fd, signal_fd, program_fd;
	struct service_watch watch;
	struct service_timer tick;
	struct spin_history spin_history;
	uint64_t polled_socket_at; /* when the program last polled a link that is a kernel socket */
	bool socket_had_records;   /* such a poll has found records since the last tick */
	bool polled_every_link;    /* since the last tick, the program has checked the cold connections too */
	unsigned pause_backoff;    /* pauses in a row that have held up a one-sided access */

	/* batching.c */
	struct list in_process;

	/* driven.c */
	struct service_timer *consumer;
	bool stays_armed;

	/* regions.c */
	shunt_region **region_by_index;
	size_t region_capacity, lowest_free_index;
	struct list regions;

	struct list connections, half_open; /* oldest first */
	size_t unanswered;                  /* incoming connections not yet accepted or rejected */
	struct acceptor acceptor;

	char uri[URI_MAX];
};

enum connection_state {
	CONNECTION_DIALING,
	CONNECTION_ASKING,    /* our request is sent, and the peer has yet to answer */
	CONNECTION_HALF_OPEN, /* the peer's request has yet to arrive */
	CONNECTION_REQUESTED, /* the request has arrived, and the program has yet to answer */
	CONNECTION_OPEN,
	CONNECTION_ENDED,
};

/* A put whose bytes are still arriving. */
struct incoming_put {
	struct shunt_handle handle;
	uint64_t offset, left;
	int status;
};

struct shunt_connection {
	shunt_endpoint *endpoint;
	struct link *link;
	struct stats_slot stats_slot;
	enum connection_state state;
	unsigned flags;
	bool needs_acks;
	bool needs_flush;   /* unreliable, on tcp: a message completes once the kernel has it */
	bool has_fast_path; /* the link has a fast path, and the connection is open and not abandoned */
	void *context;
	/* One for each event that names the connection, one until it is abandoned, and one until its link is closed. */
	unsigned references;

	/* posting.c and sending.c */
	struct list queued, started, awaiting; /* see operation.h; `awaiting` lists accesses with no result yet */
	unsigned waiters;                      /* threads asleep in a SHUNT_WAIT */
	size_t pending, queued_bytes, awaited_count, results_to_drop;
	bool awaits_device; /* the accesses in `awaiting` are all done by an RDMA device; else all are served */
	uint64_t device_accesses, device_accesses_done;
	uint32_t credit; /* how much more the peer's receive window admits, as counted by message_cost */
	uint64_t messages_sent, messages_acked;
	uint64_t messages_flushed; /* how many the kernel has taken, if needs_flush */
	int ordering_error; /* the status of all later operations, once an ordered connection has lost a message */
	char *reserved;     /* the buffer from shunt_reserve, until it is committed; else NULL */
	size_t reserved_size;
	bool reserved_is_in_link; /* the buffer is in the link; else it is in its operation */
	struct event *reserved_event;

	/* receiving.c and serving.c */
	uint64_t messages_received;
	uint32_t window_used, credit_owed;
	bool ack_owed, status_owed, ping_owed;
	struct list replies;
	size_t reply_count;
	struct incoming_put put;
	struct list grants;

	struct lease lease;

	/* remotes.c */
	struct known_remote **remote_by_index;
	size_t remote_capacity;
	unsigned loans;               /* see loans.h */
	struct known_remote *retired; /* forgotten during a loan */
	bool looking_up;
	struct shunt_handle looked_up;

	/* progress.c */
	struct list in_hot;
	/* busy: something is left to send. lacks_room: the link was full. undrained: records may remain that will
	 * signal nobody. needs_pump: a record has made sending due. active: something arrived since the last check for
	 * idleness. */
	bool busy, lacks_room, undrained, needs_pump, active;
	uint64_t idle_since;
	uint64_t polled_socket_at; /* when the program last polled this link, if it is a kernel socket */

	/* batching.c */
	struct batch {
		uint64_t posted_at;
		size_t posts, bytes; /* posts in a row with no poll or pause; bytes since the last flush */
	} batch;

	/* connection.c and deadlines.c */
	struct list in_endpoint, in_half_open;
	bool end_was_fetched; /* the program has fetched the CLOSED event, which only DONE events follow */
	bool abandoned;       /* the program has not seen the connection yet, or has disconnected it */
	bool unanswered, link_closed, heard, pinged;
	int pending_end; /* set while taking a record: 1 for the peer's BYE, or a negative errno */
	int error;
	int fd; /* the TCP socket, while dialing */
	struct dial *dial;
	struct event *request; /* holds the request's payload until it is sent */
	struct event connected, closed;
	struct service_timer timer;
	uint64_t timer_deadline, deadline, timeout, keepalive, heard_at;
	_Atomic(const char *) path, failure;
	char reason[REASON_MAX];
	union ip_address peer_address;
	uint64_t peer_final_value;
};

struct shunt_region {
	shunt_endpoint *endpoint;
	struct memory memory;
	struct shunt_handle handle;
	struct page_claim claim;
	bool allocated, invalidated;
	size_t local_users;
	struct list grants, in_endpoint;
};

/* progress.c: which thread polls which connection, and when. */

/* Makes signal_fd readable if a sleeping thread has events to fetch or hot connections to poll. */
void progress_signal(shunt_endpoint *endpoint);
int progress_open(shunt_endpoint *endpoint);
void progress_close(shunt_endpoint *endpoint);
/* Adds the connection's link to links_fd. Returns 0 or a negative errno. */
int progress_add(shunt_connection *connection);
void progress_remove(shunt_connection *connection);
/* Polls the hot connections once, on a thread of the program. */
void progress_poll(shunt_endpoint *endpoint);
/* Leaves every connection armed. With the queue empty, the endpoint's descriptors are then quiet. */
void progress_arm_all(shunt_endpoint *endpoint);
/* Arms the connection and leaves it to the service thread, for a caller that will sleep or will not poll again. */
void progress_hand_over(shunt_connection *connection);
/* Makes the service thread watch links_fd again, if that watch was paused. */
void progress_resume_watch(shunt_endpoint *endpoint);
/* Handles each connection that links_fd reports. `by_program` says that the program is polling. */
void progress_take_signalled(shunt_endpoint *endpoint, bool by_program);
/* Call after anything that may have left the connection with work to do: arranges for that work to be retried. */
void progress_schedule(shunt_connection *connection);
void progress_make_hot(shunt_connection *connection);
/* Has the service thread look at the hot connections in a millisecond. False if there is no such thread. */
bool progress_start_tick(shunt_endpoint *endpoint);
/* Records that the program has just polled a link that is a kernel socket, and whether that brought records. */
void progress_count_socket_poll(shunt_connection *connection, bool had_records);

/* Whether a thread may be asleep on the endpoint's descriptors, and so must be woken for events. */
static inline bool endpoint_is_watched(const shunt_endpoint *endpoint)
{
	return endpoint->sleepers > 0 || endpoint->program_fd >= 0;
}

/* Takes the endpoint's lock for a frequent call, which may claim the lock's bias. Returns -EBADF in a forked child. */
static inline int endpoint_enter(shunt_endpoint *endpoint)
{
	return likely(endpoint->epoch == process_epoch) ? shared_lock(&endpoint->lock) : -EBADF;
}

/* Takes the endpoint's lock for any other call, which must not claim the bias. Returns -EBADF in a forked child. */
static inline int endpoint_enter_unbiased(shunt_endpoint *endpoint)
{
	return endpoint->epoch == process_epoch ? shared_lock_unbiased(&endpoint->lock) : -EBADF;
}

static inline void endpoint_leave(shunt_endpoint *endpoint)
{
	if (unlikely(endpoint_is_watched(endpoint)))
		progress_signal(endpoint);
	endpoint->fast_source = endpoint->fast_target = NULL;
	shared_unlock(&endpoint->lock);
}

/* Releases the lock in a callback of the service thread, and tells the consumer if events are queued. */
static inline void endpoint_leave_as_service(shunt_endpoint *endpoint)
{
	if (endpoint->consumer && !list_empty(&endpoint->queue))
		service_timer_start(endpoint->consumer, 0);
	endpoint_leave(endpoint);
}

/* Takes the lock for a fast path, if this thread is the bias owner. Returns false if the call must take the slow path.
 * The fast paths wake no thread that waits for an event, so they are not for an endpoint that is watched. */
static inline bool endpoint_enter_fast(shunt_endpoint *endpoint)
{
	return likely(endpoint->epoch == process_epoch) && shared_enter_by_bias(&endpoint->lock);
}

static inline void endpoint_leave_fast(shunt_endpoint *endpoint)
{
	shared_leave_by_bias(&endpoint->lock);
}

/* Whether the fast paths may be tried on the connection. */
static inline bool connection_allows_fast_path(const shunt_connection *connection)
{
	return connection->has_fast_path && list_linked(&connection->in_hot) &&
	       !endpoint_is_watched(connection->endpoint) && stats_slot_is_open(&connection->stats_slot);
}

/* uri.c: these need no lock. */

/* Resolves shunt://HOST:PORT, which may block. Host and port are optional only `to_listen`. Returns 0 or -errno. */
int uri_parse(const char *uri, bool to_listen, struct sockaddr_storage *address, socklen_t *size);
/* Writes the URI at which peers can reach a bound socket. */
void uri_of_socket(int fd, char out[URI_MAX]);

/* connection.c. The first two are the acceptor's callbacks, and take the endpoint's lock themselves. */

bool connection_arrived(struct acceptor *acceptor, struct arrival *arrival);
bool connection_drop_half_open(struct acceptor *acceptor, uint64_t before);
/* Takes the connection off the half-open list, once its request has arrived or never will. */
void connection_leave_half_open(shunt_connection *connection, bool succeeded);
/* Completes every operation with the error, and has the link closed. 0 is an orderly end. */
void connection_end(shunt_connection *connection, int error, const char *why);
/* Drops the program's reference. An open connection lingers to finish its operations; any other ends at once. */
void connection_abandon(shunt_connection *connection);
/* Closes the link of a connection that has ended, which may free the connection. Needs the control lock too. Returns
 * false, to be tried again, while a buffer is reserved, a loan lasts, or the peer is in the middle of an access. */
bool connection_close_link(shunt_connection *connection, bool by_force);
void connection_free(shunt_connection *connection);
/* Queues the connection's CONNECTED event, and with a status of 0 marks the connection open. */
void connection_report_open(shunt_connection *connection, int status);

static inline void connection_unreference(shunt_connection *connection)
{
	if (unlikely(--connection->references == 0))
		connection_free(connection);
}

/* deadlines.c */

void deadlines_expired(struct service_timer *timer);
/* Makes the connection's timer fire no later than `deadline`. */
void deadlines_schedule(shunt_connection *connection, uint64_t deadline);
void deadlines_set_keepalive(shunt_connection *connection, uint64_t microseconds);

/* receiving.c */

/* The link's on_record callback. Returns false if the record breaks the protocol. */
bool connection_take_record(void *owner, const void *record, size_t size);
/* For the endpoint's fast_source: takes the next record if it is a leased access or a result, which leave nothing to
 * send. Returns false if the slow path must take it. */
bool connection_take_fast(shunt_connection *connection);
/* Sends what is due and takes in about `limit` records. Returns whether anything came. */
bool connection_progress(shunt_connection *connection, int limit);
/* Returns a message's credit to the peer, once the program has fetched the message or never will. */
void connection_return_credit(shunt_connection *connection, size_t size);

/* zero_copy.c */

void connection_cancel_reservation(shunt_connection *connection);

/* batching.c. Opening and closing need the control lock. */

struct operation;
void batching_open(shunt_endpoint *endpoint);
void batching_close(shunt_endpoint *endpoint);
/* On a tcp link: connection_pump for an operation that has just been queued, which may leave the flush for later. */
void batching_pump(shunt_connection *connection, const struct operation *operation);

/* sending.c */

/* Sends all that can go now, and completes what is finished. */
void connection_pump(shunt_connection *connection);
/* Completes the operations that are finished, oldest first. */
void connection_complete_finished(shunt_connection *connection);
/* As connection_pump, but leaves for a later one either the link's flush, or an ack that would travel alone. */
enum hold { HOLD_NOTHING, HOLD_FLUSH, HOLD_ACK };
void connection_pump_holding(shunt_connection *connection, enum hold hold);
/* Sends the bytes as records that each have this head and at most CHUNK of them. Returns how many bytes it sent. */
size_t connection_send_chunks(shunt_connection *connection, struct record_head head, const char *bytes, size_t size);
/* Asks the target for a grant, unless an answer is due already. */
void connection_look_up(shunt_connection *connection, const struct shunt_handle *handle);
/* Sends a fixed part and then bytes. False if there is no room. */
bool connection_send(shunt_connection *connection, const void *head, size_t head_size, const void *bytes, size_t size);

/* serving.c: the target's side of one-sided access. The first four return false if the peer broke the protocol. */

bool serve_access(shunt_connection *connection, const struct access_record *record, const char *bytes, size_t size);
bool serve_leased_access(shunt_connection *connection, const struct leased_record *record, const char *bytes,
                         size_t size);
bool serve_put_data(shunt_connection *connection, const char *bytes, size_t size);
bool serve_lookup(shunt_connection *connection, const struct shunt_handle *handle);
/* Does a leased access and answers it, with no reply queued. Returns false, having done nothing, if
 * serve_leased_access must. */
bool serve_at_once(shunt_connection *connection, const struct leased_record *record, const char *bytes, size_t size);
/* Queues a record that tells the peer that its grant for the handle is revoked. */
void serve_revocation(shunt_connection *connection, const struct shunt_handle *handle);
/* Forgets a grant that the peer has revoked. A WAY_DEVICE grant is confirmed once the device's accesses are done. */
bool serve_release(shunt_connection *connection, const struct shunt_handle *handle);
/* Sends the queued replies. Returns false if some must wait for room. */
bool serve_replies(shunt_connection *connection);
/* Whether no reply is queued but the result of one put, which tells the initiator no more than an ack does. */
bool serve_owes_only_an_ack(const shunt_connection *connection);
void serve_drop_replies(shunt_connection *connection);

/* regions.c */

shunt_region *region_find(const shunt_endpoint *endpoint, const struct shunt_handle *handle);
/* Fills in how the connection's peer may reach the region, and records a direct grant so that it can be revoked. */
void region_grant(shunt_region *region, shunt_connection *connection, struct grant *grant);
/* Revokes every grant given to this peer. Returns false while the peer is in mid-access, unless `by_force`. */
bool regions_revoke_from(shunt_connection *connection, bool by_force);
/* Handles the peer's confirmation that it has stopped using a recalled grant. */
void region_released(shunt_connection *connection, const struct shunt_handle *handle);
void regions_free_all(shunt_endpoint *endpoint);

/* remotes.c: the grants that this end holds. */

struct known_remote {
	struct shunt_handle handle;
	struct remote remote;
	const struct loan *borrower;
	struct known_remote *next_retired;
};

static inline struct remote *remote_find(const shunt_connection *connection, const struct shunt_handle *handle)
{
	uint32_t index = handle_index(handle);
	struct known_remote *known = index < connection->remote_capacity ? connection->remote_by_index[index] : NULL;
	return known && handles_match(&known->handle, handle) ? &known->remote : NULL;
}

/* Attaches a grant and stores it under its handle. Returns false if it cannot be stored. */
bool remote_learn(shunt_connection *connection, const struct shunt_handle *handle, const struct grant *grant);
void remote_forget(shunt_connection *connection, const struct shunt_handle *handle);
void remotes_forget_all(shunt_connection *connection);
/* Frees the grants that were forgotten while a loan might use them. */
void remotes_free_retired(shunt_connection *connection);
