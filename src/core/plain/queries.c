/* Options and queries, so that a socket on the ring answers as TCP would. */
#include <netinet/in.h>

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>

#include "core/plain/session/session.h"
#include "core/plain/table/sharing.h"

enum { OLD_TIMEOUTS = 20, NEW_TIMEOUTS = 66 }; /* SO_RCVTIMEO and then SO_SNDTIMEO, in each form */

/* Options that act on the stream inside the kernel. */
static bool needs_kernel(int level, int name, int value)
{
	static const int of_socket[] = { SO_TIMESTAMP,       SO_TIMESTAMPNS,      SO_TIMESTAMPING, SO_TIMESTAMP_NEW,
		                         SO_TIMESTAMPNS_NEW, SO_TIMESTAMPING_NEW, SO_ZEROCOPY };
	if (level == IPPROTO_TCP)
		return name == TCP_ULP || ((name == TCP_INQ || name == TCP_REPAIR || name == TCP_TX_DELAY) && value);
	if (level != SOL_SOCKET)
		return false;
	for (size_t i = 0; i < COUNT_OF(of_socket); i++)
		if (name == of_socket[i])
			return value != 0;
	return (name == SO_RCVLOWAT && value != 0 && value != 1) || (name == SO_PEEK_OFF && value >= 0) ||
	       (name == SO_MAX_PACING_RATE && value != -1) || name == SO_ATTACH_FILTER || name == SO_ATTACH_BPF;
}

/* After the kernel has taken a change to how the socket blocks. */
static HOT int pass_on_modes(struct tcp_end *end, int fd, int result)
{
	struct section section;
	share_yield(&end->tracked, fd);
	if (result == 0 && end->is_engaged) {
		section_enter(&section);
		if (end->session)
			session_learn_modes(end->session);
		section_leave(&section);
	}
	return result;
}

static struct session *hider_of_linger(const struct tcp_end *end)
{
	struct session *session = end->session;
	return session && session->is_open && (!session->has_replayed || session->replay_failed) ? session : NULL;
}

/* The kernel takes it first, so that it judges the value. It goes back to TCP beforehand, since the zero must hold for
 * as long as the ring does. */
static int set_linger(struct tcp_end *end, int fd, const void *value, socklen_t size)
{
	struct section section;
	share_yield(&end->tracked, fd);
	section_enter(&section);
	if (hider_of_linger(end))
		session_stop_writing(end->session);
	int result = sys(SYS_setsockopt, fd, SOL_SOCKET, SO_LINGER, value, size);
	section_leave(&section);
	return result;
}

HOT int shunt_plain_set_option(int fd, int level, int name, const void *value, socklen_t size)
{
	int number = 0, result = NOT_OURS;
	if (!tracked_peek(fd))
		return result;
	if (value && size >= sizeof number)
		memcpy(&number, value, sizeof number);
	bool bars = needs_kernel(level, name, number), is_linger = level == SOL_SOCKET && name == SO_LINGER;
	bool is_timeout = level == SOL_SOCKET && ((name & ~1) == OLD_TIMEOUTS || (name & ~1) == NEW_TIMEOUTS);
	struct tcp_end *end = unlikely(bars || is_linger || is_timeout) ? end_hold(fd) : NULL;
	if (!end)
		return result;
	if (bars)
		tracked_bar(&end->tracked, BAR_OPTION);
	else if (is_linger)
		result = set_linger(end, fd, value, size);
	else
		result = pass_on_modes(end, fd, sys(SYS_setsockopt, fd, level, name, value, size));
	end_release(end);
	return result;
}

static int get_linger(struct tcp_end *end, int fd, void *value, socklen_t *size)
{
	struct section section;
	section_enter(&section);
	int result = sys(SYS_getsockopt, fd, SOL_SOCKET, SO_LINGER, value, size);
	if (result == 0 && hider_of_linger(end))
		memcpy(value, &end->session->linger, min_size(*size, sizeof(struct linger)));
	section_leave(&section);
	return result;
}

static int get_error(struct tcp_end *end, int fd, void *value, socklen_t *size)
{
	int result = sys(SYS_getsockopt, fd, SOL_SOCKET, SO_ERROR, value, size), error = 0;
	if (result != 0 || *size < sizeof error)
		return result;
	memcpy(&error, value, sizeof error);
	if (error && !end->tcp_sent && !end->tcp_received && !end->was_accepted && error != ECONNRESET)
		end->is_connected = false;
	if (!error)
		error = -atomic_exchange(&end->kept_error, 0);
	if (error == ECONNRESET && end->ends_at == end->tcp_received + 1)
		error = 0;
	memcpy(value, &error, sizeof error);
	return 0;
}

