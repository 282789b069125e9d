#include "core/plain/session/budget.h"

#include <sys/resource.h>

#include "base/bytes.h"
#include "core/plain/table/tracked.h"

_Atomic int high_water_fd = INT_MAX;
static _Atomic int channels, listeners;

void budget_count_channels(int change)
{
	channels += change;
}

void budget_count_listeners(int change)
{
	listeners += change;
}

int budget_in_use(void)
{
	return channels + listeners;
}

void budget_forget_parent(void)
{
	channels = listeners = 0;
}

/* We take a quarter of the limit at most, and nothing once the program has come near it. Listeners, which a peer
 * without shunt never answers, get half of that. */
int budget_check(int fd, bool *may_listen)
{
	struct rlimit limit = { 0 };
	sys(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
	size_t most = min_size(limit.rlim_cur, TABLE_PAGE * TABLE_PAGES), ours = (size_t)budget_in_use();
	int lowest_free = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0);
	sys_close(lowest_free);
	if (lowest_free < 0 || ours >= most / 4 || (size_t)lowest_free + ours >= most / 4 * 3)
		return -EMFILE;
	high_water_fd = (int)(most / 8 * 7 - ours);
	*may_listen &= (size_t)listeners < most / 8;
	return 0;
}
