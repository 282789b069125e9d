/* The stream core's listener, whose finished connections can be accepted by any process that shares it.
 *
 * The connections wait in a Unix socket pair, descriptors and all, as they would in the kernel's accept queue. So a
 * pre-forked worker gets those whose hello its parent ran, and the kernel resets them when the last process closes the
 * listener. */
#pragma once

#include "setup/acceptor.h"

struct listener;

/* These four need the control lock. The TCP socket stays the caller's. */
int listener_open(int fd, int backlog, const struct listener_terms *listener_terms, struct listener **out);
void listener_update(struct listener *listener, int backlog, const struct listener_terms *listener_terms);
/* Stops listening, in every process that shares the listener. */
void listener_shutdown(struct listener *listener);
void listener_close(struct listener *listener);

/* Returns a socket in blocking mode that is readable while a connection waits. In a forked child, the call also starts
 * the child's own acceptor, so that the child can carry on without its parent. */
int listener_queue(struct listener *listener);
/* Takes the next connection: -EAGAIN if none waits, -EINVAL after a shutdown. As with accept, its socket has the lowest
 * free number. */
int listener_take(struct listener *listener, struct handshake *out, char owner_data[ACCEPTOR_OWNER_DATA_SIZE]);
