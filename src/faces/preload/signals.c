/* The calls that install a signal handler or jump out of one. libc's own signal() and its kin do not pass through the
 * sigaction that a preload defines, so they are built on it again here. */
#include "base/inlining.h"
#include "faces/preload/face.h"

#include "base/sys.h"
#include "core/plain/process/api.h"

#ifdef HAS_THREAD_SANITIZER /* which calls sigaction before the instrumented search for the next function can run */
#define NEXT_SIGACTION __sigaction
#else
#define NEXT_SIGACTION NEXT(sigaction)
#endif

/* For each signal: whether siginterrupt has asked that signal() leave SA_RESTART out. */
static atomic_bool interrupts[NSIG];

INTERPOSE UNINSTRUMENTED int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction installed;
	struct disposition wanted = { 0 }, found = { 0 };
	if (action) {
		wanted = (struct disposition){ (uintptr_t)action->sa_handler, (unsigned)action->sa_flags };
		struct disposition wrapped = shunt_plain_wrap_handler(wanted);
		installed.sa_handler = (sighandler_t)wrapped.handler;
		installed.sa_flags = (int)wrapped.flags;
		installed.sa_mask = action->sa_mask;
		installed.sa_restorer = action->sa_restorer;
	}
	if (NEXT_SIGACTION(number, action ? &installed : NULL, old) != 0)
		return -1;
	if (old)
		found = (struct disposition){ (uintptr_t)old->sa_handler, (unsigned)old->sa_flags };
	shunt_plain_exchanged_handler(number, action ? &wanted : NULL, old ? &found : NULL);
	if (old) {
		old->sa_handler = (sighandler_t)found.handler;
		old->sa_flags = (int)found.flags;
	}
	return 0;
}

#ifndef HAS_THREAD_SANITIZER
INTERPOSE int __sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	return sigaction(number, action, old);
}
#endif

long exchange_action(const long *a)
{
	const struct kernel_action *action = (const struct kernel_action *)a[1];
	struct kernel_action *old = (struct kernel_action *)a[2], installed;
	struct disposition wanted = { 0 };
	/* The kernel reads the action before it refuses the signal 0. */
	if (action && (a[3] != KERNEL_SIGSET_SIZE || sys(SYS_rt_sigaction, 0, action, NULL, a[3]) == -EFAULT))
		return NOT_OURS;
	if (action) {
		installed = *action;
		wanted = installed.disposition;
		installed.disposition = shunt_plain_wrap_handler(wanted);
	}
	int error = sys(SYS_rt_sigaction, a[0], action ? &installed : NULL, old, a[3]);
	if (error) {
		errno = -error;
		return -1;
	}
	shunt_plain_exchanged_handler((int)a[0], action ? &wanted : NULL, old ? &old->disposition : NULL);
	return 0;
}

static bool is_signal(int number)
{
	return number > 0 && number < NSIG;
}

static sighandler_t install(int number, sighandler_t handler, unsigned flags, bool masks_itself)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = (int)flags }, old;
	if (masks_itself && sigaddset(&action.sa_mask, number) != 0)
		return SIG_ERR;
	return sigaction(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

static sighandler_t refuse(void)
{
	errno = EINVAL;
	return SIG_ERR;
}

INTERPOSE sighandler_t signal(int number, sighandler_t handler)
{
	if (handler == SIG_ERR || !is_signal(number))
		return refuse();
	return install(number, handler, interrupts[number] ? 0 : SA_RESTART, true);
}

INTERPOSE sighandler_t bsd_signal(int number, sighandler_t handler)
{
	return signal(number, handler);
}

INTERPOSE sighandler_t ssignal(int number, sighandler_t handler)
{
	return signal(number, handler);
}

INTERPOSE sighandler_t __sysv_signal(int number, sighandler_t handler)
{
	return handler == SIG_ERR ? refuse()
	                          : install(number, handler, SA_RESETHAND | SA_NODEFER | SA_INTERRUPT, false);
}

INTERPOSE sighandler_t sysv_signal(int number, sighandler_t handler)
{
	return __sysv_signal(number, handler);
}

INTERPOSE sighandler_t sigset(int number, sighandler_t handler)
{
	sigset_t one, blocked;
	struct sigaction present;
	sigemptyset(&one);
	if (sigaddset(&one, number) != 0)
		return SIG_ERR;
	sighandler_t old = handler != SIG_HOLD                      ? install(number, handler, 0, false)
	                   : sigaction(number, NULL, &present) == 0 ? present.sa_handler
	                                                            : SIG_ERR;
	if (old == SIG_ERR || sigprocmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &one, &blocked) != 0)
		return SIG_ERR;
	return sigismember(&blocked, number) ? SIG_HOLD : old;
}

INTERPOSE int siginterrupt(int number, int should_interrupt)
{
	struct sigaction action;
	if (sigaction(number, NULL, &action) != 0)
		return -1;
	interrupts[number] = should_interrupt != 0;
	action.sa_flags = should_interrupt ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
	return sigaction(number, &action, NULL);
}

#define JUMP(name)                                                                                                     \
	INTERPOSE void name(struct __jmp_buf_tag target[1], int value)                                                 \
	{                                                                                                              \
		shunt_plain_jumping(target);                                                                           \
		NEXT(name)(target, value);                                                                             \
		__builtin_unreachable();                                                                               \
	}

JUMP(longjmp)
JUMP(_longjmp)
JUMP(siglongjmp)
JUMP(__longjmp_chk)
