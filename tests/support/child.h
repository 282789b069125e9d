/* Child processes, which never outlive their parent. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* As fork. Call it from the main thread. */
pid_t fork_child(void);
_Noreturn void exit_child(void);
_Noreturn void wait_to_be_killed(void);
/* Gives the wait status, after killing a child that is still running at the limit. */
int reap_child(pid_t pid, int limit_ms);
void expect_success(pid_t pid);
/* SIGKILL. The child must not have ended by itself. */
void kill_child(pid_t pid);
/* Zeroed memory that later children share. */
void *shared_memory(size_t size);

/* Lets one process wait for another without using the sockets under test. Each opening lets one waiter pass. */
struct gate {
	int ends[2];
};

struct gate new_gate(void);
void open_gate(struct gate gate);
void pass_gate(struct gate gate);
