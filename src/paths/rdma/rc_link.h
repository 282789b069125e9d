/* A link over an RDMA reliable connection (RC), shared by the rc_*.c files. A link has one queue pair, one completion
 * queue and one lock. Whichever thread holds the lock polls the completions; that only updates counters, so any thread
 * may do it.
 *
 * Outgoing bytes are copied to the outbox, a registered send buffer, and from there the device writes them to the
 * peer's ring. wire.h describes the protocol. */
#pragma once

#include "base/clock.h"
#include "paths/rdma/manager.h"
#include "paths/rdma/wire.h"

enum {
	BATCH_MAX = 16,
	ATOMICS_MAX = 16,
	/* Receives that are posted beyond the credit given, so that a control message need not wait for the program to
	 * read. */
	SPARE_RECEIVES = 8,
	FRAME_HEAD = sizeof(uint32_t), /* a record's size, little-endian */
};

/* The purpose of a send. Its value is how many messages' worth of the send queue it must leave free for more urgent
 * ones. */
enum urgency { FOR_ENDING = 0, FOR_COMPLETION = 2, FOR_CREDIT = 3, FOR_DATA = 5 };

/* Control data that the devices access. It is in the ring's memory region, so the peer can overwrite all of it. */
struct rc_page {
	struct wire_entry halves[2]; /* the ring's two halves, as written to the peer's target list */
	uint64_t atomic_results[ATOMICS_MAX];
	struct wire_entry target_list[TARGET_ENTRIES];
	struct wire_mapping mappings[]; /* followed, on iWARP, by a word for each receive */
};

struct rc_mapping {
	struct ibv_mr *region; /* NULL if the slot is free */
	uint64_t offset;
	bool is_announced;
};

/* The sending side. Positions count bytes or work requests since the connection began. */
struct rc_sender {
	char *outbox;
	uint32_t outbox_size, queue_size, access_max;
	uint64_t filled, posted, freed; /* outbox positions: copied in, posted to the device, completed */
	uint64_t gap_at;                /* where `filled` last skipped to the outbox's start */
	uint64_t requests, requests_done, signalled_requests, signalled_bytes;
	bool wants_signal, is_stalled;
	bool needs_fence; /* a get has been added since the last fenced request */
	unsigned batched;
	struct ibv_send_wr batch[BATCH_MAX];
	struct ibv_sge pieces[BATCH_MAX];
	uint32_t words[BATCH_MAX];
	uint16_t messages, credit, peer_queue;
	/* Where to write in the peer's ring, copied from the target list. The first entry is being filled. */
	struct wire_entry targets[TARGET_ENTRIES];
	unsigned next_target_slot;
	uint64_t last_access, atomics, atomics_done;
};

struct rc_receiver {
	char *ring;
	uint32_t ring_size, queue_size;
	uint64_t arrived, consumed, granted;
	uint32_t *words; /* on iWARP, where each receive's message word lands */
	uint64_t receives_posted, receives_done;
	uint16_t messages, credited_at;
	struct wire_entry peer_list;
	uint32_t next_peer_slot;
	char *assembly; /* a buffer for a record that is not contiguous in the ring */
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
	bool is_iwarp, swaps_bytes, can_read, has_send_progress;

	/* rc_mapped.c */
	struct rc_mapping *own_mappings;
	struct wire_mapping *peer_mappings; /* copied from the page */
	uint32_t own_slots, peer_slots, own_used, peer_used, unannounced;

	/* rc_waiting.c */
	/* One thread, the leader, sleeps on the completion channel. The followers sleep on follower_word. */
	bool has_leader;
	unsigned followers;
	_Atomic uint32_t follower_word;

	/* rc_ending.c */
	bool sent_shutdown, sent_disconnect, is_draining, is_disconnected;
	struct service_timer timer;
	struct service_watch watch;
	uint64_t probe_period, probed_requests;
	struct list in_process;

