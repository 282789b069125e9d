/* Queue pairs and their work queues, for the adapter and the connection manager. A queue pair has a requester, which
 * sends its own work requests, and a responder, which carries out its peer's. A position counts requests since the last
 * reset. Call everything here under the adapter's lock, unless it says otherwise. */
#pragma once

#include "base/stats_page.h"
#include "core/adapter/checker.h"
#include "core/adapter/completion_queue.h"
#include "core/adapter/keys.h"
#include "core/adapter/peers.h"
#include "core/endpoint/loans.h"

enum { GRH_SIZE = sizeof(struct ibv_grh) };

struct receive {
	uint64_t id, size;
	struct ibv_sge list[];
};

struct receive_queue {
	char *entries;
	uint32_t size, mask, list_max, posted, taken;
	struct list waiting; /* queue pairs that have refused a message for want of a receive */
};

struct shared_queue {
	struct ibv_srq public;
	struct receive_queue queue;
	uint32_t limit, events_taken;
	unsigned users;

	/* For XRC. */
	uint32_t number; /* or 0 */
	struct xrc_domain *xrcd;
	struct ibv_cq *completions;
	struct list in_xrc_queues;
};

static inline struct shared_queue *shared_queue_of(struct ibv_srq *public)
{
	return container_of(public, struct shared_queue, public);
}

struct address_handle {
	struct ibv_ah public;
	struct ibv_ah_attr ah_attr;
};

/* What a request to bind a window says. The window and the region may be gone when it is carried out. */
struct window_binding {
	uint64_t address, size;
	uint32_t window_handle, window_serial, key, region_key, rights;
};

struct request {
	uint64_t id;
	enum ibv_wr_opcode opcode;
	unsigned flags;
	uint32_t immediate; /* or the key to invalidate */
	uint32_t srq_number;
	uint64_t size;
	union {
		struct window_binding binding;
		struct packet_target target;
		struct {
			struct ibv_ah_attr ah_attr;
			uint32_t to, qkey;
		} datagram;
	};
	struct ibv_sge list[]; /* or the bytes, if it is inline */
};

struct known_grant {
	struct packet_grant grant;
	bool is_known;
	struct remote *remote; /* valid while `loan_term` is the adapter's */
	uint64_t loan_term;
};

/* The send queue. freed <= done <= next <= posted. Requests from `done` to `next` have been sent and await an
 * answer. */
struct requester {
	char *entries;
	size_t stride;
	uint32_t mask, freed, done, next, posted;
	uint64_t sent_bytes, answered_bytes; /* of the requests at `next` and at `done` */
	uint32_t oldest_sequence, reads;
	uint32_t break_at; /* the position of the request that a fault fails, or 0 */
	uint8_t attempt, not_ready_count;
	bool is_paused, owes_drained_event;
	bool has_stalled;    /* the datagram at `next` has its peer already */
	uint64_t give_up_at; /* 0 unless the peer has refused since it last took anything */

	struct known_grant *grants;
	size_t grant_capacity;
	uint32_t accesses;

	/* bypass.c */
	uint32_t direct_streak; /* direct accesses since the last packet */
	uint32_t bypassed;      /* requests that have been done, and that `posted` does not count yet */
	bool may_bypass;
};

/* A response still to be sent: to a read, whose bytes are fetched as they are sent, or to an atomic. */
struct response {
	const struct ibv_pd *domain;
	uint64_t address, before;
	uint32_t key, sequence, size, sent;
	bool is_word; /* the answer is `before`, and no memory is read */
};

struct responder {
	struct peer *peer; /* where requests come from, and so where answers go, which keeps their order */
	uint32_t expected;
	bool has_refused, owes_resume, has_heard;
	uint8_t prompt_answers; /* how many messages in a row the program has answered at once */
	uint8_t refused_attempt;
	/* The message that is arriving, if `first.type` is not 0. */
	struct packet first;
	struct packet_target target;
	uint64_t arrived_bytes;
	struct receive *receive; /* a copy of the receive being filled, valid if has_receive */
	bool has_receive;
	struct response responses[ADAPTER_READS_MAX];
	uint32_t responses_added, responses_done;
	struct packet pending_answer; /* an ack or a refusal to send after the responses, if its type is not 0 */
	struct list in_waiting, aliases;
};

