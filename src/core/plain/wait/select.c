/* Whether a call of select involves a socket that may have a session, and how much of its fd_sets may be read. */
#include "base/select.h"
#include "base/own_fd.h"
#include "base/sandbox.h"
#include "core/plain/end.h"
#include "core/plain/process/sandbox.h"

static bool is_programs(int fd)
{
	return !own_fd_is_private(fd) && sys(SYS_fcntl, fd, F_GETFD) >= 0;
}

/* The kernel reads no further into the sets than its table of descriptors reaches. Programs rely on that when they pass
 * their descriptor limit with sets of the usual size, and our own descriptors make the table longer. */
static int limit_in_use(int limit)
{
	enum { GAP = 64 };
	int past_last = (int)max_size(FD_SETSIZE, (size_t)table_limit);
	if (limit <= past_last || is_programs(limit - 1))
		return limit;
	for (int fd = past_last, end = fd + GAP; fd < limit && fd < end; fd++)
		if (own_fd_is_private(fd))
			end++;
		else if (is_programs(fd))
			end = (past_last = fd + 1) + GAP;
	return past_last;
}

bool shunt_plain_selects(int *limit, fd_set *const sets[3])
{
	if (table_limit == 0)
		return false;
	if (!sandbox_is_known_to_forbid_essentials() || sandbox_allows(SYS_fcntl))
		*limit = limit_in_use(*limit);
	for (int fd = 0; fd < *limit && fd < table_limit; fd++)
		if (tracked_may_move(fd) && select_has_fd(sets, fd))
			return sandbox_allows_sessions(); /* or ppoll, in which it is carried out, might kill */
	return false;
}
