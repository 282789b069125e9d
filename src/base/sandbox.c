#include "base/sandbox.h"

#include <stdatomic.h>

#include "base/seccomp_trial.h"

_Static_assert((int)SANDBOX_CALL_COUNT <= (int)SANDBOX_CALLS_MAX, "sandbox_limits has room for every row");

/* What is known about filters that were not seen being installed, such as those inherited across exec. */
enum unseen { UNSEEN_UNKNOWN, UNSEEN_NONE, UNSEEN_UNTRIED, UNSEEN_TRIED };

/* All are sequentially consistent: whoever finds UNSEEN_TRIED finds the counts that the trial raised before it. Threads
 * that ask at once each make a trial, which only raises the same counts again. */
static _Atomic enum unseen unseen;
/* How many filters forbid each call, an essential call, or a trial; and how many were seen being installed. */
static _Atomic unsigned against_call[SANDBOX_CALL_COUNT], against_essentials, against_trial, seen_count;

static bool is_forbidden(enum call_need need, enum call_verdict verdict, bool since_start)
{
	bool may_fail = need == CALL_TRIED || (need == CALL_TRIED_IF_INHERITED && since_start);
	return verdict == VERDICT_KILLED || (verdict == VERDICT_REFUSED && !may_fail);
}

static void record_verdict(struct sandbox_limits *limits, unsigned row, enum call_verdict verdict, bool since_start)
{
	limits->forbids[row] = is_forbidden(sandbox_calls[row].need, verdict, since_start);
	limits->forbids_essentials |= limits->forbids[row] && sandbox_calls[row].need != CALL_OPTIONAL;
}

static void count_limits(const struct sandbox_limits *limits, unsigned change)
{
	for (unsigned row = 0; row < SANDBOX_CALL_COUNT; row++)
		against_call[row] += limits->forbids[row] ? change : 0;
	against_essentials += limits->forbids_essentials ? change : 0;
	against_trial += limits->forbids_trial ? change : 0;
}

/* The digit after "Seccomp:", which is 0 if the kernel has none. The line of groups before it can be of any length. */
static int read_mode(int fd)
{
	static const char label[] = "\nSeccomp:\t";
	char text[1024];
	size_t matched = 0;
	ssize_t size;
	while ((size = sys_size(SYS_read, fd, text, sizeof text)) > 0)
		for (ssize_t i = 0; i < size; i++) {
			// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the kernel has filled it
			int next = text[i] - '0';
			if (matched == sizeof label - 1)
				return next;
			matched = text[i] == label[matched] ? matched + 1 : text[i] == label[0];
		}
	return (int)size;
}

/* Finds out whether there is an unseen filter. Where possible it uses only calls that the loader has just made, since a
 * filter may kill for prctl. */
static void look_for_unseen(void)
{
	if (unseen != UNSEEN_UNKNOWN || against_essentials)
		return;
	int fd = sys(SYS_openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	int mode = fd < 0 ? fd : read_mode(fd);
	sys_close(fd);
	if (mode == -EMFILE || mode == -ENFILE || mode == -ENOMEM || (mode < 0 && seen_count))
		return;
	if (mode < 0)
		mode = sys(SYS_prctl, PR_GET_SECCOMP);
	enum unseen before = UNSEEN_UNKNOWN;
	atomic_compare_exchange_strong(&unseen, &before, mode == 0 ? UNSEEN_NONE : UNSEEN_UNTRIED);
}

static void try_unseen(void)
{
	uint8_t verdicts[SANDBOX_CALL_COUNT];
	struct sandbox_limits limits = { 0 };
	int error = seccomp_trial(verdicts);
	if (error == -EAGAIN || error == -ENOMEM)
		return;
	for (unsigned row = 0; row < SANDBOX_CALL_COUNT; row++)
		record_verdict(&limits, row, verdicts[row], true);
	count_limits(&limits, 1);
	unseen = UNSEEN_TRIED;
}

static bool knows_every_filter(void)
{
	look_for_unseen();
	if (unseen == UNSEEN_UNTRIED && !against_trial && !against_essentials)
		try_unseen();
	return unseen == UNSEEN_NONE || unseen == UNSEEN_TRIED;
}

bool sandbox_allows(long number)
{
	if (!knows_every_filter())
		return false;
	bool is_allowed = unseen == UNSEEN_NONE && !seen_count;
	if (is_allowed)
		return true;
	for (unsigned row = 0; row < SANDBOX_CALL_COUNT; row++)
		if (sandbox_calls[row].number == number && !(is_allowed = !against_call[row]))
			break;
	return is_allowed;
}

bool sandbox_is_known_to_allow(long number)
{
	return (unseen == UNSEEN_NONE || unseen == UNSEEN_TRIED) && !against_essentials && sandbox_allows(number);
}

bool sandbox_allows_essentials(void)
{
	return knows_every_filter() && !against_essentials;
}

bool sandbox_needs_trial(void)
{
	look_for_unseen();
	return unseen != UNSEEN_NONE && unseen != UNSEEN_TRIED;
}

bool sandbox_is_known_to_forbid_essentials(void)
{
	return against_essentials > 0;
}

void sandbox_evaluate(const struct sock_fprog *program, struct sandbox_limits *out)
{
	*out = (struct sandbox_limits){ .forbids_trial = !program ||
		                                         seccomp_program_run(program, &trial_clone) == VERDICT_KILLED };
	for (unsigned row = 0; row < SANDBOX_CALL_COUNT; row++)
		record_verdict(out, row, program ? seccomp_program_run(program, &sandbox_calls[row]) : VERDICT_KILLED,
		               false);
}

void sandbox_impose(const struct sandbox_limits *limits)
{
	look_for_unseen(); /* before the new filter could be mistaken for an unseen one */
	seen_count++;
	count_limits(limits, 1);
}

void sandbox_lift(const struct sandbox_limits *limits)
{
	count_limits(limits, (unsigned)-1);
	seen_count--;
}
