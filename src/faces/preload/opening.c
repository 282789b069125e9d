/* The calls that make descriptors other than sockets, epoll sets and duplicates. They take no lock and allocate nothing
 * unless a core has something to give up, so allocators and constructors may call them. */
#include "faces/preload/face.h"

#include <limits.h>
#include <string.h>

#include "base/sys.h"

int note_opened(int fd)
{
	if (fd >= 0)
		route_opened(fd);
	return fd;
}

FILE *note_opened_stream(FILE *stream)
{
	if (stream)
		note_opened(fileno_unlocked(stream));
	return stream;
}

static int note_pair(int first, int second)
{
	note_opened(first);
	note_opened(second);
	return 0;
}

void before_receiving(int fd, const struct msghdr *message)
{
	if (message)
		route_make_room_for_passed(fd, message->msg_controllen);
}

void before_receiving_batch(int fd, const struct mmsghdr *batch, unsigned count)
{
	size_t control_size = 0;
	for (unsigned i = 0; batch && i < count && i < IOV_MAX; i++)
		control_size += batch[i].msg_hdr.msg_controllen;
	route_make_room_for_passed(fd, control_size);
}

ssize_t note_received(struct msghdr *message, ssize_t size)
{
	if (size < 0)
		return size;
	for (struct cmsghdr *control = CMSG_FIRSTHDR(message); control; control = CMSG_NXTHDR(message, control)) {
		if (control->cmsg_level != SOL_SOCKET ||
		    (control->cmsg_type != SCM_RIGHTS && control->cmsg_type != SCM_PIDFD))
			continue;
		for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= control->cmsg_len; at += sizeof(int)) {
			int fd;
			memcpy(&fd, CMSG_DATA(control) + at, sizeof fd);
			note_opened(fd);
		}
	}
	return size;
}

int note_received_batch(struct mmsghdr *batch, int count)
{
	for (int i = 0; i < count; i++)
		note_received(&batch[i].msg_hdr, batch[i].msg_len);
	return count;
}