static void lower_idle_time(uint32_t *milliseconds, const struct progress *progress, uint64_t mark)
{
	uint64_t idle = mark != progress->mark ? 0 : (clock_now() - progress->at) / MILLISECOND;
	*milliseconds = (uint32_t)min_size(*milliseconds, idle);
}

static int get_info(struct tcp_end *end, int fd, void *value, socklen_t *size)
{
	struct tcp_info info = { 0 };
	struct section section;
	int result = sys(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, value, size);
	if (result != 0 || (!end->ring_sent && !end->ring_received))
		return result;
	size_t known = min_size(*size, sizeof info);
	memcpy(&info, value, known);
	section_enter(&section);
	info.tcpi_bytes_acked += end->ring_sent - end->replayed;
	info.tcpi_bytes_sent += end->ring_sent - end->replayed;
	info.tcpi_bytes_received += end->ring_received;
	struct session *session = end->session;
	if (session && !session->is_recalled) {
		size_t unread = recallable_unread(&session->rings.in);
		info.tcpi_bytes_received += unread;
		lower_idle_time(&info.tcpi_last_data_sent, &session->out, session_reader_mark(&session->rings.out));
		lower_idle_time(&info.tcpi_last_ack_recv, &session->out, session_reader_mark(&session->rings.out));
		lower_idle_time(&info.tcpi_last_data_recv, &session->in,
		                session_reader_mark(&session->rings.in) + unread);
	}
	section_leave(&section);
	memcpy(value, &info, known);
	return 0;
}

int shunt_plain_get_option(int fd, int level, int name, void *value, socklen_t *size)
{
	struct tcp_end *end = end_hold(fd);
	int result = NOT_OURS;
	if (!end)
		return result;
	if (level == SOL_SOCKET && name == SO_LINGER) {
		share_yield(&end->tracked, fd);
		result = get_linger(end, fd, value, size);
	} else if (level == SOL_SOCKET && name == SO_ERROR) {
		result = get_error(end, fd, value, size);
	} else if (level == IPPROTO_TCP && name == TCP_INFO) {
		result = get_info(end, fd, value, size);
	} else if (level == IPPROTO_TCP && name == TCP_ZEROCOPY_RECEIVE) {
		tracked_bar(&end->tracked, BAR_OPTION);
	}
	end_release(end);
	return result;
}

static int count_queue(struct tcp_end *end, int fd, unsigned long request, int *count)
{
	share_yield(&end->tracked, fd);
	for (;;) {
		struct session *session = session_hold(end);
		struct recallable *ring = !session             ? NULL
		                          : request == SIOCINQ ? &session->rings.in
		                                               : &session->rings.out;
		size_t in_ring = ring ? recallable_unread(ring) : 0;
		int result = sys(SYS_ioctl, fd, request, count);
		/* A replay would have them counted twice, or not at all. */
		bool is_moving = ring && ((recallable_word(ring) & WORD_CLOSED) || session->is_recalled);
		if (is_moving)
			section_pass();
		bool is_orphans = is_moving && session->is_orphaned && request != SIOCINQ;
		if (is_moving && !is_orphans)
			session_leave(session);
		session_release(session);
		if (result == 0 && !is_moving)
			*count += (int)in_ring;
		if (!is_moving || is_orphans)
			return result;
	}
}

int shunt_plain_ioctl(int fd, unsigned long request, void *argument)
{
	struct tcp_end *end = end_hold(fd);
	int result = NOT_OURS;
	if (!end)
		return result;
	if (request == SIOCINQ || request == SIOCOUTQ)
		result = count_queue(end, fd, request, argument);
	else if (request == FIONBIO)
		result = pass_on_modes(end, fd, sys(SYS_ioctl, fd, request, argument));
	else if (request == FIOASYNC && argument && *(const int *)argument)
		tracked_bar(&end->tracked, BAR_ASYNCHRONOUS);
	end_release(end);
	return result;
}

HOT int shunt_plain_set_flags(int fd, int flags)
{
	struct tcp_end *end = end_hold(fd);
	if (!end)
		return NOT_OURS;
	if (flags & O_ASYNC)
		tracked_bar(&end->tracked, BAR_ASYNCHRONOUS);
	int result = pass_on_modes(end, fd, sys(SYS_fcntl, fd, F_SETFL, flags));
	end_release(end);
	return result;
}
