/* The connecting side of a hello. The service thread runs it, so it ends whether or not the program calls again.
 * The caller holds the control lock. */
#pragma once

#include "setup/handshake.h"

enum { DIAL_HELLO_SECONDS = 10 };

struct dial;

/* Runs once, on the service thread, which then frees the dial. On failure there is no meeting, and the socket is
 * unconnected again. */
typedef void dial_done(void *owner, struct handshake *handshake, int error, const char *reason);

/* Connects a TCP socket, which stays the caller's. An error that is known at once is returned and has a reason. */
int dial_start(int fd, const struct sockaddr *address, socklen_t address_size, const struct terms *terms,
               dial_done *done, void *owner, struct dial **out, char reason[REASON_MAX]);
/* Frees a dial that is not done. */
void dial_cancel(struct dial *dial);
/* Makes it fail soon. */
int dial_abort(struct dial *dial);
