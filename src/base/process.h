/* The process's locks, in the order in which they nest, and what fork does to them and to our state.
 *
 *   control lock  >  one object's lock  >  a link's locks  >  a leaf lock
 *
 * fork takes all but the links' locks, so a child inherits none that is held. (A link's locks are in memory that parent
 * and child share, and their holder lives on in the parent.) */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/list.h"

#define FAST_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* Guards set-up and teardown, and is held while the service thread runs a callback. Its holder may take it again. */
void control_lock(void);
/* As control_lock, but gives up after `timeout` nanoseconds. For a caller that may hold a later lock. */
bool control_try_lock(uint64_t timeout);
void control_unlock(void);

struct object_lock {
	pthread_mutex_t mutex;
	struct list in_process;
};

/* Initialising and destroying take the control lock, to keep the list of locks that fork takes. */
void object_lock_init(struct object_lock *lock);
void object_lock_destroy(struct object_lock *lock);

static inline void object_lock(struct object_lock *lock)
{
	pthread_mutex_lock(&lock->mutex);
}

static inline void object_unlock(struct object_lock *lock)
{
	pthread_mutex_unlock(&lock->mutex);
}

/* The leaf locks, in nesting order: the holder of one may take only those later in this list. */
enum leaf { LEAF_DEVICES, LEAF_WATCHERS, LEAF_SERVICE, LEAF_STATS, LEAF_DESCRIPTORS, LEAF_SLOTS, LEAF_COUNT };
void leaf_lock(enum leaf leaf);
void leaf_unlock(enum leaf leaf);

/* Runs `action` in each child just after fork, where it is the only thread. Calling again changes nothing. */
struct fork_action {
	void (*run)(void);
	struct fork_action *next;
	atomic_bool is_registered;
};
void process_on_fork(struct fork_action *action);
/* Sets the one pair of calls that enclose a fork most closely: `before` runs with every lock taken but the leaves, and
 * `after` before anything else of ours. Call it at start-up. */
void process_guard_memory_at_fork(void (*before)(void), void (*after)(bool is_child));

/* A number that is never 0, and that changes in a forked child: state stamped with an older epoch belongs to an
 * ancestor. */
extern uint32_t process_epoch;
/* A number that is never 0, and that changes in both parent and child at each fork: while it stands still, no other
 * process shares what we open. */
extern _Atomic uint32_t fork_count;
/* Whether fork needs a heavy barrier. shared_lock_init sets this before it reads shared_bias_generation, and fork
 * reads this after it raises that. */
extern atomic_bool process_has_shared_locks;

static inline uint32_t process_fork_count(void)
{
	return atomic_load_explicit(&fork_count, memory_order_relaxed);
}

int process_id(void);
/* Whether the thread or process with this id has exited. A process counts as dead before it is reaped. */
bool task_is_dead(uint32_t id);
/* As task_is_dead, but opens no descriptor. So a process that is not our child counts as living until it is reaped. */
bool task_is_gone(uint32_t id);

extern FAST_THREAD_LOCAL uint32_t cached_thread_id;
extern FAST_THREAD_LOCAL bool thread_is_service;
uint32_t thread_id_first_time(void);

static inline uint32_t thread_id(void)
{
	return cached_thread_id ? cached_thread_id : thread_id_first_time();
}
