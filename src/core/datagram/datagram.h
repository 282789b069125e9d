/* The state of a datagram socket, shared by the files of this folder. The socket is a kernel UDP socket. Each sender
 * starts on UDP, and then moves to a ring of its own if it is on this host, or to an RDMA device.
 *
 * A function that takes a struct datagram needs its lock, except datagram_bind_if_unbound. A function that takes a
 * struct sock takes the lock itself. */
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
	/* The limit on destinations and, separately, on senders. Further peers stay on UDP. */
	DATAGRAM_PEERS_MAX = 256,
	PEER_BUCKETS = 64,
	DEVICE_PORTS_MAX = 4,
	DATAGRAM_RECORD_HEAD = 1, /* a zero, since a record cannot be empty */
};

/* The header of each UDP packet, as in stock rsockets. Numbers are big-endian. The source address follows, but is never
 * read. */
struct udp_header {
	uint32_t tag;
	uint8_t ip_version, operation, length, zero;
	uint32_t queue_pair;
};
enum { UDP_TAG = 0x55555555, UDP_DATA = 0, UDP_REPLY = 7, UDP_HEADER_V4 = 16, UDP_HEADER_V6 = 28 };

/* A queue pair for one local address. */
struct device_port {
	union ip_address source; /* with the socket's port */
	struct ud_port *ud;      /* NULL if opening it failed */
};

/* A peer that this socket sends to. `link` is the ring to it, once it has accepted an invitation. */
struct destination {
	struct list in_bucket;
	union ip_address address;
	struct link *link;
	bool is_invited, was_used, may_be_multicast;
	struct invite invite;
	unsigned sent, refusals;
	uint64_t invite_at; /* when to send an invitation or, once one is sent, when to give up on it */

	/* by_device.c */
	bool has_chosen_port, awaits_reply;
	struct device_port *port; /* or NULL */
	struct ud_route *route;
	uint32_t queue_pair; /* the peer's queue pair; 0 unless it is known to exist */
	uint64_t check_at;
};

/* A peer that sends to this socket through a ring. */
struct sender {
	struct list node;
	struct datagram *datagram;
	union ip_address address;
	struct link *link;
	bool is_new; /* the sender's last UDP datagrams may still be queued in the kernel */
};

struct datagram {
	struct sock *sock;
	struct object_lock lock;
	uint32_t epoch;       /* the process_epoch in which the links were made */
	struct waiter waiter; /* an epoll set of the UDP socket and the senders' doorbells */
	struct service_timer timer;
	uint64_t cleanup_at;
	/* Links for the timer to close, each in a struct sender, even those to destinations. */
	struct list retired;

	union ip_address peer; /* family 0 until there is one */
	struct list destinations[PEER_BUCKETS];
	size_t destination_count;
	struct device_port ports[DEVICE_PORTS_MAX];
	size_t port_count;

	struct list senders;
	size_t sender_count;
	uint64_t received;
	/* The next datagram, which is read ahead as soon as any call asks whether there is one. */
	bool has_next;
	union ip_address next_from;
	size_t next_begin, next_end;
	char next[UDP_HEADER_V6 + PACKET_SIZE];
};

/* datagram.c */

extern const struct sock_kind datagram_kind;
/* Takes the socket's lock and returns its state. In a forked child, first drops the parent's peers, so that the child
 * starts again on UDP. */
struct datagram *datagram_lock(struct sock *sock);

/* Makes the timer, which expires invitations and closes retired links, run no later than `deadline`. */
void datagram_schedule_cleanup(struct datagram *datagram, uint64_t deadline);
void datagram_ignore_change(void *owner);
void datagram_bind_if_unbound(struct datagram *datagram);

/* destinations.c */
int datagram_set_peer(struct datagram *datagram, const struct sockaddr *address, socklen_t size);
ssize_t datagram_send(struct sock *sock, struct iov_cursor *from, struct msghdr *message, int flags);
/* The name of the path that datagrams to datagram->peer take now. */
const char *datagram_peer_path(struct datagram *datagram);
/* Finds or adds the destination. Returns NULL if it cannot be added, as when the table is full; UDP is then used. */
struct destination *datagram_destination(struct datagram *datagram, const union ip_address *address);
ssize_t datagram_send_by_udp(struct datagram *datagram, const union ip_address *to, uint8_t operation,
                             uint32_t queue_pair, struct iov_cursor from);
void destinations_expire(struct datagram *datagram);
/* Frees every destination. `closing` is false in a forked child, where fork has already closed the descriptors. */
void destinations_free(struct datagram *datagram, bool closing);

/* senders.c */

/* Reads ahead into datagram->next if that is empty, and returns whether it holds a datagram. */
bool datagram_has_next(struct datagram *datagram);
void datagram_set_next(struct datagram *datagram, size_t begin, size_t end);
/* Reads the UDP socket until it has a datagram for the program, or has dropped many other packets. Returns false once
 * the socket is empty. */
bool datagram_take_from_kernel(struct datagram *datagram);
ssize_t datagram_receive(struct sock *sock, struct iov_cursor *to, struct msghdr *message, int flags);
/* Hands a link to the timer to close. Returns false if memory has run out. */
bool datagram_retire_link(struct datagram *datagram, struct link *link);
void senders_arm(struct datagram *datagram);
void senders_free(struct list *senders, bool closing);

/* by_device.c */
/* Sends the datagram over RDMA. Returns false if it must go by UDP instead. */
bool device_send(struct datagram *datagram, struct destination *destination, struct iov_cursor from);
/* This end's queue pair number, for the UDP header; 0 if no device is used for the destination. */
uint32_t device_queue_pair(struct datagram *datagram, struct destination *destination);
/* Whether both the peer's queue pair and the route to it are known. */
bool device_reaches(const struct destination *destination);
/* Learns the peer's queue pair from the header of a UDP packet from datagram->next_from, and replies to data with this
 * end's. */
void device_take_header(struct datagram *datagram, const struct udp_header *header);
void device_receive(struct datagram *datagram);
void device_arm(struct datagram *datagram);
void device_close_ports(struct datagram *datagram);
