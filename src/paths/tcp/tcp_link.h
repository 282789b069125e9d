/* The private state of a tcp link, shared by the files of paths/tcp.
 *
 * A frame is a little-endian 32-bit word, with the type in its top 8 bits and the payload's length below, and then the
 * payload. The hello's version covers this format. The end of writing is the kernel's own FIN and not a frame: a frame
 * that the peer never read would turn its close into a reset, which throws away what it had yet to send. */
#pragma once

#include "base/service.h"
#include "paths/tcp/tcp.h"

enum frame_type {
	/* Stream bytes. The length is a ceiling: the kernel may take only some, and later writes supply the rest. Where
	   a record may have to follow at any time, frames are always finished. */
	FRAME_BYTES = 1,
	/* The sender has closed altogether, which a FIN cannot tell from a half-close. Nothing follows it. */
	FRAME_CLOSE = 2,
	FRAME_RECORD = 3,
};

enum { FRAME_HEADER = 4, FRAME_LENGTH_BITS = 24, FRAME_LENGTH_MAX = (1 << FRAME_LENGTH_BITS) - 1 };

/* Plain reads and writes touch no more than the first pages of these buffers. */
enum { INBOX_SIZE = 512 * KIB, QUEUE_SIZE = 256 * KIB, IOV_BATCH = 64, SEVERAL_POLLERS = -1 };

struct tcp_outbox {
	struct shared_lock lock;
	uint32_t owed; /* payload that the last header promised and that is still to come */
	uint32_t header_left;
	char header[FRAME_HEADER];
	_Atomic uint32_t room_word; /* a futex */
	atomic_bool has_sleepers;
	bool owes_fin;                   /* send the FIN once the queue is empty */
	uint32_t queue_begin, queue_end; /* both 0 when it is empty */
	char queue[QUEUE_SIZE];          /* only a link with records uses it */
};

/* bytes[] holds: ... | stream bytes, headers removed | ... | bytes as they came, not yet parsed | ... */
struct tcp_inbox {
	struct shared_lock lock;
	uint32_t stream_begin, stream_end, raw_begin, raw_end;
	uint32_t frame_left; /* payload still to come of the current FRAME_BYTES */
	/* Threads that sleep until the socket is readable. While there are any, the inbox is filled by peeking, and the
	 * kernel keeps its copy (`peeked`) until the inbox's copy is read or the sleepers wake: otherwise they would
	 * sleep on while bytes wait in the inbox. */
	_Atomic uint32_t sleepers;
	uint32_t peeked;
	/* The process that has slept in a poll of the socket, or SEVERAL_POLLERS. Only its own threads can tell it of
	 * bytes in the inbox, so other processes fill by peeking too. */
	_Atomic int poller;
	bool at_end;
	bool expects_large_frame; /* the last FRAME_BYTES was large, so little is read ahead of the next */
	uint64_t taken;           /* total bytes consumed from the kernel */
	_Alignas(CACHE_LINE) char bytes[INBOX_SIZE];
};

/* Shared with forked children, so that any of them can carry on where another stopped. */
struct tcp_state {
	struct link_status status;
	_Alignas(FALSE_SHARING_RANGE) struct tcp_outbox outbox;
	_Alignas(FALSE_SHARING_RANGE) struct tcp_inbox inbox;
};

struct tcp_link {
	struct link link;
	struct tcp_state *state;
	struct service_watch socket_watch;
	uint32_t fork_count; /* the process's fork count when the link was opened */
	/* The process_epoch of the process that called serve(), or 0. */
	_Atomic uint32_t serving_epoch;
};

static inline struct tcp_link *tcp_of(struct link *link)
{
	return container_of(link, struct tcp_link, link);
}

static inline void store_frame_header(char *to, enum frame_type type, size_t length)
{
	store_le32(to, (uint32_t)type << FRAME_LENGTH_BITS | (uint32_t)length);
}

/* Ends the link for an error that the kernel gave, since the kernel gives each error only once. 0 does nothing. */
void tcp_record_error(struct link *link, int error);

/* outbox.c */
ssize_t tcp_write(struct link *link, struct iov_cursor *from);
int tcp_sleep_for_room(struct tcp_link *tcp, uint64_t deadline);
void tcp_wake_writers(struct tcp_link *tcp);
/* Sends FRAME_CLOSE if it can go at once. The caller holds the outbox's lock or is the last user. */
void tcp_send_close(struct tcp_link *tcp);

/* Under the outbox's lock: the kernel's shutdown, now or once the queue has gone. */
void tcp_send_fin(struct tcp_link *tcp);

/* records.c */
void *tcp_reserve(struct link *link, size_t size);
void tcp_commit(struct link *link, size_t size, bool urgent);
size_t tcp_send_records(struct link *link, struct iovec head, const char *bytes, size_t size, size_t chunk);
int tcp_flush(struct link *link);
int tcp_flush_locked(struct link *link);
int tcp_serve(struct link *link);
void tcp_serve_records(struct tcp_link *tcp);

/* inbox.c */
ssize_t tcp_read(struct link *link, struct iov_cursor *to, bool peek);
int tcp_deliver(struct link *link, int limit);
/* Whether stream bytes wait, after taking in what `kernel_events` says has come. */
bool tcp_has_bytes(struct tcp_link *tcp, unsigned kernel_events);
int tcp_sleep_for_bytes(struct tcp_link *tcp, size_t seen, uint64_t deadline);
void tcp_take_over(struct link *link);
uint64_t tcp_arrivals(struct link *link);
