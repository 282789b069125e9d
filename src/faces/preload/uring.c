/* io_uring's calls, which reach us only through syscall(). */
#include "faces/preload/face.h"

#include "base/sys.h"
#include "core/plain/process/api.h"

long set_up_uring(const long *a)
{
	long fd = call_kernel(SYS_io_uring_setup, a);
	if (fd < 0)
		return fd;
	route_start();
	if (rdma_is_enabled() || !shunt_plain_watch_uring((int)fd, (const void *)a[1]))
		leave_all_to_kernel(DISABLED_IO_URING, "io_uring");
	return fd;
}

long enter_uring(const long *a)
{
	int fd = (int)a[0];
	unsigned most = (unsigned)a[1], flags = (unsigned)a[3];
	int result = most ? shunt_plain_enter_uring(fd, most, (unsigned)a[2], flags) : NOT_OURS;
	if (result == NOT_OURS && shunt_plain_may_start_requests(fd, most, flags))
		leave_all_to_kernel(DISABLED_IO_URING, "io_uring");
	return OURS_OR(result, (int)NOT_OURS);
}
