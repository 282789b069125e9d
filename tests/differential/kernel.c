#include "kernel.h"

#include <limits.h>
#include <linux/futex.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* TCP_CLOSE and TCP_CLOSE_WAIT, whose header clashes with the one that has all of tcp_info. */
enum { STATE_CLOSED = 7, STATE_CLOSE_WAIT = 8 };

static long enter(long number, long a, long b, long c, long d, long e)
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e;
	__asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8) : "rcx", "r11", "memory");
	return number;
#elif defined(__aarch64__)
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
	__asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
	return x0;
#endif
}

static struct tcp_info info_of(int fd)
{
	struct tcp_info info = { 0 };
	socklen_t size = sizeof info;
	enter(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, (long)&info, (long)&size);
	return info;
}

struct tcp_counts kernel_counts(int fd)
{
	struct tcp_info info = info_of(fd);
	return (struct tcp_counts){
		.queued = info.tcpi_bytes_sent - info.tcpi_bytes_retrans + info.tcpi_notsent_bytes,
		.received = info.tcpi_bytes_received,
	};
}

/* Linux drops a segment that reaches a closed socket together with the delayed ack of its FIN. The reset then comes
 * only after a retransmission, so a write that follows a FIN waits for its ack or that reset. */
static bool is_flushed(struct tcp_info info)
{
	if (info.tcpi_state == STATE_CLOSE_WAIT && info.tcpi_unacked && info.tcpi_retransmits < 2)
		return false;
	return info.tcpi_state == STATE_CLOSED ||
	       (!info.tcpi_notsent_bytes && (!info.tcpi_unacked || info.tcpi_unacked + 2 < info.tcpi_snd_cwnd));
}

void kernel_flush(int fd)
{
	static const struct timespec pause = { .tv_nsec = 200000 };
	while (!is_flushed(info_of(fd)))
		enter(SYS_nanosleep, (long)&pause, 0, 0, 0, 0);
}

void kernel_abort_at_close(int fd)
{
	struct linger at_once = { .l_onoff = 1 };
	enter(SYS_setsockopt, fd, SOL_SOCKET, SO_LINGER, (long)&at_once, sizeof at_once);
}

void kernel_sleep_on(_Atomic uint32_t *word, uint32_t value, long microseconds)
{
	struct timespec limit = { .tv_nsec = microseconds * 1000 };
	enter(SYS_futex, (long)word, FUTEX_WAIT, value, microseconds ? (long)&limit : 0, 0);
}

void kernel_store_and_wake(_Atomic uint32_t *word, uint32_t value)
{
	*word = value;
	enter(SYS_futex, (long)word, FUTEX_WAKE, INT_MAX, 0, 0);
}

void give_up(const char *what)
{
	perror(what);
	_exit(2);
}
