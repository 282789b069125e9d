/* Shared by the files of a link over a reliable connection: one queue pair, one completion queue, one lock. Whoever has
 * the lock takes the completions, and only counts them, so any thread may. */
#pragma once

#include "base/clock.h"
#include "paths/rdma/manager.h"
#include "paths/rdma/wire.h"

enum {
	BATCH_MAX = 16,
	ATOMICS_MAX = 16,
	/* Receives beyond the credit given, so that a control message need not wait for a reader that is away. */
	SPARE_RECEIVES = 8,
	FRAME_HEAD = sizeof(uint32_t), /* a record's size, little-endian */
};

/* How many messages' worth of the send queue each kind must leave to those that matter more. */
enum urgency { FOR_ENDING = 0, FOR_COMPLETION = 2, FOR_CREDIT = 3, FOR_DATA = 5 };

/* Registered beside the ring, so the peer can write all of it. */
struct rc_page {
	struct wire_entry halves[2]; /* what we write to the peer's list */
	uint64_t atomic_results[ATOMICS_MAX];
	struct wire_entry target_list[TARGET_ENTRIES];
	struct wire_mapping mappings[]; /* and then, on iWARP, the words of the receives */
};

struct rc_mapping {
	struct ibv_mr *region; /* NULL if the slot is free */
	uint64_t offset;
	bool is_announced;
};

/* Positions count bytes or work requests since the start. */
struct rc_sender {
	char *outbox;
	uint32_t outbox_size, queue_size, access_max;
	uint64_t filled, posted, freed; /* of the outbox */
	uint64_t gap_at;                /* where `filled` last skipped to the outbox's start */
	uint64_t requests, requests_done, signalled_requests, signalled_bytes;
	bool wants_signal, is_stalled;
	unsigned batched;
	struct ibv_send_wr batch[BATCH_MAX];
	struct ibv_sge pieces[BATCH_MAX];
	uint32_t words[BATCH_MAX];
	uint16_t messages, credit, peer_queue;
	struct wire_entry targets[TARGET_ENTRIES]; /* copied from the list; the first is being filled */
	unsigned next_target_slot;
	uint64_t last_access, atomics, atomics_done;
};

struct rc_receiver {
	char *ring;
	uint32_t ring_size, queue_size;
	uint64_t arrived, consumed, granted;
	uint32_t *words; /* on iWARP */
	uint64_t receives_posted, receives_done;
	uint16_t messages, credited_at;
	struct wire_entry peer_list;
	uint32_t next_peer_slot;
	char *assembly; /* a record that is not in one half */
	size_t assembled;
};

enum rc_phase { RC_SETTING_UP, RC_OPEN, RC_CLOSING };

struct rc_link {
	struct link link;
	struct link_status status;
	struct shared_lock lock;
	uint32_t epoch;
	struct completions completions;
	struct ibv_qp *queue_pair;
	struct rc_sender sender;
	struct rc_receiver receiver;
	bool is_iwarp, swaps_bytes, can_read, has_news;

	/* rc_mapped.c */
	struct rc_mapping *own_mappings;
	struct wire_mapping *peer_mappings; /* copied from the page */
	uint32_t own_slots, peer_slots, own_used, peer_used, unannounced;

	/* rc_waiting.c */
	bool has_leader; /* a thread sleeps in the channel, and others behind it on the word */
	unsigned followers;
	_Atomic uint32_t follower_word;

	/* rc_ending.c */
	bool said_shutdown, said_disconnect, is_draining, is_severed;
	struct service_timer timer;
	struct service_watch watch;
	uint64_t probe_period, probed_requests;
	struct list in_process;

	/* rc_connect.c and rc_resources.c */
	enum rc_phase phase;
	struct manager_client client;
	struct device *device;
	struct rc_terms terms;
	uint8_t token[RC_TOKEN];
	rc_settled *settled;
	void *settled_owner;
	char *memory;
	size_t memory_size;
	struct ibv_mr *outbox_region, *ring_region;
	struct rc_page *page;
	struct link_facts facts;
	struct ibv_path_data route[2];
};

static inline struct rc_link *rc_of(struct link *link)
{
	return container_of(link, struct rc_link, link);
}

/* rc_ending.c */

int rc_refuse_child(struct rc_link *rc);
/* Under the lock. A failure after the peer's stream has ended in good order only ends our writing. */
void rc_fail(struct rc_link *rc, int error, const char *why);
void rc_shutdown(struct link *link);
void rc_keep_alive(struct link *link, unsigned seconds);
void rc_close(struct link *link, bool reset);
/* Makes it OPEN. */
void rc_begin(struct rc_link *rc);
void rc_ignore_change(void *owner);

static inline int rc_enter(struct rc_link *rc)
{
	return likely(rc->epoch == process_epoch) ? shared_lock(&rc->lock) : rc_refuse_child(rc);
}

/* For the service thread and for calls that are off the fast path. */
static inline int rc_enter_unbiased(struct rc_link *rc)
{
	return rc->epoch == process_epoch ? shared_lock_unbiased(&rc->lock) : rc_refuse_child(rc);
}

