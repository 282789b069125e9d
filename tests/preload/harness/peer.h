/* The other end of a connection, in a process of its own. No other process ever holds its socket. */
#pragma once

#include <sys/types.h>

struct peer {
	pid_t pid;
	int fd; /* our end */
};

/* The child runs prepare, if there is one, connects, runs act and exits. */
struct peer start_peer(void (*prepare)(void), void (*act)(int fd));
/* As start_peer, with a warm-up before act. */
struct peer start_warm_peer(void (*prepare)(void), void (*act)(int fd));
/* As start_warm_peer, through this listener, which it closes. */
struct peer start_warm_peer_at(int listener, void (*act)(int fd));
void echo_until_end(int fd);
/* For a child that stops itself. */
void await_stop(pid_t pid);
/* Ends our side. The peer must end its own, and succeed. */
void finish_peer(struct peer peer);
