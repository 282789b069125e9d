/* The calls that end, copy or confine the process. */
#include "faces/preload/face.h"

#include "faces/preload/process.h"

STANDS_IN void _exit(int status)
{
	preload_exiting();
	NEXT(_exit)(status);
	__builtin_unreachable();
}

STANDS_IN void _Exit(int status)
{
	_exit(status);
}

/* Its parent ends by a call inside libc. */
STANDS_IN int daemon(int keeps_folder, int keeps_streams)
{
	shunt_upgrade_halt();
	int result = NEXT(daemon)(keeps_folder, keeps_streams);
	shunt_upgrade_resume();
	return result;
}

/* No fork handler runs for these, so the child could not ask for a socket later. */
STANDS_IN pid_t _Fork(void)
{
	before_clone(0);
	return NEXT(_Fork)();
}

void before_clone(unsigned long flags)
{
	if (flags & CLONE_THREAD)
		return;
	shunt_upgrade_lending();
	if ((flags & (CLONE_VM | CLONE_VFORK)) != (CLONE_VM | CLONE_VFORK))
		shunt_upgrade_bar_all(BAR_FORKED, false);
}

STANDS_IN int clone(int (*function)(void *), void *stack, int flags, void *argument, ...)
{
	va_list rest;
	va_start(rest, argument);
	void *parent_id = va_arg(rest, void *), *storage = va_arg(rest, void *), *child_id = va_arg(rest, void *);
	va_end(rest);
	before_clone((unsigned)flags);
	return NEXT(clone)(function, stack, flags, argument, parent_id, storage, child_id);
}

STANDS_IN int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...) __THROW
	__attribute__((alias("clone")));

void before_unshare(unsigned long flags)
{
	if (flags & ~(unsigned long)CLONE_FS)
		leave_all_to_kernel(BAR_NAMESPACES, "a change of namespaces");
}

STANDS_IN int unshare(int flags)
{
	before_unshare((unsigned)flags);
	return NEXT(unshare)(flags);
}

STANDS_IN int setns(int fd, int kinds)
{
	leave_all_to_kernel(BAR_NAMESPACES, "a change of namespaces");
	return NEXT(setns)(fd, kinds);
}

void before_prctl(int option)
{
	if (option == PR_SET_SECCOMP)
		leave_all_to_kernel(BAR_SECCOMP, "a seccomp filter");
}

STANDS_IN int prctl(int option, ...)
{
	unsigned long values[4];
	va_list rest;
	va_start(rest, option);
	for (size_t i = 0; i < sizeof values / sizeof *values; i++)
		values[i] = va_arg(rest, unsigned long);
	va_end(rest);
	before_prctl(option);
	return NEXT(prctl)(option, values[0], values[1], values[2], values[3]);
}
