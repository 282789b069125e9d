/* A link is one connection on one path. setup/ opens it, and the cores then drive it through the table of operations
 * below, whichever path it is on. docs/internals/architecture.md, under "Links", lists the code that may also call one
 * path directly, and why. */
#pragma once

#include <stdatomic.h>

#include "base/address.h"
#include "base/iov.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/shared_lock.h"
#include "paths/access.h"

struct link;

/* A link's lanes: what it carries. On a link with both, a record is delivered before any byte written after it can be
 * read. */
enum { LANE_BYTES = 1 << 0, LANE_RECORDS = 1 << 1 };
enum { LINK_RECORD_MAX = 64 * KIB + 256, LINK_RECORD_BESIDE_BYTES_MAX = 16 * KIB };
enum { LINK_UNCOPIED_MIN = 32 * KIB, LINK_HEAD_MAX = 8 }; /* for send_records */
#define LINK_CANNOT_FINISH "there is no thread or descriptor left with which to finish a send"
#define LINK_BAD_RECORD "the peer sent a record that is not valid, or wrote to memory that is no longer mapped"

/* For ready(): the caller has not asked the kernel about link->source.fd. */
#define KERNEL_UNASKED UINT_MAX

/* What to give poll or epoll in order to wait for a link together with other descriptors. */
struct wait_source {
	int fd; /* or -1, if only the `changed` callback reports events */
	/* If 0, the kernel knows the readiness: poll fd for the events wanted, and pass the answer to ready().
	 * Otherwise the readiness is in memory: after arm(), the link's next event gives fd an edge among these epoll
	 * events. */
	uint32_t doorbell_events;
};

/* Failure is a negative errno. Only sleep() blocks. Any thread may call any operation but close(), also in a forked
 * child. Events are poll(2)'s. */
struct link_ops {
	/* Ordered bytes. The cursor is not empty, and moves by the count returned. */

	/* Takes what fits; -EAGAIN if nothing does. What it takes reaches the peer with no further call. */
	ssize_t (*write)(struct link *link, struct iov_cursor *from);
	/* Copies what is there; -EAGAIN if nothing is; 0 only once every byte that the peer wrote has been read. */
	ssize_t (*read)(struct link *link, struct iov_cursor *to, bool peek);
	/* Acts on the ENDED_READING, ENDED_WRITING or error just set in the status: tells the peer and wakes sleepers.
	 * After an error, no device touches memory for this link. */
	void (*shutdown)(struct link *link);

	/* Records: whole and in order. On a link with no bytes, one thread at a time may call any operation, and POLLIN
	 * means a record. */

	/* Room for 1 to LINK_RECORD_MAX bytes, or NULL if there is none now or the link has ended. Commit it soon. */
	void *(*reserve)(struct link *link, size_t size);
	/* Sends the reserved record. `size` is at most the size reserved; 0 sends nothing. An urgent record also wakes
	 * a peer that has called arm(POLLPRI). */
	void (*commit)(struct link *link, size_t size, bool urgent);
	/* Optional, for LINK_UNCOPIED_MIN bytes or more: sends them as records, each with `head` and up to `chunk` of
	 * the bytes, straight from the caller's memory where it can. Returns how many it took, which is fewer only when
	 * there is no more room. It keeps no pointer, and flush() must follow as after a commit. */
	size_t (*send_records)(struct link *link, struct iovec head, const char *bytes, size_t size, size_t chunk);
	/* Pushes out what was committed. After -EAGAIN, call it again at POLLOUT. NULL where a commit is all it takes.
	 */
	int (*flush)(struct link *link);
	/* Hands about `limit` records at most to on_record. Returns more than 0 if it made progress, 0 if nothing
	 * waits, and at the end -EPIPE or the link's error. */
	int (*deliver)(struct link *link, int limit);
	/* On a link with bytes: from now on this process's service thread flushes and delivers. */
	int (*serve)(struct link *link);
	/* Optional: declares that no other process waits on this link any more, so records need not be held up until
	 * another process has seen the bytes before them. */
	void (*take_over)(struct link *link);
	/* Optional: sets a value that the peer can read once the link has ended, even if this end was killed. It costs
	 * a plain store. */
	void (*set_final_value)(struct link *link, uint64_t word);
	uint64_t (*peer_final_value)(struct link *link);

	/* Put, get and atomics that need no help from the target. NULL where there are none: cores then use records. */

	/* At the target: given a grant that has its size and rights and says WAY_SERVED, changes it to a faster way if
	 * there is one. */
	void (*grant)(struct link *link, struct memory *memory, struct grant *grant);
	/* At the target: lets no more accesses begin. -EBUSY while an access is under way; call again until 0. */
	int (*revoke)(struct link *link, const struct grant *grant);
	/* At the initiator: checks a grant that has just come, and lowers its way to one that works. */
	void (*attach)(struct link *link, struct remote *remote);
	void (*detach)(struct link *link, struct remote *remote);
	/* Does an access that passed access_check and is not empty, by a grant that is not WAY_SERVED. These errors
	 * mean that nothing was done: -ESTALE if the grant was revoked, -EOPNOTSUPP if the target must serve the
	 * access. */
	int (*access)(struct link *link, struct remote *remote, struct access *access);
	/* With a WAY_DEVICE grant, access() only starts the access, which goes out at the next flush(). It returns
	 * -EINPROGRESS, or -EAGAIN to be called again at POLLOUT. This operation says whether the oldest started access
	 * has completed; ask again when deliver() makes progress. */
	bool (*access_is_done)(struct link *link, struct access *access);

