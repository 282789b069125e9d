/* The listening side of hellos. The service thread accepts TCP connections and greets each apart from the others, so a
 * silent or foreign client holds up nobody. The caller holds the control lock. */
#pragma once

#include "base/service.h"
#include "setup/half_open.h"
#include "setup/handshake.h"

enum { HANDSHAKE_SECONDS = 5, ACCEPTOR_NOTE_SIZE = 64 };

/* What the listener stood for when a request arrived. */
struct listener_terms {
	struct terms terms;
	char note[ACCEPTOR_NOTE_SIZE]; /* the owner's, handed back as it was */
};

/* A finished hello. The descriptors are private ones. */
struct arrival {
	struct agreement agreement;
	char note[ACCEPTOR_NOTE_SIZE];
	int fd, memory_fd, unix_fd;
	struct link *rdma;
	uint64_t ticket; /* the owner's */
};

struct acceptor {
	/* Set by the owner. */
	int fd; /* a listening, non-blocking TCP socket */
	struct listener_terms listener_terms;
	/* Takes what it wants, by setting it to -1 or NULL. False refuses the connection. The client is
	 * told only afterwards, so once its connect has returned the connection is with the owner. */
	bool (*arrived)(struct acceptor *acceptor, struct arrival *arrival);
	/* Optional: no greeting is left. It may free the greeter if that is stopped. */
	void (*idle)(struct acceptor *acceptor);
	/* Optional, in memory that forked children share: another process accepts, and could not use a link over RDMA.
	 */
	const atomic_bool *is_shared;
	/* Optional, for an owner whose own set-up follows the hello: how many callers it still waits for, and the
	 * means to free the place of the oldest, if that came before this time and the crowd finds it overdue. The
	 * owner tells the crowd of their successes. */
	atomic_uint unfinished;
	bool (*drop_unfinished)(struct acceptor *acceptor, uint64_t before);

	struct service_watch watch;
	struct service_timer pause;
	struct list pending_handshakes; /* oldest first */
	unsigned count;
	struct half_open_limit half_open_limit;
	uint32_t epoch;
	struct rc_listener *rdma;
	union ip_address rdma_address;
	bool is_closed, is_inherited;
};

/* Starts accepting, also in a forked child. Calling again changes nothing. */
int acceptor_start(struct acceptor *acceptor);
/* Stops accepting. Greetings under way go on. */
void acceptor_stop(struct acceptor *acceptor);
/* For a stream's listener, once: listens on the RDMA port of the same number too, where stock rsockets looks. */
void acceptor_listen_for_stock(struct acceptor *acceptor);
/* Stops for good, and gives up the RDMA port. */
void acceptor_close(struct acceptor *acceptor);
bool acceptor_is_idle(const struct acceptor *acceptor);
/* Closes, and ends the greetings under way. */
void acceptor_abandon(struct acceptor *acceptor);
