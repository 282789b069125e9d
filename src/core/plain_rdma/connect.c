/* connect: first an attempt over RDMA and then, if that fails, the kernel's socket. The service thread takes each step,
 * so that neither step waits for the program to make a call. */
#include "core/plain/process/switching.h"
#include "core/plain_rdma/plain_rdma.h"

#include <netinet/tcp.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/sleep.h"

struct attempt {
	struct sock *sock;
	union ip_address peer;
	struct link *link; /* NULL once the attempt over RDMA has ended */
	enum obstacle obstacle;
	struct service_timer deadline;
	struct service_watch kernel_watch;
};

static void drop_link(struct attempt *attempt)
{
	service_timer_stop(&attempt->deadline);
	if (attempt->link)
		attempt->link->ops->close(attempt->link, true);
	attempt->link = NULL;
}

void attempt_end(struct plain_rdma *plain_rdma)
{
	if (!plain_rdma->attempt)
		return;
	drop_link(plain_rdma->attempt);
	service_unwatch(&plain_rdma->attempt->kernel_watch);
	free(plain_rdma->attempt);
	plain_rdma->attempt = NULL;
}

/* Ends the attempt with an error that the kernel's socket does not hold, and that this core must therefore report. */
static void fail(struct sock *sock, int error)
{
	attempt_end(plain_rdma_of(sock));
	sock->connect_error = error;
	sock->connect_failed = true;
	sock_set_state(sock, SOCK_IDLE);
}

int attempt_abort(struct sock *sock)
{
	if (plain_rdma_of(sock)->attempt->link) {
		fail(sock, -ECONNRESET);
		return 0;
	}
	plain_rdma_hand_back(sock);
	return NOT_OVER_RDMA;
}

static void kernel_answered(struct service_watch *watch, uint32_t unused)
{
	(void)unused;
	struct attempt *attempt = container_of(watch, struct attempt, kernel_watch);
	unsigned events = sys_poll_now(attempt->sock->handle.fd, POLLOUT);
	if (!events)
		return;
	/* Remember a refusal only if TCP connected. If nothing listens at all, the server may be about to start, and
	 * the next connect must find it over RDMA. */
	if (attempt->obstacle == OBSTACLE_RDMA_REFUSED && !(events & POLLERR))
		failure_remember(&attempt->peer, attempt->obstacle);
	plain_rdma_hand_back(attempt->sock);
}

static void fall_back(struct attempt *attempt, int rdma_error)
{
	struct sock *sock = attempt->sock;
	int fd = sock->handle.fd, flags = sys(SYS_fcntl, fd, F_GETFL);
	drop_link(attempt);
	attempt->obstacle = obstacle_of_rdma_error(rdma_error);
	if (attempt->obstacle != OBSTACLE_RDMA_REFUSED)
		failure_remember(&attempt->peer, attempt->obstacle);
	if (plain_rdma_of(sock)->fd < 0) {
		fail(sock, -ECONNABORTED);
		return;
	}
	outcome_fell_back(plain_rdma_of(sock)->fd, &attempt->peer, attempt->obstacle);
	/* The program cannot see the temporary O_NONBLOCK: its own calls on the flags take the control lock too. */
	sys(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);
	int error = sys(SYS_connect, fd, &attempt->peer, ip_address_size(&attempt->peer));
	sys(SYS_fcntl, fd, F_SETFL, flags);
	if (error && error != -EINPROGRESS) {
		fail(sock, error);
		return;
	}
	ordinary_record_connected(plain_rdma_of(sock)->fd, &attempt->peer);
	if (service_watch(&attempt->kernel_watch, fd, EPOLLOUT) != 0)
		plain_rdma_hand_back(sock);
}

static void timed_out(struct service_timer *timer)
{
	fall_back(container_of(timer, struct attempt, deadline), -ETIMEDOUT);
}

static void connect_done(void *owner, struct link *link, int error)
{
	struct attempt *attempt = owner;
	struct sock *sock = attempt->sock;
	if (error) {
		fall_back(attempt, error);
		return;
	}
	attempt->link = NULL;
	attempt_end(plain_rdma_of(sock));
	if ((error = plain_rdma_take_link(sock, link, SIDE_DIALER)) != 0)
		fail(sock, error);
}

static int dial(struct sock *sock, const union ip_address *peer)
{
	int fd = sock->handle.fd;
	struct attempt *attempt = plain_rdma_of(sock)->attempt = malloc(sizeof *attempt);
	if (!attempt)
		return -ENOMEM;
	*attempt = (struct attempt){
		.sock = sock, .peer = *peer, .deadline.expired = timed_out, .kernel_watch.ready = kernel_answered
	};
	const struct rc_terms terms = plain_rdma_terms(fd);
	int error =
		rc_dial(ip_address_of_socket(fd), *peer, &terms, RC_NO_TOKEN, connect_done, attempt, &attempt->link);
	uint64_t timeout = settings()->paths & path_bit(PATH_TCP) ? RDMA_SHORT_TIMEOUT : RDMA_LONG_TIMEOUT;
	return error ? error : service_timer_start(&attempt->deadline, deadline_after(timeout));
}

