/* Evaluating a filter gives the kernel's own verdict, and never a more lenient one. */
#include "base/seccomp_program.h"

#include <linux/seccomp.h>
#include <stdlib.h>
#include <unistd.h>

#include "unit.h"

enum { STEPS = 12, PROGRAMS = 300, REFUSAL = SECCOMP_RET_ERRNO | EDOM, MALFORMED = 100, UNFILTERED };

#define ARGUMENT(index) (uint32_t) offsetof(struct seccomp_data, args[index])

static unsigned below(unsigned limit)
{
	static unsigned short state[3] = { 1 };
	return (unsigned)nrand48(state) % limit;
}

static struct sock_filter random_step(unsigned steps_after)
{
	static const uint16_t operations[] = { BPF_ADD, BPF_SUB, BPF_MUL, BPF_AND, BPF_OR, BPF_XOR, BPF_LSH, BPF_RSH };
	static const uint16_t tests[] = { BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET };
	uint16_t source = below(2) ? BPF_X : BPF_K, operation = operations[below(8)];
	uint8_t reach = (uint8_t)(steps_after + (below(50) == 0)); /* now and then past the end */
	switch (below(7)) {
	case 0:
		return (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, ARGUMENT(0) + 4 * below(4));
	case 1:
		return (struct sock_filter)BPF_STMT(BPF_MISC | (below(2) ? BPF_TAX : BPF_TXA), 0);
	case 2:
		return (struct sock_filter)BPF_STMT(below(2) ? BPF_ST : BPF_LDX | BPF_MEM, 0);
	case 3:
		source = operation == BPF_LSH || operation == BPF_RSH ? BPF_K : source;
		return (struct sock_filter)BPF_STMT(BPF_ALU | operation | source, below(8));
	case 4:
		return (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, below(reach));
	default:
		return (struct sock_filter)BPF_JUMP(BPF_JMP | tests[below(4)] | source, below(8), (uint8_t)below(reach),
		                                    (uint8_t)below(reach));
	}
}

/* Makes a random filter that restricts only getppid. */
static void make_program(struct sock_filter steps[STEPS])
{
	steps[0] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
	steps[1] = (struct sock_filter)BPF_STMT(BPF_ST, 0);
	steps[2] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, STEPS - 4);
	for (unsigned i = 3; i < STEPS - 2; i++)
		steps[i] = random_step(STEPS - i - 1);
	steps[STEPS - 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, REFUSAL);
	steps[STEPS - 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
}

static int verdict_in_kernel(const struct sock_fprog *program, unsigned first, unsigned second)
{
	int status;
	pid_t child = fork();
	if (child == 0) {
		sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
		int error = sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, program);
		if (error)
			sys(SYS_exit_group, error == -EINVAL ? MALFORMED : UNFILTERED);
		sys(SYS_exit_group, sys(SYS_getppid, first, second) == -EDOM ? VERDICT_REFUSED : VERDICT_ALLOWED);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

UNIT_TEST(random_programs_give_the_kernels_results)
{
	unsigned seen[MALFORMED + 1] = { 0 };
	for (int i = 0; i < PROGRAMS; i++) {
		struct sock_filter steps[STEPS];
		const struct sock_fprog program = { STEPS, steps };
		unsigned first = below(8), second = below(8);
		const struct sandbox_call known = CALL(getppid, NEEDED, KNOWN(first), KNOWN(second));
		const struct sandbox_call varying = CALL(getppid, NEEDED, KNOWN(first), ANY);
		make_program(steps);
		int verdict = verdict_in_kernel(&program, first, second);
		if (verdict == UNFILTERED)
			skip();
		seen[verdict]++;
		assert_int_equal(seccomp_program_is_malformed(&program), verdict == MALFORMED);
		if (verdict != MALFORMED) {
			assert_int_equal(seccomp_program_run(&program, &known), verdict);
			assert_in_range(seccomp_program_run(&program, &varying), verdict, VERDICT_REFUSED);
		}
	}
	assert_true(seen[VERDICT_ALLOWED] && seen[VERDICT_REFUSED] && seen[MALFORMED]);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(random_programs_give_the_kernels_results) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
