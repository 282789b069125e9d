/* The system calls that shunt makes of its own accord to move a plain connection, with those of libc's that it causes.
 * Under a seccomp filter each is judged before the first is made. A new call, option or command needs a row here;
 * tests/preload/filters.c compares the rows with what a moving program calls. */
#pragma once

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdint.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/sys.h"

#ifndef SYS_rseq /* before Linux 4.18 */
#if defined(__x86_64__)
#define SYS_rseq 334
#else
#define SYS_rseq 293
#endif
#endif

enum call_need {
	CALL_NEEDED,             /* No connection moves unless it works. */
	CALL_TRIED,              /* No connection moves if it kills, but an error is handled. */
	CALL_TRIED_IF_INHERITED, /* As CALL_TRIED, but libc aborts on an error if the call worked when the program
	                            started. */
	CALL_OPTIONAL,           /* Left out unless it works: ask sandbox_allows. */
};

enum { CALL_ARGUMENTS = 6 };

/* An argument is KNOWN(value), or else varies: then it is written ANY, or not at all. A trial passes 0 for it, or -1
 * for ANY_FD and ANY_COUNT, and with those the call must fail or change nothing that matters in a child. */
#define KNOWN_BIT (INT64_C(1) << 62)
#define KNOWN(value) (KNOWN_BIT | (value))
enum { ANY = 0, ANY_FD = -1, ANY_COUNT = -1 };

struct sandbox_call {
	int number;
	enum call_need need;
	int64_t arguments[CALL_ARGUMENTS];
};

static inline bool argument_is_known(int64_t argument)
{
	return argument >= KNOWN_BIT;
}

/* <netinet/tcp.h> and <linux/tcp.h> exclude each other, so this header includes neither. */
enum {
	OPTION_TCP_NODELAY = 1,
	OPTION_TCP_INFO = 11,
	OPTION_TCP_QUICKACK = 12,
	OPTION_TCP_REPAIR = 19,
	OPTION_TCP_NOTSENT_LOWAT = 25,
	OPTION_TCP_ULP = 31,
	OPTION_ORIGINAL_DST = 80, /* netfilter's, for both versions of IP */
};

/* clang-format off */
#define THREAD_FLAGS (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
	CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)
#define CALL(name, how, ...) { .number = SYS_##name, .need = CALL_##how, .arguments = { __VA_ARGS__ } }
#define GET_OPTION(level, name) CALL(getsockopt, NEEDED, ANY_FD, KNOWN(level), KNOWN(name))
/* For an option that the oldest supported Linux lacks, and so answers with an error. */
#define GET_NEWER_OPTION(level, name) CALL(getsockopt, TRIED, ANY_FD, KNOWN(level), KNOWN(name))
#define SET_OPTION(level, name) CALL(setsockopt, NEEDED, ANY_FD, KNOWN(level), KNOWN(name))
#define MAP(need, protection, flags) CALL(mmap, need, ANY, ANY, KNOWN(protection), KNOWN(flags), ANY_FD)