struct queue_pair {
	union {
		struct ibv_qp public;
		struct ibv_qp_ex extended;
	};
	struct ibv_qp_attr attributes;
	bool signals_all, ignores_own_multicast, has_lost_completion, is_described;
	struct peer *peer;       /* NULL if the address names no host; for datagrams, the latest destination */
	struct list in_schedule; /* in adapter.busy, or in a peer's `stalled` */
	struct receive_queue own_receives;
	/* Where the responder takes receives and completes them, and whose keys it uses. With XRC these follow the
	 * latest request. */
	struct receive_queue *receives;
	struct shared_queue *shared;
	struct ibv_cq *receive_completions;
	const struct ibv_pd *responder_domain;
	const struct xrc_domain *xrcd; /* for IBV_QPT_XRC_RECV */
	struct stats_slot stats_slot;
	enum stats_path path;
	struct pair_checks checks;
	struct requester requester;
	struct responder responder;
	struct loan loan;
	struct list in_borrowers;
	struct service_timer pause_timer;
	uint32_t events_taken;
	unsigned groups;
};

static inline struct queue_pair *queue_pair_of(struct ibv_qp *public)
{
	return container_of(public, struct queue_pair, public);
}

static inline enum ibv_qp_state state_of(const struct queue_pair *pair)
{
	return pair->attributes.qp_state;
}

static inline bool is_reliable(const struct queue_pair *pair)
{
	return pair->public.qp_type != IBV_QPT_UC && pair->public.qp_type != IBV_QPT_UD;
}

static inline bool can_receive(const struct queue_pair *pair)
{
	return state_of(pair) >= IBV_QPS_RTR && state_of(pair) <= IBV_QPS_SQD;
}

/* The index mask of the smallest power-of-two ring with at least `size` entries. */
static inline uint32_t ring_mask(uint32_t size)
{
	return size <= 1 ? 0 : UINT32_MAX >> __builtin_clz(size - 1);
}

static inline struct request *request_at(const struct queue_pair *pair, uint32_t position)
{
	return (struct request *)(void *)(pair->requester.entries +
	                                  (position & pair->requester.mask) * pair->requester.stride);
}

/* Has the queue pair pumped before the lock is released or, if it is stalled, when its peer has room. */
static inline void queue_pair_schedule(struct queue_pair *pair)
{
	if (!list_linked(&pair->in_schedule))
		list_append(&adapter.busy, &pair->in_schedule);
}

/* queue_pair.c */

void queue_pairs_reset(void);
/* As shunt_adapter_create_qp, for a request that has been checked. Call it without the lock. */
int queue_pair_create(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted, unsigned flags,
                      const struct xrc_domain *xrcd, struct ibv_qp **out);
void queue_pairs_visit(void (*visit)(struct queue_pair *pair, const void *argument), const void *argument);
/* Returns NULL unless this process has a queue pair of that number. */
struct queue_pair *queue_pair_find(uint32_t number);
void queue_pairs_take_packet(struct peer *peer, const struct packet *packet, const char *bytes, size_t size);
void queue_pairs_lose_peer(const struct peer *peer);
void queue_pairs_end_all_of(const struct ibv_context *context);
/* Sends whatever the requester and the responder can send now. */
void queue_pair_pump(struct queue_pair *pair);
/* Like peer_send, but after -EAGAIN the queue pair is scheduled again when there is room. */
int queue_pair_send(struct queue_pair *pair, struct peer *peer, const struct iovec *pieces, size_t count);
/* Queues an asynchronous event about the queue pair. */
void queue_pair_raise(struct queue_pair *pair, enum ibv_event_type type);

/* transitions.c */

