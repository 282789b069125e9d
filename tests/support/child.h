/* Child processes, which never outlive their parent. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* As fork; call it from the main thread. It first waits until every other thread sleeps, because AddressSanitizer's
 * allocator can stay locked in a child that was forked while another thread ran. */
pid_t fork_child(void);
/* As fork_child, without the wait. Skips the case under AddressSanitizer. */
pid_t fork_amid_threads(void);
_Noreturn void exit_child(void);
_Noreturn void wait_to_be_killed(void);
/* Waits for the child and returns its wait status. Kills it if it is still running after limit_ms. */
int reap_child(pid_t pid, int limit_ms);
/* Waits for the child, which must exit with status 0. */
void expect_success(pid_t pid);
/* Kills the child with SIGKILL and reaps it. The child must not have ended by itself. */
void kill_child(pid_t pid);
/* Returns once every thread of the child has stopped. */
void stop_child(pid_t pid);
void continue_child(pid_t pid);
/* Zeroed memory that later children share. */
void *shared_memory(size_t size);

/* A pipe on which one process waits for another without using the sockets under test. Each open_gate lets one pass_gate
 * return. */
struct gate {
	int ends[2];
};

struct gate new_gate(void);
void open_gate(struct gate gate);
void pass_gate(struct gate gate);
