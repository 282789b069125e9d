#include "base/handlers.h"

#include "base/deferral.h"
#include "base/handler_frames.h"
#include "base/interruption.h"

typedef void signal_handler(int signal, siginfo_t *info, void *context);

enum { WRAPPER_COUNT = 256 };
enum { TARGET_RESTART = 1, TARGET_INFO = 2, TARGET_FLAG_BITS = 2 };

/* What each wrapper calls: a handler's address above the bits for its flags, or 0 while unused. Each is set once, by a
 * sequentially consistent exchange that pairs with the loads here, before the kernel can know its wrapper. */
static _Atomic uintptr_t targets[WRAPPER_COUNT];
/* SA_RESETHAND leaves the flags behind, with a wrapper's SA_SIGINFO. For each signal: whether that was our addition. */
static atomic_bool one_shot_lacks_info[NSIG];

static UNINSTRUMENTED OUT_OF_LINE void run_handler(int signal, siginfo_t *info, void *context, unsigned index,
                                                   signal_handler *wrapper)
{
	if (deferral_postpones(signal, info, context, (uintptr_t)wrapper))
		return;
	uintptr_t target = targets[index];
	struct handler_entry entry;
	interruption_count(signal, target & TARGET_RESTART, context);
	handler_frame_enter(&entry, context);
	/* With all three arguments whatever its flags, as the kernel does on x86-64, where some handlers rely on it. */
	((signal_handler *)(target >> TARGET_FLAG_BITS))(signal, info, context);
	handler_frame_leave(&entry);
}

/* clang-format off */
#define SIXTEEN(X, high) X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7) \
	X(high##8) X(high##9) X(high##a) X(high##b) X(high##c) X(high##d) X(high##e) X(high##f)
#define EACH_WRAPPER(X) SIXTEEN(X, 0x0) SIXTEEN(X, 0x1) SIXTEEN(X, 0x2) SIXTEEN(X, 0x3) SIXTEEN(X, 0x4) \
	SIXTEEN(X, 0x5) SIXTEEN(X, 0x6) SIXTEEN(X, 0x7) SIXTEEN(X, 0x8) SIXTEEN(X, 0x9) SIXTEEN(X, 0xa) \
	SIXTEEN(X, 0xb) SIXTEEN(X, 0xc) SIXTEEN(X, 0xd) SIXTEEN(X, 0xe) SIXTEEN(X, 0xf)
#define DEFINE_WRAPPER(index) \
	static UNINSTRUMENTED void wrapper_##index(int signal, siginfo_t *info, void *context) \
	{ \
		run_handler(signal, info, context, index, wrapper_##index); \
	}
#define CHOOSE_WRAPPER(index) case index: return (uintptr_t)wrapper_##index;

EACH_WRAPPER(DEFINE_WRAPPER)

/* A table of pointers would cost every process a relocation for each. */
static UNINSTRUMENTED OUT_OF_LINE __attribute__((cold)) uintptr_t wrapper_at(unsigned index)
{
	switch (index) {
	EACH_WRAPPER(CHOOSE_WRAPPER)
	default: return 0;
	}
}
/* clang-format on */

static UNINSTRUMENTED bool is_function(uintptr_t handler)
{
	return handler != (uintptr_t)SIG_DFL && handler != (uintptr_t)SIG_IGN &&
	       handler << TARGET_FLAG_BITS >> TARGET_FLAG_BITS == handler;
}

/* The entry of `targets` for a wrapper's address, or 0 if `handler` is not a wrapper. */
static UNINSTRUMENTED uintptr_t target_of(uintptr_t handler)
{
	for (unsigned index = 0; is_function(handler) && index < WRAPPER_COUNT && targets[index]; index++)
		if (wrapper_at(index) == handler)
			return targets[index];
	return 0;
}

UNINSTRUMENTED struct disposition handler_wrap(struct disposition wanted)
{
	uintptr_t target = wanted.handler << TARGET_FLAG_BITS | (wanted.flags & SA_RESTART ? TARGET_RESTART : 0) |
	                   (wanted.flags & SA_SIGINFO ? TARGET_INFO : 0);
	for (unsigned index = 0; is_function(wanted.handler) && index < WRAPPER_COUNT; index++) {
		uintptr_t present = targets[index];
		if ((!present && atomic_compare_exchange_strong(&targets[index], &present, target)) ||
		    present == target)
			return (struct disposition){ wrapper_at(index), wanted.flags | SA_SIGINFO };
	}
	if (is_function(wanted.handler))
		deferral_always_block();
	return wanted;
}

UNINSTRUMENTED void handler_exchanged(int signal, const struct disposition *wanted, struct disposition *old)
{
	uintptr_t target = old ? target_of(old->handler) : 0;
	if (target)
		old->handler = target >> TARGET_FLAG_BITS;
	if (target ? !(target & TARGET_INFO)
	           : old && !old->handler && (old->flags & SA_RESETHAND) && one_shot_lacks_info[signal])
		old->flags &= ~(unsigned long)SA_SIGINFO;
	if (wanted && (wanted->flags & SA_RESETHAND))
		one_shot_lacks_info[signal] = !(wanted->flags & SA_SIGINFO);
	/* A real-time signal that is queued again goes behind others of its number, which their values would show. */
	if (wanted && is_function(wanted->handler) && (wanted->flags & SA_SIGINFO) && signal >= __SIGRTMIN)
		deferral_always_block();
	/* Queueing a stop signal again would discard a SIGCONT that has come since, and the other way round. */
	if (wanted && is_function(wanted->handler) && signal == SIGCONT)
		deferral_always_block();
}

bool handler_is_unwrapped(int signal)
{
	struct kernel_action action = { 0 };
	sys(SYS_rt_sigaction, signal, NULL, &action, KERNEL_SIGSET_SIZE);
	return is_function(action.disposition.handler) && !target_of(action.disposition.handler);
}

bool thread_may_be_in_handler(const sigset_t *mask)
{
	if (handler_frame_is_live())
		return true;
	/* The only sign that an unwrapped handler is running is that its signal is blocked. */
	for (int signal = 1; signal < NSIG; signal++)
		if (sigismember(mask, signal) == 1 && handler_is_unwrapped(signal))
			return true;
	return false;
}
