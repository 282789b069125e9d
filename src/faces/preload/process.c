/* The calls that end or copy the process, or change its namespaces. */
#include "faces/preload/face.h"

#include "base/sys.h"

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

/* No fork handler runs for _Fork or clone, so the child is never counted among a socket's holders. */
INTERPOSE pid_t _Fork(void)
{
	before_clone(0);
	return NEXT(_Fork)();
}

void before_clone(unsigned long flags)
{
	if (flags & CLONE_THREAD)
		return;
	shunt_plain_before_vfork();
	if ((flags & (CLONE_VM | CLONE_VFORK)) != (CLONE_VM | CLONE_VFORK))
		shunt_plain_disable_all(DISABLED_FORKED, false);
}

INTERPOSE int clone(int (*function)(void *), void *stack, int flags, void *argument, ...)
{
	va_list rest;
	va_start(rest, argument);
	void *parent_id = va_arg(rest, void *), *storage = va_arg(rest, void *), *child_id = va_arg(rest, void *);
	va_end(rest);
	before_clone((unsigned)flags);
	return NEXT(clone)(function, stack, flags, argument, parent_id, storage, child_id);
}

INTERPOSE int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...) __THROW
	__attribute__((alias("clone")));

static void before_unshare(unsigned long flags)
{
	if (flags & CLONE_FILES)
		route_unsharing_descriptors();
	if (flags & ~(unsigned long)CLONE_FS)
		leave_all_to_kernel(DISABLED_NAMESPACES, "a change of namespaces");
}

INTERPOSE int unshare(int flags)
{
	before_unshare((unsigned)flags);
	return NEXT(unshare)(flags);
}

INTERPOSE int setns(int fd, int kinds)
{
	leave_all_to_kernel(DISABLED_NAMESPACES, "a change of namespaces");
	return NEXT(setns)(fd, kinds);
}

long change_process(long number, const long *a)
{
	switch (number) {
	case SYS_exit_group:
		preload_exiting();
		break;
#ifdef SYS_fork
	case SYS_fork:
		before_clone(0);
		break;
#endif
	case SYS_clone:
		before_clone((size_t)a[0]);
		break;
	case SYS_clone3: /* whose flags come first */
		if (a[0] && (size_t)a[1] >= sizeof(uint64_t))
			before_clone(*(const uint64_t *)a[0]);
		break;
	case SYS_unshare:
		before_unshare((size_t)a[0]);
		break;
	case SYS_setns:
		leave_all_to_kernel(DISABLED_NAMESPACES, "a change of namespaces");
		break;
	case SYS_rt_sigaction:
		return exchange_action(a);
	case SYS_io_uring_setup:
		leave_all_to_kernel(DISABLED_IO_URING, "io_uring");
		break;
	default:
		return change_rights(number, a);
	}
	return NOT_OURS;
}
