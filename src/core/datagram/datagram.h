/* A datagram socket: a kernel UDP socket, from which each sender on this host moves to a ring of its own. */
#pragma once

#include <netinet/in.h>

#include "base/waiter.h"
#include "core/stream/sock.h"
#include "setup/invite.h"

enum {
	/* What one packet of an RDMA device carries, with the header that stock rsockets puts there. */
	PACKET_SIZE = 2048,
	PACKET_HEADER_V4 = 8,
	PACKET_HEADER_V6 = 24,
	/* Each way. Further peers stay on UDP. */
	DATAGRAM_PEERS_MAX = 256,
	PEER_BUCKETS = 64,
	DATAGRAM_RECORD_HEAD = 1, /* a zero, since a record cannot be empty */
};

/* On UDP, as stock rsockets has it. The source address, which nobody reads, follows. */
struct udp_header {
	uint32_t tag;
	uint8_t ip_version, operation, length, zero;
	uint32_t queue_pair;
};
enum { UDP_TAG = 0x55555555, UDP_DATA = 0, UDP_HEADER_V4 = 16, UDP_HEADER_V6 = 28 };

union ip_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct destination {
	struct list in_bucket;
	union ip_address address;
	struct link *link;
	bool is_invited, was_used;
	struct invite invite;
	unsigned sent, refusals;
	uint64_t invite_at; /* when to invite it or, once invited, to give up */
};

struct sender {
	struct list node;
	struct datagram *datagram;
	union ip_address address;
	struct link *link;
	bool is_new; /* its last datagrams by UDP may still be in the kernel */
};

struct datagram {
	struct sock *sock;
	struct object_lock lock;
	uint32_t epoch;       /* of every link here */
	struct waiter waiter; /* the UDP socket and the senders' bells */
	struct service_timer timer;
	uint64_t tidy_at;
	struct list retired; /* senders, and links as if they were, for the timer to close */

	union ip_address peer; /* family 0 until there is one */
	struct list destinations[PEER_BUCKETS];
	size_t destination_count;

	struct list senders;
	size_t sender_count;
	uint64_t received;
	/* The next datagram, which is taken in as soon as anyone asks whether there is one. */
	bool has_next;
	union ip_address next_from;
	size_t next_begin, next_end;
	char next[UDP_HEADER_V6 + PACKET_SIZE];
};

static inline socklen_t ip_address_size(const union ip_address *address)
{
	return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

/* datagram.c */
/* Takes the lock. A forked child begins again, on UDP. */
struct datagram *datagram_enter(struct sock *sock);

void datagram_tidy_by(struct datagram *datagram, uint64_t deadline);
void datagram_ignore_change(void *owner);

/* destinations.c */
int datagram_set_peer(struct datagram *datagram, const struct sockaddr *address, socklen_t size);
ssize_t datagram_send(struct sock *sock, struct iov_cursor *from, struct msghdr *message, int flags);
bool datagram_peer_has_ring(struct datagram *datagram);
void destinations_tidy(struct datagram *datagram);
/* `closing` is false in a forked child, where fork has closed the descriptors. */
void destinations_free(struct datagram *datagram, bool closing);

/* senders.c */
bool datagram_has_next(struct datagram *datagram);
ssize_t datagram_receive(struct sock *sock, struct iov_cursor *to, struct msghdr *message, int flags);
/* False if memory has run out. */
bool datagram_retire_link(struct datagram *datagram, struct link *link);
void senders_arm(struct datagram *datagram);
void senders_free(struct list *senders, bool closing);
