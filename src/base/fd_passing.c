#include "base/fd_passing.h"

#include <string.h>

#include "base/bytes.h"
#include "base/sys.h"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(PASSED_FDS_MAX * sizeof(int))];
};
_Static_assert(sizeof(union control) == CMSG_LEN(PASSED_FDS_MAX * sizeof(int)), "padding would admit another one");

ssize_t send_with_fds(int socket, const void *bytes, size_t size, const int fds[PASSED_FDS_MAX])
{
	union control control = { .header = { .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS } };
	size_t used = 0;
	for (int i = 0; i < PASSED_FDS_MAX; i++)
		if (fds[i] >= 0)
			memcpy(control.space + CMSG_LEN(used++ * sizeof(int)), &fds[i], sizeof(int));
	control.header.cmsg_len = CMSG_LEN(used * sizeof(int));
	struct iovec piece = { (void *)bytes, size };
	struct msghdr message = { .msg_iov = &piece, .msg_iovlen = 1, .msg_control = &control };
	message.msg_controllen = used ? CMSG_SPACE(used * sizeof(int)) : 0;
	return sys_size(SYS_sendmsg, socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t receive_with_fds(int socket, void *bytes, size_t size, int fds[PASSED_FDS_MAX])
{
	union control control = { 0 };
	struct iovec piece = { bytes, size };
	struct msghdr message = {
		.msg_iov = &piece, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
	};
	ssize_t got = sys_size(SYS_recvmsg, socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	for (int i = 0; i < PASSED_FDS_MAX; i++)
		fds[i] = -1;
	if (got >= 0 && control.header.cmsg_level == SOL_SOCKET && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, control.space + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
	return got;
}

int for_each_passed_fd(const struct msghdr *message, int (*callback)(int fd))
{
	struct msghdr view = *message;
	int error = 0;
	for (struct cmsghdr *part = view.msg_control ? CMSG_FIRSTHDR(&view) : NULL; part && !error;
	     part = CMSG_NXTHDR(&view, part)) {
		size_t size = min_size(part->cmsg_len,
		                       view.msg_controllen - (size_t)((char *)part - (char *)view.msg_control));
		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t at = CMSG_LEN(0); at + sizeof(int) <= size && !error; at += sizeof(int)) {
			int fd;
			memcpy(&fd, (char *)part + at, sizeof fd);
			error = callback(fd);
		}
	}
	return error;
}
