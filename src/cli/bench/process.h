/* Stopping cleanly: signals become a flag that every wait checks, and no child outlives its parent. */
#pragma once

#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/types.h>

/* The signal that asked this process to stop, or 0. */
extern volatile sig_atomic_t stop_signal;

void process_catch_stop_signals(void);
/* Dies of the signal that was caught, if any, so that a calling script stops too. */
void process_obey_stop_signal(void);

/* As fork, but the child is killed when this process ends, however it ends. */
pid_t process_fork(void);
/* Waits for a child. Fails unless it exited with 0. */
int process_wait(pid_t child);
void process_kill(pid_t child);

typedef int poll_call(struct pollfd *fds, nfds_t count, int timeout_ms);
/* Waits for events on fd. -1 with errno ETIMEDOUT at the deadline and EINTR on a stop signal; sets no problem. */
int process_await(poll_call *poller, int fd, short events, uint64_t deadline_ns);

/* A connection of shunt's holds several descriptors, and the usual soft limit is only 1024. */
void process_lift_descriptor_limit(void);
