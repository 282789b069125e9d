/* A datagram socket: a kernel UDP socket, from which each sender moves to a ring of its own on this host, or to
 * an RDMA device. */
#pragma once

#include <netinet/in.h>

#include "base/waiter.h"
#include "core/stream/sock.h"
#include "paths/rdma/ud.h"
#include "setup/invite.h"

enum {
	/* What one packet of an RDMA device carries, with the header that stock rsockets puts there. */
	PACKET_SIZE = UD_PACKET_MAX,
	PACKET_HEADER_V4 = 8,
	PACKET_HEADER_V6 = 24,
	/* Each way. Further peers stay on UDP. */
	DATAGRAM_PEERS_MAX = 256,
	PEER_BUCKETS = 64,
	DEVICE_PORTS_MAX = 4,
	DATAGRAM_RECORD_HEAD = 1, /* a zero, since a record cannot be empty */
};

/* On UDP, as stock rsockets has it. Numbers are big-endian. The source address, which nobody reads, follows. */
struct udp_header {
	uint32_t tag;
	uint8_t ip_version, operation, length, zero;
	uint32_t queue_pair;
};
enum { UDP_TAG = 0x55555555, UDP_DATA = 0, UDP_REPLY = 7, UDP_HEADER_V4 = 16, UDP_HEADER_V6 = 28 };

/* A queue pair for one local address. */
struct device_port {
	union ip_address source; /* with the socket's port */
	struct ud_port *ud;      /* NULL if there can be none */
};

struct destination {
	struct list in_bucket;
	union ip_address address;
	struct link *link;
	bool is_invited, was_used, may_be_many;
	struct invite invite;
	unsigned sent, refusals;
	uint64_t invite_at; /* when to invite it or, once invited, to give up */

	/* by_device.c */
	bool has_chosen_port, owes_reply;
	struct device_port *port; /* or NULL */
	struct ud_route *route;
	uint32_t queue_pair; /* the peer's; 0 while it is not known to be there */
	uint64_t check_at;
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
	struct device_port ports[DEVICE_PORTS_MAX];
	size_t port_count;

	struct list senders;
	size_t sender_count;
	uint64_t received;
	/* The next datagram, which is taken in as soon as anyone asks whether there is one. */
	bool has_next;
	union ip_address next_from;
	size_t next_begin, next_end;
	char next[UDP_HEADER_V6 + PACKET_SIZE];
};

/* datagram.c */

extern const struct sock_kind datagram_kind;
/* Takes the lock. A forked child begins again, on UDP. */
struct datagram *datagram_enter(struct sock *sock);

void datagram_tidy_by(struct datagram *datagram, uint64_t deadline);
void datagram_ignore_change(void *owner);
void datagram_bind_if_unbound(struct datagram *datagram);

/* destinations.c */
int datagram_set_peer(struct datagram *datagram, const struct sockaddr *address, socklen_t size);
ssize_t datagram_send(struct sock *sock, struct iov_cursor *from, struct msghdr *message, int flags);
const char *datagram_peer_path(struct datagram *datagram);
/* NULL if there is no room for another. */
struct destination *datagram_destination(struct datagram *datagram, const union ip_address *address);
ssize_t datagram_send_by_udp(struct datagram *datagram, const union ip_address *to, uint8_t operation,
                             uint32_t queue_pair, struct iov_cursor from);
void destinations_tidy(struct datagram *datagram);
/* `closing` is false in a forked child, where fork has closed the descriptors. */
void destinations_free(struct datagram *datagram, bool closing);

/* senders.c */
bool datagram_has_next(struct datagram *datagram);
void datagram_set_next(struct datagram *datagram, size_t begin, size_t end);
/* False once the kernel has nothing. */
bool datagram_take_from_kernel(struct datagram *datagram);
ssize_t datagram_receive(struct sock *sock, struct iov_cursor *to, struct msghdr *message, int flags);
/* False if memory has run out. */
bool datagram_retire_link(struct datagram *datagram, struct link *link);
void senders_arm(struct datagram *datagram);
void senders_free(struct list *senders, bool closing);

/* by_device.c */
/* False if it must go by UDP. */
bool device_send(struct datagram *datagram, struct destination *destination, struct iov_cursor from);
/* What to say in a UDP header; 0 if there is no device for it. */
uint32_t device_queue_pair(struct datagram *datagram, struct destination *destination);
/* Acts on the header of a packet from datagram->next_from. */
void device_meet(struct datagram *datagram, const struct udp_header *header);
void device_receive(struct datagram *datagram);
void device_arm(struct datagram *datagram);
void device_close_ports(struct datagram *datagram);
