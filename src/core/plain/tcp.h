/* What the plain core needs to know of kernel TCP, and the few unusual things that it asks of it. The session code
 * calls these. Failure is a negative errno. */
#pragma once

#include "base/address.h"
#include "base/clock.h"
#include "base/sys.h"

struct iovec;

bool socket_is_nonblocking(int fd);
/* `name` is SO_SNDTIMEO or SO_RCVTIMEO. NEVER if there is no time-out. */
uint64_t socket_timeout(int fd, int name);

struct tcp_output {
	uint64_t sent;         /* by all who have written to the socket; a FIN counts as one */
	uint32_t unsent;       /* of those, the ones that have yet to leave the send queue */
	uint32_t segment_size; /* the least that the kernel puts in one buffer of a long send */
	bool is_established, may_send;
};

struct tcp_input {
	uint64_t arrived; /* whether read or not; a FIN counts as one */
	size_t queued;    /* of those, the unread ones */
	bool is_established;
	bool is_dead;   /* reset, or closed at both ends */
	bool has_ended; /* dead, or the peer's FIN has come: nothing more can arrive */
};

/* Each reads the kernel's counters for one direction. `was_accepted` says that the socket came from accept(); otherwise
 * the kernel's count includes the SYN. */
int tcp_read_output(int fd, bool was_accepted, struct tcp_output *out);
int tcp_read_input(int fd, struct tcp_input *out);

struct tcp_acks {
	uint32_t sent, received; /* segments without bytes */
	uint64_t bytes_acked, bytes_received;
};

int tcp_count_acks(int fd, struct tcp_acks *out);
/* Sends the acknowledgement that the kernel is holding back for the next reply, if there is one. */
void tcp_acknowledge_now(int fd);
/* For an accepted socket: whether NAT in this network namespace has changed the address that the peer asked for. */
bool tcp_was_redirected(int fd);

/* Discards up to `count` unread bytes, of which there must be some. Returns how many went. */
size_t tcp_drop_input(int fd, size_t count);
/* Has the socket cut every later segment down to its header, and drop any FIN, so that neither can make it reset once
 * it is closed or shut both ways. */
void tcp_refuse_input(int fd);
/* Undoes tcp_refuse_input. */
void tcp_admit_input(int fd);

/* Whether tcp_queue could take `bytes` bytes at once. `probe_fd` is any socket whose buffer may be changed. */
bool tcp_could_queue(int fd, int probe_fd, size_t bytes, uint32_t segment_size);

/* Queues bytes without waiting for the peer, whatever the program has made of the send buffer. Starts as { .fd }. */
struct tcp_queueing {
	int fd;
	size_t queued;
	/* What the socket had before its limits were lifted. */
	bool is_lifted;
	int buffer, buffer_lock, low_water;
	uint64_t give_up_at;
};
/* Queues the bytes of `pieces`, less the first `skip`. `flags` may be MSG_MORE. -ENOBUFS if the kernel has no memory
 * for them. */
int tcp_queue(struct tcp_queueing *queueing, const struct iovec *pieces, size_t count, size_t skip, int flags);
/* Sends what a cork or Nagle's rule is holding back, and restores the limits. */
void tcp_finish_queueing(const struct tcp_queueing *queueing);

int tcp_get_linger(int fd, struct linger *out);
void tcp_restore_linger(int fd, struct linger linger);
/* Resets the peer, and discards what is unread. The socket is then unconnected. */
void tcp_reset(int fd);
/* For a socket that has been reset: wakes every poll and epoll wait for it, in any process. Changes nothing else. */
void tcp_wake_waits(int fd);

/* Empties and disconnects the socket, and connects it to a listener of ours on the host of `peer`, which sends `bytes`
 * and closes, or with `resets` resets. On success all of them are in its receive queue. A failure leaves the socket as
 * it was, or else unconnected and with *was_emptied set. */
int tcp_refill(int fd, const union ip_address *peer, const void *bytes, size_t size, bool resets, bool *was_emptied);
