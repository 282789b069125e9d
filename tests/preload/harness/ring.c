#include "preload/harness/ring.h"

#include "support/check.h"

#include <sys/resource.h>
#include <sys/socket.h>

void leave_ring(int fd)
{
	assert_ok(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 }, sizeof(struct linger)));
}

long sleeps_of_this_thread(void)
{
	struct rusage usage;
	assert_ok(getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_nvcsw;
}
