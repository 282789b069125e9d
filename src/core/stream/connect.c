/* connect for stream sockets. The service thread dials and does the handshake; a blocking connect only waits for it. */
#include "base/clock.h"
#include "base/sleep.h"
#include "core/stream/sock.h"

static void connect_done(void *owner, struct handshake *handshake, int error, const char *reason)
{
	struct sock *sock = owner;
	sock->dial = NULL;
	if (error)
		explain(sock->reason, error, "%s", reason);
	else if ((error = sock_take_handshake(sock, handshake)) != 0)
		sys(SYS_shutdown, sock->handle.fd, SHUT_RDWR);
	if (error) {
		sock->connect_error = error;
		sock->connect_failed = true;
		sock_set_state(sock, SOCK_IDLE);
	}
}

bool sock_check_inherited_dial(struct sock *sock)
{
	if (sock_state(sock) != SOCK_CONNECTING || sock->dial_epoch == process_epoch)
		return false;
	/* The compare-and-swap is enough, with no lock: no service thread in this process has seen the dial, which
	 * stays allocated until close. */
	uint32_t connecting = SOCK_CONNECTING;
	sock->connect_error = -ECONNABORTED;
	sock->connect_failed = true;
	atomic_compare_exchange_strong(&sock->state, &connecting, SOCK_IDLE);
	return true;
}

int sock_await_connection(struct sock *sock, bool may_block, uint64_t deadline)
{
	sock_check_inherited_dial(sock);
	while (sock_state(sock) == SOCK_CONNECTING) {
		int error = may_block ? sleep_on_word(&sock->state, SOCK_CONNECTING, deadline) : -EAGAIN;
		if (error)
			return error == -ETIMEDOUT ? -EAGAIN : error;
	}
	if (sock_state(sock) == SOCK_CONNECTED)
		return 0;
	int error = atomic_exchange(&sock->connect_error, 0);
	return error ? error : -ENOTCONN;
}

/* Starts a connect, under the control lock. Returns -EINPROGRESS if it began now, -EALREADY if one was under way, or
 * else connect's final result. */
static int begin(struct sock *sock, const struct sockaddr *address, socklen_t size)
{
	sock_check_inherited_dial(sock);
	enum sock_state state = sock_state(sock);
	if (state == SOCK_CONNECTING)
		return -EALREADY;
	/* As in TCP, a connect that ended in the background is reported to the next call, once. */
	if (state != SOCK_IDLE)
		return state == SOCK_CONNECTED && atomic_exchange(&sock->connect_unreported, false) ? 0 : -EISCONN;
	int error = atomic_exchange(&sock->connect_error, 0);
	if (error)
		return error;
	if (sock->dial)
		return -ECONNABORTED; /* the kernel's socket is still the parent's */
	if (address && size >= sizeof address->sa_family && address->sa_family == AF_UNSPEC)
		return 0;
	struct terms terms = sock_terms(sock);
	terms.route = sock->route;
	terms.route_size = sock->route_size;
	error = dial_start(sock->handle.fd, address, size, &terms, connect_done, sock, &sock->dial, sock->reason);
	if (error)
		return error;
	sock->dial_epoch = process_epoch;
	sock->connect_failed = false;
	sock->connect_unreported = true;
	sock_set_state(sock, SOCK_CONNECTING);
	return -EINPROGRESS;
}

static int wait_for_end(struct sock *sock, int pending)
{
	int error = sock_await_connection(sock, true, deadline_after(sock->options.send_timeout));
	if (!error)
		sock->connect_unreported = false;
	if (error == -ENOTCONN) /* another thread took the error */
		return -ECONNABORTED;
	return error == -EAGAIN ? pending : error;
}

int stream_connect(struct sock *sock, const struct sockaddr *address, socklen_t size)
{
	control_lock();
	int result = begin(sock, address, size);
	control_unlock();
	return (result == -EINPROGRESS || result == -EALREADY) && sock_may_block(sock, 0) ? wait_for_end(sock, result)
	                                                                                  : result;
}

void *shunt_sock_find_route(const struct sockaddr *from, socklen_t from_size, const struct sockaddr *to,
                            socklen_t to_size, size_t *size)
{
	const union ip_address source = ip_address_from(from, from_size), destination = ip_address_from(to, to_size);
	bool is_wanted = (settings()->paths & path_bit(PATH_RDMA)) && !ip_address_is_loopback(&destination);
	return is_wanted ? fabric_find_route(&source, &destination, size) : NULL;
}
