#include "core/plain/tcp.h"

#include <linux/filter.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <linux/version.h>
#include <sys/ioctl.h>

#include "base/iov.h"

/* <linux/tcp.h> lacks the states, and <netinet/tcp.h> lacks the counters. */
enum { STATE_ESTABLISHED = 1, STATE_CLOSED = 7, STATE_CLOSE_WAIT, STATE_LAST_ACK, STATE_CLOSING = 11 };
enum {
	OPTION_BUFFER_LOCK = 72,  /* SO_BUF_LOCK, from Linux 5.14: setting a buffer's size ends its tuning */
	OPTION_ORIGINAL_DST = 80, /* SO_ORIGINAL_DST and IP6T_SO_ORIGINAL_DST */
	AMPLE_BUFFER = 1 * MIB,
	SEGMENT_OVERHEAD = 1 * KIB,
	PIECES = 64,
	COUNT_TRIES = 64,
	REFILL_BACKLOG = 8,
};
/* Loopback needs no time at all, unless a firewall drops the packets or the kernel defers them to a busy thread. */
#define REFILL_TIMEOUT (200 * MILLISECOND)

static void sleep_briefly(void)
{
	sys(SYS_nanosleep, &(struct timespec){ .tv_nsec = 200 * MICROSECOND });
}

bool socket_is_nonblocking(int fd)
{
	int flags = sys(SYS_fcntl, fd, F_GETFL);
	return flags >= 0 && (flags & O_NONBLOCK);
}

uint64_t socket_timeout(int fd, int name)
{
	struct timeval value = { 0 };
	socklen_t size = sizeof value;
	sys(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &size);
	uint64_t timeout = duration_of(value.tv_sec, value.tv_usec);
	return timeout ? timeout : NEVER;
}

static int read_info(int fd, struct tcp_info *info)
{
	socklen_t size = sizeof *info;
	int error = sys(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, info, &size);
	return error ? error : size < offsetof(struct tcp_info, tcpi_segs_out) ? -ENOSYS : 0;
}

/* A queue's length and its counter cannot be read in one call, so the counter is read until it stands still around the
 * length. `request` is SIOCINQ or SIOCOUTQ. After -EAGAIN, the counter is the later of the two. */
static int read_queue(int fd, unsigned long request, struct tcp_info *info, int *length)
{
	int error = read_info(fd, info);
	for (int try = 0; !error && try < COUNT_TRIES; try++) {
		const struct tcp_info before = *info;
		if ((error = sys(SYS_ioctl, fd, request, length)) || (error = read_info(fd, info)))
			break;
		if (before.tcpi_state == info->tcpi_state &&
		    (request == SIOCINQ ? before.tcpi_bytes_received == info->tcpi_bytes_received
		                        : before.tcpi_bytes_acked == info->tcpi_bytes_acked))
			return 0;
	}
	return error ? error : -EAGAIN;
}

/* The kernel queues many segments in one buffer: up to half of the peer's largest window, and about 64 KiB at most. */
static uint32_t buffered_segment_size(const struct tcp_info *info)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(5, 4, 0)
	return (uint32_t)max_size(info->tcpi_snd_mss, min_size(info->tcpi_snd_wnd / 4, 16 * KIB));
#else
	return info->tcpi_snd_mss;
#endif
}

int tcp_read_output(int fd, bool was_accepted, struct tcp_output *out)
{
	struct tcp_info info = { 0 };
	int queued = 0, error = read_queue(fd, SIOCOUTQ, &info, &queued);
	*out = (struct tcp_output){ .sent = info.tcpi_bytes_acked + (uint32_t)queued - !was_accepted, /* the SYN */
		                    .unsent = info.tcpi_notsent_bytes,
		                    .segment_size = buffered_segment_size(&info),
		                    .is_established = info.tcpi_state == STATE_ESTABLISHED,
		                    .may_send = info.tcpi_state == STATE_ESTABLISHED ||
		                                info.tcpi_state == STATE_CLOSE_WAIT };
	return error;
}

