/* plain_rdma_kind, the stream core's operations for a plain socket over RDMA. Such a socket is a stream that behaves as
 * TCP does, a listener with two queues, or, once handed back, just the kernel's socket. */
#include "core/plain_rdma/plain_rdma.h"

#include <stdlib.h>

struct sock *plain_rdma_hold(int fd)
{
	const struct program_fd *entry = program_fd_find(fd);
	int shadow = entry ? entry->shadow : -1;
	struct sock *sock = sock_hold(shadow);
	/* Load the shadow descriptor again, paired with the exchange in program_fd_remove: its number may have been
	 * reused meanwhile. */
	if (!sock ||
	    (entry->shadow == shadow && sock->kind == &plain_rdma_kind && !plain_rdma_of(sock)->is_handed_back))
		return sock;
	sock_release(sock);
	return NULL;
}

static bool kernel_decides_readiness(const struct sock *sock)
{
	return plain_rdma_of(sock)->is_handed_back || sock_state(sock) == SOCK_LISTENING;
}

static struct wait_source source_of(struct sock *sock)
{
	return kernel_decides_readiness(sock) ? (struct wait_source){ .fd = sock->handle.fd }
	                                      : stream_kind.source(sock);
}

static unsigned ready_in_state(struct sock *sock, unsigned want, unsigned kernel_events)
{
	if (kernel_decides_readiness(sock)) {
		unsigned events = kernel_events == KERNEL_UNASKED ? sys_poll_now(sock->handle.fd, want) : kernel_events;
		return plain_rdma_of(sock)->rdma_listener &&
		                       rdma_listener_has_arrival(plain_rdma_of(sock)->rdma_listener)
		               ? events | POLLIN
		               : events;
	}
	unsigned events = stream_kind.ready(sock, want, kernel_events);
	if (sock_state(sock) != SOCK_CONNECTED)
		/* The socket may have been handed back since the check above. Its watchers are then notified, and check
		 * again. */
		return plain_rdma_of(sock)->is_handed_back ? 0 : events;
	/* TCP reports POLLHUP once both directions have ended, even with bytes unread. The peer's close ends only one
	 * direction. */
	unsigned ended = link_ended(sock->link);
	bool is_hung_up = (ended & ENDED_IN_ERROR) || ((ended & ENDED_WRITING) && (ended & ENDS_READS));
	return (events & ~(unsigned)POLLHUP) | (is_hung_up ? POLLHUP : 0U);
}

static void arm(struct sock *sock, unsigned want)
{
	stream_kind.arm(sock, want);
}

static bool arrivals(struct sock *sock, uint64_t *count)
{
	if (plain_rdma_of(sock)->rdma_listener)
		*count = plain_rdma_of(sock)->rdma_listener->arrivals;
	return stream_kind.arrivals(sock, count);
}

static const char *path_of(struct sock *sock)
{
	return stream_kind.path(sock);
}

static void close_over_rdma(struct sock *sock)
{
	struct plain_rdma *plain_rdma = plain_rdma_of(sock);
	attempt_end(plain_rdma);
	if (plain_rdma->rdma_listener)
		rdma_listener_free(plain_rdma->rdma_listener);
	stream_kind.close(sock);
	free(plain_rdma);
}

const struct sock_kind plain_rdma_kind = {
	.type = SOCK_STREAM,
	.protocol = IPPROTO_TCP,
	.face = FACE_SOCKET,
	.fixed_reason = "SHUNT_RDMA_PEERS names the peer",
	.close = close_over_rdma,
	.path = path_of,
	.transfer = stream_transfer,
	.source = source_of,
	.ready = ready_in_state,
	.arm = arm,
	.arrivals = arrivals,
};

static int open_shadow(int fd, enum sock_state state, struct sock **out)
{
	const struct sock_options options = sock_default_options();
	int shadow = shadow_open(fd);
	if (shadow < 0)
		return shadow;
	struct plain_rdma *plain_rdma = calloc(1, sizeof *plain_rdma);
	struct sock *sock = plain_rdma ? sock_create(shadow, socket_int_option(fd, SOL_SOCKET, SO_DOMAIN),
	                                             &plain_rdma_kind, &options)
	                               : NULL;
	if (!sock) {
		free(plain_rdma);
		sys_close(shadow);
		return -ENOMEM;
	}
	*out = sock;
	plain_rdma->fd = fd;
	sock->kind_state = plain_rdma;
	sock->handle.is_hidden = true;
	sock->state = state;
	sock->dial_epoch = process_epoch;
	options_follow_kernel(sock);
	return sock_publish(sock);
}

int plain_rdma_open(int fd, enum sock_state state, struct sock **out)
{
	struct program_fd *entry = program_fd_find(fd);
	int shadow = entry ? open_shadow(fd, state, out) : -ENOMEM;
	if (shadow < 0) {
		program_fd_remove(fd);
		return shadow;
	}
	entry->shadow = shadow;
	entry->role = ROLE_SOCKET;
	int error = registrations_move_to_shadows(fd);
	if (error)
		plain_rdma_hand_back(*out);
	return error;
}

static void for_each_duplicate(int first, void (*action)(int fd))
{
	for (int fd = first; fd >= 0;) {
		action(fd);
		fd = program_fd_find(fd)->next == first ? -1 : program_fd_find(fd)->next;
	}
}

void plain_rdma_hand_back(struct sock *sock)
{
	struct plain_rdma *plain_rdma = plain_rdma_of(sock);
	int first = plain_rdma->fd;
	attempt_end(plain_rdma);
	/* In this order no event is reported twice, and a thread that the program's sets wake finds the socket already
	 * handed back. */
	for_each_duplicate(first, registrations_withdraw);
	plain_rdma->is_handed_back = true;
	if (plain_rdma->rdma_listener)
		rdma_listener_shut(plain_rdma->rdma_listener);
	sock_set_state(sock, SOCK_IDLE);
	for_each_duplicate(first, registrations_restore);
	while (first >= 0 && program_fd_find(first)->next != first)
		program_fd_remove(program_fd_find(first)->next);
	program_fd_remove(first);
}

int plain_rdma_take_link(struct sock *sock, struct link *link, enum side side)
{
	struct handshake handshake = {
		.agreement = { .side = side, .had_no_hello = true }, .fd = sock->handle.fd, .unix_fd = -1, .rdma = link
	};
	handshake.agreement.terms[side] = (struct terms){ .service = SERVICE_STREAM };
	choice_block(&handshake.agreement.choice, PATH_SHM, OBSTACLE_OTHER_HOST, side);
	report_count(STATS_RDMA, 1, 0, 0);
	return sock_take_handshake(sock, &handshake);
}

struct rc_terms plain_rdma_terms(int fd)
{
	const struct rsocket_defaults *defaults = &settings()->rsocket;
	const struct terms terms = {
		.service = SERVICE_STREAM,
		.send_buffer =
			(uint32_t)max_size(defaults->send_buffer, (size_t)socket_int_option(fd, SOL_SOCKET, SO_SNDBUF)),
		.receive_buffer = (uint32_t)max_size(defaults->receive_buffer,
		                                     (size_t)socket_int_option(fd, SOL_SOCKET, SO_RCVBUF)),
		.send_queue = defaults->send_queue,
		.receive_queue = defaults->receive_queue,
		.inline_size = defaults->inline_size,
	};
	return rdma_terms_of(&terms, fd);
}
