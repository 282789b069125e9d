/* Internals of the software device's connection manager, which does the work of librdmacm behind api.h.
 *
 * The adapter's lock guards all of it, and functions declared here need that lock unless they say otherwise. A
 * program's call and a callback of the service thread hold the control lock too. A packet may be handled without the
 * control lock, so handling a packet never frees an id or closes a socket. */
#pragma once

#include <netinet/in.h>

#include "base/address.h"
#include "core/adapter/queue_pair.h"
#include "core/cm/api.h"
#include "core/cm/message.h"

/* How long the other program has to answer. The kernel's retries come to about as long. */
#define ANSWER_TIMEOUT (60 * SECOND)
#define RETRY_PAUSE (20 * MILLISECOND)

enum { ID_BUCKETS = 256, PORT_SPACES = 4, HOST_TEXT_MAX = INET6_ADDRSTRLEN };

enum id_state {
	ID_IDLE,
	ID_BOUND,
	ID_HAS_ADDRESS,
	ID_HAS_ROUTE,
	ID_LISTENING,
	ID_LOOKING_UP, /* this state and the next two are the active side's */
	ID_CONNECTING,
	ID_REPLIED,
	ID_REQUESTED, /* this state and the next are the passive side's */
	ID_ACCEPTED,
	ID_ESTABLISHED,
	ID_DISCONNECTED, /* by the peer */
	ID_TIME_WAIT,
	ID_FINISHED,
	ID_CLOSED, /* the id is being destroyed, or its channel has been */
};

struct channel {
	struct rdma_event_channel public;
	uint32_t epoch;
	struct event_queue events;
	struct list in_spares;
};

/* A socket that the service thread watches for an id. */
struct watched {
	struct service_watch watch;
	int fd;
	struct id *id;
};

/* What a listener sends to whoever connects to its socket: chiefly its process's slot. The port is in network order. */
struct listener_info {
	char magic[4];
	uint16_t version, space, port, slot;
};

/* Events allocated in advance for each id, since no call could fail in their place: the peer's answer, the
 * disconnection, and the end of the time wait. */
enum { RESERVED_EVENTS = 3 };

struct id {
	struct rdma_cm_id public;
	struct list in_process, in_bucket;
	uint32_t epoch, number;
	enum id_state state;
	bool is_synchronous;

	uint32_t events_taken, events_acknowledged; /* events_acknowledged is guarded by `mutex` */
	pthread_mutex_t mutex;
	pthread_cond_t acknowledged;

	uint8_t type_of_service, ack_timeout;
	bool has_type_of_service, has_ack_timeout, reuses_address, is_family_only, has_family_only;

	/* The socket that holds the id's port, and the last two parts of its name; see ports.c. */
	struct claim {
		int fd, share_index;
		char host_text[HOST_TEXT_MAX];
	} claim;
	bool has_chosen_port, is_port_kept_in_process, counts_as_lookup;
	struct ibv_sa_path_rec path;
	struct watched unix_socket, tcp_socket; /* for this host and for others: a listener's, or a lookup's */
	struct service_timer timer;
	uint64_t give_up_at;

	/* A listener's `requests` are the ids whose CONNECT_REQUEST event the program has not yet fetched. */
	struct list requests, in_listeners, in_requests;
	unsigned request_count, backlog;
	struct ibv_qp_init_attr qp_model;

	struct listener_info found; /* what a lookup has read so far */
	size_t found_size;
	uint8_t request_data[LOOKUP_DATA];
	struct peer *peer;
	uint32_t peer_number;
	struct cm_parameters own, remote;
	bool is_connector, has_remote_parameters;

	struct list memberships;
	struct cm_event *reserve[RESERVED_EVENTS];
};

struct cm_event {
	struct queued_event queued_event;
	struct rdma_cm_event public;
	struct id *owner; /* the id that cannot be destroyed until this event is acknowledged */
	uint8_t data[CM_PRIVATE_DATA_MAX];
};

struct manager {
	struct ibv_pd *domain; /* NULL until manager_start */
	struct list ids, listeners, spare_channels, buckets[ID_BUCKETS];
	uint32_t latest_number;
	uint64_t lookup_ended_at;
	unsigned lookups;                                      /* under way, each with a descriptor */
	uint8_t kept_ports[PORT_SPACES][(UINT16_MAX + 1) / 8]; /* a bit for each: see port_keep_in_process */
};
extern struct manager cm;

static inline struct id *id_of(struct rdma_cm_id *public)
{
	return container_of(public, struct id, public);
}

static inline struct channel *channel_of(struct rdma_event_channel *public)
{
	return container_of(public, struct channel, public);
}

static inline union ip_address *source_of(struct id *id)
{
	return (union ip_address *)&id->public.route.addr.src_storage;
}

static inline union ip_address *destination_of(struct id *id)
{
	return (union ip_address *)&id->public.route.addr.dst_storage;
}

static inline bool is_for_datagrams(const struct id *id)
{
	return id->public.qp_type == IBV_QPT_UD;
}

/* manager.c */

/* Opens the shared context and protection domain, once. Call it without the adapter's lock. */
int manager_start(void);
/* Takes the control lock and the adapter's. Returns -EBADF if `epoch`, an object's, is from before a fork. */
int manager_enter(uint32_t epoch);
/* Releases both locks, and returns `result`. */
int manager_leave(int result);

/* ids.c */

struct id *id_create(struct rdma_event_channel *channel, void *owner, enum rdma_port_space space,
                     enum ibv_qp_type type);
