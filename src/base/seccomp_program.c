#include "base/seccomp_program.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

/* Values are 32 bits wide. This stands for one that varies from call to call. */
#define VARIES UINT64_MAX

/* A test of a value that varies is followed down both branches. Past these bounds on stack and time, the worst is
 * assumed. */
enum { BRANCHES_MAX = 24, STEPS_MAX = 4 * BPF_MAXINSNS };

struct machine {
	unsigned next;
	uint64_t a, x, memory[BPF_MEMWORDS];
};

static bool is_malformed(struct sock_filter step, unsigned steps_after)
{
	switch (BPF_CLASS(step.code)) {
	case BPF_JMP:
		return BPF_OP(step.code) == BPF_JA ? step.k >= steps_after
		                                   : step.jt >= steps_after || step.jf >= steps_after;
	case BPF_LD:
	case BPF_LDX:
		if (step.code == (BPF_LD | BPF_ABS))
			return step.k >= sizeof(struct seccomp_data) || step.k % sizeof(uint32_t) != 0;
		if (BPF_MODE(step.code) == BPF_MEM)
			return step.k >= BPF_MEMWORDS;
		return BPF_MODE(step.code) != BPF_IMM && BPF_MODE(step.code) != BPF_LEN;
	case BPF_ST:
	case BPF_STX:
		return step.k >= BPF_MEMWORDS;
	default:
		return step.code > UINT8_MAX;
	}
}

bool seccomp_program_is_malformed(const struct sock_fprog *program)
{
	for (unsigned i = 0; i < program->len; i++)
		if (is_malformed(program->filter[i], program->len - i - 1))
			return true;
	return program->len == 0 || BPF_CLASS(program->filter[program->len - 1].code) != BPF_RET;
}

static uint64_t word_of_call(const struct sandbox_call *call, uint32_t offset)
{
	if (offset == offsetof(struct seccomp_data, nr))
		return (uint32_t)call->number;
	if (offset == offsetof(struct seccomp_data, arch))
		return OWN_ARCHITECTURE;
	if (offset < offsetof(struct seccomp_data, args))
		return VARIES;
	int64_t argument = call->arguments[(offset - offsetof(struct seccomp_data, args)) / sizeof(uint64_t)];
	if (!argument_is_known(argument))
		return VARIES;
	return offset % sizeof(uint64_t) == 0 ? (uint32_t)argument : 0; /* x86-64 and AArch64 are both little-endian */
}

static uint64_t load(const struct machine *machine, struct sock_filter step, const struct sandbox_call *call)
{
	switch (BPF_MODE(step.code)) {
	case BPF_ABS:
		return word_of_call(call, step.k);
	case BPF_MEM:
		return machine->memory[step.k];
	case BPF_LEN:
		return sizeof(struct seccomp_data);
	default:
		return step.k;
	}
}

static uint64_t calculate(unsigned operation, uint64_t a, uint64_t b)
{
	if (operation == BPF_AND && (a == 0 || b == 0))
		return 0;
	if (a == VARIES || b == VARIES)
		return VARIES;
	switch (operation) {
	case BPF_ADD:
		return (uint32_t)(a + b);
	case BPF_SUB:
		return (uint32_t)(a - b);
	case BPF_MUL:
		return (uint32_t)(a * b);
	case BPF_DIV:
		return b ? a / b : VARIES;
	case BPF_AND:
		return a & b;
	case BPF_OR:
		return a | b;
	case BPF_XOR:
		return a ^ b;
	case BPF_LSH:
		return b < 32 ? (uint32_t)(a << b) : VARIES;
	case BPF_RSH:
		return b < 32 ? a >> b : VARIES;
	case BPF_NEG:
		return (uint32_t)-a;
	default:
		return VARIES;
	}
}

static bool holds(unsigned test, uint64_t a, uint64_t b)
{
	return test == BPF_JEQ ? a == b : test == BPF_JGT ? a > b : test == BPF_JGE ? a >= b : (a & b) != 0;
}

/* A trap, a tracer or a supervisor counts as a kill: it may do anything about a call that the program's author never
 * expected. */
static enum call_verdict verdict_of(uint64_t result)
{
	uint64_t action = result == VARIES ? SECCOMP_RET_KILL_PROCESS : result & SECCOMP_RET_ACTION_FULL;
	if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
		return VERDICT_ALLOWED;
	return action == SECCOMP_RET_ERRNO && (result & SECCOMP_RET_DATA) ? VERDICT_REFUSED : VERDICT_KILLED;
}

struct run {
	const struct sock_filter *steps;
	const struct sandbox_call *call;
	unsigned steps_left;
};

// NOLINTNEXTLINE(misc-no-recursion): to a depth of BRANCHES_MAX
static enum call_verdict run_from(struct run *run, struct machine machine, unsigned depth)
{
	enum call_verdict worst = VERDICT_ALLOWED, verdict;
	while (depth <= BRANCHES_MAX && run->steps_left > 0) {
		run->steps_left--;
		struct sock_filter step = run->steps[machine.next++];
		uint64_t operand = BPF_SRC(step.code) == BPF_X ? machine.x : step.k;
		switch (BPF_CLASS(step.code)) {
		case BPF_LD:
			machine.a = load(&machine, step, run->call);
			break;
		case BPF_LDX:
			machine.x = load(&machine, step, run->call);
			break;
		case BPF_ST:
			machine.memory[step.k] = machine.a;
			break;
		case BPF_STX:
			machine.memory[step.k] = machine.x;
			break;
		case BPF_ALU:
			machine.a = calculate(BPF_OP(step.code), machine.a, operand);
			break;
		case BPF_MISC:
			if (BPF_MISCOP(step.code) == BPF_TAX)
				machine.x = machine.a;
			else
				machine.a = machine.x;
			break;
		case BPF_JMP:
			if (BPF_OP(step.code) == BPF_JA) {
				machine.next += step.k;
			} else if (machine.a != VARIES && operand != VARIES) {
				machine.next += holds(BPF_OP(step.code), machine.a, operand) ? step.jt : step.jf;
			} else {
				struct machine if_true = machine;
				if_true.next += step.jt;
				verdict = run_from(run, if_true, depth + 1);
				worst = verdict > worst ? verdict : worst;
				machine.next += step.jf;
			}
			break;
		default:
			verdict = verdict_of(BPF_RVAL(step.code) == BPF_A ? machine.a : step.k);
			return verdict > worst ? verdict : worst;
		}
	}
	return VERDICT_KILLED;
}

enum call_verdict seccomp_program_run(const struct sock_fprog *program, const struct sandbox_call *call)
{
	return run_from(&(struct run){ program->filter, call, STEPS_MAX }, (struct machine){ 0 }, 0);
}
