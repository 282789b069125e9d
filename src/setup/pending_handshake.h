/* Shared by the files of a greeter. */
#pragma once

#include "setup/acceptor.h"
#include "setup/rendezvous.h"

struct pending {
	struct acceptor *acceptor;
	struct list in_acceptor;
	struct service_watch watch;
	struct service_timer timer;
	uint64_t began;
	/* Returns -EAGAIN until the hello is over. */
	int (*next_step)(struct pending *pending);
	struct arrival arrival;
	struct invitation invitation;
	struct rendezvous rendezvous;
	struct hello_inbox inbox;
	enum path offered; /* or PATH_COUNT */
	bool rdma_is_settled, awaits_rdma;
	char reason[REASON_MAX];
};

/* acceptor.c */

bool acceptor_is_full(const struct acceptor *acceptor);
/* Takes the descriptor. NULL if there is no memory. */
struct pending *pending_handshake_new(struct acceptor *acceptor, int fd);
/* Goes on once the dialer has tried the path offered, and this end knows how that went. */
int pending_handshake_judge(struct pending *pending);
/* Hands the connection to the owner. */
int pending_handshake_deliver(struct pending *pending);
void pending_handshake_finish(struct pending *pending, int error);

/* acceptor_rdma.c */

/* Sees to it that this process listens over RDMA. */
enum obstacle acceptor_offer_rdma(struct acceptor *acceptor);
void pending_handshake_drop_rdma(struct pending *pending);
