#include "preload/harness/ring.h"

#include "support/check.h"
#include "support/raw.h"

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

void leave_ring(int fd)
{
	assert_ok(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 }, sizeof(struct linger)));
}

int bytes_in_kernel(int fd)
{
	int count = 0;
	assert_ok(raw_call(SYS_ioctl, fd, FIONREAD, (long)&count));
	return count;
}

long sleeps_of_this_thread(void)
{
	struct rusage usage;
	assert_ok(getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_nvcsw;
}
