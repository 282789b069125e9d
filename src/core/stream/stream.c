/* stream_kind: the operations of a SOCK_STREAM socket in each of its states. */
#include <netinet/in.h>

#include "base/log.h"
#include "core/stream/mapped_io.h"

static int open_link(struct sock *sock, struct handshake *handshake)
{
	const struct link callbacks = { .changed = sock_changed,
		                        .doorbell_taken = sock_doorbell_taken,
		                        .on_record = mapped_io_take_record,
		                        .owner = sock };
	const struct agreement *agreement = &handshake->agreement;
	size_t own_slots = agreement->terms[!agreement->side].map_slots,
	       peer_slots = agreement->terms[agreement->side].map_slots;
	bool maps_by_records = (own_slots || peer_slots) && !(handshake->rdma && handshake->rdma->ops->map);
	int error = maps_by_records ? mapped_io_open(sock, own_slots, peer_slots) : 0;
	if (!error)
		return handshake_open_link(handshake, &callbacks, &sock->link);
	handshake_discard(handshake);
	return error;
}

int sock_take_handshake(struct sock *sock, struct handshake *handshake)
{
	int error = open_link(sock, handshake);
	if (error)
		return explain(sock->reason, error, "cannot set up the connection: %s", error_text(error));
	choice_explain(&handshake->agreement.choice, handshake->agreement.side, sock->reason);
	sock_apply_link_options(sock);
	if (sock->link->has_fast_path && !sock->mapped_io)
		/* Release, paired with the acquire in protect_for_fast_path. */
		atomic_store_explicit(&sock->fast_link, sock->link, memory_order_release);
	sock_set_state(sock, SOCK_CONNECTED);
	return 0;
}

static void close_stream(struct sock *sock)
{
	if (sock->dial)
		dial_cancel(sock->dial);
	if (sock->listener)
		listener_close(sock->listener);
	mapped_io_close(sock);
	if (sock->link) {
		sock->link->fd = sock->handle.fd;
		sock->link->ops->close(sock->link, sock->options.linger.l_onoff && sock->options.linger.l_linger == 0);
	} else {
		sys_close(sock->handle.fd);
	}
}

static int name_peer(struct sock *sock, struct sockaddr *address, socklen_t *size)
{
	return sock_state(sock) == SOCK_CONNECTED ? sock_name_end(sock, true, address, size) : -ENOTCONN;
}

static const char *path_of(struct sock *sock)
{
	return sock_state(sock) == SOCK_CONNECTED ? path_name(sock->link->path) : NULL;
}

static struct wait_source source_of(struct sock *sock)
{
	switch (sock_state(sock)) {
	case SOCK_CONNECTED:
		return sock->link->source;
	case SOCK_LISTENING:
		return (struct wait_source){ .fd = listener_queue(sock->listener) };
	default:
		return (struct wait_source){ .fd = -1, .doorbell_events = EPOLLIN };
	}
}

static unsigned listener_ready(struct sock *sock, unsigned kernel_events)
{
	if (kernel_events == KERNEL_UNASKED)
		kernel_events = sys_poll_now(listener_queue(sock->listener), POLLIN);
	return kernel_events & (POLLIN | POLLHUP);
}

static unsigned ready_in_state(struct sock *sock, unsigned want, unsigned kernel_events)
{
	switch (sock_state(sock)) {
	case SOCK_CONNECTED:
		return sock->link->ops->ready(sock->link, want, kernel_events);
	case SOCK_LISTENING:
		return listener_ready(sock, kernel_events);
	case SOCK_CONNECTING:
		return sock_check_inherited_dial(sock) ? POLLOUT | POLLHUP | POLLERR : 0;
	default:
		return POLLOUT | POLLHUP | (sock->connect_failed ? POLLIN | POLLRDHUP : 0U) |
		       (sock->connect_error ? POLLERR : 0U);
	}
}

static void arm(struct sock *sock, unsigned want)
{
	if (sock_state(sock) == SOCK_CONNECTED)
		sock->link->ops->arm(sock->link, want);
}

static bool arrivals(struct sock *sock, uint64_t *count)
{
	if (sock_state(sock) != SOCK_CONNECTED)
		return false;
	*count = sock->link->ops->arrivals(sock->link);
	return true;
}

const struct sock_kind stream_kind = {
	.type = SOCK_STREAM,
	.protocol = IPPROTO_TCP,
	.face = FACE_RSOCKET,
	.close = close_stream,
	.connect = stream_connect,
	.name_peer = name_peer,
	.path = path_of,
	.transfer = stream_transfer,
	.source = source_of,
	.ready = ready_in_state,
	.arm = arm,
	.arrivals = arrivals,
};
