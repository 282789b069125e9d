#include "support/calls.h"

#include "support/environment.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#define KERNEL_CALL(name) .name = (name),
#define SHUNT_CALL(name) .name = r##name,

struct calls net;

void choose_calls(void)
{
	if (on_kernel()) {
		net = (struct calls){ .epoll_create = epoll_create1, SOCKET_CALLS(KERNEL_CALL) };
		signal(SIGPIPE, SIG_IGN);
		return;
	}
	net = (struct calls){ .epoll_create = repoll_create, SOCKET_CALLS(SHUNT_CALL) };
	/* An rsocket never raises SIGPIPE, so let one be fatal, whatever we inherited. */
	signal(SIGPIPE, SIG_DFL);
	setenv("SHUNT_PATH", test_path(), 1);
}