int tcp_read_input(int fd, struct tcp_input *out)
{
	struct tcp_info info = { 0 };
	int queued = 0, error = read_queue(fd, SIOCINQ, &info, &queued);
	const int state = info.tcpi_state;
	*out = (struct tcp_input){ .arrived = info.tcpi_bytes_received,
		                   .queued = (size_t)queued,
		                   .is_established = state == STATE_ESTABLISHED,
		                   .is_dead = state == STATE_CLOSED,
		                   .has_ended = state == STATE_CLOSED || state == STATE_CLOSE_WAIT ||
		                                state == STATE_LAST_ACK || state == STATE_CLOSING };
	return error;
}

int tcp_count_acks(int fd, struct tcp_acks *out)
{
	struct tcp_info info = { 0 };
	int error = read_info(fd, &info);
	*out = (struct tcp_acks){ info.tcpi_segs_out - info.tcpi_data_segs_out,
		                  info.tcpi_segs_in - info.tcpi_data_segs_in, info.tcpi_bytes_acked,
		                  info.tcpi_bytes_received };
	return error;
}

void tcp_acknowledge_now(int fd)
{
	sys_set_int_option(fd, IPPROTO_TCP, TCP_QUICKACK, 2); /* an even value lets later ones be held back again */
}

bool tcp_was_redirected(int fd)
{
	const union ip_address local = ip_address_unmapped(ip_address_of_socket(fd));
	union ip_address asked = { .v6 = { 0 } };
	int level = local.any.sa_family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6;
	return sys(SYS_getsockopt, fd, level, OPTION_ORIGINAL_DST, &asked, &(socklen_t){ sizeof asked }) == 0 &&
	       (asked.v4.sin_port != local.v4.sin_port || !ip_address_same_host(&asked, &local));
}

size_t tcp_drop_input(int fd, size_t count)
{
	ssize_t dropped = sys_recv(fd, NULL, count, MSG_TRUNC);
	return dropped > 0 ? (size_t)dropped : 0;
}

void tcp_refuse_input(int fd)
{
	enum { DATA_OFFSET_BYTE = 12, FLAGS_BYTE = 13, FLAG_FIN = 1 };
	/* A TCP socket's filter sees a segment from its header on, and says how much of it to keep. */
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, FLAGS_BYTE),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, FLAG_FIN, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 0), /* a FIN beyond the missing bytes would draw the reset too */
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, DATA_OFFSET_BYTE),
		BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 4),
		BPF_STMT(BPF_ALU | BPF_LSH | BPF_K, 2),
		BPF_STMT(BPF_RET | BPF_A, 0),
	};
	const struct sock_fprog filter = { COUNT_OF(steps), steps };
	sys(SYS_setsockopt, fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
}

void tcp_admit_input(int fd)
{
	sys_set_int_option(fd, SOL_SOCKET, SO_DETACH_FILTER, 0);
}

bool tcp_could_queue(int fd, int probe_fd, size_t bytes, uint32_t segment_size)
{
	static _Atomic int largest_buffer;
	size_t needed = bytes + bytes / 4 + bytes / max_size(segment_size, 1) * SEGMENT_OVERHEAD;
	if ((size_t)socket_int_option(fd, SOL_SOCKET, SO_SNDBUF) >= max_size(needed, AMPLE_BUFFER))
		return true;
	if (!largest_buffer && sys_set_int_option(probe_fd, SOL_SOCKET, SO_SNDBUF, AMPLE_BUFFER) == 0)
		largest_buffer = socket_int_option(probe_fd, SOL_SOCKET, SO_SNDBUF);
	return (size_t)largest_buffer >= needed;
}

