#include "support/task.h"

#include "support/check.h"
#include "support/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
	*task = (struct task){ .call = call, .fd = fd };
	assert_int_equal(pthread_create(&task->thread, NULL, run_task, task), 0);
	return task;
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

void await_blocked(struct task *task)
{
	/* Several times, because a thread also sleeps briefly for locks on its way in. */
	for (int sighting = 0; sighting < 3; sighting++) {
		sleep_ms(1);
		eventually(task->done || asleep(task->tid));
	}
	if (task->done)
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
	free(task);
	errno = error;
	return result;
}

long finish_woken(struct task *task)
{
	eventually(task_done(task));
	return finish_task(task);
}

void cancel_task(struct task *task)
{
	void *outcome;
	assert_int_equal(pthread_cancel(task->thread), 0);
	assert_int_equal(pthread_join(task->thread, &outcome), 0);
	assert_ptr_equal(outcome, PTHREAD_CANCELED);
	free(task);
}
