/* Sending and receiving. The common case is one call of the link; waiting is kept out of its way. */
#include "base/clock.h"
#include "base/interruption.h"
#include "core/stream/mapped_io.h"

enum { ROUNDS_PER_CLOCK_READ = 16 };

struct transfer {
	struct sock *sock;
	struct iov_cursor *cursor;
	unsigned event; /* POLLOUT to send, POLLIN to receive */
	int flags;
	size_t done;
	const uint64_t *mapped_offset; /* for a write to mapped memory */
};

/* A peek starts from the front each time, so only the bytes beyond those already seen are progress. */
static ssize_t peek_further(const struct transfer *transfer, struct link *link)
{
	bool ended = link_ended(link) & ENDS_READS;
	struct iov_cursor from_front = *transfer->cursor;
	ssize_t count = link->ops->read(link, &from_front, true);
	if (count <= 0 || (size_t)count > transfer->done)
		return count <= 0 ? count : count - (ssize_t)transfer->done;
	return ended || (size_t)count < transfer->done ? 0 : -EAGAIN;
}

static ssize_t send_with_mappings(const struct transfer *transfer, struct link *link)
{
	int error = transfer->sock->mapped_io ? mapped_io_announce(transfer->sock) : 0;
	if (error)
		return error;
	if (transfer->mapped_offset && link->ops->write_mapped)
		return link->ops->write_mapped(link, transfer->cursor, *transfer->mapped_offset + transfer->done);
	if (transfer->mapped_offset)
		return mapped_io_write(transfer->sock, transfer->cursor, *transfer->mapped_offset + transfer->done);
	return link->ops->write(link, transfer->cursor);
}

static inline ssize_t try_once(const struct transfer *transfer)
{
	struct link *link = transfer->sock->link;
	if (transfer->event == POLLOUT)
		return send_with_mappings(transfer, link);
	return transfer->flags & MSG_PEEK ? peek_further(transfer, link)
	                                  : link->ops->read(link, transfer->cursor, false);
}

static ssize_t wait_and_try(const struct transfer *transfer, uint64_t deadline, struct interruption since)
{
	struct sock *sock = transfer->sock;
	struct spin spin;
	ssize_t result;
	spin_begin(&spin, transfer->event == POLLOUT ? &sock->send_habit : &sock->receive_habit, deadline,
	           ROUNDS_PER_CLOCK_READ);
	while (!interruption_came(since, deadline == NEVER) && spin_again(&spin))
		if ((result = try_once(transfer)) != -EAGAIN) {
			spin_paid(&spin);
			return result;
		}
	do {
		if (interruption_came(since, deadline == NEVER))
			return -EINTR;
		account_count_sleep(&sock->account, flow_of_event(transfer->event));
		result = sock->link->ops->sleep(sock->link, transfer->event,
		                                transfer->flags & MSG_PEEK ? transfer->done : 0, deadline);
		if (result)
			return result == -ETIMEDOUT ? -EAGAIN : result;
	} while ((result = try_once(transfer)) == -EAGAIN);
	return result;
}

/* Goes on from a first try that gave `result`. */
static ssize_t run_to_end(struct transfer *transfer, size_t wanted, ssize_t result)
{
	struct sock *sock = transfer->sock;
	struct interruption since = interruption_begin();
	bool may_block = sock_may_block(sock, transfer->flags);
	uint64_t deadline =
		deadline_after(transfer->event == POLLOUT ? sock->options.send_timeout : sock->options.receive_timeout);
	if (result == -ENOTCONN && (result = sock_await_connection(sock, may_block, deadline)) == 0)
		result = wanted > 0 ? try_once(transfer) : 0;
	for (; may_block; result = try_once(transfer)) {
		if (result == -EAGAIN && sock_state(sock) == SOCK_CONNECTED)
			result = wait_and_try(transfer, deadline, since);
		if (result <= 0)
			break;
		transfer->done += (size_t)result;
		if (transfer->done == wanted || !(transfer->event == POLLOUT || (transfer->flags & MSG_WAITALL)))
			break;
		/* Once there is a count to report, any handler ends the call, as it ends any sleep with a deadline. */
		if (deadline == NEVER) {
			deadline = DISTANT;
			since.all = interruption_begin().all; /* one that restarted the call is past */
		}
	}
	return transfer->done > 0 ? (ssize_t)transfer->done : result;
}

static void note_outcome(struct sock *sock, unsigned event, size_t wanted, ssize_t result)
{
	if (sock_state(sock) != SOCK_CONNECTED)
		return;
	if (result < 0 && result == sock->link->status->error)
		sock->link->status->error_reported = true;
	if (event == POLLOUT && (size_t)result != wanted)
		sock_stalled(sock);
}

