/* The tables of mapped I/O, shared by its two files. */
#pragma once

#include "core/stream/mapped_io.h"

struct mapping {
	uint32_t generation; /* 0 if the slot is free */
	bool unannounced, withdrawn;
	uint64_t offset;
	char *base; /* ours only */
	struct remote remote;
};

/* Shared with forked children. The lock ranks between the link's locks for receiving and for sending. */
struct mapped_state {
	struct shared_lock lock;
	atomic_uint unannounced;
	uint32_t generations;
	int exposer;                /* the process whose memory our mappings are */
	bool served_only;           /* a direct write could overtake one that waits to be served */
	size_t own_used, peer_used; /* slots beyond these have never been used */
	struct mapping slots[];     /* ours, then the peer's */
};

struct mapped_io {
	struct sock *sock;
	struct mapped_state *state;
	struct mapping *own, *peer;
	size_t own_slots, peer_slots;
	struct list in_process;
};

/* As the socket is destroyed. */
void mappings_end_all(struct sock *sock);
