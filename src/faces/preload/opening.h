/* Wrappers for the functions of libc that make a descriptor other than a TCP socket, an epoll set or a duplicate. They
 * exist for two reasons. The program must get its descriptor even if our own fill the table. And the new number must
 * not still lead to a socket that was closed by a call which we did not see. */
#pragma once

#include <dirent.h>
#include <mntent.h>
#include <mqueue.h>
#include <pty.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

/* Each row of these tables starts with the name. The columns after it are those of the macro of the table's name, in
 * the singular, in opening.c. Each wrapper calls the next function of the very same name, because a later preload may
 * build one on another. */

/* clang-format off */
#define DESCRIPTOR_OPENERS(X) \
	X(__open_2, (const char *path, int flags), (path, flags)) \
	X(__open64_2, (const char *path, int flags), (path, flags)) \
	X(__openat_2, (int folder, const char *path, int flags), (folder, path, flags)) \
	X(__openat64_2, (int folder, const char *path, int flags), (folder, path, flags)) \
	X(creat, (const char *path, mode_t mode), (path, mode)) \
	X(creat64, (const char *path, mode_t mode), (path, mode)) \
	X(open_by_handle_at, (int mount, struct file_handle *handle, int flags), (mount, handle, flags)) \
	X(shm_open, (const char *name, int flags, mode_t mode), (name, flags, mode)) \
	X(__mq_open_2, (const char *name, int flags), (name, flags)) \
	X(memfd_create, (const char *name, unsigned flags), (name, flags)) \
	X(eventfd, (unsigned count, int flags), (count, flags)) \
	X(timerfd_create, (clockid_t clock, int flags), (clock, flags)) \
	X(signalfd, (int old, const sigset_t *mask, int flags), (old, mask, flags)) \
	X(inotify_init, (void), ()) \
	X(inotify_init1, (int flags), (flags)) \
	X(fanotify_init, (unsigned flags, unsigned file_flags), (flags, file_flags)) \
	X(pidfd_open, (pid_t pid, unsigned flags), (pid, flags)) \
	X(pidfd_getfd, (int process, int theirs, unsigned flags), (process, theirs, flags)) \
	X(posix_openpt, (int flags), (flags)) \
	X(getpt, (void), ()) \
	X(fsopen, (const char *kind, unsigned flags), (kind, flags)) \
	X(fsmount, (int context, unsigned flags, unsigned attributes), (context, flags, attributes)) \
	X(fspick, (int folder, const char *path, unsigned flags), (folder, path, flags)) \
	X(open_tree, (int folder, const char *path, unsigned flags), (folder, path, flags))

#define MODE_OPENERS(X) \
	X(open, (const char *path, int flags, ...), (path, flags, mode)) \
	X(open64, (const char *path, int flags, ...), (path, flags, mode)) \
	X(__open, (const char *path, int flags, ...), (path, flags, mode)) \
	X(__open64, (const char *path, int flags, ...), (path, flags, mode)) \
	X(openat, (int folder, const char *path, int flags, ...), (folder, path, flags, mode)) \
	X(openat64, (int folder, const char *path, int flags, ...), (folder, path, flags, mode))

#define TEMPLATE_OPENERS(X) \
	X(mkstemp, (char *pattern), (pattern), 0) \
	X(mkstemp64, (char *pattern), (pattern), 0) \
	X(mkostemp, (char *pattern, int flags), (pattern, flags), 0) \
	X(mkostemp64, (char *pattern, int flags), (pattern, flags), 0) \
	X(mkstemps, (char *pattern, int suffix), (pattern, suffix), suffix) \
	X(mkstemps64, (char *pattern, int suffix), (pattern, suffix), suffix) \
	X(mkostemps, (char *pattern, int suffix, int flags), (pattern, suffix, flags), suffix) \
	X(mkostemps64, (char *pattern, int suffix, int flags), (pattern, suffix, flags), suffix)

#define STREAM_OPENERS(X) \
	X(fopen, (const char *path, const char *mode), (path, mode)) \
	X(fopen64, (const char *path, const char *mode), (path, mode)) \
	X(_IO_fopen, (const char *path, const char *mode), (path, mode)) \
	X(setmntent, (const char *path, const char *mode), (path, mode)) \
	X(__setmntent, (const char *path, const char *mode), (path, mode)) \
	X(tmpfile, (void), ()) \
	X(tmpfile64, (void), ())

#define PAIR_OPENERS(X) \
	X(pipe, (int ends[2]), (ends), ends[0], ends[1]) \
	X(__pipe, (int ends[2]), (ends), ends[0], ends[1]) \
	X(pipe2, (int ends[2], int flags), (ends, flags), ends[0], ends[1]) \
	X(socketpair, (int family, int type, int protocol, int ends[2]), (family, type, protocol, ends), ends[0], ends[1]) \
	X(openpty, (int *master, int *slave, char *name, const struct termios *modes, const struct winsize *size), \
	  (master, slave, name, modes, size), *master, *slave)

/* Part of LIBC_CALLS. */
#define OPENING_CALLS(X) \
	DESCRIPTOR_OPENERS(X) MODE_OPENERS(X) TEMPLATE_OPENERS(X) STREAM_OPENERS(X) PAIR_OPENERS(X) \
	X(mq_open) X(forkpty) X(opendir) X(freopen) X(freopen64) X(setrlimit) X(setrlimit64) X(prlimit) X(prlimit64)
/* clang-format on */

/* Makes the call, and once more if it gave `failure` for want of a number and we had descriptors to give back. */
#define WITH_ROOM(call, failure)                                                                                       \
	__extension__({                                                                                                \
		__typeof__(call) first = (call);                                                                       \
		first == (failure) && route_make_room(errno) ? (call) : first;                                         \
	})

/* Each tells the cores of what has just been opened, if anything, and returns it. */
int note_opened(int fd);
FILE *note_opened_stream(FILE *stream);
/* Each frees descriptor numbers, if need be, before recvmsg or recvmmsg, which cannot be tried again. */
void before_receiving(int fd, const struct msghdr *message);
void before_receiving_batch(int fd, const struct mmsghdr *batch, unsigned count);
/* As note_opened, for the descriptors that recvmsg or recvmmsg has brought, given its result. */
ssize_t note_received(struct msghdr *message, ssize_t size);
int note_received_batch(struct mmsghdr *batch, int count);

/* Before libc closes a stream's descriptor, which it does without calling close. */
void before_closing_stream(FILE *stream);

/* For syscall(), with its six arguments. Each gives libc's result, or NOT_OURS if the call is of another kind. */
long open_by_number(long number, const long *a);
long limit_by_number(long number, const long *a);
