/* listen and accept for stream sockets. The listener in setup/ does the handshakes; accept takes the finished ones. */
#include <netinet/in.h>

#include "base/clock.h"
#include "base/sleep.h"
#include "core/stream/sock.h"

static int begin_listening(struct sock *sock, int backlog)
{
	struct listener_terms listener_terms = sock_listener_terms(sock);
	enum sock_state state = sock_state(sock);
	if (sock->kind != &stream_kind)
		return -EOPNOTSUPP;
	if (state != SOCK_IDLE && state != SOCK_LISTENING)
		return -EINVAL;
	sock->backlog = backlog;
	if (state == SOCK_LISTENING) {
		listener_update(sock->listener, backlog, &listener_terms);
		return 0;
	}
	int error = listener_open(sock->handle.fd, backlog, &listener_terms, &sock->listener);
	if (!error)
		sock_set_state(sock, SOCK_LISTENING);
	return error;
}

int shunt_sock_listen(int fd, int backlog)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	control_lock();
	int error = begin_listening(sock, backlog);
	control_unlock();
	sock_release(sock);
	return error;
}

static int wait_for_handshake(struct sock *sock, struct handshake *handshake, char owner_data[ACCEPTOR_OWNER_DATA_SIZE])
{
	uint64_t deadline = deadline_after(sock->options.receive_timeout);
	int error, ignored;
	while ((error = listener_take(sock->listener, handshake, owner_data)) == -EAGAIN && sock_may_block(sock, 0))
		if ((error = sleep_until_readable(listener_queue(sock->listener), deadline, &ignored)) != 0)
			return error == -ETIMEDOUT ? -EAGAIN : error;
	return error;
}

/* Uses SO_PEERNAME, which, like accept and unlike getpeername, still answers for a client that has already gone. */
static void report_peer(const struct sock *sock, struct sockaddr *address, socklen_t *size)
{
	struct sockaddr_storage peer = { 0 };
	socklen_t length = sock->family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
	sys(SYS_getsockopt, sock->handle.fd, SOL_SOCKET, SO_PEERNAME, &peer, &length);
	memcpy(address, &peer, min_size(*size, length));
	*size = length;
}

static int accept_one(struct sock *listening, struct sockaddr *address, socklen_t *size)
{
	struct handshake handshake;
	struct sock_options options;
	char owner_data[ACCEPTOR_OWNER_DATA_SIZE];
	if (sock_state(listening) != SOCK_LISTENING)
		return listening->kind == &stream_kind ? -EINVAL : -EOPNOTSUPP;
	if (address && !size)
		return -EFAULT;
	int error = wait_for_handshake(listening, &handshake, owner_data);
	if (error)
		return error;
	memcpy(&options, owner_data, sizeof options);
	struct sock *sock = sock_create(handshake.fd, listening->family, &stream_kind, &options);
	if (!sock) {
		handshake_discard(&handshake);
		sys_close(handshake.fd);
		return -ENOMEM;
	}
	if ((error = sock_take_handshake(sock, &handshake)) != 0) {
		handle_destroy(&sock->handle);
		return error;
	}
	if (address && link_has_addresses(sock->link))
		sock_name_end(sock, true, address, size);
	else if (address)
		report_peer(sock, address, size);
	return sock_publish(sock);
}

int shunt_sock_accept(int fd, struct sockaddr *address, socklen_t *size)
{
	pthread_testcancel();
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	int result;
	pthread_cleanup_push(handle_release_on_cancel, &sock->handle);
	result = accept_one(sock, address, size);
	pthread_cleanup_pop(true);
	return result;
}
