#include "support/task.h"

#include "support/check.h"
#include "support/clock.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STACK_SIZE = 4 << 20 };

static void *run_task(void *argument)
{
	struct task *task = argument;
	task->tid = gettid();
	task->result = task->call(task->fd);
	task->error = errno;
	task->done = true;
	return NULL;
}

struct task *start_task(task_call *call, int fd)
{
	struct task *task = malloc(sizeof *task);
	assert_non_null(task);
	/* A stack that libc allocated would be reused for a forked child's next thread, which ThreadSanitizer cannot
	 * handle. */
	void *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	assert_ptr_not_equal(stack, MAP_FAILED);
	*task = (struct task){ .stack = stack, .call = call, .fd = fd };
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, STACK_SIZE);
	assert_int_equal(pthread_create(&task->thread, &attributes, run_task, task), 0);
	pthread_attr_destroy(&attributes);
	return task;
}

static void free_task(struct task *task)
{
	munmap(task->stack, STACK_SIZE);
	free(task);
}

static bool asleep(pid_t tid)
{
	char text[512];
	snprintf(text, sizeof text, "/proc/self/task/%d/stat", tid);
	FILE *file = fopen(text, "re");
	if (!file)
		return false;
	bool sleeping = fgets(text, sizeof text, file) && strstr(text, ") S ");
	fclose(file);
	return sleeping;
}

static bool others_asleep(void)
{
	glob_t threads;
	bool all = true;
	assert_int_equal(glob("/proc/self/task/*", 0, NULL, &threads), 0);
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		pid_t tid = (pid_t)strtol(basename(threads.gl_pathv[i]), NULL, 10);
		all = all && (tid == gettid() || asleep(tid));
	}
	globfree(&threads);
	return all;
}

void await_others_asleep(void)
{
	eventually(others_asleep());
}

bool task_blocks(struct task *task)
{
	/* Check several times, because a thread also sleeps briefly on locks before the call blocks. */
	for (int sighting = 0; sighting < 3; sighting++) {
		sleep_ms(1);
		eventually(task->done || asleep(task->tid));
	}
	return !task->done;
}

void await_blocked(struct task *task)
{
	if (!task_blocks(task))
		fail_msg("the call gave %ld (%s) instead of blocking", task->result, strerror(task->error));
}

struct task *start_blocked(task_call *call, int fd)
{
	struct task *task = start_task(call, fd);
	await_blocked(task);
	return task;
}

bool task_done(struct task *task)
{
	return task->done;
}

long finish_task(struct task *task)
{
	assert_int_equal(pthread_join(task->thread, NULL), 0);
	long result = task->result;
	int error = task->error;
	free_task(task);
	errno = error;
	return result;
}

long finish_woken(struct task *task)
{
	eventually(task_done(task));
	return finish_task(task);
}

static void *cancel_and_join(struct task *task)
{
	void *outcome;
	assert_int_equal(pthread_cancel(task->thread), 0);
	assert_int_equal(pthread_join(task->thread, &outcome), 0);
	free_task(task);
	return outcome;
}

void cancel_task(struct task *task)
{
	assert_ptr_equal(cancel_and_join(task), PTHREAD_CANCELED);
}

void abandon_task(struct task *task)
{
	cancel_and_join(task);
}