struct id *id_find(uint32_t number);
/* Tells the peer, closes the id's sockets, and withdraws its events. Does not free the id. */
void id_close(struct id *id);
/* Closes and frees an id that the program has never seen. */
void id_discard(struct id *id);
/* Logs that `call` is not allowed in the id's state, and returns -EINVAL. */
int id_refuse(const struct id *id, const char *call);
int watched_start(struct watched *socket, void (*ready)(struct service_watch *watch, uint32_t events));
void watched_close(struct watched *socket);

/* channels.c */

int channel_open(struct rdma_event_channel **out);
void channel_close(struct rdma_event_channel *public);
/* Moves the id and its queued events to another channel. If `to` is NULL, frees the events instead. */
void channel_move(struct id *id, struct rdma_event_channel *to);

/* events.c */

/* Allocates a new id's RESERVED_EVENTS. Returns false if memory has run out. */
bool events_reserve(struct id *id);
void events_free_reserve(struct id *id);
/* Queues an event, which the caller may fill in until the lock is released. Returns NULL if memory has run out. */
struct cm_event *event_post(struct id *id, enum rdma_cm_event_type type, int status);
void event_set_data(struct cm_event *event, const uint8_t *data, uint8_t size);
/* Acknowledges the event that a synchronous id holds. Call this and event_await without the locks. */
void event_drop_held(struct id *id);
/* If `result` is 0 and the id is synchronous, waits for its next event and returns that event's error. Otherwise
 * returns `result`. */
int event_await(struct id *id, int result);

/* ports.c */

/* Claims the port of the id's source address, choosing a free one for port 0. On failure an earlier claim is kept. */
int port_claim(struct id *id, bool is_shared);
/* For an id that can no longer listen: if its port was chosen for it, gives up the descriptor that claims that. */
void port_keep_in_process(struct id *id);
void port_release(struct id *id);
/* These two return a Unix socket, listening or connected to a listener on this host, or a negative errno. */
int port_listen(struct id *id);
int port_dial(enum rdma_port_space space, const union ip_address *address);
/* Returns `address` with the TCP port on which its listener answers other hosts. */
union ip_address port_between_hosts(enum rdma_port_space space, union ip_address address);

/* addresses.c */

/* Copies an IPv4 or IPv6 address. Returns -EAFNOSUPPORT for AF_IB, and -EINVAL for NULL or any other family. */
int address_read(const struct sockaddr *address, union ip_address *out);
bool address_is_here(const union ip_address *address);
int address_bind(struct id *id, const union ip_address *address);
/* Attaches the id to the device, and derives its GIDs from its addresses. */
void address_attach(struct id *id);
void route_make(struct id *id);
struct ibv_ah_attr route_ah_attr(const struct id *id);

/* listeners.c */

struct listener_info listener_info_for(enum rdma_port_space space, in_port_t port, uint16_t slot);
/* Watches the listener's sockets again, after a failed accept paused that. */
void listener_resume(struct id *listener);
void listener_take_request(struct peer *peer, const struct message *request);
/* Takes `id` off the listener's backlog, once the program has fetched its request event. */
void listener_hand_over(struct id *listener, struct id *id);

/* lookups.c: finding the process that listens. The outcome is a request sent, or an event. */

int lookup_start(struct id *id);
/* Handles finding no listener: retries during a short grace period, and then reports a rejection. */
void lookup_missed(struct id *id);
/* Starts the lookup again after RETRY_PAUSE. */
void lookup_again(struct id *id);

/* protocol.c: sending an id's messages, changing its state, and its timer. A send returns false if it was dropped. */

bool message_send(struct peer *peer, struct message message);
bool protocol_send(struct id *id, struct message message);
/* Sets id->peer to the peer at that host and slot for the id's type of service. Returns 0 or -ENOMEM. */
int protocol_set_peer(struct id *id, const struct in6_addr *host, uint32_t slot);
void protocol_request(struct id *id);
/* Sets the state, starts or stops the id's timer to suit, and releases the peer once the connection is over. */
void protocol_set_state(struct id *id, enum id_state state);
/* These three end a connection attempt, and post its event. */
void protocol_refused(struct id *id, enum reject_reason reason, const uint8_t *data);
void protocol_unreachable(struct id *id, const char *why);
void protocol_established(struct id *id);
/* Sends the peer a reject or a disconnect, as the state requires, and finishes the id with no event. */
void protocol_abandon(struct id *id);
/* Sends READY from the active side, once its queue pair is ready. */
void protocol_confirm(struct id *id);
void protocol_timer_expired(struct service_timer *timer);

/* packets.c */

/* Stores the peer's connection parameters in the id, and copies them into the event if there is one. */
void parameters_take(struct id *id, const struct cm_parameters *cm_parameters, struct cm_event *event);

/* pairs.c: changing the state of an id's queue pair, if it has one. */

uint32_t qkey_of(const struct id *id);
/* The id's queue pair. NULL if it has none, or if the program has destroyed it without telling the id. */
struct queue_pair *pair_of(const struct id *id);
int pair_connect(struct id *id, uint8_t responder_resources, uint8_t initiator_depth);
void pair_fail(struct id *id);

/* multicast.c: these two are called with the control lock alone. */

int memberships_attach(struct id *id, const union ibv_gid *group);
void memberships_detach(struct id *id);
void memberships_move_events(struct id *id, struct event_queue *from, struct event_queue *to);
void memberships_free(struct id *id);