static void lift_limits(struct tcp_queueing *queueing)
{
	int fd = queueing->fd;
	queueing->is_lifted = true;
	queueing->buffer = socket_int_option(fd, SOL_SOCKET, SO_SNDBUF);
	queueing->buffer_lock = socket_int_option(fd, SOL_SOCKET, OPTION_BUFFER_LOCK);
	queueing->low_water = socket_int_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT);
	queueing->give_up_at = deadline_after(SECOND);
	sys_set_int_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
	if (queueing->buffer < AMPLE_BUFFER)
		sys_set_int_option(fd, SOL_SOCKET, SO_SNDBUF, AMPLE_BUFFER);
}

/* Only a kernel that is short of memory refuses more bytes after lift_limits. */
static int make_room(struct tcp_queueing *queueing)
{
	if (!queueing->is_lifted)
		lift_limits(queueing);
	else if (clock_now() < queueing->give_up_at)
		sleep_briefly();
	else
		return -ENOBUFS;
	return 0;
}

int tcp_queue(struct tcp_queueing *queueing, const struct iovec *pieces, size_t count, size_t skip, int flags)
{
	struct iov_cursor cursor;
	iov_of_vector(&cursor, pieces, count);
	iov_skip(&cursor, min_size(skip, cursor.left));
	while (cursor.left > 0) {
		struct iovec rest[PIECES];
		size_t bytes = cursor.left;
		struct msghdr message = { .msg_iov = rest, .msg_iovlen = iov_describe(&cursor, rest, PIECES, &bytes) };
		ssize_t sent = sys_size(SYS_sendmsg, queueing->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL | flags);
		if (sent == -EAGAIN || sent == -ENOMEM)
			sent = make_room(queueing);
		if (sent < 0)
			return (int)sent;
		iov_skip(&cursor, (size_t)sent);
		queueing->queued += (size_t)sent;
	}
	return 0;
}

void tcp_finish_queueing(const struct tcp_queueing *queueing)
{
	int fd = queueing->fd, no_delay = socket_int_option(fd, IPPROTO_TCP, TCP_NODELAY);
	sys_set_int_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	if (!no_delay)
		sys_set_int_option(fd, IPPROTO_TCP, TCP_NODELAY, 0);
	if (!queueing->is_lifted)
		return;
	sys_set_int_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, queueing->low_water);
	if (queueing->buffer < AMPLE_BUFFER) {
		sys_set_int_option(fd, SOL_SOCKET, SO_SNDBUF, queueing->buffer / 2); /* which the kernel doubles */
		sys_set_int_option(fd, SOL_SOCKET, OPTION_BUFFER_LOCK, queueing->buffer_lock);
	}
}

int tcp_get_linger(int fd, struct linger *out)
{
	return sys(SYS_getsockopt, fd, SOL_SOCKET, SO_LINGER, out, &(socklen_t){ sizeof *out });
}

