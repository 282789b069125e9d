/* The endpoint core, whose interface is <shunt.h>.
 *
 * One lock guards an endpoint and all that it holds. Whoever has it does the work: a thread of the program while one
 * is calling, else the service thread. Opening and closing links also takes the control lock, first. */
#pragma once

#include "base/clock.h"
#include "base/spin.h"
#include "base/stats_page.h"
#include "core/endpoint/wire.h"
#include "setup/acceptor.h"
#include "setup/dial.h"

enum { URI_MAX = 80, OPTION_COUNT = SHUNT_DEVICE_ATOMICS + 1 };
#define LINGER SECOND

struct event {
	struct shunt_event public;
	struct list node; /* in the queue, or among those held, or spare */
	shunt_endpoint *endpoint;
	size_t capacity; /* of the bytes after it; 0 if it is part of its connection */
};

struct shunt_endpoint {
	struct shared_lock lock;
	uint32_t epoch;
	uint64_t option[OPTION_COUNT];
	/* Those that the short cuts have found fit for them, since anyone last came the long way; or NULL. */
	shunt_connection *fast_source, *fast_target;

	/* events.c */
	struct list queue, held, spare;
	size_t held_messages, spare_count;
	struct event *at_hand; /* a spare one that is left among those held, for the short cut */

	/* progress.c */
	struct list hot;
	size_t hot_count, linked_count;
	unsigned looks, needless_wakes, sleepers;
	bool has_polled; /* the program, since the service thread last asked */
	bool signalled, napping, served_lately;
	int links_fd, signal_fd, program_fd;
	struct service_watch watch;
	struct service_timer tick;
	struct spin_history habit;

	/* driven.c */
	struct service_timer *consumer;
	bool stays_armed;

	/* regions.c */
	shunt_region **region_by_index;
	size_t region_capacity, lowest_free_index;
	struct list regions;

	struct list connections, half_open; /* oldest first */
	size_t unanswered;
	struct acceptor acceptor;

	char uri[URI_MAX];
};

enum connection_state {
	CONNECTION_DIALING,
	CONNECTION_ASKING,
	CONNECTION_HALF_OPEN, /* its request has yet to come */
	CONNECTION_REQUESTED, /* and the program has yet to answer */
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
	bool has_fast_path; /* while it is open and the program has it, if its link does */
	void *context;
	/* One for each event that names it, one until it is abandoned, and one until its link is closed. */
	unsigned references;

	/* posting.c and sending.c */
	struct list queued, started, awaiting;
	size_t pending, queued_bytes, awaited_count, results_to_drop;
	bool awaits_device; /* those awaited are all the device's, or else all served */
	uint64_t device_accesses, device_accesses_done;
	uint32_t credit;
	uint64_t messages_sent, messages_acked;
	int gap; /* the status of all later operations, once an ordered connection has lost a message */
	char *loan;
	size_t loan_size;
	bool loan_is_in_link; /* else in its operation */
	struct event *loan_event;

	/* receiving.c and serving.c */
	uint64_t messages_received;
	uint32_t window_used, credit_owed;
	bool ack_owed, status_owed, ping_owed;
	struct list replies;
	size_t reply_count;
	struct incoming_put put;
	struct list grants;

	/* remotes.c */
	struct known_remote **remote_by_index;
	size_t remote_capacity;
	bool looking_up;
	struct shunt_handle looked_up;

	/* progress.c */
	struct list in_hot;
	bool busy, lacks_room, undrained, has_news, active;
	uint64_t idle_since;

	/* connection.c and deadlines.c */
	struct list in_endpoint, in_half_open;
	bool end_was_fetched; /* its CLOSED event, which only DONE events follow */
	bool abandoned;       /* the program does not know it, or no longer */
	bool unanswered, link_closed, heard, pinged;
	int verdict; /* from a record: 1 for a goodbye, or an error */
	int error;
	int fd; /* while dialing */
	struct dial *dial;
	struct event *request; /* to be sent */
	struct event connected, closed;
	struct service_timer timer;
	uint64_t timer_deadline, deadline, timeout, keepalive, heard_at;
	_Atomic(const char *) path, failure;
	char reason[REASON_MAX];
	union ip_address peer_address;
	uint64_t peer_last_word;
};

struct shunt_region {
	shunt_endpoint *endpoint;
	struct memory memory;
	struct shunt_handle handle;
	bool allocated, voided;
	size_t local_users;
	struct list grants, in_endpoint;
};

/* progress.c: who looks at which connection, and when. */

void progress_signal(shunt_endpoint *endpoint);
int progress_open(shunt_endpoint *endpoint);
void progress_close(shunt_endpoint *endpoint);
int progress_add(shunt_connection *connection);
void progress_remove(shunt_connection *connection);
/* The program looks for work. */
void progress_poll(shunt_endpoint *endpoint);
/* Leaves every connection armed. With the queue empty, the endpoint's descriptors are then quiet. */
void progress_arm_all(shunt_endpoint *endpoint);
/* For a thread that will sleep where only the service thread can wake it. */
void progress_hand_over(shunt_connection *connection);
void progress_end_sleep(shunt_endpoint *endpoint);
void progress_take_signalled(shunt_endpoint *endpoint, bool by_program);
/* After anything that may have left the connection busy: sees to it that someone comes back. */
void progress_schedule(shunt_connection *connection);
void progress_make_hot(shunt_connection *connection);