static void count_bytes(const struct transfer *transfer, ssize_t result)
{
	if (result > 0 && !(transfer->flags & MSG_PEEK))
		sock_count(transfer->sock, flow_of_event(transfer->event), (size_t)result);
}

/* Releases the socket. */
static OUT_OF_LINE ssize_t finish_slowly(struct transfer transfer, size_t wanted, ssize_t first)
{
	ssize_t result;
	pthread_cleanup_push(handle_release_on_cancel, &transfer.sock->handle);
	if (first < 0)
		pthread_testcancel();
	result = run_to_end(&transfer, wanted, first);
	note_outcome(transfer.sock, transfer.event, wanted, result);
	count_bytes(&transfer, result);
	pthread_cleanup_pop(true);
	return result;
}

static ssize_t send_nothing(struct link *link)
{
	unsigned ended = link_ended(link);
	return ended & (ENDED_WRITING | ENDED_IN_ERROR) ? link_write_refusal(link, ended) : 0;
}

/* Releases the socket. */
static ssize_t run(struct transfer transfer)
{
	struct sock *sock = transfer.sock;
	unsigned event = transfer.event;
	int flags = transfer.flags;
	size_t wanted = transfer.cursor->left;
	if (unlikely(sock_state(sock) != SOCK_CONNECTED))
		return finish_slowly(transfer, wanted, -ENOTCONN);
	ssize_t result = likely(wanted > 0) ? try_once(&transfer) : event == POLLOUT ? send_nothing(sock->link) : 0;
	if ((size_t)result != wanted) {
		bool wants_all = event == POLLOUT || (flags & MSG_WAITALL);
		if ((result == -EAGAIN || (result > 0 && wants_all)) && sock_may_block(sock, flags))
			return finish_slowly(transfer, wanted, result);
		note_outcome(sock, event, wanted, result);
	}
	count_bytes(&transfer, result);
	sock_release(sock);
	if (result == -EAGAIN)
		pthread_testcancel(); /* a thread that spins on us can be cancelled, as it can on a kernel socket */
	return result;
}

ssize_t stream_transfer(struct sock *sock, struct iov_cursor *cursor, struct msghdr *message, unsigned event, int flags)
{
	if (message && event == POLLIN) {
		message->msg_namelen = 0;
		message->msg_flags = 0;
	}
	return run((struct transfer){ sock, cursor, event, event == POLLOUT ? flags & MSG_DONTWAIT : flags, 0, NULL });
}

ssize_t shunt_sock_write_mapped(int fd, const void *buffer, size_t size, uint64_t offset, int flags)
{
	struct iov_cursor cursor = iov_of_buffer(buffer, size);
	if (!buffer && size)
		return -EFAULT;
	struct sock *sock = sock_hold(fd);
	return sock ? run((struct transfer){ sock, &cursor, POLLOUT, flags & MSG_DONTWAIT, 0, &offset }) : -EBADF;
}

static ssize_t transfer(int fd, struct iov_cursor *cursor, struct msghdr *message, unsigned event, int flags)
{
	struct sock *sock = sock_hold(fd);
	return sock ? sock->kind->transfer(sock, cursor, message, event, flags) : -EBADF;
}

ssize_t sock_transfer_buffer(int fd, const void *buffer, size_t size, int flags, unsigned event)
{
	struct iov_cursor cursor = iov_of_buffer(buffer, size);
	if (!thread_hazard)
		hazard_enlist();
	return !buffer && size ? -EFAULT : transfer(fd, &cursor, NULL, event, flags);
}

static ssize_t transfer_message(int fd, struct msghdr *message, unsigned event, int flags)
{
	struct iov_cursor cursor;
	size_t pieces = iov_sound_pieces(message->msg_iov, message->msg_iovlen);
	if (!iov_of_vector(&cursor, message->msg_iov, pieces))
		return -EINVAL;
	/* As in the kernel, a receive may fill the pieces before a bad one. */
	if (unlikely(pieces < message->msg_iovlen) && (event == POLLOUT || cursor.left == 0))
		return -EFAULT;
	return transfer(fd, &cursor, message, event, flags);
}

ssize_t shunt_sock_send_message(int fd, const struct msghdr *message, int flags)
{
	return transfer_message(fd, (struct msghdr *)message, POLLOUT, flags);
}

ssize_t shunt_sock_receive_message(int fd, struct msghdr *message, int flags)
{
	return transfer_message(fd, message, POLLIN, flags);
}