void tcp_restore_linger(int fd, struct linger linger)
{
	/* The kernel keeps the time of a linger that is off, and takes one only with a linger that is on. */
	const struct linger on = { .l_onoff = 1, .l_linger = linger.l_linger };
	if (!linger.l_onoff && on.l_linger)
		sys(SYS_setsockopt, fd, SOL_SOCKET, SO_LINGER, &on, sizeof on);
	sys(SYS_setsockopt, fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

void tcp_reset(int fd)
{
	const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
	sys(SYS_connect, fd, &nowhere, sizeof nowhere);
}

void tcp_wake_waits(int fd)
{
	sys(SYS_shutdown, fd, SHUT_RD); /* fails with ENOTCONN, after waking them */
}

/* Listens on the peer's host address, on a port of the kernel's choice: the peer's own port might be wanted by its
 * successor, or be a privileged one. */
static int listen_beside(const union ip_address *peer)
{
	union ip_address address = ip_address_unmapped(*peer);
	address.v4.sin_port = 0;
	int fd = sys(SYS_socket, address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK), error = fd;
	if (fd < 0 || (error = sys(SYS_bind, fd, &address, ip_address_size(&address))) ||
	    (error = sys(SYS_listen, fd, REFILL_BACKLOG))) {
		sys_close(fd);
		return error;
	}
	return fd;
}

/* The window must take every byte: those left in the other socket's queue would be lost to the reset that our first
 * write draws. A low-water mark enlarges the buffer where SO_RCVBUF is capped, unless the program has fixed its size.
 */
static void enlarge_receive_buffer(int fd, int size)
{
	int low_water = socket_int_option(fd, SOL_SOCKET, SO_RCVLOWAT);
	sys_set_int_option(fd, SOL_SOCKET, SO_RCVLOWAT, 2 * size);
	sys_set_int_option(fd, SOL_SOCKET, SO_RCVLOWAT, low_water);
	if (socket_int_option(fd, SOL_SOCKET, SO_RCVBUF) < 2 * size)
		sys_set_int_option(fd, SOL_SOCKET, SO_RCVBUF, 2 * size);
}

/* The socket's flags are shared with other processes, so a blocking one is bounded by its time-out instead. */
static int connect_briefly(int fd, const union ip_address *to, uint64_t deadline)
{
	struct timeval programs = { 0 }, brief = timeval_of(REFILL_TIMEOUT);
	int error;
	sys(SYS_getsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &programs, &(socklen_t){ sizeof programs });
	sys(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof brief);
	while (((error = sys(SYS_connect, fd, to, ip_address_size(to))) == -EINPROGRESS || error == -EALREADY ||
	        error == -EINTR) &&
	       clock_now() < deadline)
		if (!sys_poll_now(fd, POLLOUT))
			sleep_briefly();
	sys(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &programs, sizeof programs);
	return error;
}

/* Accepts the connection that comes from `fd`. Anyone on this host may have connected too. */
static int accept_from(int listener, int fd, uint64_t deadline)
{
	const union ip_address expected = ip_address_of_socket(fd);
	do {
		union ip_address caller = { .v6 = { 0 } };
		int accepted = sys(SYS_accept4, listener, &caller, &(socklen_t){ sizeof caller }, SOCK_CLOEXEC);
		if (accepted == -EAGAIN)
			sleep_briefly();
		else if (accepted < 0 ||
		         (caller.v4.sin_port == expected.v4.sin_port && ip_address_same_host(&caller, &expected)))
			return accepted;
		sys_close(accepted);
	} while (clock_now() < deadline);
	return -ETIMEDOUT;
}

static int fill(int fd, int from, const void *bytes, size_t size, uint64_t deadline)
{
	struct tcp_queueing queueing = { .fd = from };
	int error = tcp_queue(&queueing, &(struct iovec){ (void *)bytes, size }, 1, 0, 0), queued = 0;
	tcp_finish_queueing(&queueing);
	while (!error && (error = sys(SYS_ioctl, fd, SIOCINQ, &queued)) == 0 && (size_t)queued < size) {
		if (clock_now() >= deadline)
			return -ETIMEDOUT;
		sys_set_int_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1); /* or the sender might wait for a delayed ACK */
		sleep_briefly();
	}
	return error;
}

int tcp_refill(int fd, const union ip_address *peer, const void *bytes, size_t size, bool resets, bool *was_emptied)
{
	uint64_t deadline = deadline_after(REFILL_TIMEOUT);
	int listener = listen_beside(peer);
	if (listener < 0)
		return listener;
	const union ip_address to = ip_address_for_family(ip_address_of_socket(listener), peer->any.sa_family);
	*was_emptied = true;
	tcp_reset(fd);
	sys_take_socket_error(fd);
	enlarge_receive_buffer(fd, (int)size);
	int error = connect_briefly(fd, &to, deadline), from = error ? error : accept_from(listener, fd, deadline);
	sys_close(listener);
	error = from < 0 ? from : fill(fd, from, bytes, size, deadline);
	if (error)
		tcp_reset(fd);
	else
		sys_set_reset_on_close(from, resets);
	sys_close(from);
	return error;
}
