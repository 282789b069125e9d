/* What two ends agreed in a hello, and the link that it leads to. */
#pragma once

#include "paths/link.h"
#include "setup/hello.h"

/* Plain data, so that a listener can pass it to whichever process accepts. */
struct agreement {
	enum side side;
	struct choice choice;
	struct terms terms[SIDE_COUNT];
};

struct meeting {
	struct agreement agreement;
	int fd;                 /* the TCP socket */
	struct segment segment; /* mapped if the path is shm */
};

struct segment_shape agreement_shape(const struct agreement *agreement);

/* On success the link owns the socket. The mapping is taken either way. */
int meeting_open_link(struct meeting *meeting, void (*changed)(void *owner), void *owner, struct link **out);
