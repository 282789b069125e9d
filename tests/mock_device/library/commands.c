/* The process's socket to the device. System calls are made directly, since shunt may have replaced libc's. */
#include "mock_device/library/library.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int device = -1;

void close_descriptor(int fd)
{
	int saved_errno = errno;
	syscall(SYS_close, fd);
	errno = saved_errno;
}

static void forget_parent(void)
{
	close_descriptor(device);
	device = -1;
	pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_parent);
}

static struct reply exchange(const struct command *command, int fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ (void *)command, sizeof *command }, .msg_iovlen = 1 };
	if (fd >= 0) {
		message.msg_control = control;
		message.msg_controllen = sizeof control;
		struct cmsghdr *header = (struct cmsghdr *)(void *)control;
		*header = (struct cmsghdr){ CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(header), &fd, sizeof fd);
	}
	struct reply reply = { 0 };
	long size;
	while ((size = syscall(SYS_sendmsg, device, &message, MSG_NOSIGNAL)) < 0 && errno == EINTR)
		;
	if (size > 0 && command->kind < POST_SEND)
		while ((size = syscall(SYS_read, device, &reply, sizeof reply)) < 0 && errno == EINTR)
			;
	return size > 0 ? reply : (struct reply){ .result = -EIO };
}

static int connect_to_device(void)
{
	int memory = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDWR | O_CLOEXEC);
	if (memory < 0)
		return -errno;
	device = (int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	int error = device < 0 || syscall(SYS_connect, device, &DEVICE_SOCKET, sizeof DEVICE_SOCKET) != 0
	                    ? -errno
	                    : exchange(&(struct command){ .kind = HELLO }, memory).result;
	close_descriptor(memory);
	if (error) {
		close_descriptor(device);
		device = -1;
	}
	return error;
}

struct reply ask(const struct command *command, int fd)
{
	pthread_mutex_lock(&lock);
	struct reply reply = { .result = device < 0 ? connect_to_device() : 0 };
	if (reply.result == 0)
		reply = exchange(command, fd);
	pthread_mutex_unlock(&lock);
	if (reply.result < 0)
		errno = -reply.result;
	return reply;
}

int destroy_object(uint32_t handle)
{
	return -ask(&(struct command){ .kind = DESTROY, .handle = handle }, -1).result;
}

int open_channel(int *fd)
{
	int ends[2];
	if (syscall(SYS_pipe2, ends, O_CLOEXEC) != 0)
		return -1;
	syscall(SYS_fcntl, ends[1], F_SETFL, O_NONBLOCK);
	int handle = ask(&(struct command){ .kind = CREATE_CHANNEL }, ends[1]).result;
	close_descriptor(ends[1]);
	if (handle < 0)
		close_descriptor(ends[0]);
	*fd = ends[0];
	return handle < 0 ? -1 : handle;
}