static inline void rc_leave(struct rc_link *rc)
{
	shared_unlock(&rc->lock);
}

/* rc_resources.c */

struct rc_link *rc_new(const struct rc_terms *terms);
/* Once the id has its route: everything up to a queue pair in the INIT state, with its receives posted. */
int rc_equip(struct rc_link *rc);
struct wire_conn_data rc_conn_data(const struct rc_link *rc);
int rc_take_conn_data(struct rc_link *rc, const uint8_t private_data[PRIVATE_DATA_MAX]);
/* The two depths are of reads and atomics. */
int rc_make_ready(struct rc_link *rc, uint8_t responder_resources, uint8_t initiator_depth);
void rc_free(struct rc_link *rc);

/* rc_posting.c: the send queue, under the lock. Requests gather in a batch until rc_post. */

static inline bool rc_queue_has_room(const struct rc_link *rc, enum urgency urgency)
{
	return rc->sender.requests - rc->sender.requests_done + ((urgency + 1U) << rc->is_iwarp) <=
	       rc->sender.queue_size;
}

struct ibv_send_wr *rc_add_request(struct rc_link *rc, enum ibv_wr_opcode opcode, struct ibv_sge local,
                                   uint64_t address, uint32_t key);
void rc_add_message(struct rc_link *rc, enum message_kind kind, uint32_t value, struct ibv_sge local, uint64_t address,
                    uint32_t key);
void rc_post(struct rc_link *rc);

/* After each request or message, so that the next has room. */
static inline void rc_post_if_full(struct rc_link *rc)
{
	if (rc->sender.batched + 2 > BATCH_MAX)
		rc_post(rc);
}

/* Sees to it that a completion is coming, and that it covers all that has been posted. */
void rc_ask_for_completion(struct rc_link *rc);
void rc_note_completion(struct rc_link *rc, uint64_t id);
/* Room at sender.filled for `least` bytes or more in one piece, or 0. It may skip to the outbox's start. */
size_t rc_outbox_room(struct rc_link *rc, size_t least);
/* The next `size` filled bytes, which the caller then adds to a request. */
struct ibv_sge rc_outbox_take(struct rc_link *rc, size_t size);

/* rc_sending.c */

static inline bool rc_has_credit(const struct rc_link *rc)
{
	return rc->sender.messages != rc->sender.credit && rc_queue_has_room(rc, FOR_DATA);
}

/* These three are called under the lock. */
bool rc_can_write(const struct rc_link *rc);
/* Adds a request for as many filled bytes as may go in one. False if none may. */
bool rc_send_filled(struct rc_link *rc);
/* Gathers up to `most` bytes in the outbox, and returns how many. */
size_t rc_fill(struct rc_link *rc, struct iov_cursor *from, size_t most);

/* Adds one request and returns its bytes, or -EAGAIN, or 0 if there is nowhere to write. */
typedef ssize_t rc_write_step(struct rc_link *rc, struct iov_cursor *from, uint64_t offset, size_t most);
ssize_t rc_write_with(struct link *link, struct iov_cursor *from, uint64_t offset, rc_write_step *step);
ssize_t rc_write(struct link *link, struct iov_cursor *from);

/* rc_receiving.c */

/* Under the lock: takes the completions that are there, and sends the credit that is due. False if there were none. */
bool rc_progress(struct rc_link *rc);
int rc_post_receives(struct rc_link *rc);
void rc_give_credit(struct rc_link *rc);
ssize_t rc_read(struct link *link, struct iov_cursor *to, bool peek);

/* rc_records.c */

void *rc_reserve(struct link *link, size_t size);
void rc_commit(struct link *link, size_t size, bool urgent);
int rc_flush(struct link *link);
int rc_flush_locked(struct rc_link *rc);
int rc_deliver(struct link *link, int limit);

/* rc_access.c */

void rc_grant(struct link *link, struct memory *memory, struct grant *grant);
int rc_revoke(struct link *link, const struct grant *grant);
void rc_attach(struct link *link, struct remote *remote);
void rc_detach(struct link *link, struct remote *remote);
int rc_access(struct link *link, struct remote *remote, struct access *access);
bool rc_access_is_done(struct link *link, struct access *access);

/* rc_mapped.c */

int rc_map(struct link *link, void *buffer, size_t size, uint64_t offset);
int rc_unmap(struct link *link, void *buffer, size_t size);
ssize_t rc_write_mapped(struct link *link, struct iov_cursor *from, uint64_t offset);
/* These three are called under the lock. False if some must wait, or if the slot is wrong. */
bool rc_announce_mappings(struct rc_link *rc);
bool rc_take_mapping(struct rc_link *rc, uint32_t slot);
void rc_unmap_all(struct rc_link *rc);

/* rc_waiting.c */

unsigned rc_ready(struct link *link, unsigned want, unsigned kernel_events);
void rc_arm(struct link *link, unsigned want);
/* Under the lock. Afterwards every completion has been taken, and the next one will show on the channel. */
void rc_arm_locked(struct rc_link *rc);
int rc_sleep(struct link *link, unsigned event, size_t seen, uint64_t deadline);
uint64_t rc_arrivals(struct link *link);
