#include "base/seccomp_trial.h"

#include "base/pages.h"
#include "base/signals.h"

enum { EXIT_ROW = SANDBOX_CALL_COUNT - 1 };

/* Shared with the child, which runs only while the parent's thread is suspended. */
struct trial {
	volatile bool has_tried_prctl, may_use_prctl;
	volatile unsigned next_row;
	volatile uint8_t verdicts[SANDBOX_CALL_COUNT];
};

/* Whether a row's arguments, or a temporary shortage, could give this result with no filter. */
static bool is_possible_without_filter(long number, long result)
{
	switch (result) {
	case -EBADF:
	case -EFAULT:
	case -EINVAL:
	case -ESRCH:
	case -ECHILD:
	case -EAGAIN:
	case -ENOMEM:
	case -ENOBUFS:
	case -EMFILE:
	case -ENFILE:
		return true;
	default:
		return result >= 0 || (number == SYS_kill && result == -EPERM);
	}
}

static enum call_verdict try_call(const struct sandbox_call *call)
{
	long a[CALL_ARGUMENTS];
	for (int i = 0; i < CALL_ARGUMENTS; i++)
		a[i] = argument_is_known(call->arguments[i]) ? call->arguments[i] - KNOWN_BIT : call->arguments[i];
	if (call->number == SYS_clone)
		a[0] &= ~(long)CLONE_SIGHAND; /* without which the kernel makes no thread */
	long result = sys_call(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
	if (call->number == SYS_socket || call->number == SYS_epoll_create1 || call->number == SYS_eventfd2)
		sys_close((int)result);
	return is_possible_without_filter(call->number, result) ? VERDICT_ALLOWED : VERDICT_REFUSED;
}

/* RLIMIT_CORE does not stop a dump to a pipe, but comes first in case the filter kills for prctl. */
static void forgo_core_dump(struct trial *trial)
{
	const struct rlimit no_core = { 0 };
	sys(SYS_prlimit64, 0, RLIMIT_CORE, &no_core);
	if (trial->has_tried_prctl && !trial->may_use_prctl)
		return;
	trial->has_tried_prctl = true;
	sys(SYS_prctl, PR_SET_DUMPABLE, 0);
	trial->may_use_prctl = true;
}

/* Runs in the child. It calls nothing in libc, since no fork handler has run. */
static _Noreturn void try_remaining_calls(struct trial *trial)
{
	forgo_core_dump(trial);
	while (trial->next_row < SANDBOX_CALL_COUNT) {
		unsigned row = trial->next_row++;
		trial->verdicts[row] = VERDICT_KILLED;
		trial->verdicts[row] = (uint8_t)try_call(&sandbox_calls[row]);
	}
	for (;;)
		sys(SYS_exit_group, 1);
}

static bool has_worked(const struct trial *trial, long number)
{
	for (unsigned row = 0; row < trial->next_row; row++)
		if (sandbox_calls[row].number == number)
			return trial->verdicts[row] == VERDICT_ALLOWED;
	return false;
}

/* Whether the child ended by a successful exit. Where the filter allows no wait, it stays a zombie. */
static bool reap(const struct trial *trial, int child)
{
	int status = -1;
	siginfo_t ending = { 0 };
	if (has_worked(trial, SYS_wait4))
		return sys(SYS_wait4, child, &status, __WCLONE) == child && status == 0;
	return has_worked(trial, SYS_waitid) && sys(SYS_waitid, P_PID, child, &ending, WEXITED | __WCLONE) == 0 &&
	       ending.si_code == CLD_EXITED && ending.si_status == 0;
}

static int run_children(struct trial *trial)
{
	enum { CHILDREN_MAX = 16 }; /* a filter that kills so often leaves too little to be of use */
	int children[CHILDREN_MAX], count = 0, error = 0;
	while (trial->next_row < SANDBOX_CALL_COUNT && count < CHILDREN_MAX && !error) {
		/* The child has its own address space: before Linux 5.16 a fatal signal ends every process that shares
		 * the victim's. */
		int child = sys(SYS_clone, trial_clone.arguments[0] - KNOWN_BIT);
		if (child == 0)
			try_remaining_calls(trial);
		if (child < 0)
			error = child;
		else
			children[count++] = child;
	}
	for (int i = 0; i < count; i++)
		if (reap(trial, children[i]))
			trial->verdicts[EXIT_ROW] = VERDICT_ALLOWED;
	return error;
}

int seccomp_trial(uint8_t verdicts[SANDBOX_CALL_COUNT])
{
	struct blocked_signals signals;
	struct trial *trial = pages_map(sizeof *trial, MAP_SHARED);
	if (!trial)
		return -ENOMEM;
	signals_block(&signals); /* so that no handler of the program's runs in the child, SIGSYS's included */
	int error = run_children(trial);
	for (unsigned row = 0; row < SANDBOX_CALL_COUNT; row++)
		verdicts[row] = row < trial->next_row ? trial->verdicts[row] : VERDICT_KILLED;
	pages_unmap(trial, sizeof *trial);
	signals_restore(&signals);
	return error;
}
