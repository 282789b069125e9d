#include "crashes/survivor/tracer.h"

#include "support/suite.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

enum { THREADS_MAX = 16, SYSTEM_CALL_STOP = SIGTRAP | 0x80 };

struct thread {
	pid_t id;
	bool is_stopped;
	int signal; /* to deliver when the thread goes on */
};

static struct {
	enum { RUNNING, COUNTING, HALTING } state;
	pid_t child;
	bool counts_steps;
	int count, limit, thread_count;
	struct thread threads[THREADS_MAX];
} tracer;

static struct thread *find_thread(pid_t id)
{
	for (int i = 0; i < tracer.thread_count; i++)
		if (tracer.threads[i].id == id)
			return &tracer.threads[i];
	return NULL;
}

/* A new thread's first stop may be reported before its creator's. */
static struct thread *find_or_add_thread(pid_t id)
{
	if (!find_thread(id)) {
		assert_true(tracer.thread_count < THREADS_MAX);
		tracer.threads[tracer.thread_count++] = (struct thread){ .id = id };
	}
	return find_thread(id);
}

/* A request fails only for a thread that is dying, which waitpid will tell. */
static void resume(struct thread *thread)
{
	enum __ptrace_request request = PTRACE_CONT;
	if (tracer.state == COUNTING && !tracer.counts_steps)
		request = PTRACE_SYSCALL;
	else if (tracer.state == COUNTING && thread->id == tracer.child)
		request = PTRACE_SINGLESTEP;
	ptrace(request, thread->id, NULL, (void *)(long)thread->signal);
	*thread = (struct thread){ .id = thread->id };
}

static void interrupt_all(void)
{
	for (int i = 0; i < tracer.thread_count; i++)
		if (!tracer.threads[i].is_stopped)
			ptrace(PTRACE_INTERRUPT, tracer.threads[i].id, NULL, NULL);
}

bool tracer_attach(pid_t child, bool counts_steps, int count)
{
	tracer = (__typeof__(tracer)){ .child = child, .counts_steps = counts_steps, .count = -1, .limit = count };
	find_or_add_thread(child);
	long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
	return ptrace(PTRACE_SEIZE, child, NULL, (void *)options) == 0;
}

static void take_stop(struct thread *thread, int signal, int event)
{
	unsigned long created;
	thread->is_stopped = true;
	if (event) {
		if (event == PTRACE_EVENT_CLONE && ptrace(PTRACE_GETEVENTMSG, thread->id, NULL, &created) == 0)
			find_or_add_thread((pid_t)created);
	} else if (signal == TRACER_MARK) {
		tracer.state = COUNTING;
		tracer.count = 0;
		if (!tracer.counts_steps)
			interrupt_all(); /* only a stopped thread can be told to report its calls */
	} else if (signal != SYSTEM_CALL_STOP && signal != SIGTRAP) {
		thread->signal = signal;
	} else if (tracer.state == COUNTING && ++tracer.count == tracer.limit) {
		tracer_halt();
	}
	if (tracer.state != HALTING)
		resume(thread);
}

bool tracer_take(pid_t id, int status)
{
	if (WIFSTOPPED(status)) {
		take_stop(find_or_add_thread(id), WSTOPSIG(status), status >> 16);
		return true;
	}
	struct thread *thread = find_thread(id);
	if (thread)
		*thread = tracer.threads[--tracer.thread_count];
	return thread;
}

int tracer_count(void)
{
	return tracer.count;
}

void tracer_halt(void)
{
	tracer.state = HALTING;
	interrupt_all();
}

bool tracer_has_halted(void)
{
	for (int i = 0; i < tracer.thread_count; i++)
		if (!tracer.threads[i].is_stopped)
			return false;
	return tracer.state == HALTING;
}

void tracer_release(void)
{
	tracer.state = RUNNING;
	for (int i = 0; i < tracer.thread_count; i++)
		resume(&tracer.threads[i]);
}
