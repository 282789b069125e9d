/* The connecting side of a hello. The service thread runs it, so it ends whether or not the program calls again.
 * The caller holds the control lock. */
#pragma once

#include "setup/handshake.h"

enum { DIAL_HELLO_SECONDS = 10 };

struct dial;

/* Runs once, on the service thread, which then frees the dial. On failure `handshake` is NULL, and the socket is
 * unconnected again. */
typedef void dial_done(void *owner, struct handshake *handshake, int error, const char *reason);

/* Starts to connect a TCP socket, which stays the caller's, and to run the hello. Returns 0, or an error that is known
 * at once, with its text in `reason`. */
int dial_start(int fd, const struct sockaddr *address, socklen_t address_size, const struct terms *terms,
               dial_done *done, void *owner, struct dial **out, char reason[REASON_MAX]);
/* Frees a dial that is not done. */
void dial_cancel(struct dial *dial);
/* Makes a dial fail soon: its `done` runs with -ECONNRESET. */
int dial_abort(struct dial *dial);
