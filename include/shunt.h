/* shunt: messages and one-sided access over the fastest path there is. Link with `pkg-config shunt`.
 *
 * An endpoint listens at a URI, holds connections and regions, and has one queue of events. Any thread may make any
 * call. Calls return 0 or a negative errno, and none blocks unless it says so. Time-outs are in milliseconds, and a
 * negative one is none. An endpoint belongs to the process that opened it: in a forked child calls give -EBADF. */
#ifndef SHUNT_H
#define SHUNT_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SHUNT_MESSAGE_MAX 65536 /* bytes in a message */
#define SHUNT_PAYLOAD_MAX 1024  /* bytes that go with a connection request */

typedef struct shunt_endpoint shunt_endpoint;
typedef struct shunt_connection shunt_connection;
typedef struct shunt_region shunt_region;

/* ---- Endpoints ---- */

/* `uri` is "shunt://HOST:PORT", with an IPv6 host in brackets. No port, or 0, takes a free one. No host, or a NULL
 * uri, listens on every address. */
int shunt_open(const char *uri, shunt_endpoint **endpoint);
/* The URI that peers connect to. */
const char *shunt_uri(const shunt_endpoint *endpoint);
/* Disconnects, waiting up to a second for operations under way, then frees every connection, region and event. */
void shunt_close(shunt_endpoint *endpoint);

/* ---- Events ---- */

enum shunt_event_type {
	/* A peer asks to connect: `data` is its payload and `value` its flags. Accept or reject `connection`. */
	SHUNT_EVENT_REQUEST = 1,
	/* A connect or an accept has ended. `status`: 0, -ECONNREFUSED, -ETIMEDOUT or the like. */
	SHUNT_EVENT_CONNECTED,
	SHUNT_EVENT_MESSAGE,
	/* An operation has completed. For an atomic, `value` is what the word held before. */
	SHUNT_EVENT_DONE,
	/* Nothing more will arrive. `status` is 0 if the peer disconnected, else why the connection failed. */
	SHUNT_EVENT_CLOSED,
	/* The peer did not answer within SHUNT_KEEPALIVE_US. The connection stays open, with its keepalive off. */
	SHUNT_EVENT_SILENT,
};

/* How a put, get or atomic reached the memory. */
enum shunt_way {
	SHUNT_WAY_NONE,
	SHUNT_WAY_MAPPED, /* this process has the region mapped */
	SHUNT_WAY_KERNEL, /* the kernel copied between the processes */
	SHUNT_WAY_SERVED, /* the peer's library did it */
	SHUNT_WAY_DEVICE, /* an RDMA device did it */
};

/* Only the library makes these, so later releases may add fields at the end. */
struct shunt_event {
	enum shunt_event_type type;
	int status;
	shunt_connection *connection;
	void *context;    /* the operation's for DONE, else the connection's */
	const void *data; /* 8-byte aligned, and followed by a zero byte */
	size_t size;      /* of `data`; for DONE, of the operation */
	uint64_t value;
	enum shunt_way way;
	uint64_t scratch[4]; /* yours until release */
};

/* Takes the next event. With a time-out of 0 it only looks; otherwise it spins briefly and then sleeps.
 * -EAGAIN if none came, -EINTR after a signal handler, -ENOBUFS if you hold SHUNT_HELD_MAX messages. */
int shunt_next(shunt_endpoint *endpoint, struct shunt_event **event, int timeout_ms);
/* Call it once for every event, in any order. Until then the event's data and its connection stay valid. */
void shunt_release(struct shunt_event *event);
/* A descriptor that is readable whenever an event waits, and may be until shunt_next says -EAGAIN. Only poll it. */
int shunt_descriptor(shunt_endpoint *endpoint);

/* ---- Connections ---- */

enum {
	/* A message that times out does not fail those after it. */
	SHUNT_UNORDERED = 1 << 0,
	/* Like SHUNT_UNORDERED, and a message completes once it is on its way. There is no one-sided access. */
	SHUNT_UNRELIABLE = 1 << 1,
};

/* Starts connecting; a CONNECTED event gives the outcome. It blocks only to resolve a host's name. */
int shunt_connect(shunt_endpoint *endpoint, const char *uri, const void *payload, size_t size, unsigned flags,
                  int timeout_ms, void *context, shunt_connection **connection);
/* Accepts the connection of a REQUEST event; a CONNECTED event gives the outcome. */
int shunt_accept(shunt_connection *connection, void *context);
/* Gives the peer -ECONNREFUSED, and frees the connection. */
int shunt_reject(shunt_connection *connection);
/* Frees any connection that was not rejected, whether open or failed. Operations under way get a second to finish, and
 * then complete with -ECANCELED. Their DONE events are the only events that still come. */
void shunt_disconnect(shunt_connection *connection);
/* "shm", "rdma" or "tcp"; "" until it is known. */
const char *shunt_path(const shunt_connection *connection);
/* Why the connection took that path or, once it has failed, why it failed. */
const char *shunt_reason(const shunt_connection *connection);

/* ---- Operations ----
 *
 * If its call returns 0, an operation completes exactly once, in a DONE event; a call that returns an error has done
 * nothing. A connection's operations start and complete in the order posted. -EAGAIN means that SHUNT_PENDING_MAX
 * operations are under way or have events waiting, or that 4 MiB of messages wait for the peer: take events and try
 * again. */