static const struct sandbox_call sandbox_calls[] = {
	/* First, so that the children of a trial can be reaped however it goes. */
	CALL(wait4, OPTIONAL, ANY, ANY, KNOWN(__WCLONE)),
	CALL(waitid, OPTIONAL, ANY),

	/* Finding the peer. */
	CALL(socket, TRIED, KNOWN(AF_NETLINK), KNOWN(SOCK_DGRAM | SOCK_CLOEXEC), KNOWN(NETLINK_SOCK_DIAG)),
	CALL(socket, TRIED, KNOWN(AF_UNIX), KNOWN(SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK), KNOWN(0)),
	CALL(bind, TRIED, ANY_FD),
	CALL(listen, TRIED, ANY_FD),
	CALL(accept4, TRIED, ANY_FD),
	CALL(connect, TRIED, ANY_FD),
	CALL(getsockname, NEEDED, ANY_FD),
	CALL(getpeername, NEEDED, ANY_FD),
	GET_NEWER_OPTION(IPPROTO_IP, OPTION_ORIGINAL_DST),
	GET_NEWER_OPTION(IPPROTO_IPV6, OPTION_ORIGINAL_DST),
	CALL(openat, TRIED, ANY_FD, ANY, KNOWN(O_RDONLY | O_CLOEXEC | O_NONBLOCK)),
	CALL(read, NEEDED, ANY_FD),
	CALL(close, NEEDED, ANY_FD),
	CALL(prlimit64, NEEDED, KNOWN(0), KNOWN(RLIMIT_NOFILE), KNOWN(0)),
	CALL(prlimit64, NEEDED, KNOWN(0), KNOWN(RLIMIT_FSIZE), KNOWN(0)),
	CALL(prlimit64, NEEDED, KNOWN(0), KNOWN(RLIMIT_LOCKS), KNOWN(0)),

	/* Shared memory. */
	CALL(memfd_create, TRIED, ANY, KNOWN(MFD_CLOEXEC | MFD_ALLOW_SEALING)),
	CALL(ftruncate, TRIED, ANY_FD),
	CALL(fstat, NEEDED, ANY_FD),
	CALL(fstatfs, NEEDED, ANY_FD),
	CALL(fcntl, NEEDED, ANY_FD, KNOWN(F_ADD_SEALS)),
	CALL(fcntl, NEEDED, ANY_FD, KNOWN(F_GET_SEALS)),
	MAP(NEEDED, PROT_READ | PROT_WRITE, MAP_SHARED),
	MAP(NEEDED, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED),
	MAP(NEEDED, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED),
	MAP(NEEDED, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS),
	MAP(NEEDED, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS),
	CALL(munmap, NEEDED, ANY),
	CALL(madvise, NEEDED, ANY, ANY, KNOWN(MADV_DONTFORK)),
	CALL(madvise, TRIED, ANY, ANY, KNOWN(MADV_DONTNEED)),
	CALL(madvise, TRIED, ANY, ANY, KNOWN(MADV_REMOVE)),
	CALL(madvise, TRIED, ANY, ANY, KNOWN(MADV_POPULATE_READ)),
	CALL(madvise, TRIED, ANY, ANY, KNOWN(MADV_POPULATE_WRITE)),

	/* The TCP socket and the channel. */
	CALL(sendto, NEEDED, ANY_FD),
	CALL(sendmsg, NEEDED, ANY_FD),
	CALL(recvfrom, NEEDED, ANY_FD),
	CALL(recvmsg, NEEDED, ANY_FD),
	CALL(shutdown, NEEDED, ANY_FD),
	CALL(ioctl, NEEDED, ANY_FD, KNOWN(SIOCINQ)),
	CALL(ioctl, NEEDED, ANY_FD, KNOWN(SIOCOUTQ)),
	CALL(fcntl, NEEDED, ANY_FD, KNOWN(F_DUPFD_CLOEXEC)),
	CALL(fcntl, NEEDED, ANY_FD, KNOWN(F_GETFD)),
	CALL(fcntl, NEEDED, ANY_FD, KNOWN(F_GETFL)),
	GET_OPTION(SOL_SOCKET, SO_COOKIE),
	GET_OPTION(SOL_SOCKET, SO_DOMAIN),
	GET_OPTION(SOL_SOCKET, SO_ERROR),
	GET_OPTION(SOL_SOCKET, SO_LINGER),
	GET_OPTION(SOL_SOCKET, SO_PEERCRED),
	GET_OPTION(SOL_SOCKET, SO_PROTOCOL),
	GET_OPTION(SOL_SOCKET, SO_RCVBUF),
	GET_OPTION(SOL_SOCKET, SO_RCVLOWAT),
	GET_OPTION(SOL_SOCKET, SO_RCVTIMEO),
	GET_OPTION(SOL_SOCKET, SO_SNDBUF),
	GET_OPTION(SOL_SOCKET, SO_SNDTIMEO),
	GET_OPTION(SOL_SOCKET, SO_TYPE),
	GET_OPTION(IPPROTO_TCP, OPTION_TCP_INFO),
	GET_OPTION(IPPROTO_TCP, OPTION_TCP_NODELAY),
	GET_OPTION(IPPROTO_TCP, OPTION_TCP_NOTSENT_LOWAT),
	SET_OPTION(SOL_SOCKET, SO_LINGER),
	SET_OPTION(SOL_SOCKET, SO_RCVBUF),
	SET_OPTION(SOL_SOCKET, SO_RCVLOWAT),
	SET_OPTION(SOL_SOCKET, SO_SNDBUF),
	SET_OPTION(IPPROTO_TCP, OPTION_TCP_NODELAY),
	SET_OPTION(IPPROTO_TCP, OPTION_TCP_NOTSENT_LOWAT),
	SET_OPTION(IPPROTO_TCP, OPTION_TCP_QUICKACK),
	SET_OPTION(SOL_SOCKET, SO_ATTACH_FILTER),
	/* What a listener may have passed on: see core/plain/options.c. */
	GET_OPTION(SOL_SOCKET, SO_ATTACH_BPF),
	GET_OPTION(SOL_SOCKET, SO_ATTACH_FILTER),
	GET_OPTION(SOL_SOCKET, SO_MAX_PACING_RATE),
	GET_OPTION(SOL_SOCKET, SO_PEEK_OFF),
	GET_OPTION(SOL_SOCKET, SO_TIMESTAMP),
	GET_NEWER_OPTION(SOL_SOCKET, SO_TIMESTAMP_NEW),
	GET_OPTION(SOL_SOCKET, SO_TIMESTAMPING),
	GET_NEWER_OPTION(SOL_SOCKET, SO_TIMESTAMPING_NEW),
	GET_OPTION(SOL_SOCKET, SO_TIMESTAMPNS),
	GET_NEWER_OPTION(SOL_SOCKET, SO_TIMESTAMPNS_NEW),
	GET_OPTION(SOL_SOCKET, SO_ZEROCOPY),
	GET_OPTION(IPPROTO_TCP, OPTION_TCP_REPAIR),
	GET_OPTION(IPPROTO_TCP, OPTION_TCP_ULP),
	GET_NEWER_OPTION(IPPROTO_TCP, TCP_INQ),
	GET_NEWER_OPTION(IPPROTO_TCP, TCP_TX_DELAY),
	/* A dead peer: refilling the socket, and writing to it. */
	CALL(socket, TRIED, KNOWN(AF_INET), KNOWN(SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK), KNOWN(0)),
	CALL(socket, TRIED, KNOWN(AF_INET6), KNOWN(SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK), KNOWN(0)),
	SET_OPTION(SOL_SOCKET, SO_SNDTIMEO),
	CALL(tgkill, NEEDED, ANY, ANY, KNOWN(SIGPIPE)),
	/* sendfile into the ring. */
	CALL(pread64, NEEDED, ANY_FD),
	CALL(lseek, NEEDED, ANY_FD),

	/* Waiting. */
	CALL(futex, NEEDED, ANY, KNOWN(FUTEX_WAKE)),
	CALL(futex, NEEDED, ANY, KNOWN(FUTEX_WAKE_PRIVATE)),
	CALL(futex, NEEDED, ANY, KNOWN(FUTEX_WAIT)),
	CALL(futex, NEEDED, ANY, KNOWN(FUTEX_WAIT_PRIVATE)),
	CALL(futex, NEEDED, ANY, KNOWN(FUTEX_WAIT_BITSET)),
	CALL(futex, NEEDED, ANY, KNOWN(FUTEX_WAIT_BITSET_PRIVATE)),
	CALL(ppoll, NEEDED, ANY, ANY_COUNT),
	CALL(epoll_create1, NEEDED, KNOWN(EPOLL_CLOEXEC)),
	CALL(epoll_ctl, NEEDED, ANY_FD, ANY, ANY_FD),
	CALL(epoll_pwait, NEEDED, ANY_FD),
	CALL(eventfd2, NEEDED, KNOWN(0), KNOWN(EFD_CLOEXEC | EFD_NONBLOCK)),
	CALL(write, NEEDED, ANY_FD),
	CALL(nanosleep, NEEDED, ANY),
	CALL(sched_yield, NEEDED, ANY),
	CALL(clock_gettime, NEEDED, ANY),
	CALL(rt_sigprocmask, NEEDED, ANY),
	CALL(rt_sigaction, NEEDED, ANY),
	CALL(getpid, NEEDED, ANY),
	CALL(gettid, NEEDED, ANY),
	CALL(kill, NEEDED, ANY, KNOWN(0)),
	CALL(tgkill, NEEDED, ANY, ANY, KNOWN(0)),

	/* The service thread's start and end. */
	CALL(clone3, TRIED, ANY),
	CALL(clone, TRIED, KNOWN(THREAD_FLAGS)),
	MAP(TRIED, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK),
	CALL(mprotect, TRIED, ANY, ANY, KNOWN(PROT_READ | PROT_WRITE)),
	CALL(brk, TRIED, ANY),
	CALL(getrandom, TRIED, ANY),
	CALL(rseq, TRIED_IF_INHERITED, ANY),
	CALL(set_robust_list, NEEDED, ANY),

	/* A trial needs a new child after each call that kills, so those most often forbidden come last. */
	CALL(newfstatat, OPTIONAL, ANY_FD),
	CALL(openat, OPTIONAL, ANY_FD, ANY, KNOWN(O_PATH | O_DIRECTORY | O_CLOEXEC)),
	CALL(openat, OPTIONAL, ANY_FD, ANY, KNOWN(O_PATH | O_NOFOLLOW | O_CLOEXEC)),
	CALL(getdents64, OPTIONAL, ANY_FD),
	CALL(readlinkat, OPTIONAL, ANY_FD),
	CALL(fchmodat, OPTIONAL, ANY_FD),
	CALL(unlinkat, OPTIONAL, ANY_FD),
	CALL(getresuid, OPTIONAL, ANY),
	CALL(getresgid, OPTIONAL, ANY),
	CALL(prctl, OPTIONAL, KNOWN(PR_SET_NAME)),
	CALL(pidfd_open, OPTIONAL, ANY),
	CALL(rt_tgsigqueueinfo, OPTIONAL, ANY),
	CALL(membarrier, OPTIONAL, KNOWN(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)),
	CALL(membarrier, OPTIONAL, KNOWN(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED)),
	CALL(membarrier, OPTIONAL, KNOWN(MEMBARRIER_CMD_PRIVATE_EXPEDITED)),
	CALL(membarrier, OPTIONAL, KNOWN(MEMBARRIER_CMD_GLOBAL_EXPEDITED)),
	/* Sharing registered memory in place. */
	CALL(mremap, OPTIONAL, ANY),
	CALL(pwrite64, OPTIONAL, ANY_FD),
	CALL(fallocate, OPTIONAL, ANY_FD),
	CALL(msync, OPTIONAL, ANY),
	CALL(mlock, OPTIONAL, ANY),
	CALL(get_mempolicy, OPTIONAL, ANY),
	CALL(sched_getattr, OPTIONAL, KNOWN(0)),
	CALL(sched_setattr, OPTIONAL, KNOWN(0)),
	CALL(sched_setaffinity, OPTIONAL, KNOWN(0)),
	/* Last, since it ends the child of a trial. */
	CALL(exit, NEEDED, KNOWN(0)),
};
/* clang-format on */

enum { SANDBOX_CALL_COUNT = sizeof sandbox_calls / sizeof *sandbox_calls };
