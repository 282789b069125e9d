#include "base/process.h"

#include <sys/wait.h>

#include "base/barrier.h"
#include "base/clock.h"
#include "base/sandbox.h"
#include "base/spin.h"
#include "base/sys.h"

uint32_t process_epoch = 1;
_Atomic uint32_t fork_count = 1;
atomic_bool process_has_shared_locks;
FAST_THREAD_LOCAL uint32_t cached_thread_id;
FAST_THREAD_LOCAL bool thread_is_service;

static pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER;
static FAST_THREAD_LOCAL unsigned control_depth;
static struct list objects = { &objects, &objects };
static pthread_mutex_t leaves[LEAF_COUNT] = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
	                                      PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
	                                      PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
static _Atomic(struct fork_action *) fork_actions;

static void (*before_copying_memory)(void), (*after_copying_memory)(bool is_child);

static _Atomic int cached_process_id;

static void before_fork(void)
{
	control_lock();
	list_for_each(node, &objects)
		object_lock(container_of(node, struct object_lock, in_process));
	if (before_copying_memory)
		before_copying_memory();
	for (enum leaf leaf = 0; leaf < LEAF_COUNT; leaf++)
		leaf_lock(leaf);
	fork_count++;
	shared_bias_generation++;
	/* Paired with the light barrier in shared_enter_by_bias: no bias outlives this. A program that has no such lock
	 * may have a seccomp filter that kills it for the call. */
	if (process_has_shared_locks)
		barrier_heavy();
}

static void release_all(void)
{
	for (enum leaf leaf = 0; leaf < LEAF_COUNT; leaf++)
		leaf_unlock(leaf);
	list_for_each(node, &objects)
		object_unlock(container_of(node, struct object_lock, in_process));
	control_unlock();
}

static void in_parent(void)
{
	if (after_copying_memory)
		after_copying_memory(false);
	release_all();
}

static void in_child(void)
{
	if (after_copying_memory)
		after_copying_memory(true);
	process_epoch++;
	cached_thread_id = 0;
	cached_process_id = 0;
	release_all();
	for (struct fork_action *action = fork_actions; action; action = action->next)
		action->run();
}

static void set_up(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}

void control_lock(void)
{
	/* Everything that we open starts under this lock, so the fork handlers are installed before they are needed. */
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, set_up);
	if (control_depth++ == 0)
		pthread_mutex_lock(&control);
}

bool control_try_lock(uint64_t timeout)
{
	const uint64_t deadline = deadline_after(timeout);
	for (unsigned round = 0; control_depth == 0 && pthread_mutex_trylock(&control) != 0; round++) {
		if (time_until(deadline) == 0)
			return false;
		spin_back_off(round);
	}
	control_depth++;
	return true;
}

void control_unlock(void)
{
	if (--control_depth == 0)
		pthread_mutex_unlock(&control);
}

void object_lock_init(struct object_lock *lock)
{
	barrier_set_up_once();
	pthread_mutex_init(&lock->mutex, NULL);
	control_lock();
	list_append(&objects, &lock->in_process);
	control_unlock();
}

void object_lock_destroy(struct object_lock *lock)
{
	control_lock();
	list_remove(&lock->in_process);
	control_unlock();
	pthread_mutex_destroy(&lock->mutex);
}

void leaf_lock(enum leaf leaf)
{
	pthread_mutex_lock(&leaves[leaf]);
}

void leaf_unlock(enum leaf leaf)
{
	pthread_mutex_unlock(&leaves[leaf]);
}

void process_on_fork(struct fork_action *action)
{
	if (action->is_registered || atomic_exchange(&action->is_registered, true))
		return;
	action->next = fork_actions;
	while (!atomic_compare_exchange_weak(&fork_actions, &action->next, action))
		;
}

void process_guard_memory_at_fork(void (*before)(void), void (*after)(bool is_child))
{
	before_copying_memory = before;
	after_copying_memory = after;
}

int process_id(void)
{
	if (!cached_process_id)
		cached_process_id = sys(SYS_getpid);
	return cached_process_id;
}

uint32_t thread_id_first_time(void)
{
	cached_thread_id = (uint32_t)sys(SYS_gettid);
	return cached_thread_id;
}

/* Leaves the child for the program to reap. Checks si_code because a tracer is told of stops too. */
static bool is_exited_child(uint32_t id)
{
	siginfo_t child = { 0 };
	return sandbox_allows(SYS_waitid) && sys(SYS_waitid, P_PID, id, &child, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	       (child.si_code == CLD_EXITED || child.si_code == CLD_KILLED || child.si_code == CLD_DUMPED);
}

bool task_is_gone(uint32_t id)
{
	return sys(SYS_kill, id, 0) == -ESRCH || is_exited_child(id);
}

bool task_is_dead(uint32_t id)
{
	if (sys(SYS_kill, id, 0) == -ESRCH)
		return true;
	if (sys(SYS_tgkill, process_id(), id, 0) == 0) /* a thread of this process */
		return false;
	/* kill finds a process that nobody has reaped yet, and the one who would may be this thread. */
	int fd = sandbox_allows(SYS_pidfd_open) ? sys(SYS_pidfd_open, id) : -EPERM;
	if (fd < 0) /* as before Linux 5.3, or with no descriptor to spare */
		return is_exited_child(id);
	bool exited = sys_poll_now(fd, POLLIN) & POLLIN;
	sys_close(fd);
	return exited;
}
