/* The calls that end or copy the process, or change its namespaces. */
#include "faces/preload/face.h"

#include "base/sys.h"
#include "core/in_place/api.h"
#include "core/plain/process/api.h"

INTERPOSE void _exit(int status)
{
	preload_exiting();
	NEXT(_exit)(status);
	__builtin_unreachable();
}

INTERPOSE void _Exit(int status)
{
	_exit(status);
}

/* daemon's parent process ends by a call inside libc, which we do not see. */
INTERPOSE int daemon(int keeps_folder, int keeps_streams)
{
	shunt_plain_halt();
	int result = NEXT(daemon)(keeps_folder, keeps_streams);
	shunt_plain_resume();
	return result;
}

static long after_clone(unsigned long flags, long result)
{
	int error = errno;
	if (!(flags & CLONE_VM))
		shunt_in_place_after_fork(result == 0);
	errno = error;
	return result;
}

#define CLONING(flags, call) (before_clone(flags), after_clone(flags, call))

/* No fork handler runs for _Fork or clone, so the child is never counted among a socket's holders. */
INTERPOSE pid_t _Fork(void)
{
	return (pid_t)CLONING(0, NEXT(_Fork)());
}

void before_clone(unsigned long flags)
{
	const bool is_vfork = (flags & (CLONE_VM | CLONE_VFORK)) == (CLONE_VM | CLONE_VFORK);
	if ((flags & CLONE_VM) && !is_vfork) /* the child may use our memory without being counted as a thread */
		shunt_in_place_disable();
	if (flags & CLONE_THREAD)
		return;
	shunt_plain_before_vfork();
	if (!is_vfork)
		shunt_plain_disable_all(DISABLED_FORKED, false);
	if (!(flags & CLONE_VM))
		shunt_in_place_before_fork();
}

struct start {
	int (*function)(void *);
	void *argument;
};

static int start_copy(void *start)
{
	const struct start own = *(const struct start *)start;
	shunt_in_place_after_fork(true);
	return own.function(own.argument);
}

INTERPOSE int clone(int (*function)(void *), void *stack, int flags, void *argument, ...)
{
	va_list rest;
	va_start(rest, argument);
	void *parent_id = va_arg(rest, void *), *storage = va_arg(rest, void *), *child_id = va_arg(rest, void *);
	va_end(rest);
	/* The child must have its own memory and signal mask before the program's function runs. */
	struct start start = { function, argument };
	const bool copies = function && !(flags & CLONE_VM);
	return (int)CLONING((unsigned)flags, NEXT(clone)(copies ? start_copy : function, stack, flags,
	                                                 copies ? &start : argument, parent_id, storage, child_id));
}

INTERPOSE int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...) __THROW
	__attribute__((alias("clone")));

/* A namespace call fails in a process that has a second thread, so the service thread goes first. */
static struct confinement before_namespaces(unsigned long kinds)
{
	/* No thread can start once children are to have another PID namespace. To setns, 0 means any kind. */
	struct confinement change = { .may_forbid_threads = !kinds || (kinds & CLONE_NEWPID) };
	if (rdma_is_enabled())
		leave_all_to_kernel(DISABLED_NAMESPACES, "a change of namespaces");
	shunt_plain_confining(&change);
	/* A socket whose sender is dead can be refilled only from its own network namespace. */
	shunt_plain_hand_over_all();
	return change;
}

/* A call that fails, as a probe does, changes nothing. */
static long after_namespaces(const struct confinement *change, long result)
{
	int error = errno;
	if (result == 0)
		leave_all_to_kernel(DISABLED_NAMESPACES, "a change of namespaces");
	shunt_plain_confined(change, result == 0);
	errno = error;
	return result;
}

#define CHANGING_NAMESPACES(kinds, call)                                                                               \
	__extension__({                                                                                                \
		const struct confinement change = before_namespaces((unsigned)(kinds));                                \
		after_namespaces(&change, (call));                                                                     \
	})

/* Returns whether the flags ask for a new namespace. */
static bool before_unshare(unsigned long flags)
{
	/* This cannot wait for the result: afterwards the thread could no longer reach the others' sockets. */
	if (flags & CLONE_FILES) {
		route_unsharing_descriptors();
		leave_all_to_kernel(DISABLED_NAMESPACES, "a change of namespaces");
	}
	return flags & ~(unsigned long)(CLONE_FS | CLONE_FILES);
}

INTERPOSE int unshare(int flags)
{
	return before_unshare((unsigned)flags) ? (int)CHANGING_NAMESPACES(flags, NEXT(unshare)(flags))
	                                       : NEXT(unshare)(flags);
}

INTERPOSE int setns(int fd, int kinds)
{
	return (int)CHANGING_NAMESPACES(kinds, NEXT(setns)(fd, kinds));
}

static long clone_by_number(unsigned long flags, long number, const long *a)
{
	if (!(flags & CLONE_VM))
		return CLONING(flags, call_kernel(number, a));
	before_clone(flags);
	return NOT_OURS;
}

long change_process(long number, const long *a)
{
	before_memory_call(number, a);
	switch (number) {
	case SYS_exit_group:
		preload_exiting();
		break;
#ifdef SYS_fork
	case SYS_fork:
		return clone_by_number(0, number, a);
#endif
	case SYS_clone:
		return clone_by_number((size_t)a[0], number, a);
	case SYS_clone3: /* whose flags come first */
		return a[0] && (size_t)a[1] >= sizeof(uint64_t) ? clone_by_number(*(const uint64_t *)a[0], number, a)
		                                                : NOT_OURS;
	case SYS_unshare:
		return before_unshare((size_t)a[0]) ? CHANGING_NAMESPACES(a[0], call_kernel(number, a)) : NOT_OURS;
	case SYS_setns:
		return CHANGING_NAMESPACES(a[1], call_kernel(number, a));
	case SYS_rt_sigaction:
		return exchange_action(a);
	case SYS_io_uring_setup:
		return set_up_uring(a);
	case SYS_io_uring_enter:
		return enter_uring(a);
	default:
		return change_rights(number, a);
	}
	return NOT_OURS;
}
