/* A listener whose finished connections can be accepted by any process that shares it.
 *
 * They wait in a Unix socket pair, descriptors and all, as they would in the kernel's accept queue. So a pre-forked
 * worker gets those that its parent greeted, and the kernel resets them when the last process closes the listener. */
#pragma once

#include "setup/acceptor.h"

struct listener;

/* These four need the control lock. The TCP socket stays the caller's. */
int listener_open(int fd, int backlog, const struct listener_terms *listener_terms, struct listener **out);
void listener_update(struct listener *listener, int backlog, const struct listener_terms *listener_terms);
/* In every process that shares it. */
void listener_shutdown(struct listener *listener);
void listener_close(struct listener *listener);

/* A socket in blocking mode that is readable while a connection waits. In a forked child, asking for it starts the
 * child's share of the greeting, so that it can carry on without its parent. */
int listener_queue(struct listener *listener);
/* -EAGAIN if none waits; -EINVAL after a shutdown. The meeting's socket has the lowest free number. */
int listener_take(struct listener *listener, struct handshake *out, char note[ACCEPTOR_NOTE_SIZE]);
