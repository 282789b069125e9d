/* Shared by the files of the preload face, the library that `shunt run` puts in LD_PRELOAD. It interposes on libc's
 * functions: each wrapper offers its call to a core (route.h), and otherwise passes it on with NEXT. */
#pragma once

/* Fortified headers would define some of our functions themselves. */
#undef _FORTIFY_SOURCE

#include <aio.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/inlining.h"
#include "faces/preload/opening.h"
#include "faces/preload/process.h"
#include "faces/preload/route.h"

/* Marks a wrapper, and exports it: the face is built with hidden visibility. */
#define INTERPOSE __attribute__((visibility("default")))

/* Functions that not every glibc's headers declare. */
// NOLINTBEGIN(readability-redundant-declaration)
int close_range(unsigned first, unsigned last, int flags) __THROW;
void closefrom(int first) __THROW;
int epoll_pwait2(int set, struct epoll_event *events, int room, const struct timespec *timeout, const sigset_t *mask);
int execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags) __THROW;
pid_t _Fork(void) __THROW;
int __vdprintf_chk(int fd, int flag, const char *format, va_list arguments);
void backtrace_symbols_fd(void *const *addresses, int count, int fd) __THROW;
int __register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void), void *library);
_Noreturn void __chk_fail(void);
// NOLINTEND(readability-redundant-declaration)

/* clang-format off */
#define LIBC_CALLS(X) \
	X(read) X(readv) X(preadv2) X(recv) X(recvfrom) X(recvmsg) X(recvmmsg) \
	X(write) X(writev) X(pwritev2) X(send) X(sendto) X(sendmsg) X(sendmmsg) X(sendfile) X(splice) \
	X(socket) X(accept4) X(accept) X(connect) X(shutdown) X(setsockopt) X(getsockopt) X(ioctl) X(fcntl) \
	X(listen) X(getsockname) X(getpeername) X(dup) X(dup2) X(dup3) X(close) X(close_range) X(closefrom) \
	X(poll) X(ppoll) X(select) X(pselect) \
	X(epoll_create) X(epoll_create1) X(epoll_ctl) X(epoll_wait) X(epoll_pwait) X(epoll_pwait2) \
	X(fdopen) X(vdprintf) X(__vdprintf_chk) X(backtrace_symbols_fd) X(aio_read) X(aio_write) X(lio_listio) \
	X(execve) X(execvpe) X(fexecve) X(execveat) X(posix_spawn) X(posix_spawnp) \
	X(posix_spawn_file_actions_adddup2) X(system) X(popen) X(__register_atfork) \
	X(pidfd_spawn) X(pidfd_spawnp) X(fclose) X(pclose) X(closedir) X(dlsym) X(dlvsym) X(dlopen) X(dlmopen) \
	X(__read) X(__write) X(__send) X(__connect) X(__close) X(__dup2) X(__fcntl) X(__poll) X(__select) \
	X(_IO_fdopen) X(_IO_popen) X(_IO_fclose) X(__backtrace_symbols_fd) \
	OPENING_CALLS(X) PROCESS_CALLS(X)
/* clang-format on */

#define LIBC_INDEX(name, ...) LIBC_##name,
enum libc_call { LIBC_CALLS(LIBC_INDEX) LIBC_CALL_COUNT };

extern _Atomic(void *) next_functions[LIBC_CALL_COUNT];
void *find_next_function(enum libc_call call);

/* The next definition of a wrapped function. It is looked up on demand, since another library's constructor may call us
 * before ours has run. */
static inline void *next_function(enum libc_call call)
{
	void *function = atomic_load_explicit(&next_functions[call], memory_order_relaxed);
	return __builtin_expect(function != NULL, 1) ? function : find_next_function(call);
}

/* The function that our wrapper of `name` hides: libc's, or that of a later preload. */
#define NEXT(name) ((__typeof__(name) *)next_function(LIBC_##name))

/* Makes a system call with the six arguments in `a`, bypassing our wrappers. Returns as syscall() does. */
long call_kernel(long number, const long *a);

/* Converts a core's result to libc's convention of -1 and errno. If the result is NOT_OURS, evaluates `otherwise`
 * instead. */
#define OURS_OR(result, otherwise)                                                                                     \
	__extension__({                                                                                                \
		__typeof__(otherwise) ours = (result);                                                                 \
		ours == NOT_OURS ? (otherwise) : ours >= 0 ? ours : (errno = (int)-ours, -1);                          \
	})