/* Moves the queue pair to the error state, and flushes both its queues. */
void queue_pair_fail(struct queue_pair *pair);
void queue_pair_reset(struct queue_pair *pair);
/* Like shunt_adapter_modify_qp, for a caller that holds the lock. */
int queue_pair_modify(struct queue_pair *pair, const struct ibv_qp_attr *wanted, unsigned mask);
const char *state_name(enum ibv_qp_state state);

/* receive_queue.c */

int receive_queue_open(struct receive_queue *queue, uint32_t size, uint32_t list_max);
size_t receive_size(const struct receive_queue *queue);
/* Takes the oldest posted receive into responder.receive. Returns false if none is posted. */
bool receive_take(struct queue_pair *pair);
/* Copies bytes into responder.receive. Returns as key_check does. */
const char *receive_fill(struct queue_pair *pair, uint64_t offset, const char *bytes, size_t size);
/* Completes responder.receive, filling in the completion's wr_id and qp_num. */
void receive_complete(struct queue_pair *pair, struct completion *completion);
/* Completes responder.receive with an error, logs `why`, and fails the queue pair. */
void receive_fail(struct queue_pair *pair, enum ibv_wc_status status, const char *why);
void receives_flush(struct queue_pair *pair);

static inline const struct ibv_pd *receive_domain(const struct queue_pair *pair)
{
	return pair->shared ? pair->shared->public.pd : pair->public.pd;
}

/* Has the responder use a shared receive queue, or with NULL the queue pair's own. */
void responder_use_queue(struct queue_pair *pair, struct shared_queue *shared);

/* xrc.c */

/* For a request to an IBV_QPT_XRC_RECV queue pair. False if its domain has no shared receive queue of that number. */
bool xrc_select_queue(struct queue_pair *pair, uint32_t number);
/* Call before a shared receive queue that has a number is freed. */
void xrc_remove_queue(struct shared_queue *shared);

/* windows.c: each returns NULL, or a sentence that says what is wrong. */

/* Tells the window from earlier ones that had its handle. */
uint32_t window_serial(const struct ibv_mw *window);
const char *window_bind(const struct queue_pair *pair, const struct window_binding *binding);
const char *window_invalidate(const struct ibv_pd *domain, uint32_t key);
/* Whether a peer may use the key through this queue pair, if it is a window's. */
const char *window_check_pair(const struct queue_pair *pair, uint32_t key);

/* usage.c: what `shunt stat` and SHUNT_VERBS_USED show of a queue pair. */

/* Lists the queue pair, or brings its entry up to date. */
void usage_describe(struct queue_pair *pair, struct peer *peer);

static inline void usage_count(struct queue_pair *pair, struct peer *peer, enum flow flow, size_t bytes)
{
	if (unlikely(!pair->is_described))
		usage_describe(pair, peer);
	stats_slot_count(&pair->stats_slot, flow, bytes);
}

/* send_queue.c */

/* Checks a request and copies it to that position, without posting it. Returns 0 or a negative errno. */
int send_queue_write(const struct queue_pair *pair, const struct ibv_send_wr *wanted, uint32_t position);

/* requester.c: sending requests. */

void requester_pump(struct queue_pair *pair);
/* Makes the packet header for the request at `next`. */
struct packet packet_for(const struct queue_pair *pair, const struct request *request);
struct completion completion_of(struct queue_pair *pair, uint32_t position, enum ibv_wc_status status);
/* These two complete the oldest request. request_fail also logs `why`, and fails the queue pair. */
void request_complete(struct queue_pair *pair, enum ibv_wc_status status);
void request_fail(struct queue_pair *pair, enum ibv_wc_status status, const char *why);
/* Appends `size` of the request's bytes, from `offset`, to `pieces`. Returns NULL, or what is wrong with its keys. */
const char *request_gather(const struct queue_pair *pair, const struct request *request, uint64_t offset, uint64_t size,
                           struct iovec *pieces, size_t *count);