	/* rc_connect.c and rc_resources.c */
	enum rc_phase phase;
	struct manager_client client;
	struct device *device;
	/* The link's own protection domain. Keys are easy to guess, but work only within their domain, so the peer can
	 * reach nothing that was registered for another. */
	struct ibv_pd *domain;
	struct list pins; /* the regions registered in it, under LEAF_DEVICES */
	struct rc_terms terms;
	uint8_t token[RC_TOKEN];
	rc_connect_done *connect_done;
	void *connect_owner;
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

/* rc_connect.c */

struct rc_request {
	const struct manager_event *event;
	bool is_taken;
};

/* Frees a link that is not established, or that a forked child inherited, as soon as that would not block. */
void rc_abandon(struct rc_link *rc);

/* rc_ending.c */

/* Fails a link that a forked child tries to use, and returns the negative errno. */
int rc_refuse_child(struct rc_link *rc);
/* Fails the link and disconnects it. Needs the lock. A failure after the peer's stream has ended in good order only
 * ends this end's writing. */
void rc_fail(struct rc_link *rc, int error, const char *why);
void rc_shutdown(struct link *link);
void rc_keep_alive(struct link *link, unsigned seconds);
void rc_close(struct link *link, bool reset);
/* Moves an established link to RC_OPEN and starts its keepalive. Needs the control lock. */
void rc_begin(struct rc_link *rc);
/* Takes the link out of the reach of exit, which may use it until then. Needs the control lock. */
void rc_remove_from_links(struct rc_link *rc);
void rc_ignore_change(void *owner);

/* Takes the link's lock. Returns 0, or a negative errno without the lock, as it does in a forked child. */
static inline int rc_lock(struct rc_link *rc)
{
	return likely(rc->epoch == process_epoch) ? shared_lock(&rc->lock) : rc_refuse_child(rc);
}

/* As rc_lock, for the service thread and for calls that are off the fast path, which should not take the lock's
 * bias. */
static inline int rc_lock_unbiased(struct rc_link *rc)
{
	return rc->epoch == process_epoch ? shared_lock_unbiased(&rc->lock) : rc_refuse_child(rc);
}

static inline void rc_unlock(struct rc_link *rc)
{
	shared_unlock(&rc->lock);
}

/* rc_resources.c */

struct rc_link *rc_new(const struct rc_terms *terms);
/* Once the id has its route, creates the buffers, the completion queue, and a queue pair in the INIT state with its
 * receives posted. Returns 0 or a negative errno. */
int rc_create_resources(struct rc_link *rc);
/* Builds this end's private data, and takes in the peer's. rc_take_conn_data returns 0 or -EPROTO. */
struct wire_conn_data rc_conn_data(const struct rc_link *rc);
int rc_take_conn_data(struct rc_link *rc, const uint8_t private_data[PRIVATE_DATA_MAX]);
/* Moves the queue pair to RTS. The two depths limit the RDMA reads and atomics in flight, inbound and outbound. */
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

/* Call this after adding a request or a message, so that the batch has room for the next. */
static inline void rc_post_if_full(struct rc_link *rc)
{
	if (rc->sender.batched + 2 > BATCH_MAX)
		rc_post(rc);
}

/* Makes sure that a completion will come which covers everything posted so far. */
void rc_ask_for_completion(struct rc_link *rc);
/* Frees the send queue and the outbox up to the signalled request whose wr_id is `id`. */
void rc_take_send_completion(struct rc_link *rc, uint64_t id);
/* Returns the contiguous room at sender.filled, or 0 if that is less than `least`. May first move sender.filled on to
 * the outbox's start. */
size_t rc_outbox_room(struct rc_link *rc, size_t least);
/* Marks the next `size` filled bytes as posted and returns them. The caller adds them to a request. */
struct ibv_sge rc_outbox_take(struct rc_link *rc, size_t size);

/* rc_sending.c */

static inline bool rc_has_credit(const struct rc_link *rc)
{
	return rc->sender.messages != rc->sender.credit && rc_queue_has_room(rc, FOR_DATA);
}

/* These three are called under the lock. */
bool rc_can_write(const struct rc_link *rc);
/* Adds one message with as many of the filled bytes as the peer has room for. Returns false if none can be sent. */
bool rc_send_filled(struct rc_link *rc);
/* Copies up to `most` bytes to the outbox, and returns how many. */
size_t rc_fill(struct rc_link *rc, struct iov_cursor *from, size_t most);

/* One step of rc_write_with: adds one request. Returns its size, -EAGAIN, or 0 if nothing is mapped at `offset`. */
typedef ssize_t rc_write_step(struct rc_link *rc, struct iov_cursor *from, uint64_t offset, size_t most);
ssize_t rc_write_with(struct link *link, struct iov_cursor *from, uint64_t offset, rc_write_step *step);
ssize_t rc_write(struct link *link, struct iov_cursor *from);

/* rc_receiving.c */

/* Processes the pending completions, and sends any credit that is due. Needs the lock. Returns false if there was no
 * completion. */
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

/* rc_pins.c */

/* Registers the memory in the link's domain with at least these IBV_ACCESS_ flags, unless that has been done. Returns
 * NULL if it cannot be pinned. The caller holds the lock of the memory's endpoint. */
const struct ibv_mr *rc_pin(struct rc_link *rc, struct memory *memory, int rights);
void rc_unpin_all(struct rc_link *rc);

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
/* These three need the lock. rc_announce_mappings returns false if some announcements must wait for room, and
 * rc_take_mapping if the peer's slot number is out of range. */
bool rc_announce_mappings(struct rc_link *rc);
bool rc_take_mapping(struct rc_link *rc, uint32_t slot);
void rc_unmap_all(struct rc_link *rc);

/* rc_waiting.c */

unsigned rc_ready(struct link *link, unsigned want, unsigned kernel_events);
void rc_arm(struct link *link, unsigned want);
/* Needs the lock. Afterwards every completion has been processed, and the next will make the channel readable. */
void rc_arm_locked(struct rc_link *rc);
int rc_sleep(struct link *link, unsigned event, size_t seen, uint64_t deadline);
uint64_t rc_arrivals(struct link *link);