enum {
	SHUNT_QUIET = 1 << 0, /* makes no event if it succeeds */
	SHUNT_WAIT = 1 << 1,  /* blocks until it completes, returns its status and makes no event */
	SHUNT_FENCE = 1 << 2, /* starts only when all earlier ones have completed */
};

/* The bytes are copied. A message completes when the peer's library has it. */
int shunt_send(shunt_connection *connection, const void *data, size_t size, void *context, unsigned flags);
int shunt_sendv(shunt_connection *connection, const struct iovec *pieces, size_t count, void *context, unsigned flags);
/* Reserves a buffer in which to write a message in place. Commit at most that size, and soon: meanwhile the connection
 * sends nothing else, and another reserve gives -EBUSY. A commit ends the reservation whatever it returns. */
int shunt_reserve(shunt_connection *connection, size_t size, void **buffer);
int shunt_commit(shunt_connection *connection, size_t size, void *context, unsigned flags);
/* Does nothing, and so completes when all earlier operations have. Later ones wait for it. */
int shunt_fence(shunt_connection *connection, void *context, unsigned flags);

/* ---- One-sided access ---- */

/* What peers may do to a region. With none, it serves only as the local side of an access. */
enum { SHUNT_READ = 1 << 0, SHUNT_WRITE = 1 << 1, SHUNT_ATOMIC = 1 << 2 };

/* Names a region to any peer of its endpoint. Send it as it is; it needs no alignment. */
struct shunt_handle {
	unsigned char bytes[32];
};

/* Registers your memory. It must stay mapped, and writable if anything is to write to it, until it is deregistered. */
int shunt_register(shunt_endpoint *endpoint, void *address, size_t size, unsigned rights, shunt_region **region);
/* Allocates a region of zeroed, page-aligned memory, which peers on this host reach fastest. It takes one
 * descriptor. */
int shunt_allocate(shunt_endpoint *endpoint, size_t size, unsigned rights, shunt_region **region);
void *shunt_address(const shunt_region *region);
struct shunt_handle shunt_handle_of(const shunt_region *region);
/* Frees the region; once this returns 0, nothing touches the memory. It waits up to a second for accesses under way,
 * and then gives -EBUSY: the handle is invalid all the same, and you may try again. */
int shunt_deregister(shunt_region *region);

/* A put or a get completes without the target calling the library. A put's last byte becomes visible last, and before
 * any later message. A wrong access changes no byte, and completes with -ENOENT (no such handle), -ERANGE, -EACCES, or
 * -EINVAL (an atomic on a word that is not 8-byte aligned). */
struct shunt_access {
	struct shunt_handle remote;
	uint64_t remote_offset;
	/* Not for atomics. Leave these bytes alone until the access completes. */
	shunt_region *local;
	size_t local_offset, size;
	/* If not NULL, it is copied, and sent once the access has succeeded. */
	const void *message;
	size_t message_size;
	void *context;
	unsigned flags;
};

int shunt_put(shunt_connection *connection, const struct shunt_access *access);
int shunt_get(shunt_connection *connection, const struct shunt_access *access);
/* Atomics on a 64-bit word. With SHUNT_WAIT, *before (if not NULL) gets what the word held. */
int shunt_add(shunt_connection *connection, const struct shunt_access *access, uint64_t addend, uint64_t *before);
int shunt_compare_swap(shunt_connection *connection, const struct shunt_access *access, uint64_t expected,
                       uint64_t desired, uint64_t *before);

/* ---- Options ---- */

enum shunt_option {
	/* For an endpoint, where it is the default of later connections, or for one connection. 0 is off. */
	SHUNT_TIMEOUT_US,   /* an operation then fails: -ENOBUFS if the peer had no room for it, else -ETIMEDOUT */
	SHUNT_KEEPALIVE_US, /* on an endpoint, it also applies to the existing connections */
	/* For an endpoint. */
	SHUNT_PENDING_MAX, /* the most operations pending on each connection; 4096 by default */
	SHUNT_HELD_MAX,    /* the most messages taken and not yet released; 4096 by default */
	SHUNT_PATHS,       /* of later connections: SHUNT_PATH_ bits, which can only narrow the setting SHUNT_PATH */
	SHUNT_TYPE_OF_SERVICE, /* of later connections, as IP_TOS: it marks their packets, over RDMA too */
	/* 1 lets an RDMA device do the atomics on this endpoint's regions even where, as on most, they are not atomic
	 * with the processor's. Only for words that nothing but peers behind that device changes. Set it before
	 * connecting. */
	SHUNT_DEVICE_ATOMICS,
};
enum { SHUNT_PATH_SHM = 1 << 0, SHUNT_PATH_RDMA = 1 << 1, SHUNT_PATH_TCP = 1 << 2 };

/* Pass a NULL `connection` for an option of the endpoint. */
int shunt_set_option(shunt_endpoint *endpoint, shunt_connection *connection, enum shunt_option option, uint64_t value);
int shunt_get_option(shunt_endpoint *endpoint, shunt_connection *connection, enum shunt_option option, uint64_t *value);

#ifdef __cplusplus
}
#endif

#endif