static inline bool request_is_answered_with_data(const struct request *request)
{
	return request->opcode >= IBV_WR_RDMA_READ && request->opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static inline enum flow flow_of_request(const struct request *request)
{
	return request->opcode == IBV_WR_RDMA_READ ? FLOW_RECEIVED : FLOW_SENT;
}

static inline bool request_is_atomic(const struct request *request)
{
	return request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* answers.c: what the requester does with the responder's answers. */

void requester_take_answer(struct queue_pair *pair, const struct packet *packet, const char *bytes, size_t size);
/* Delays the failure of a queue pair whose peer is lost, as a device's retries would. Returns false once time is up. */
bool requester_waits_out_loss(struct queue_pair *pair);
void requester_timer_expired(struct service_timer *timer);

/* direct_access.c: accesses that the requester does by itself. */

/* NONE: send packets. WANTED: send packets, and ask for a grant. MUST_WAIT: try again once the requests in flight have
 * completed. DONE: the access has been made. */
enum direct_access { DIRECT_ACCESS_NONE, DIRECT_ACCESS_WANTED, DIRECT_ACCESS_MUST_WAIT, DIRECT_ACCESS_DONE };
enum direct_access direct_access_try(struct queue_pair *pair, const struct request *request);
void direct_access_learn(struct queue_pair *pair, const struct packet_grant *grant);
/* For the bypass: makes the access if its grant is borrowed already, and says whether it has. */
bool direct_access_repeat(const struct queue_pair *pair, const struct request *request);
/* Gives every borrowed grant back to the endpoint. */
void direct_access_end_loans(void);
void direct_access_timer_expired(struct service_timer *timer);

/* bypass.c; completion_queue.h has the rest. */

/* After a post: lets later ones bypass the adapter's lock, if the queue pair has been making only direct accesses. */
void bypass_consider(struct queue_pair *pair);
/* Call before using the queue pair's send queue, or changing its attributes. */
void bypass_leave(struct queue_pair *pair);
/* Needs no lock. Does the requests from the first on, and leaves *requests at the first that it has not done. Returns
 * 0, that request's error, or -EAGAIN if it must be posted under the adapter's lock. */
int bypass_post(struct queue_pair *pair, struct ibv_send_wr **requests);

/* responder.c */

/* Fails the queue pair, unless responses to earlier requests are unsent; responder_pump then fails it after them. */
void responder_fail(struct queue_pair *pair);
void responder_take_request(struct queue_pair *pair, struct peer *peer, const struct packet *packet, const char *bytes,
                            size_t size);
void responder_pump(struct queue_pair *pair);
/* Stops the responder, and sends the peer any answer or refusal that it would otherwise wait for. */
void responder_stop(struct queue_pair *pair);
/* Answers a reliable request with PACKET_NOT_TAKEN. */
void refuse_request(struct peer *peer, const struct packet *packet, enum refusal refusal);

/* delayed_ack.c */

/* Delays the ack of the message that a poll has just taken, if the program is likely to reply at once. */
void ack_delay_if_reply_is_likely(void);
/* Schedules the delayed ack to be sent. Called before the program polls again, and when it has stopped polling. */
void ack_send_delayed(void);
/* Call the first while building a request's packet, to add a pending ack, and the second once that packet is sent. */
void ack_piggyback(const struct queue_pair *pair, struct packet *packet);
void ack_piggyback_sent(struct queue_pair *pair, const struct packet *packet);
void ack_take_piggybacked(struct queue_pair *pair, uint32_t sequence);
/* Handles a delayed ack that the peer left in shared memory before its connection ended. */
void ack_take_final_value(struct peer *peer, uint64_t word);

/* unconnected.c */

/* Sends the datagram request at `next`. Returns false if the request must wait, or has failed. */
bool unconnected_send(struct queue_pair *pair, const struct request *request);
/* `peer` is NULL for multicast. */
void unconnected_take(struct queue_pair *pair, const struct packet *packet, const char *bytes, size_t size,
                      struct peer *peer);

/* groups.c */

void groups_reset(void);
void group_send(const union ibv_gid *group, const struct iovec *pieces, size_t count);
