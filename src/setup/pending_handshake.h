/* A pending handshake: one client whose hello is under way. Private to acceptor.c and acceptor_rdma.c. */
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
	bool rdma_is_done, awaits_rdma;
	char reason[REASON_MAX];
};

/* acceptor.c */

bool acceptor_is_full(const struct acceptor *acceptor);
/* Takes the descriptor. NULL if there is no memory. */
struct pending *pending_handshake_new(struct acceptor *acceptor, int fd);
/* Checks the dialer's try of the offered path, once this end knows how it went, and sends HELLO_VERDICT. Returns as
 * next_step does. */
int pending_handshake_check_try(struct pending *pending);
/* Hands the connection to the owner. */
int pending_handshake_deliver(struct pending *pending);
/* Frees the pending handshake, and closes whatever the owner has not taken. Logs `error` unless it is 0. */
void pending_handshake_finish(struct pending *pending, int error);

/* acceptor_rdma.c */

/* Starts listening over RDMA, unless this process already does. Returns the obstacle, if any. */
enum obstacle acceptor_offer_rdma(struct acceptor *acceptor);
void pending_handshake_drop_rdma(struct pending *pending);
