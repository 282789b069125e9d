/* The private state of a dial, shared by dial.c and dial_rdma.c. */
#pragma once

#include "base/service.h"
#include "setup/dial.h"

struct dial {
	struct service_watch watch;
	struct service_timer timer;
	/* Returns -EAGAIN until the hello is over. */
	int (*next_step)(struct dial *dial);
	struct handshake handshake;
	enum path tried;
	struct invitation invitation;
	struct hello_inbox inbox;
	dial_done *done;
	void *owner;
	union ip_address from, to;
	char reason[REASON_MAX];

	/* dial_rdma.c */
	struct service_timer rdma_timer;
	enum { DIRECT_RULED_OUT, DIRECT_UNTRIED, DIRECT_UNDER_WAY, DIRECT_FAILED } direct;
	int direct_error, tcp_error;
};

/* dial.c */

/* Sends HELLO_TRIED, which tells the listener how the try of a path went. Returns -EAGAIN, or an error. */
int dial_report(struct dial *dial, enum obstacle obstacle);
/* Calls `done`, and frees the dial. */
void dial_finish(struct dial *dial, int error);
void dial_drop_tcp(struct dial *dial);

/* dial_rdma.c: a try at the port that the listener offered, or a direct one where there is no hello. */

void dial_rdma_prepare(struct dial *dial);
/* Starts a try at the offered RDMA port. dial_report is called when it ends, unless this returns an error. */
int dial_rdma_try_offer(struct dial *dial, const struct hello *offer);
/* The listener has answered, so there is no more need of a direct try. */
void dial_rdma_rule_out_direct(struct dial *dial);
/* Call when TCP has failed with `error`. Returns the error with which to finish, or -EAGAIN while a direct try goes
 * on. */
int dial_rdma_after_tcp_failure(struct dial *dial, int error);
