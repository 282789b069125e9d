/* Sets up a one-way shm link, for the datagram core. The sender's invitation is one hello in a datagram of its own, so
 * only the socket that gets its datagrams learns the secret. That socket answers by handing over memory, as a dialer
 * does. */
#pragma once

#include "setup/rendezvous.h"

struct invite {
	struct invitation invitation;
	struct rendezvous rendezvous;
};

/* Whether this process's ring budget allows one more such link. */
bool invite_has_room(void);

/* The sender's side. On success, send `hello` to the receiver. */
int invite_open(struct invite *invite, struct hello *hello);
/* -EAGAIN until the receiver has answered. `callbacks` is as for handshake_open_link. */
int invite_collect(struct invite *invite, const struct link *callbacks, struct link **out);
void invite_close(struct invite *invite);

/* The receiver's side. -EPROTO if the datagram is no invitation. */
int invite_answer(const void *datagram, size_t size, const struct link *callbacks, struct link **out);

/* Closes either side's link, under the control lock. */
void invite_close_link(struct link *link);
