/* The software device's connection manager.
 *
 * The adapter's lock guards all of it. A program's call and a callback of the service thread hold the control lock too.
 * A packet may come without that, so nothing that a packet brings about frees an id or closes a socket. */
#pragma once

#include <netinet/in.h>

#include "base/address.h"
#include "core/adapter/queue_pair.h"
#include "core/cm/api.h"
#include "core/cm/message.h"

/* For the other program to answer. The kernel's retries come to about as long. */
#define ANSWER_TIMEOUT (60 * SECOND)
#define RETRY_PAUSE (20 * MILLISECOND)

enum { ID_BUCKETS = 256, PLACE_MAX = INET6_ADDRSTRLEN };

enum id_state {
	ID_IDLE,
	ID_BOUND,
	ID_HAS_ADDRESS,
	ID_HAS_ROUTE,
	ID_LISTENING,
	ID_LOOKING_UP, /* the connector's three */
	ID_CONNECTING,
	ID_REPLIED,
	ID_REQUESTED, /* the acceptor's two */
	ID_ACCEPTED,
	ID_ESTABLISHED,
	ID_DISCONNECTED, /* by the peer */
	ID_TIME_WAIT,
	ID_FINISHED,
	ID_CLOSED, /* it is being destroyed, or its channel has been */
};

struct channel {
	struct rdma_event_channel public;
	uint32_t epoch;
	struct notices events;
	struct list in_spares;
};

/* A socket that the service thread watches for an id. */
struct watched {
	struct service_watch watch;
	int fd;
	struct id *id;
};

/* What a listener tells whoever connects to its socket. The port is in network order. */
struct nameplate {
	char magic[4];
	uint16_t version, space, port, slot;
};

/* The most that befall an id with no call that could fail instead: an answer, an end, and the end of the time wait. */
enum { RESERVED_EVENTS = 3 };

struct id {
	struct rdma_cm_id public;
	struct list in_process, in_bucket;
	uint32_t epoch, number;
	enum id_state state;
	bool is_synchronous;

	uint32_t events_taken, events_acknowledged; /* the second under `mutex` */
	pthread_mutex_t mutex;
	pthread_cond_t acknowledged;

	uint8_t type_of_service, ack_timeout;
	bool has_type_of_service, has_ack_timeout, reuses_address, is_family_only, has_family_only;

	struct claim {
		int fd, seat;
		char place[PLACE_MAX];
	} claim;
	struct ibv_sa_path_rec path;
	struct watched near, far; /* sockets for this host and for others: a listener's, or a lookup's */
	struct service_timer timer;
	uint64_t give_up_at;

	/* A listener has the requests that the program has not yet taken. */
	struct list requests, in_listeners, in_requests;
	unsigned request_count, backlog;
	struct ibv_qp_init_attr qp_model;

	struct nameplate found;
	size_t found_size;
	uint8_t request_data[LOOKUP_DATA];
	struct peer *peer;
	uint32_t peer_number;
	struct cm_parameters own, theirs;
	bool is_connector, has_their_terms;

	struct list memberships;
	struct cm_event *reserve[RESERVED_EVENTS];
};

struct cm_event {
	struct notice notice;
	struct rdma_cm_event public;
	struct id *debtor; /* whose destruction waits for its acknowledgement */
	uint8_t data[CM_PRIVATE_DATA_MAX];
};

