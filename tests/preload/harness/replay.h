/* A peer that ptrace holds in the middle of its replay, for races.c and wait_races.c. */
#pragma once

#include "preload/harness/suite.h"

/* At the last of these the replay is complete, but the peer still has the zero linger that it set for the session. */
enum { BEFORE_SENDING, AFTER_SENDING, BEFORE_RESTORING_LINGER };

/* Shared with the peer. */
extern struct replay_notes {
	atomic_int peers_fd;
	atomic_size_t reply_size;
} * replay_notes;

/* The peer has sent "request", has claimed it for the replay, and stands at the replay's one system call. It runs
 * `then` once it has been detached and let_replayer_go_on has been called. finish_replay does both. */
struct peer start_peer_in_mid_replay(int moment, void (*then)(int fd));
void let_replayer_go_on(void);
void finish_replay(struct peer peer);
/* For a peer that has nothing more to do. */
void wait_for_ever(int fd);
