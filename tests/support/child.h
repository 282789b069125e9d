/* Child processes, which never outlive their parent. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* As fork, from the main thread. AddressSanitizer's allocator can stay locked in a child that was forked while another
 * thread ran, so this first waits until none does. */
pid_t fork_child(void);
/* The same without the wait. Skips the case under AddressSanitizer. */
pid_t fork_amid_threads(void);
_Noreturn void exit_child(void);
_Noreturn void wait_to_be_killed(void);
/* Gives the wait status, after killing a child that is still running at the limit. */
int reap_child(pid_t pid, int limit_ms);
void expect_success(pid_t pid);
/* SIGKILL. The child must not have ended by itself. */
void kill_child(pid_t pid);
/* Returns once every thread of the child has stopped. */
void stop_child(pid_t pid);
void continue_child(pid_t pid);
/* Zeroed memory that later children share. */
void *shared_memory(size_t size);

/* Lets one process wait for another without using the sockets under test. Each opening lets one waiter pass. */
struct gate {
	int ends[2];
};

struct gate new_gate(void);
void open_gate(struct gate gate);
void pass_gate(struct gate gate);
