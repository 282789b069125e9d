/* A child process with an endpoint. It calls the library only when told to, and may be stopped or killed. */
#pragma once

#include "endpoint/harness/ends.h"
#include "support/child.h"

struct peer;
typedef long peer_call(struct peer *peer, long argument);

/* In memory that the processes share. */
struct peer {
	pid_t pid;
	char uri[URI_MAX];
	struct end end; /* its endpoint and newest connection, which only it may use */
	struct gate asked, answered;
	peer_call *call;
	long argument, result;
};

/* `peer` must be in zeroed, shared memory. `prepare`, if not NULL, runs in the child before it opens its endpoint. */
void start_peer_at(struct peer *peer, void (*prepare)(void));
struct peer *start_peer(void);
/* A new connection from this endpoint, which the peer has accepted. */
struct end connect_to_peer(shunt_endpoint *from, struct peer *peer, unsigned flags);
/* Has the peer make the call, and gives the result. */
long in_peer(struct peer *peer, peer_call *call, long argument);
/* in_peer in two steps, for doing something meanwhile. */
void begin_in_peer(struct peer *peer, peer_call *call, long argument);
long finish_in_peer(struct peer *peer);

/* The peer's next event must be this numbered message of PING_SIZE bytes. */
long receive_ping(struct peer *peer, long number);
/* Checks that the connection still carries messages, and that none was waiting at the peer. */
void expect_heard(struct end end, struct peer *peer);
