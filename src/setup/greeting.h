/* Shared by the files of a greeter. */
#pragma once

#include "setup/greeter.h"
#include "setup/rendezvous.h"

struct greeting {
	struct greeter *greeter;
	struct list in_greeter;
	struct service_watch watch;
	struct service_timer timer;
	uint64_t began;
	/* Returns -EAGAIN until the hello is over. */
	int (*next_step)(struct greeting *greeting);
	struct arrival arrival;
	struct invitation invitation;
	struct rendezvous rendezvous;
	struct hello_inbox inbox;
	enum path offered; /* or PATH_COUNT */
	bool rdma_is_settled, awaits_rdma;
	char reason[REASON_MAX];
};

/* greeter.c */

bool greeter_is_full(const struct greeter *greeter);
/* Takes the descriptor. NULL if there is no memory. */
struct greeting *greeting_new(struct greeter *greeter, int fd);
/* Goes on once the dialer has tried the path offered, and this end knows how that went. */
int greeting_judge(struct greeting *greeting);
/* Hands the connection to the owner. */
int greeting_deliver(struct greeting *greeting);
void greeting_finish(struct greeting *greeting, int error);

/* greeter_rdma.c */

/* Sees to it that this process listens over RDMA. */
enum obstacle greeter_offer_rdma(struct greeter *greeter);
void greeting_drop_rdma(struct greeting *greeting);
