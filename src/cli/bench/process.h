/* Signals and child processes for shunt bench and shunt doctor. SIGINT, SIGTERM and SIGHUP set a flag that every wait
 * checks, and no child outlives its parent. */
#pragma once

#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/types.h>

/* The signal that asked this process to stop, or 0. */
extern volatile sig_atomic_t stop_signal;

void process_catch_stop_signals(void);
/* If a stop signal was caught, raises it again with its default action, so that a calling script stops too. */
void process_reraise_stop_signal(void);

/* As fork, but the child is killed when this process ends, however it ends. */
pid_t process_fork(void);
/* Waits for a child. Fails unless it exited with 0. */
int process_wait(pid_t child);
void process_kill(pid_t child);

typedef int poll_call(struct pollfd *fds, nfds_t count, int timeout_ms);
/* Waits for `events` on fd. Returns 0, or -1 with errno: ETIMEDOUT at the deadline, EINTR on a stop signal. Does not
 * set the problem. */
int process_await(poll_call *poller, int fd, short events, uint64_t deadline_ns);

/* Raises the soft limit on descriptors to the hard limit. One of shunt's connections holds several, and the usual soft
 * limit is only 1024. */
void process_lift_descriptor_limit(void);
