/* The slow path of sending and receiving on a stream. The common case is still one call of the link, so spinning and
 * sleeping are in separate functions. */
#include "base/clock.h"
#include "base/interruption.h"
#include "core/in_place/claims.h"
#include "core/stream/mapped_io.h"

enum { ROUNDS_PER_CLOCK_READ = 16 };

struct stream_call {
	struct sock *sock;
	struct iov_cursor *cursor;
	unsigned event; /* POLLOUT to send, POLLIN to receive */
	int flags;
	size_t done;
	const uint64_t *mapped_offset; /* for a write to mapped memory */
};

/* A peek starts from the front each time, so only the bytes beyond those already seen are progress. */
static ssize_t peek_further(const struct stream_call *call, struct link *link)
{
	bool ended = link_ended(link) & ENDS_READS;
	struct iov_cursor from_front = *call->cursor;
	ssize_t count = link->ops->read(link, &from_front, true);
	if (count <= 0 || (size_t)count > call->done)
		return count <= 0 ? count : count - (ssize_t)call->done;
	return ended || (size_t)count < call->done ? 0 : -EAGAIN;
}

static ssize_t send_with_mappings(const struct stream_call *call, struct link *link)
{
	int error = call->sock->mapped_io ? mapped_io_announce(call->sock) : 0;
	if (error)
		return error;
	if (call->mapped_offset && link->ops->write_mapped) {
		stats_slot_set_way(&call->sock->stats_slot, STATS_DEVICE);
		return link->ops->write_mapped(link, call->cursor, *call->mapped_offset + call->done);
	}
	if (call->mapped_offset)
		return mapped_io_write(call->sock, call->cursor, *call->mapped_offset + call->done);
	return link->ops->write(link, call->cursor);
}

static inline ssize_t try_once(const struct stream_call *call)
{
	struct link *link = call->sock->link;
	if (call->event == POLLOUT)
		return send_with_mappings(call, link);
	return call->flags & MSG_PEEK ? peek_further(call, link) : link->ops->read(link, call->cursor, false);
}

static ssize_t wait_and_try(const struct stream_call *call, uint64_t deadline, struct interruption since)
{
	struct sock *sock = call->sock;
	struct spin spin;
	ssize_t result;
	spin_begin(&spin, call->event == POLLOUT ? &sock->send_spins : &sock->receive_spins, deadline,
	           ROUNDS_PER_CLOCK_READ);
	while (!interruption_came(since, deadline == NEVER) && spin_again(&spin))
		if ((result = try_once(call)) != -EAGAIN) {
			spin_succeeded(&spin);
			return result;
		}
	do {
		if (interruption_came(since, deadline == NEVER))
			return -EINTR;
		stats_slot_count_sleep(&sock->stats_slot, flow_of_event(call->event));
		result = sock->link->ops->sleep(sock->link, call->event, call->flags & MSG_PEEK ? call->done : 0,
		                                deadline);
		if (result)
			return result == -ETIMEDOUT ? -EAGAIN : result;
	} while ((result = try_once(call)) == -EAGAIN);
	return result;
}

/* Continues a call whose first try returned `result`, blocking as the flags allow, and returns the call's result. */
static ssize_t run_to_end(struct stream_call *call, size_t wanted, ssize_t result)
{
	struct sock *sock = call->sock;
	struct interruption since = interruption_begin();
	bool may_block = sock_may_block(sock, call->flags);
	uint64_t deadline =
		deadline_after(call->event == POLLOUT ? sock->options.send_timeout : sock->options.receive_timeout);
	if (result == -ENOTCONN && (result = sock_await_connection(sock, may_block, deadline)) == 0)
		result = wanted > 0 ? try_once(call) : 0;
	for (; may_block; result = try_once(call)) {
		if (result == -EAGAIN && sock_state(sock) == SOCK_CONNECTED)
			result = wait_and_try(call, deadline, since);
		if (result <= 0)
			break;
		call->done += (size_t)result;
		if (call->done == wanted || !(call->event == POLLOUT || (call->flags & MSG_WAITALL)))
			break;
		/* Once some bytes have moved, any signal handler ends the call, even with SA_RESTART. A sleep with a
		 * deadline behaves like that, so set a distant one. */
		if (deadline == NEVER) {
			deadline = FAR_FUTURE;
			since.all = interruption_begin().all; /* ignore handlers that have already run */
		}
	}
	return call->done > 0 ? (ssize_t)call->done : result;
}

static void record_outcome(struct sock *sock, unsigned event, size_t wanted, ssize_t result)
{
	if (sock_state(sock) != SOCK_CONNECTED)
		return;
	if (result < 0 && result == sock->link->status->error)
		sock->link->status->error_reported = true;
	if (event == POLLOUT && (size_t)result != wanted)
		sock_stalled(sock);
}

