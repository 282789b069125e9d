/* The challenge, by which two ends that NAT or namespaces keep from naming each other's socket prove that they hold the
 * two ends of one connection. handshake.c runs it, and docs/internals/plain-sockets.md gives the reasons.
 *
 * A *turn* is an end's first send after it has received. At each turn the end tosses a coin, and on heads has its
 * kernel acknowledge the peer's bytes in a segment of their own, ahead of the reply. Both kernels count such bare
 * acknowledgements. NAT passes them on, and no proxy sees them. The counts of the last 64 turns make a token, which
 * names the socket at which the ends meet. */
#pragma once

#include "setup/hello.h"

enum { CHALLENGE_TOKENS_MAX = 2 };

/* In a critical section. Starts as zeros. */
struct challenge {
	/* One bit for each turn, the latest lowest: whether the count of bare acknowledgements changed its parity, for
	 * those that we sent and received; and whether our coin caused one. */
	uint64_t sent, received, caused;
	uint32_t bytes_received; /* as of the last turn */
	uint16_t calls, turns;   /* of this attempt */
	uint8_t parities, attempts, tick;
	bool is_on;
	bool has_met; /* an earlier challenge of this connection succeeded, so the peer is within reach */
};

struct challenge_tokens {
	int count;
	uint8_t tokens[CHALLENGE_TOKENS_MAX][HELLO_TOKEN];
};

/* For a connection whose peer's socket was not found: whether the peer may be on this host all the same. */
bool challenge_is_worth_trying(int fd, bool was_accepted);
/* Whether an attempt is under way, or begins now. If not, ask again some hundred calls later. */
bool challenge_is_due(struct challenge *challenge);
/* Call before each send and receive of an attempt. Gives the tokens that are due now, mostly none. The accepting end
 * gets one, to listen at; the connecting end gets it at its next turn, perhaps among others to try. */
struct challenge_tokens challenge_step(struct challenge *challenge, int fd, bool was_accepted, bool is_sending);
/* Whether the attempt has run out of turns or calls. If so it ends, and *is_last says that no other should follow. */
bool challenge_has_failed(struct challenge *challenge, bool *is_last);
