#include "base/deferral.h"

#include <string.h>

#include "base/handlers.h"
#include "base/process.h"
#include "base/race_detector.h"
#include "base/sandbox.h"
#include "base/sys.h"

/* As the kernel takes a mask: all but 32 and 33, with which glibc cancels threads and changes their ids. */
static const uint64_t programs_signals = ~(UINT64_C(3) << 31);

/* Only the thread and its handlers use this. */
static FAST_THREAD_LOCAL volatile struct {
	unsigned depth; /* of the deferrals that have left the mask alone */
	bool has_postponed;
	uint64_t outer_mask; /* if has_postponed */
} deferring;

/* Each is stored before the thread or handler that it is about exists, and is sequentially consistent with its loads.
 */
static _Atomic uint32_t epoch_with_threads;
static atomic_bool must_block;

/* Valgrind's client request RUNNING_ON_VALGRIND. On a real processor these instructions change nothing. */
static bool runs_on_valgrind(void)
{
	const uint64_t request[6] = { 0x1001 };
#if defined(__x86_64__)
	uint64_t answer = 0;
	__asm__ volatile("rol $3, %%rdi; rol $13, %%rdi; rol $61, %%rdi; rol $51, %%rdi; xchg %%rbx, %%rbx"
	                 : "+d"(answer)
	                 : "a"(request)
	                 : "cc", "memory");
#else
	register uint64_t answer __asm__("x3") = 0;
	register const uint64_t *words __asm__("x4") = request;
	__asm__ volatile("ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61; orr x10, x10, x10"
	                 : "+r"(answer)
	                 : "r"(words)
	                 : "memory");
#endif
	return answer != 0;
}

void deferral_note_thread(void)
{
	/* These two call handlers themselves, and ignore the mask that a handler leaves in its context. */
	if (has_race_detector_runtime() || runs_on_valgrind())
		return;
	epoch_with_threads = process_epoch;
}

UNINSTRUMENTED void deferral_always_block(void)
{
	must_block = true;
}

static bool may_be_fault(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGTRAP ||
	       signal == SIGSYS;
}

/* Only blocking holds back a handler that was installed without libc. A search takes a system call for each signal, so
 * each process makes one, and misses those that are installed later. It passes over faults, which sanitizers handle in
 * this way. */
static bool has_unwrapped_handler(void)
{
	static _Atomic uint32_t epoch_without; /* sequentially consistent, and guards nothing else */
	if (likely(epoch_without == process_epoch))
		return false;
	for (int signal = 1; signal < NSIG; signal++)
		if ((programs_signals >> (signal - 1) & 1) && !may_be_fault(signal) && handler_is_unwrapped(signal)) {
			deferral_always_block();
			return true;
		}
	epoch_without = process_epoch;
	return false;
}

/* A vfork child must block signals: if one killed it, its parent would be left with the locks that it held. */
static bool may_postpone(void)
{
	return epoch_with_threads == process_epoch && !must_block && sandbox_is_known_to_allow(SYS_rt_tgsigqueueinfo) &&
	       (deferring.depth > 0 || sys(SYS_getpid) == process_id()) && !has_unwrapped_handler();
}

void deferral_begin(struct deferral *deferral)
{
	deferral->has_blocked = !may_postpone();
	if (deferral->has_blocked) {
		signals_block(&deferral->signals);
		return;
	}
	deferral->signals.outer_errno = errno;
	deferring.depth++;
	atomic_signal_fence(memory_order_seq_cst); /* paired with the wrapper's load of the depth */
}

void deferral_end(const struct deferral *deferral)
{
	if (deferral->has_blocked) {
		signals_restore(&deferral->signals);
		return;
	}
	errno = deferral->signals.outer_errno;
	atomic_signal_fence(memory_order_seq_cst); /* paired with the wrapper's load of the depth */
	if (--deferring.depth > 0 || likely(!deferring.has_postponed))
		return;
	const uint64_t mask = deferring.outer_mask;
	deferring.has_postponed = false;
	sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, KERNEL_SIGSET_SIZE);
}

const sigset_t *deferral_outer_mask(struct deferral *deferral)
{
	sigset_t *mask = &deferral->signals.mask;
	if (deferral->has_blocked)
		return mask;
	sigemptyset(mask);
	pthread_sigmask(SIG_BLOCK, NULL, mask);
	if (deferring.has_postponed)
		memcpy(mask, &(uint64_t){ deferring.outer_mask }, KERNEL_SIGSET_SIZE);
	return mask;
}

/* Neither an instruction that faults nor `abort` goes on to the end of the deferral. */
static bool is_fatal_if_postponed(int signal, const siginfo_t *info)
{
	return signal == SIGABRT ? info->si_code == SI_TKILL : info->si_code > 0 && may_be_fault(signal);
}

/* SA_RESETHAND has just spent the handler on a run that did not take place. */
static void renew_one_shot(int signal, uintptr_t wrapper)
{
	struct kernel_action action = { 0 };
	sys(SYS_rt_sigaction, signal, NULL, &action, KERNEL_SIGSET_SIZE);
	if (action.disposition.handler != (uintptr_t)SIG_DFL || !(action.disposition.flags & SA_RESETHAND))
		return;
	action.disposition.handler = wrapper;
	sys(SYS_rt_sigaction, signal, &action, NULL, KERNEL_SIGSET_SIZE);
}

/* Past RLIMIT_SIGPENDING, the kernel takes a real-time signal only as if from kill, and drops its details. */
static void queue_again(int signal, const siginfo_t *info)
{
	const int process = sys(SYS_getpid), thread = sys(SYS_gettid);
	if (sys(SYS_rt_tgsigqueueinfo, process, thread, signal, info) == -EAGAIN)
		sys(SYS_rt_tgsigqueueinfo, process, thread, signal, &(siginfo_t){ .si_code = SI_USER });
}

/* Signals that come together stack their wrappers, and the outermost runs last, so its mask is the one kept. */
static OUT_OF_LINE void postpone(int signal, siginfo_t *info, ucontext_t *interrupted, uintptr_t wrapper)
{
	uint64_t outer_mask;
	sys(SYS_rt_sigprocmask, SIG_BLOCK, &programs_signals, NULL, KERNEL_SIGSET_SIZE);
	memcpy(&outer_mask, &interrupted->uc_sigmask, KERNEL_SIGSET_SIZE);
	memcpy(&interrupted->uc_sigmask, &(uint64_t){ outer_mask | programs_signals }, KERNEL_SIGSET_SIZE);
	deferring.outer_mask = outer_mask;
	deferring.has_postponed = true;
	renew_one_shot(signal, wrapper);
	queue_again(signal, info);
}

UNINSTRUMENTED bool deferral_postpones(int signal, siginfo_t *info, ucontext_t *interrupted, uintptr_t wrapper)
{
	if (likely(deferring.depth == 0) || !info || !interrupted || is_fatal_if_postponed(signal, info))
		return false;
	postpone(signal, info, interrupted, wrapper);
	return true;
}
