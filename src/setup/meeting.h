/* What two ends agreed in a hello, and the link that it leads to. */
#pragma once

#include "paths/link.h"
#include "setup/hello.h"

/* Plain data, so that a listener can pass it to whichever process accepts. */
struct agreement {
	enum side side;
	struct choice choice;
	struct terms terms[SIDE_COUNT];
	struct link_peer peer;
};

struct meeting {
	struct agreement agreement;
	int fd;                 /* the TCP socket */
	struct segment segment; /* mapped if the path is shm */
	/* Where agreement_keeps_unix_socket: a private descriptor that the link takes instead of the TCP socket. */
	int unix_fd;
};

struct segment_shape agreement_shape(const struct agreement *agreement);

/* An endpoint on shm has no use for addresses, and a Unix socket wakes faster and passes descriptors. */
bool agreement_keeps_unix_socket(const struct agreement *agreement);

/* `callbacks` gives changed, on_record and owner. On success the link owns the socket that it names in link->fd. The
 * mapping and the Unix socket are taken either way. */
int meeting_open_link(struct meeting *meeting, const struct link *callbacks, struct link **out);