	/* Mapped I/O, on a path whose own protocol has it. As riomap, riounmap and write(); 0 if no mapping is there.
	 */

	int (*map)(struct link *link, void *buffer, size_t size, uint64_t offset);
	int (*unmap)(struct link *link, void *buffer, size_t size);
	ssize_t (*write_mapped)(struct link *link, struct iov_cursor *from, uint64_t offset);

	/* Where the kernel's keepalive does not cover the path: probes at least this often. 0 is the path's default. */
	void (*keep_alive)(struct link *link, unsigned seconds);

	/* Wake-up. */

	/* The events that hold now, among them at least those wanted. */
	unsigned (*ready)(struct link *link, unsigned want, unsigned kernel_events);
	/* Makes sure that link->source signals the next of the wanted events. Call ready() again before sleeping. */
	void (*arm)(struct link *link, unsigned want);
	/* Sleeps as base/sleep.h says, until there is room (POLLOUT), more than `seen` bytes (POLLIN), or an end. */
	int (*sleep)(struct link *link, unsigned event, size_t seen, uint64_t deadline);
	/* For edge-triggered waits: a number that changes when bytes arrive, and not when they are read. */
	uint64_t (*arrivals)(struct link *link);

	/* Frees the link and closes link->fd. The connection ends when every process that shares it has done so.
	 * The caller holds the control lock, and every other call has returned. */
	void (*close)(struct link *link, bool reset);
};

enum {
	ENDED_READING = 1 << 0,      /* we have shut down reading */
	ENDED_WRITING = 1 << 1,      /* we have shut down writing */
	ENDED_PEER_WRITING = 1 << 2, /* the peer finished in good order; bytes may still wait */
	ENDED_PEER = 1 << 3,         /* the peer reads no more either */
	ENDED_IN_ERROR = 1 << 4,
};

/* Shared with forked children, and never with the peer. Bits are only ever added. */
struct link_status {
	_Atomic unsigned ended;
	_Atomic int error;         /* the first, as a negative errno */
	_Atomic(const char *) why; /* static text that explains the error */
	atomic_bool error_reported;
};

/* What the kernel says of a peer on this host. */
struct link_peer {
	int pid; /* 0 if it is in a namespace that we cannot see */
	bool same_user;
};

/* The queue sizes, addresses and route that an RDMA device gave a link. */
struct link_facts {
	uint32_t send_queue, receive_queue, inline_size;
	union ip_address own, peer; /* family 0 where the link's socket is connected, and knows them */
	const void *route;
	size_t route_size;
};

struct link {
	const struct link_ops *ops;
	struct link_status *status;
	enum path path;
	unsigned lanes;
	bool has_fast_path; /* the calls of paths/fast_path.h work on this link */
	bool fails_quietly; /* its owner logs what a failure harms, if anything */
	struct link_peer peer;
	const struct link_facts *facts; /* or NULL */
	int fd;                         /* the connection's socket */
	struct wait_source source;
	/* Tells the owner of an event that `source` does not show. Runs on any thread, perhaps under a link's lock. */
	void (*changed)(void *owner);
	/* Optional, and runs as `changed` does: arm() has consumed an edge of the source, which another thread that
	 * polls it may have missed. */
	void (*doorbell_taken)(void *owner);
	/* Receives a record, which is unaligned and which the peer may still be changing. Returning false fails the
	 * link. The callback may use any operation but deliver(), read() and ready(); on a link with bytes, all three
	 * of those call it. */
	bool (*on_record)(void *owner, const void *record, size_t size);
	void *owner;
};

static inline unsigned link_ended(const struct link *link)
{
	/* Acquire, paired with the update in link_end: whoever sees a bit sees the error and the bytes before it. */
	return atomic_load_explicit(&link->status->ended, memory_order_acquire);
}

static inline bool link_has_addresses(const struct link *link)
{
	return link->facts && link->facts->peer.any.sa_family;
}

const char *link_peer_text(const struct link *link, char out[ADDRESS_TEXT_MAX]);

/* For the paths' own use. */

/* Adds ENDED_* bits, and tells the owner if any is new. Returns all the bits. */
unsigned link_end(struct link *link, unsigned bits);
/* Ends the link with an error, unless it has one already. Returns the link's first error. */
int link_fail(struct link *link, int error, const char *why);
/* What a write returns, given some bit other than ENDED_READING or ENDED_PEER_WRITING. */
int link_write_refusal(const struct link *link, unsigned ended);
/* What a read returns when no byte is left. */
int link_read_end(const struct link *link, unsigned ended);
/* What deliver returns when no record is left. */
int link_records_end(const struct link *link, unsigned ended);
/* The events that follow from the ended bits. */
unsigned link_end_events(const struct link *link, unsigned ended, bool bytes_wait);

enum { ENDS_WRITES = ENDED_WRITING | ENDED_PEER | ENDED_IN_ERROR };
enum { ENDS_READS = ENDED_READING | ENDED_PEER_WRITING | ENDED_IN_ERROR };

int link_lock_failed(struct link *link, int error);

/* Takes one of the link's locks. A holder that was killed fails the link. */
static inline int link_lock(struct link *link, struct shared_lock *lock)
{
	int error = shared_lock(lock);
	return likely(!error) ? 0 : link_lock_failed(link, error);
}
