/* The calls common to every kind of socket: open, bind, connect, getsockname, fcntl, shutdown and close. */
#include "core/stream/mapped_io.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/sleep.h"

static void destroy(struct handle *handle)
{
	struct sock *sock = container_of(handle, struct sock, handle);
	sock_detach_watchers(sock);
	sock->kind->close(sock);
	stats_slot_close(&sock->stats_slot);
	free(sock->route);
	free(sock);
}

struct sock *sock_create(int fd, int family, const struct sock_kind *kind, const struct sock_options *options)
{
	static _Atomic uint64_t serials;
	struct sock *sock = calloc(1, sizeof *sock);
	if (!sock)
		return NULL;
	sock->handle = (struct handle){ .fd = fd, .kind = HANDLE_SOCK, .destroy = destroy };
	sock->family = family;
	sock->kind = kind;
	list_init(&sock->mapped_buffers);
	sock->options = *options;
	sock->serial = ++serials;
	list_init(&sock->watching_sets);
	return sock;
}

int sock_publish(struct sock *sock)
{
	int fd = sock->handle.fd, error = sock->kind->open ? sock->kind->open(sock) : 0;
	if (!error)
		error = handle_install(&sock->handle);
	if (error)
		handle_destroy(&sock->handle);
	return error ? error : fd;
}

void sock_set_state(struct sock *sock, enum sock_state state)
{
	if (state == SOCK_CONNECTED)
		sock_open_stats_slot(sock);
	/* Sequentially consistent, paired with sock_state and with the count in sock_watch. */
	if (atomic_exchange(&sock->state, state) == SOCK_CONNECTING)
		wake_word(&sock->state);
	sock_changed(sock);
}

int sock_open(const struct sock_kind *kind, int family, int type, int protocol)
{
	int flags = type & (SOCK_NONBLOCK | SOCK_CLOEXEC);
	if ((family != AF_INET && family != AF_INET6) || (type & ~flags) != kind->type ||
	    (protocol != 0 && protocol != kind->protocol))
		return -ENOTSUP;
	int error = log_check_settings();
	if (error)
		return error;
	/* Always close-on-exec: a new image could not use the connection, and would only keep it from ending. */
	int fd = sys(SYS_socket, family, kind->type | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return fd;
	struct sock_options options = sock_default_options();
	struct sock *sock = sock_create(fd, family, kind, &options);
	if (!sock) {
		sys_close(fd);
		return -ENOMEM;
	}
	sock->nonblocking = flags & SOCK_NONBLOCK;
	sock->descriptor_flags = flags & SOCK_CLOEXEC ? FD_CLOEXEC : 0;
	return sock_publish(sock);
}

int shunt_sock_open(int family, int type, int protocol)
{
	return sock_open(&stream_kind, family, type, protocol);
}

int shunt_sock_bind(int fd, const struct sockaddr *address, socklen_t size)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	int error = sys(SYS_bind, fd, address, size);
	if (!error && sock->kind->bind_fixes_options)
		sock->options_are_fixed = true;
	sock_release(sock);
	return error;
}

int shunt_sock_connect(int fd, const struct sockaddr *address, socklen_t size)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	int result;
	pthread_cleanup_push(handle_release_on_cancel, &sock->handle);
	result = sock->kind->connect(sock, address, size);
	pthread_cleanup_pop(true);
	return result;
}

int sock_name_end(const struct sock *sock, bool of_peer, struct sockaddr *address, socklen_t *size)
{
	if (sock_state(sock) != SOCK_CONNECTED || !link_has_addresses(sock->link))
		return sys(of_peer ? SYS_getpeername : SYS_getsockname, sock->handle.fd, address, size);
	const union ip_address name =
		ip_address_for_family(of_peer ? sock->link->facts->peer : sock->link->facts->own, sock->family);
	return ip_address_copy_out(&name, address, size);
}

int shunt_sock_name(int fd, bool of_peer, struct sockaddr *address, socklen_t *size)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	int error = of_peer ? sock->kind->name_peer(sock, address, size) : sock_name_end(sock, false, address, size);
	sock_release(sock);
	return error;
}

int shunt_sock_fcntl(int fd, int command, int argument)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	int result = 0;
	control_lock();
	if (command == F_GETFL)
		result = sock->nonblocking ? O_RDWR | O_NONBLOCK : O_RDWR;
	else if (command == F_SETFL && !(argument & O_ASYNC))
		sock->nonblocking = argument & O_NONBLOCK;
	else if (command == F_GETFD)
		result = sock->descriptor_flags;
	else if (command == F_SETFD)
		sock->descriptor_flags = argument & FD_CLOEXEC;
	else
		result = -ENOTSUP;
	control_unlock();
	sock_release(sock);
	return result;
}

static int shut_down(struct sock *sock, int how)
{
	switch (sock_state(sock)) {
	case SOCK_CONNECTED:
		link_end(sock->link, (how != SHUT_WR ? ENDED_READING : 0U) | (how != SHUT_RD ? ENDED_WRITING : 0U));
		sock->link->ops->shutdown(sock->link);
		return 0;
	case SOCK_LISTENING:
		if (how != SHUT_WR)
			listener_shutdown(sock->listener);
		return 0;
	case SOCK_CONNECTING:
		return sock_check_inherited_dial(sock) ? -ENOTCONN : dial_abort(sock->dial);
	default:
		return -ENOTCONN;
	}
}

int shunt_sock_shutdown(int fd, int how)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	control_lock();
	int error = how == SHUT_RD || how == SHUT_WR || how == SHUT_RDWR ? shut_down(sock, how) : -EINVAL;
	control_unlock();
	sock_release(sock);
	return error;
}

int shunt_sock_close(int fd)
{
	struct handle *handle = handle_hold(fd, HANDLE_KINDS);
	if (!handle)
		return -EBADF;
	bool closed = handle_close(handle);
	if (closed && handle->kind == HANDLE_SOCK)
		mapped_io_drain((struct sock *)handle);
	handle_release(handle);
	return closed ? 0 : -EBADF;
}
