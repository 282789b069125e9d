/* The listening side of the hello, for setup/listener.c and the endpoint core. The service thread accepts TCP
 * connections and runs each handshake independently, so a silent or foreign client holds up nobody. The caller holds
 * the control lock. */
#pragma once

#include "base/service.h"
#include "setup/half_open.h"
#include "setup/handshake.h"

enum { HANDSHAKE_SECONDS = 5, ACCEPTOR_OWNER_DATA_SIZE = 64 };

/* The listener's terms as they were when a request arrived. */
struct listener_terms {
	struct terms terms;
	char owner_data[ACCEPTOR_OWNER_DATA_SIZE]; /* opaque, and copied into the arrival */
};

/* A connection whose hello has finished. The descriptors are private ones. */
struct arrival {
	struct agreement agreement;
	char owner_data[ACCEPTOR_OWNER_DATA_SIZE];
	int fd, memory_fd, unix_fd;
	struct link *rdma;
	uint64_t handoff_id; /* for the owner's use: see setup/accept_handoff.h */
};

struct acceptor {
	/* Set by the owner. */
	int fd; /* a listening, non-blocking TCP socket */
	struct listener_terms listener_terms;
	/* Called with each new connection. The owner takes a descriptor or link by setting its field to -1 or NULL, and
	 * returns false to refuse the connection. The client is told only afterwards, so once its connect has returned
	 * the connection is with the owner. */
	bool (*arrived)(struct acceptor *acceptor, struct arrival *arrival);
	/* Optional: called when no pending handshake is left. It may free the acceptor if that is stopped. */
	void (*idle)(struct acceptor *acceptor);
	/* Optional, in memory that forked children share: true if another process accepts, which could not use a link
	 * over RDMA. */
	const atomic_bool *is_shared;
	/* Optional, for an owner whose own set-up follows the hello. `unfinished` counts the clients that it still
	 * waits for. `drop_unfinished` drops the oldest of them, if that one began before `before` and
	 * half_open_is_overdue says so, and returns whether it did. The owner calls half_open_record_success for those
	 * that finish. */
	atomic_uint unfinished;
	bool (*drop_unfinished)(struct acceptor *acceptor, uint64_t before);

	struct service_watch watch;
	struct service_timer pause;
	struct list pending_handshakes; /* oldest first */
	unsigned count;
	struct half_open_limit half_open_limit;
	uint32_t epoch;
	/* `rdma` is the listener that hellos offer. Stock rsockets reach it too, except on a host with an iWARP device,
	 * where `stock_rdma` listens for them on the other devices. */
	struct rc_listener *rdma, *stock_rdma;
	union ip_address rdma_address;
	bool is_closed, is_inherited;
};

/* Starts accepting, also in a forked child. Calling again changes nothing. */
int acceptor_start(struct acceptor *acceptor);
/* Stops accepting. Pending handshakes go on. */
void acceptor_stop(struct acceptor *acceptor);
/* For a stream's listener, once: listens on the RDMA port of the same number too, where stock rsockets looks. */
void acceptor_listen_for_stock(struct acceptor *acceptor);
/* Stops accepting permanently, and gives up the RDMA port. */
void acceptor_close(struct acceptor *acceptor);
/* Whether this process has no pending handshake on the acceptor. */
bool acceptor_is_idle(const struct acceptor *acceptor);
/* As acceptor_close, and also ends the pending handshakes. */
void acceptor_abandon(struct acceptor *acceptor);