/* mkstemp leaves the name that it tried in place of the Xs, and would refuse that as a template. */
static void restore_template(char *pattern, int suffix)
{
	enum { LETTERS = 6 };
	memset(pattern + strlen(pattern) - suffix - LETTERS, 'X', LETTERS);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the columns are lists, with parentheses of their own
#define DESCRIPTOR_OPENER(name, parameters, arguments)                                                                 \
	INTERPOSE int name parameters                                                                                  \
	{                                                                                                              \
		return note_opened(WITH_ROOM(NEXT(name) arguments, -1));                                               \
	}

/* Where the caller gave no mode, a register's leftovers are passed on, and ignored. */
#define MODE_OPENER(name, parameters, arguments)                                                                       \
	INTERPOSE int name parameters                                                                                  \
	{                                                                                                              \
		va_list rest;                                                                                          \
		va_start(rest, flags);                                                                                 \
		mode_t mode = va_arg(rest, mode_t);                                                                    \
		va_end(rest);                                                                                          \
		return note_opened(WITH_ROOM(NEXT(name) arguments, -1));                                               \
	}

#define TEMPLATE_OPENER(name, parameters, arguments, suffix_length)                                                    \
	INTERPOSE int name parameters                                                                                  \
	{                                                                                                              \
		int fd = NEXT(name) arguments;                                                                         \
		if (fd >= 0 || !route_make_room(errno))                                                                \
			return note_opened(fd);                                                                        \
		restore_template(pattern, suffix_length);                                                              \
		return note_opened(NEXT(name) arguments);                                                              \
	}

#define STREAM_OPENER(name, parameters, arguments)                                                                     \
	INTERPOSE FILE *name parameters                                                                                \
	{                                                                                                              \
		return note_opened_stream(WITH_ROOM(NEXT(name) arguments, NULL));                                      \
	}

#define PAIR_OPENER(name, parameters, arguments, one_end, other_end)                                                   \
	INTERPOSE int name parameters                                                                                  \
	{                                                                                                              \
		return WITH_ROOM(NEXT(name) arguments, -1) < 0 ? -1 : note_pair(one_end, other_end);                   \
	}
// NOLINTEND(bugprone-macro-parentheses)

DESCRIPTOR_OPENERS(DESCRIPTOR_OPENER)
MODE_OPENERS(MODE_OPENER)
TEMPLATE_OPENERS(TEMPLATE_OPENER)
STREAM_OPENERS(STREAM_OPENER)
PAIR_OPENERS(PAIR_OPENER)

INTERPOSE mqd_t mq_open(const char *name, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	mode_t mode = va_arg(rest, mode_t);
	struct mq_attr *attributes = va_arg(rest, struct mq_attr *);
	va_end(rest);
	return note_opened(WITH_ROOM(NEXT(mq_open)(name, flags, mode, attributes), -1));
}

INTERPOSE int forkpty(int *master, char *name, const struct termios *modes, const struct winsize *size)
{
	pid_t child = WITH_ROOM(NEXT(forkpty)(master, name, modes, size), -1);
	if (child > 0)
		note_opened(*master);
	return child;
}

INTERPOSE DIR *opendir(const char *path)
{
	DIR *folder = WITH_ROOM(NEXT(opendir)(path), NULL);
	if (folder)
		note_opened(dirfd(folder));
	return folder;
}

/* A failed freopen has closed the stream's descriptor. glibc can open such a stream again, but only by a path. */
static FILE *reopen(__typeof__(freopen) *next, const char *path, const char *mode, FILE *stream)
{
	before_closing_stream(stream);
	return note_opened_stream(path ? WITH_ROOM(next(path, mode, stream), NULL) : next(path, mode, stream));
}

INTERPOSE FILE *freopen(const char *path, const char *mode, FILE *stream)
{
	return reopen(NEXT(freopen), path, mode, stream);
}

INTERPOSE FILE *freopen64(const char *path, const char *mode, FILE *stream)
{
	return reopen(NEXT(freopen64), path, mode, stream);
}

static long open_pair_by_number(long number, const long *a, const int *ends)
{
	return WITH_ROOM(call_kernel(number, a), -1) < 0 ? -1 : note_pair(ends[0], ends[1]);
}

/* These go straight to the kernel: an allocator uses syscall() to get round other libraries' open. */
long open_by_number(long number, const long *a)
{
	switch (number) {
#ifdef SYS_open
	case SYS_open:
	case SYS_creat:
	case SYS_eventfd:
	case SYS_signalfd:
	case SYS_inotify_init:
#endif
	case SYS_openat:
	case SYS_openat2:
	case SYS_open_by_handle_at:
	case SYS_mq_open:
	case SYS_memfd_create:
	case SYS_memfd_secret:
	case SYS_eventfd2:
	case SYS_timerfd_create:
	case SYS_signalfd4:
	case SYS_inotify_init1:
	case SYS_fanotify_init:
	case SYS_userfaultfd:
	case SYS_perf_event_open:
	case SYS_pidfd_open:
	case SYS_pidfd_getfd:
	case SYS_fsopen:
	case SYS_fsmount:
	case SYS_fspick:
	case SYS_open_tree:
		return note_opened((int)WITH_ROOM(call_kernel(number, a), -1));
	case SYS_bpf: /* whose result is a descriptor only for some commands */
	case SYS_landlock_create_ruleset:
		return WITH_ROOM(call_kernel(number, a), -1);
#ifdef SYS_pipe
	case SYS_pipe:
#endif
	case SYS_pipe2:
		return open_pair_by_number(number, a, (int *)a[0]);
	case SYS_socketpair:
		return open_pair_by_number(number, a, (int *)a[3]);
	case SYS_recvmsg:
		before_receiving((int)a[0], (struct msghdr *)a[1]);
		return note_received((struct msghdr *)a[1], call_kernel(number, a));
	case SYS_recvmmsg:
		before_receiving_batch((int)a[0], (struct mmsghdr *)a[1], (unsigned)a[2]);
		return note_received_batch((struct mmsghdr *)a[1], (int)call_kernel(number, a));
	default:
		return NOT_OURS;
	}
}
