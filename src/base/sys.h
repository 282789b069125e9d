/* System calls, made directly. Going round libc means that the core never re-enters an interposed function (ours or
 * the program's), never changes errno, and is never cancelled while it holds a lock. Failure is a negative errno. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include "base/compat.h"
#include "base/inlining.h"

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* What the calls that take a signal mask want as its size. */
enum { KERNEL_SIGSET_SIZE = _NSIG / CHAR_BIT };

static inline long sys_call(long number, long a, long b, long c, long d, long e, long f)
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	__asm__ volatile("syscall"
	                 : "+a"(number)
	                 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
	                 : "rcx", "r11", "memory");
	return number;
#elif defined(__aarch64__)
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
	__asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
	return x0;
#else
#error "shunt runs on x86-64 and AArch64"
#endif
}

/* As sys_call, but a cancellation point: for calls that only wait, so that nothing is lost if the thread ends there. */
long sys_call_cancellable(long number, long a, long b, long c, long d, long e, long f);

#define SYS_ARGUMENTS(n, a, b, c, d, e, f, ...) n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)
/* sys(SYS_close, fd), for calls whose result is an int; sys_size for those that count bytes. */
#define sys_size(...) sys_call(SYS_ARGUMENTS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0))
#define sys(...) sys_narrow(sys_size(__VA_ARGS__))
#define sys_wait(...) sys_narrow(sys_call_cancellable(SYS_ARGUMENTS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)))

static inline int sys_narrow(long result)
{
	return (int)result;
}

static inline void sys_close(int fd)
{
	if (fd >= 0)
		sys(SYS_close, fd);
}

static inline ssize_t sys_send(int fd, const void *bytes, size_t count, int flags)
{
	return sys_size(SYS_sendto, fd, bytes, count, flags | MSG_DONTWAIT | MSG_NOSIGNAL);
}

static inline ssize_t sys_recv(int fd, void *bytes, size_t count, int flags)
{
	return sys_size(SYS_recvfrom, fd, bytes, count, flags | MSG_DONTWAIT);
}

static inline int sys_set_int_option(int fd, int level, int name, int value)
{
	return sys(SYS_setsockopt, fd, level, name, &value, sizeof value);
}

static inline int sys_epoll_ctl(int set, int operation, int fd, uint32_t events, uint64_t cookie)
{
	struct epoll_event event = { .events = events, .data.u64 = cookie };
	return sys(SYS_epoll_ctl, set, operation, fd, &event);
}

/* Takes the events that are there, without waiting. */
static inline int sys_epoll_take(int set, struct epoll_event *events, int room)
{
#ifdef __clang_analyzer__
	void kernel_fills(void *memory); /* the analyzer cannot see the kernel's writes */
	kernel_fills(events);
#endif
	return sys(SYS_epoll_pwait, set, events, room);
}

/* What poll(2) says of one descriptor now. */
unsigned sys_poll_now(int fd, unsigned events);
/* Reads and clears SO_ERROR: 0 or a negative errno. */
int sys_take_socket_error(int fd);
int sys_set_nonblocking(int fd, int nonblocking);
/* Sets whether closing this TCP socket resets its peer (a zero linger). */
void sys_set_reset_on_close(int fd, int reset);
/* Fills `bytes` from getrandom. Returns 0 or a negative errno. */
int sys_random(void *bytes, size_t count);