struct manager {
	struct ibv_pd *domain; /* once started */
	struct list ids, listeners, spare_channels, buckets[ID_BUCKETS];
	uint32_t latest_number;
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

/* Without the adapter's lock. */
int manager_start(void);
/* Takes both locks, for something that was made in that epoch of the process. */
int manager_enter(uint32_t epoch);
/* Gives `result`. */
int manager_leave(int result);

/* ids.c */

struct id *id_create(struct rdma_event_channel *channel, void *owner, enum rdma_port_space space,
                     enum ibv_qp_type type);
struct id *id_find(uint32_t number);
/* Ends all that it does, and withdraws its events. */
void id_close(struct id *id);
/* Closes and frees one that the program has never seen. */
void id_discard(struct id *id);
/* Says that the call does not suit its state, and gives -EINVAL. */
int id_refuse(const struct id *id, const char *call);
int watched_start(struct watched *socket, void (*ready)(struct service_watch *watch, uint32_t events));
void watched_close(struct watched *socket);

/* channels.c */

int channel_open(struct rdma_event_channel **out);
void channel_close(struct rdma_event_channel *public);
/* Takes the id and its events to another channel. With NULL, it frees the events. */
void channel_move(struct id *id, struct rdma_event_channel *to);

/* events.c */

/* It can be filled in until the lock is let go. NULL if memory has run out. */
/* Sets memory aside for a new id, or frees what is left of it. */
bool events_reserve(struct id *id);
void events_free_reserve(struct id *id);
struct cm_event *event_post(struct id *id, enum rdma_cm_event_type type, int status);
void event_set_data(struct cm_event *event, const uint8_t *data, uint8_t size);
/* These two are called without the locks. Acknowledges the event that a synchronous id holds. */
void event_drop_held(struct id *id);
/* If `result` is 0 and the id is synchronous, waits for its next event and gives that one's error. */
int event_await(struct id *id, int result);

/* ports.c */

/* For its source address, in which a port of 0 is replaced. An earlier claim is kept if this one fails. */
int port_claim(struct id *id, bool is_shared);
/* These two give a socket. */
int port_listen(struct id *id);
int port_call(enum rdma_port_space space, const union ip_address *address);
/* The same address, with the TCP port on which its listener answers other hosts. */
union ip_address port_between_hosts(enum rdma_port_space space, union ip_address address);

/* addresses.c */

/* -EAFNOSUPPORT unless it is an IP address. */
int address_read(const struct sockaddr *address, union ip_address *out);
bool address_is_here(const union ip_address *address);
int address_bind(struct id *id, const union ip_address *address);
/* Ties it to the device, by the addresses that it has. */
void address_attach(struct id *id);
void route_make(struct id *id);
struct ibv_ah_attr route_way(const struct id *id);

/* listeners.c */

struct nameplate nameplate_for(enum rdma_port_space space, in_port_t port, uint16_t slot);
void listener_resume(struct id *listener);
void listener_take_request(struct peer *peer, const struct message *request);
/* The program has taken its event. */
void listener_hand_over(struct id *listener, struct id *id);

/* lookups.c: finding the process that listens. The outcome is a request sent, or an event. */

int lookup_start(struct id *id);
/* Nothing listens there, or nothing does any more. */
void lookup_missed(struct id *id);
/* After a pause. */
void lookup_again(struct id *id);

/* dialogue.c: what an id does for its peer, and for the clock. */

bool message_send(struct peer *peer, struct message message);
bool dialogue_send(struct id *id, struct message message);
/* Chooses the peer for the id's type of service. */
int dialogue_aim(struct id *id, const struct in6_addr *host, uint32_t slot);
void dialogue_request(struct id *id);
void dialogue_enter(struct id *id, enum id_state state);
/* These three finish an attempt, with an event. */
void dialogue_refused(struct id *id, enum reject_reason reason, const uint8_t *data);
void dialogue_unreachable(struct id *id, const char *why);
void dialogue_established(struct id *id);
/* Tells the peer, whatever the state, and finishes with no event. */
void dialogue_abandon(struct id *id);
/* For the connector, once its queue pair is ready. */
void dialogue_confirm(struct id *id);
void dialogue_timer_expired(struct service_timer *timer);

/* packets.c */

/* Keeps what the peer has said of itself, and shows it in the event. */
void terms_take(struct id *id, const struct cm_parameters *cm_parameters, struct cm_event *event);

/* pairs.c: moving an id's queue pair, if it has one. */

uint32_t qkey_of(const struct id *id);
/* NULL also if the program has destroyed it without telling the id. */
struct queue_pair *pair_of(const struct id *id);
int pair_connect(struct id *id, uint8_t responder_resources, uint8_t initiator_depth);
void pair_fail(struct id *id);

/* multicast.c: these two are called with the control lock alone. */

int memberships_attach(struct id *id, const union ibv_gid *group);
void memberships_detach(struct id *id);
void memberships_move_events(struct id *id, struct notices *from, struct notices *to);
void memberships_free(struct id *id);
