/* The tables of mapped I/O, private to mapped_io.c and mappings.c. */
#pragma once

#include "core/stream/mapped_io.h"

struct mapping {
	uint32_t generation; /* 0 if the slot is free */
	bool unannounced, withdrawn;
	uint64_t offset;
	char *base; /* set only for this end's own mappings */
	struct remote remote;
};

/* Shared with forked children. In the lock order, `lock` comes between the link's receive lock and its send lock. */
struct mapped_state {
	struct shared_lock lock;
	atomic_uint unannounced;
	uint32_t generations;
	int owner_pid; /* the process whose memory this end's mappings refer to */
	/* Set once a write has gone in records: a later direct write could overtake it. */
	bool served_only;
	size_t own_used, peer_used; /* slots from these indices on have never been used */
	struct mapping slots[];     /* this end's mappings, then the peer's */
};

struct mapped_io {
	struct sock *sock;
	struct mapped_state *state;
	struct mapping *own, *peer;
	size_t own_slots, peer_slots;
	struct list in_process;
};

/* Withdraws all of the socket's mappings. Called as the socket is destroyed. */
void mappings_end_all(struct sock *sock);