static void count_bytes(const struct stream_call *call, ssize_t result)
{
	if (result > 0 && !(call->flags & MSG_PEEK))
		sock_count(call->sock, flow_of_event(call->event), (size_t)result);
}

/* Releases the caller's reference to the socket. */
static OUT_OF_LINE ssize_t finish_blocking(struct stream_call call, size_t wanted, ssize_t first)
{
	ssize_t result;
	pthread_cleanup_push(handle_release_on_cancel, &call.sock->handle);
	if (first < 0)
		pthread_testcancel();
	result = run_to_end(&call, wanted, first);
	record_outcome(call.sock, call.event, wanted, result);
	count_bytes(&call, result);
	pthread_cleanup_pop(true);
	return result;
}

static ssize_t send_nothing(struct link *link)
{
	unsigned ended = link_ended(link);
	return ended & (ENDED_WRITING | ENDED_IN_ERROR) ? link_write_refusal(link, ended) : 0;
}

/* Releases the caller's reference to the socket. */
static ssize_t run(struct stream_call call)
{
	struct sock *sock = call.sock;
	unsigned event = call.event;
	int flags = call.flags;
	size_t wanted = call.cursor->left;
	if (unlikely(sock_state(sock) != SOCK_CONNECTED))
		return finish_blocking(call, wanted, -ENOTCONN);
	if (sock->mapped_io)
		claims_count_call();
	ssize_t result = likely(wanted > 0) ? try_once(&call) : event == POLLOUT ? send_nothing(sock->link) : 0;
	if ((size_t)result != wanted) {
		bool wants_all = event == POLLOUT || (flags & MSG_WAITALL);
		if ((result == -EAGAIN || (result > 0 && wants_all)) && sock_may_block(sock, flags))
			return finish_blocking(call, wanted, result);
		record_outcome(sock, event, wanted, result);
	}
	count_bytes(&call, result);
	sock_release(sock);
	if (result == -EAGAIN)
		pthread_testcancel(); /* a thread that spins on this call can be cancelled, as on a kernel socket */
	return result;
}

ssize_t stream_transfer(struct sock *sock, struct iov_cursor *cursor, struct msghdr *message, unsigned event, int flags)
{
	if (message && event == POLLIN) {
		message->msg_namelen = 0;
		message->msg_flags = 0;
	}
	return run(
		(struct stream_call){ sock, cursor, event, event == POLLOUT ? flags & MSG_DONTWAIT : flags, 0, NULL });
}

ssize_t shunt_sock_write_mapped(int fd, const void *buffer, size_t size, uint64_t offset, int flags)
{
	struct iov_cursor cursor = iov_of_buffer(buffer, size);
	if (!buffer && size)
		return -EFAULT;
	struct sock *sock = sock_hold(fd);
	return sock ? run((struct stream_call){ sock, &cursor, POLLOUT, flags & MSG_DONTWAIT, 0, &offset }) : -EBADF;
}

static ssize_t call(int fd, struct iov_cursor *cursor, struct msghdr *message, unsigned event, int flags)
{
	struct sock *sock = sock_hold(fd);
	return sock ? sock->kind->transfer(sock, cursor, message, event, flags) : -EBADF;
}

ssize_t sock_transfer_buffer(int fd, const void *buffer, size_t size, int flags, unsigned event)
{
	struct iov_cursor cursor = iov_of_buffer(buffer, size);
	if (!thread_hazard)
		hazard_register_thread();
	return !buffer && size ? -EFAULT : call(fd, &cursor, NULL, event, flags);
}

static ssize_t transfer_message(int fd, struct msghdr *message, unsigned event, int flags)
{
	struct iov_cursor cursor;
	size_t pieces = iov_valid_pieces(message->msg_iov, message->msg_iovlen);
	if (!iov_of_vector(&cursor, message->msg_iov, pieces))
		return -EINVAL;
	/* As in the kernel, a receive may fill the pieces before a bad one. */
	if (unlikely(pieces < message->msg_iovlen) && (event == POLLOUT || cursor.left == 0))
		return -EFAULT;
	return call(fd, &cursor, message, event, flags);
}

ssize_t shunt_sock_send_message(int fd, const struct msghdr *message, int flags)
{
	return transfer_message(fd, (struct msghdr *)message, POLLOUT, flags);
}

ssize_t shunt_sock_receive_message(int fd, struct msghdr *message, int flags)
{
	return transfer_message(fd, message, POLLIN, flags);
}
