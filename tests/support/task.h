/* A task is one call on a descriptor, made by another thread, so that a case can test a call that blocks. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef long task_call(int fd);

struct task {
	pthread_t thread;
	void *stack;
	task_call *call;
	int fd;
	atomic_int tid;
	atomic_bool done;
	long result;
	int error;
};

struct task *start_task(task_call *call, int fd);
/* Returns once the thread is asleep in the call. */
struct task *start_blocked(task_call *call, int fd);
/* Waits until the call has either gone to sleep or returned. Returns true if it sleeps. */
bool task_blocks(struct task *task);
void await_blocked(struct task *task);
/* Waits until every other thread of the process is asleep, the library's included. */
void await_others_asleep(void);
bool task_done(struct task *task);
/* Waits for the call, frees the task, and gives the call's result and errno. */
long finish_task(struct task *task);
/* As finish_task, for a call that should return at once: fails the case after wait_limit_ms(). */
long finish_woken(struct task *task);
/* Cancels the thread and frees the task. The call must end by being cancelled. */
void cancel_task(struct task *task);
/* As cancel_task, for a call that may just have returned by itself. */
void abandon_task(struct task *task);
