#include "base/threads.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/sandbox.h"
#include "base/service.h"
#include "base/spin.h"
#include "base/sys.h"

/* The kernel still counts a thread for a moment after pthread_join has returned. */
#define THREAD_EXIT_MAX (20 * MILLISECOND)

/* The folder has a link for each thread, and two more. */
static bool is_only_within(uint64_t patience)
{
	struct stat tasks = { 0 };
	if (!sandbox_allows_essentials() || !sandbox_allows(SYS_newfstatat))
		return false;
	uint64_t deadline = deadline_after(patience);
	for (unsigned round = 0; sys(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0; round++) {
		if (tasks.st_nlink == 3U + service_has_thread())
			return true;
		if (time_until(deadline) == 0)
			break;
		spin_back_off(round);
	}
	return false;
}

bool is_only_program_thread(void)
{
	return is_only_within(THREAD_EXIT_MAX);
}

bool is_only_program_thread_now(void)
{
	return is_only_within(0);
}
