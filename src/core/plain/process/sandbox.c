#include "core/plain/process/sandbox.h"

#include <linux/seccomp.h>

#include "base/process.h"
#include "base/readable.h"
#include "base/sandbox.h"
#include "base/seccomp_program.h"
#include "core/plain/api.h"

bool sandbox_allows_sessions(void)
{
	return sandbox_allows_essentials();
}

bool shunt_plain_serves_by_messages(int fd)
{
	if (!shunt_plain_tracks(fd))
		return false;
	if (sandbox_allows_sessions())
		return true;
	shunt_plain_disable(fd, DISABLED_SECCOMP);
	return false;
}

/* The kernel checks the flags, the length and the caller's rights before it reads the filter's instructions. So the
 * same call with unreadable instructions gives EFAULT exactly when all those are in order. */
static bool may_be_accepted(long number, const long *a)
{
	const struct sock_fprog *program = (const struct sock_fprog *)a[2];
	if (!memory_is_readable(program, sizeof *program))
		return false;
	const struct sock_fprog unreadable = { program->len, (struct sock_filter *)(UINTPTR_MAX << 16) };
	return sys(number, a[0], a[1], &unreadable) == -EFAULT &&
	       memory_is_readable(program->filter, program->len * sizeof *program->filter) &&
	       !seccomp_program_is_malformed(program);
}

bool sandbox_predict(long number, const long *a, struct sandbox_limits *out)
{
	bool by_prctl = number == SYS_prctl;
	bool is_strict = by_prctl ? a[1] == SECCOMP_MODE_STRICT
	                          : (int)a[0] == SECCOMP_SET_MODE_STRICT && (int)a[1] == 0 && !a[2];
	bool is_program = (by_prctl ? a[1] == SECCOMP_MODE_FILTER : (int)a[0] == SECCOMP_SET_MODE_FILTER) && a[2];
	if (!is_strict && !is_program)
		return false;
	/* Under a tight filter even the calls that check this one's arguments could kill. */
	if (sandbox_is_known_to_forbid_essentials()) {
		sandbox_evaluate(NULL, out);
		return true;
	}
	/* A vfork child's filter does not bind the parent, whose memory this is. */
	if (sys(SYS_getpid) != process_id())
		return false;
	if (is_program && !may_be_accepted(number, a))
		return false;
	sandbox_evaluate(is_program ? (const struct sock_fprog *)a[2] : NULL, out);
	return true;
}
