#include "cli/stat/sock_diag.h"

#include "cli/problem.h"
#include "cli/stat/process_facts.h"

#include <fcntl.h>
#include <linux/sock_diag.h>
#include <sched.h>
#include <sys/uio.h>
#include <unistd.h>

enum { REPLY_MAX = 32768 };

static int open_here(void)
{
	return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

/* A socket stays in the namespace where it was made. Entering our own first shows that we shall be able to return. */
static int open_in(pid_t pid)
{
	if (process_network(pid) == process_network(getpid()))
		return open_here();
	const int own = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC),
		  other = open(process_path(pid, "ns/net").text, O_RDONLY | O_CLOEXEC);
	int fd = -1;
	if (setns(own, CLONE_NEWNET) == 0 && setns(other, CLONE_NEWNET) == 0) {
		fd = open_here();
		setns(own, CLONE_NEWNET);
	}
	close(own);
	close(other);
	return fd;
}

static int read_replies(int fd, int (*take)(struct nlmsghdr *message, void *context), void *context)
{
	static _Alignas(struct nlmsghdr) char reply[REPLY_MAX];
	for (ssize_t left; (left = recv(fd, reply, sizeof reply, 0)) > 0;)
		for (struct nlmsghdr *header = (void *)reply; NLMSG_OK(header, left);
		     header = NLMSG_NEXT(header, left)) {
			if (header->nlmsg_type == NLMSG_DONE)
				return *(const int *)NLMSG_DATA(header) == 0 ? 0 : UNAVAILABLE;
			if (header->nlmsg_type != SOCK_DIAG_BY_FAMILY)
				return UNAVAILABLE;
			if (take(header, context) != 0)
				return FAILED;
		}
	return UNAVAILABLE;
}

int sock_diag_dump(pid_t pid, const void *body, size_t size, int (*take)(struct nlmsghdr *message, void *context),
                   void *context)
{
	struct nlmsghdr header = { .nlmsg_len = (uint32_t)(sizeof header + size),
		                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
		                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP };
	const struct iovec request[] = { { &header, sizeof header }, { (void *)body, size } };
	const int fd = open_in(pid);
	if (fd < 0)
		return UNAVAILABLE;
	const int result = writev(fd, request, 2) < 0 ? UNAVAILABLE : read_replies(fd, take, context);
	close(fd);
	return result;
}
