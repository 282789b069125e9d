/* Keeping numbers free for the descriptors that a message may bring. */
#include <sys/resource.h>

#include "base/address.h"
#include "base/bytes.h"
#include "base/own_fd.h"
#include "core/plain/process/sandbox.h"
#include "core/plain/session/budget.h"
#include "core/plain/table/lifetime.h"
#include "core/plain/table/tracked.h"

enum { PASSED_MAX = 253 }; /* the kernel's SCM_MAX_FD */

/* The last look found this many numbers free, from this one up. That holds while high_water_fd equals free_from, since
 * the program cannot take one of them without our giving everything back. A race only costs another look. */
static _Atomic int free_count, free_from = -1;

/* Whether the highest `count` numbers that are not ours are all free. If so, *from is no higher than any of them. */
static bool are_highest_free(int count, int *from)
{
	struct rlimit limit = { 0 };
	sys(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
	int past_last = (int)min_size(limit.rlim_cur, TABLE_PAGE * TABLE_PAGES);
	for (*from = past_last; count > 0 && *from > 0;)
		count -= !own_fd_is_private(--*from);
	for (int fd = *from; count == 0 && fd < past_last; fd++)
		if (!own_fd_is_private(fd) && sys(SYS_fcntl, fd, F_GETFD) >= 0)
			return false;
	return count == 0;
}

void shunt_plain_make_room_for_passed(int fd, size_t control_size)
{
	int count =
		control_size < CMSG_LEN(0) ? 0 : (int)min_size((control_size - CMSG_LEN(0)) / sizeof fd, PASSED_MAX);
	int from, high_water = high_water_fd;
	if (count == 0 || (count <= free_count && high_water == free_from) || plain_is_off ||
	    own_fd_next_private(0) < 0 || !sandbox_allows_sessions())
		return;
	if (!are_highest_free(count, &from)) {
		if (socket_int_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_UNIX)
			shunt_plain_make_room();
		return;
	}
	from = from < high_water ? from : high_water;
	if (atomic_compare_exchange_strong(&high_water_fd, &high_water, from)) {
		free_count = count;
		free_from = from;
	}
}