/* Whether the kernel would begin a connection to another host. Every other case, errors included, is left to the
 * kernel. */
static bool would_leave_host(int fd, const union ip_address *peer)
{
	struct tcp_info info = { 0 };
	socklen_t size = sizeof info;
	sys(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, &info, &size);
	if (info.tcpi_state != TCP_CLOSE || socket_int_option(fd, SOL_SOCKET, SO_DOMAIN) != peer->any.sa_family)
		return false;
	const union ip_address plain = ip_address_unmapped(*peer), source = ip_address_towards(&plain);
	bool is_mapped = plain.any.sa_family != peer->any.sa_family;
	return source.any.sa_family && !ip_address_same_host(&source, peer) &&
	       !(is_mapped && socket_int_option(fd, IPPROTO_IPV6, IPV6_V6ONLY));
}

static enum obstacle try_rdma(int fd, const union ip_address *peer)
{
	struct sock *sock;
	enum obstacle recalled = failure_recall(peer);
	if (recalled)
		return recalled;
	int error = fabric_probe();
	if (!error && (error = plain_rdma_open(fd, SOCK_CONNECTING, &sock)) == 0) {
		sock->connect_unreported = true;
		if ((error = dial(sock, peer)) != 0)
			plain_rdma_hand_back(sock);
	}
	return obstacle_of_rdma_error(error);
}

static bool is_switched_off(const union ip_address *peer)
{
	const struct off_switch state = switching_read();
	return switch_covers(&state, 0, ntohs(peer->v4.sin_port));
}

/* Starts an attempt over RDMA if the socket and the peer qualify, and returns whether it did. */
static bool begin(int fd, const struct sockaddr *address, socklen_t size)
{
	const union ip_address peer = ip_address_from(size >= sizeof(struct sockaddr_in) ? address : NULL, size);
	if (size < ip_address_size(&peer) || !is_rdma_peer(&peer) || is_switched_off(&peer) ||
	    use_that_disables_all() || !would_leave_host(fd, &peer)) {
		program_fd_remove(fd);
		return false;
	}
	enum obstacle obstacle = try_rdma(fd, &peer);
	if (obstacle) {
		program_fd_remove(fd);
		outcome_fell_back(fd, &peer, obstacle);
	}
	return !obstacle;
}

/* A connect that ended in the background is reported to the next call, once. */
static int report_end(struct sock *sock)
{
	if (sock_state(sock) == SOCK_CONNECTED)
		return atomic_exchange(&sock->connect_unreported, false) ? 0 : -EISCONN;
	control_lock();
	int error = atomic_exchange(&sock->connect_error, 0);
	if (!plain_rdma_of(sock)->is_handed_back)
		plain_rdma_hand_back(sock);
	control_unlock();
	return error ? error : NOT_OVER_RDMA;
}

static int wait_for_connect(struct sock *sock, int pending)
{
	if (sock_state(sock) == SOCK_LISTENING)
		return NOT_OVER_RDMA;
	if (pending == -EINPROGRESS && !sock_may_block(sock, 0))
		return pending;
	sock_check_inherited_dial(sock);
	uint64_t deadline = deadline_after(sock->options.send_timeout);
	while (sock_state(sock) == SOCK_CONNECTING) {
		int error =
			sock_may_block(sock, 0) ? sleep_on_word(&sock->state, SOCK_CONNECTING, deadline) : -ETIMEDOUT;
		if (error)
			return error == -ETIMEDOUT ? pending : error;
	}
	return report_end(sock);
}

int shunt_plain_rdma_connect(int fd, const struct sockaddr *address, socklen_t size)
{
	const struct program_fd *entry = program_fd_find(fd);
	if (!entry || !may_change_fd_table())
		return NOT_OVER_RDMA;
	control_lock();
	bool began = entry->role == ROLE_CANDIDATE && begin(fd, address, size);
	struct sock *sock = plain_rdma_hold(fd);
	control_unlock();
	if (!sock)
		return NOT_OVER_RDMA;
	bool disconnects = address && size >= sizeof address->sa_family && address->sa_family == AF_UNSPEC;
	int result;
	pthread_cleanup_push(handle_release_on_cancel, &sock->handle);
	result = disconnects ? refuse_use("connect with AF_UNSPEC")
	                     : wait_for_connect(sock, began ? -EINPROGRESS : -EALREADY);
	pthread_cleanup_pop(true);
	return result;
}
