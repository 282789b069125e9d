/* Calls that read or change a connection's state, which the unconnected kernel socket cannot do: addresses, queue
 * lengths, SO_ERROR, TCP_INFO and shutdown. */
#include "core/plain_rdma/plain_rdma.h"

#include <netinet/tcp.h>
#include <sys/ioctl.h>

static struct sock *hold_connection(int fd)
{
	struct sock *sock = plain_rdma_hold(fd);
	if (!sock || sock_state(sock) == SOCK_CONNECTED)
		return sock;
	sock_release(sock);
	return NULL;
}

static uint8_t tcp_state_of(struct sock *sock)
{
	if (sock_state(sock) != SOCK_CONNECTED)
		return sock_state(sock) == SOCK_CONNECTING ? TCP_SYN_SENT : TCP_CLOSE;
	sock_ready(sock, 0, KERNEL_UNASKED); /* processes pending completions */
	unsigned ended = link_ended(sock->link);
	if (ended & ENDED_IN_ERROR)
		return TCP_CLOSE;
	if (ended & ENDED_PEER_WRITING)
		return ended & ENDED_WRITING ? TCP_CLOSE : TCP_CLOSE_WAIT;
	return ended & ENDED_WRITING ? TCP_FIN_WAIT2 : TCP_ESTABLISHED;
}

int query_queue(int fd, unsigned long request, int *count)
{
	struct sock *sock = request == FIONREAD || request == TIOCOUTQ ? hold_connection(fd) : NULL;
	if (!sock)
		return NOT_OVER_RDMA;
	*count = (int)(request == FIONREAD ? rc_unread(sock->link) : rc_unacknowledged(sock->link));
	sock_release(sock);
	return 0;
}

int shunt_plain_rdma_name(int fd, bool of_peer, struct sockaddr *address, socklen_t *size)
{
	struct sock *sock = hold_connection(fd);
	if (!sock)
		return NOT_OVER_RDMA;
	int error =
		of_peer && tcp_state_of(sock) == TCP_CLOSE ? -ENOTCONN : sock_name_end(sock, of_peer, address, size);
	sock_release(sock);
	return error;
}

static int get_option(struct sock *sock, int level, int name, void *value, socklen_t *size)
{
	if (sock_state(sock) == SOCK_LISTENING)
		return NOT_OVER_RDMA;
	if (level == SOL_SOCKET && name == SO_ERROR) {
		int error = shunt_sock_get_option(sock->handle.fd, OPTION_ERROR, value, size);
		return plain_rdma_of(sock)->is_handed_back ? NOT_OVER_RDMA : error;
	}
	if (level == SOL_SOCKET && name == SO_PEERNAME && sock_state(sock) == SOCK_CONNECTED)
		return sock_name_end(sock, true, value, size);
	if (level != IPPROTO_TCP || name != TCP_INFO)
		return NOT_OVER_RDMA;
	int error = sys(SYS_getsockopt, sock->handle.fd, level, name, value, size);
	if (!error && *size > offsetof(struct tcp_info, tcpi_state))
		((uint8_t *)value)[offsetof(struct tcp_info, tcpi_state)] = tcp_state_of(sock);
	return error;
}

int shunt_plain_rdma_get_option(int fd, int level, int name, void *value, socklen_t *size)
{
	struct sock *sock = plain_rdma_hold(fd);
	if (!sock)
		return NOT_OVER_RDMA;
	int result = get_option(sock, level, name, value, size);
	sock_release(sock);
	return result;
}

static int shut_down(struct sock *sock, int how)
{
	if (plain_rdma_of(sock)->is_handed_back || (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR))
		return NOT_OVER_RDMA;
	if (sock_state(sock) == SOCK_CONNECTED) {
		bool was_closed = tcp_state_of(sock) == TCP_CLOSE;
		int error = shunt_sock_shutdown(sock->handle.fd, how);
		return was_closed ? -ENOTCONN : error;
	}
	if (sock_state(sock) == SOCK_CONNECTING && !sock_check_inherited_dial(sock))
		return attempt_abort(sock);
	if (sock_state(sock) == SOCK_LISTENING && how != SHUT_WR) {
		*plain_rdma_of(sock)->rdma_listener->is_shared = true; /* in case the RDMA listener is the parent's */
		plain_rdma_hand_back(sock);
	}
	return NOT_OVER_RDMA;
}

int shunt_plain_rdma_shutdown(int fd, int how)
{
	struct sock *sock = plain_rdma_hold(fd);
	if (!sock)
		return NOT_OVER_RDMA;
	control_lock();
	int result = shut_down(sock, how);
	control_unlock();
	sock_release(sock);
	return result;
}