static inline bool endpoint_is_watched(const shunt_endpoint *endpoint)
{
	return endpoint->sleepers > 0 || endpoint->program_fd >= 0;
}

/* For the calls of the fast path. */
static inline int endpoint_enter(shunt_endpoint *endpoint)
{
	return likely(endpoint->epoch == process_epoch) ? shared_lock(&endpoint->lock) : -EBADF;
}

/* For all others, which must not claim the lock's bias. */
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

/* For the service thread's callbacks. */
static inline void endpoint_leave_as_service(shunt_endpoint *endpoint)
{
	if (endpoint->consumer && !list_empty(&endpoint->queue))
		service_timer_start(endpoint->consumer, 0);
	endpoint_leave(endpoint);
}

/* For the short cuts, which wake nobody, and so are not for an endpoint that is watched. False if the call must go the
 * long way. */
static inline bool endpoint_enter_fast(shunt_endpoint *endpoint)
{
	return likely(endpoint->epoch == process_epoch) && shared_enter_by_bias(&endpoint->lock);
}

static inline void endpoint_leave_fast(shunt_endpoint *endpoint)
{
	shared_leave_by_bias(&endpoint->lock);
}

/* Whether the short cuts may be tried on it. */
static inline bool connection_is_steady(const shunt_connection *connection)
{
	return connection->has_fast_path && list_linked(&connection->in_hot) &&
	       !endpoint_is_watched(connection->endpoint) && stats_slot_is_open(&connection->stats_slot);
}

/* uri.c */

int uri_parse(const char *uri, bool to_listen, struct sockaddr_storage *address, socklen_t *size);
/* What peers can use to reach a bound socket. */
void uri_of_socket(int fd, char out[URI_MAX]);

/* connection.c */

bool connection_arrived(struct acceptor *acceptor, struct arrival *arrival);
bool connection_drop_half_open(struct acceptor *acceptor, uint64_t before);
/* Its request has come, or never will. */
void connection_leave_half_open(shunt_connection *connection, bool succeeded);
/* Completes every operation with the error, and has the link closed. 0 is an orderly end. */
void connection_end(shunt_connection *connection, int error, const char *why);
void connection_abandon(shunt_connection *connection);
/* For one that has ended, under the control lock too. False while its peer is in mid-access. It may be freed. */
bool connection_close_link(shunt_connection *connection, bool by_force);
void connection_free(shunt_connection *connection);
/* Raises its CONNECTED event. */
void connection_report_open(shunt_connection *connection, int status);

static inline void connection_unreference(shunt_connection *connection)
{
	if (unlikely(--connection->references == 0))
		connection_free(connection);
}

/* deadlines.c */

void deadlines_expired(struct service_timer *timer);
void deadlines_note(shunt_connection *connection, uint64_t deadline);
void deadlines_set_keepalive(shunt_connection *connection, uint64_t microseconds);

/* receiving.c */

bool connection_take_record(void *owner, const void *record, size_t size);
/* Sends what is due and takes in about `limit` records. Returns whether anything came. */
bool connection_progress(shunt_connection *connection, int limit);
/* The program has fetched a message, or never will. */
void connection_return_credit(shunt_connection *connection, size_t size);

/* zero_copy.c */

void connection_cancel_loan(shunt_connection *connection);

/* sending.c */

/* Sends all that can go now, and completes what is finished. */
void connection_pump(shunt_connection *connection);
/* Asks the target for a grant, unless an answer is due already. */
void connection_look_up(shunt_connection *connection, const struct shunt_handle *handle);
/* Sends a fixed part and then bytes. False if there is no room. */
bool connection_send(shunt_connection *connection, const void *head, size_t head_size, const void *bytes, size_t size);

/* serving.c: the target's side of one-sided access. */

bool serve_access(shunt_connection *connection, const struct access_record *record, const char *bytes, size_t size);
bool serve_put_data(shunt_connection *connection, const char *bytes, size_t size);
bool serve_lookup(shunt_connection *connection, const struct shunt_handle *handle);
void serve_revocation(shunt_connection *connection, const struct shunt_handle *handle);
/* Lets go of a grant, and says so once the device has done with it. */
bool serve_release(shunt_connection *connection, const struct shunt_handle *handle);
/* False if some must wait for room. */
bool serve_replies(shunt_connection *connection);
void serve_drop_replies(shunt_connection *connection);

/* regions.c */

shunt_region *region_find(const shunt_endpoint *endpoint, const struct shunt_handle *handle);
void region_grant(shunt_region *region, shunt_connection *connection, struct grant *grant);
/* False while the peer is in mid-access, unless by force. */
bool regions_revoke_from(shunt_connection *connection, bool by_force);
void region_released(shunt_connection *connection, const struct shunt_handle *handle);
void regions_free_all(shunt_endpoint *endpoint);

/* remotes.c: the grants that this end holds. */

struct known_remote {
	struct shunt_handle handle;
	struct remote remote;
};

static inline struct remote *remote_find(const shunt_connection *connection, const struct shunt_handle *handle)
{
	uint32_t index = handle_index(handle);
	struct known_remote *known = index < connection->remote_capacity ? connection->remote_by_index[index] : NULL;
	return known && handles_match(&known->handle, handle) ? &known->remote : NULL;
}

bool remote_learn(shunt_connection *connection, const struct shunt_handle *handle, const struct grant *grant);
void remote_forget(shunt_connection *connection, const struct shunt_handle *handle);
void remotes_forget_all(shunt_connection *connection);
