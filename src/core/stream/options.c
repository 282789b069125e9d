/* Getting and setting a socket's options. docs/reference/rsockets.md says what each option does on each path. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "base/clock.h"
#include "core/stream/sock.h"

enum {

	/* With a smaller buffer, the kernel's window falls below one loopback segment, and TCP waits on timers. */
	KERNEL_BUFFER_MIN = 64 * KIB,

	QUEUE_MIN = 16,
	QUEUE_MAX = 65534,

	ROUTE_ENTRY_SIZE = 72,
	ROUTE_ENTRIES_MAX = 16,
};

/* Rounds down to a slot count that the rsockets protocol can encode in its one byte. */
static uint32_t round_map_slots(uint32_t slots)
{
	enum { EXACT_MAX = 128, STEP = 256, SLOTS_MAX = 127 * STEP };
	return (uint32_t)(slots < STEP ? min_size(slots, EXACT_MAX) : min_size(slots - slots % STEP, SLOTS_MAX));
}

struct sock_options sock_default_options(void)
{
	const struct rsocket_defaults *defaults = &settings()->rsocket;
	return (struct sock_options){
		.send_timeout = NEVER,
		.receive_timeout = NEVER,
		.number = { [OPTION_SEND_BUFFER] = defaults->send_buffer,
		            [OPTION_RECEIVE_BUFFER] = defaults->receive_buffer,
		            [OPTION_SEND_QUEUE] = (uint32_t)min_size(defaults->send_queue, QUEUE_MAX),
		            [OPTION_RECEIVE_QUEUE] = (uint32_t)min_size(defaults->receive_queue, QUEUE_MAX),
		            [OPTION_INLINE] = (uint32_t)min_size(defaults->inline_size, QUEUE_MAX),
		            [OPTION_MAP_SLOTS] = round_map_slots(defaults->map_slots) },
		.paths = (uint8_t)settings()->paths,
	};
}

struct terms sock_terms(const struct sock *sock)
{
	return (struct terms){
		.service = SERVICE_STREAM,
		.paths = sock->options.paths,
		.map_slots = (uint16_t)sock->options.number[OPTION_MAP_SLOTS],
		.send_buffer = sock->options.number[OPTION_SEND_BUFFER],
		.receive_buffer = sock->options.number[OPTION_RECEIVE_BUFFER],
		.send_queue = sock->options.number[OPTION_SEND_QUEUE],
		.receive_queue = sock->options.number[OPTION_RECEIVE_QUEUE],
		.inline_size = sock->options.number[OPTION_INLINE],
	};
}

struct listener_terms sock_listener_terms(const struct sock *sock)
{
	struct listener_terms listener_terms = { .terms = sock_terms(sock) };
	memcpy(listener_terms.owner_data, &sock->options, sizeof sock->options);
	return listener_terms;
}

/* Passes the program's TCP_NODELAY on to the kernel, on the TCP path only: doorbells are never delayed. Takes the
 * control lock, which the hello holds until it has made its own last change to that option. */
static void apply_delay(struct sock *sock)
{
	control_lock();
	if (sock->link && sock->link->path == PATH_TCP)
		sys_set_int_option(sock->handle.fd, IPPROTO_TCP, TCP_NODELAY, !sock->options.asked_for_delay);
	control_unlock();
}

static void apply_keepalive(struct sock *sock)
{
	int fd = sock->handle.fd;
	if (sock->link->ops->keep_alive)
		sock->link->ops->keep_alive(sock->link,
		                            socket_int_option(fd, SOL_SOCKET, SO_KEEPALIVE)
		                                    ? (unsigned)socket_int_option(fd, IPPROTO_TCP, TCP_KEEPIDLE)
		                                    : 0);
}

void sock_apply_link_options(struct sock *sock)
{
	uint32_t *number = sock->options.number;
	const struct link_facts *facts = sock->link->facts;
	number[OPTION_SEND_QUEUE] = (uint32_t)max_size(number[OPTION_SEND_QUEUE], QUEUE_MIN);
	number[OPTION_RECEIVE_QUEUE] = (uint32_t)max_size(number[OPTION_RECEIVE_QUEUE], QUEUE_MIN);
	if (facts) {
		number[OPTION_SEND_QUEUE] = facts->send_queue;
		number[OPTION_RECEIVE_QUEUE] = facts->receive_queue;
		number[OPTION_INLINE] = facts->inline_size;
	}
	apply_keepalive(sock);
	if (sock->options.asked_for_delay)
		apply_delay(sock);
}

/* Whether the options that shape a connection can still change. */
static bool options_can_change(const struct sock *sock)
{
	return (sock_state(sock) == SOCK_IDLE && !sock->options_are_fixed) || sock_state(sock) == SOCK_LISTENING;
}

static int copy_in(void *to, size_t size, const void *value, socklen_t offered)
{
	if (offered < size)
		return -EINVAL;
	if (!value)
		return -EFAULT;
	memcpy(to, value, size);
	return 0;
}

static int copy_out(const void *from, size_t size, void *value, socklen_t *room)
{
	*room = (socklen_t)min_size(size, *room);
	if (*room > 0)
		memcpy(value, from, *room);
	return 0;
}

static int copy_out_text(const char *text, char *value, socklen_t *room)
{
	copy_out(text, strlen(text) + 1, value, room);
	if (*room > 0)
		value[*room - 1] = '\0';
	return 0;
}

static int set_buffer(struct sock *sock, enum sock_option option, uint32_t size)
{
	if (!options_can_change(sock))
		return 0;
	size = (uint32_t)min_size(size, INT_MAX / 2);
	sock->options.number[option] = 2 * size;
	return sys_set_int_option(sock->handle.fd, SOL_SOCKET, option == OPTION_SEND_BUFFER ? SO_SNDBUF : SO_RCVBUF,
	                          (int)max_size(size, KERNEL_BUFFER_MIN));
}

static int set_number(struct sock *sock, enum sock_option option, const void *value, socklen_t size)
{
	uint32_t number;
	int error = copy_in(&number, sizeof number, value, size);
	if (error)
		return error;
	if (option == OPTION_SEND_BUFFER || option == OPTION_RECEIVE_BUFFER)
		return set_buffer(sock, option, number);
	if (option == OPTION_NO_DELAY) {
		sock->options.asked_for_delay = !number;
		apply_delay(sock);
	}
	if (option == OPTION_NO_DELAY || option == OPTION_URGENT_INLINE)
		number = number != 0;
	else if (!options_can_change(sock))
		return -EINVAL;
	else
		number = option == OPTION_MAP_SLOTS ? round_map_slots(number) : (uint32_t)min_size(number, QUEUE_MAX);
	sock->options.number[option] = number;
	return 0;
}

static int set_timeout(_Atomic uint64_t *timeout, const void *value, socklen_t size)
{
	struct timeval time;
	int error = copy_in(&time, sizeof time, value, size);
	if (error)
		return error;
	if (time.tv_usec < 0 || time.tv_usec >= 1000000)
		return -EDOM;
	if (time.tv_sec < 0)
		*timeout = 0;
	else
		*timeout = time.tv_sec || time.tv_usec ? duration_of(time.tv_sec, time.tv_usec) : NEVER;
	return 0;
}

static int get_timeout(uint64_t timeout, void *value, socklen_t *size)
{
	struct timeval time = timeval_of(timeout == NEVER ? 0 : timeout);
	return copy_out(&time, sizeof time, value, size);
}

static int set_route(struct sock *sock, const void *value, socklen_t size)
{
	if (!options_can_change(sock) || size == 0 || size % ROUTE_ENTRY_SIZE ||
	    size > ROUTE_ENTRIES_MAX * ROUTE_ENTRY_SIZE)
		return -EINVAL;
	void *route = malloc(size);
	int error = route ? copy_in(route, size, value, size) : -ENOMEM;
	free(error ? route : sock->route);
	if (!error) {
		sock->route = route;
		sock->route_size = size;
	}
	return error;
}

static int set_paths(struct sock *sock, const char *text, socklen_t size)
{
	unsigned paths;
	if (!text)
		return -EFAULT;
	if (!options_can_change(sock) || !path_list_parse(text, strnlen(text, size), &paths))
		return -EINVAL;
	sock->options.paths = (uint8_t)(paths & settings()->paths);
	return 0;
}

static int set_option(struct sock *sock, enum sock_option option, const void *value, socklen_t size)
{
	switch (option) {
	case OPTION_SEND_TIMEOUT:
		return set_timeout(&sock->options.send_timeout, value, size);
	case OPTION_RECEIVE_TIMEOUT:
		return set_timeout(&sock->options.receive_timeout, value, size);
	case OPTION_LINGER:
		return copy_in(&sock->options.linger, sizeof sock->options.linger, value, size);
	case OPTION_ROUTE:
		return set_route(sock, value, size);
	case OPTION_ALLOWED_PATHS:
		return set_paths(sock, value, size);
	default:
		return option < OPTION_NUMBER_COUNT ? set_number(sock, option, value, size) : -ENOPROTOOPT;
	}
}

int shunt_sock_set_option(int fd, enum sock_option option, const void *value, socklen_t size)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	control_lock();
	int error = set_option(sock, option, value, size);
	if (!error && sock->listener) {
		struct listener_terms listener_terms = sock_listener_terms(sock);
		listener_update(sock->listener, sock->backlog, &listener_terms);
	}
	control_unlock();
	sock_release(sock);
	return error;
}

static int get_error(struct sock *sock, void *value, socklen_t *size)
{
	bool pending = sock_ready(sock, 0, KERNEL_UNASKED) & POLLERR;
	int error = -atomic_exchange(&sock->connect_error, 0);
	if (pending && sock->link && !atomic_exchange(&sock->link->status->error_reported, true))
		error = -sock->link->status->error;
	return copy_out(&error, sizeof error, value, size);
}

static int get_option(struct sock *sock, enum sock_option option, void *value, socklen_t *size)
{
	const char *failure = sock->link ? sock->link->status->why : NULL;
	const char *path;
	char paths[PATH_LIST_MAX];
	switch (option) {
	case OPTION_SEND_TIMEOUT:
		return get_timeout(sock->options.send_timeout, value, size);
	case OPTION_RECEIVE_TIMEOUT:
		return get_timeout(sock->options.receive_timeout, value, size);
	case OPTION_LINGER:
		return copy_out(&sock->options.linger, sizeof sock->options.linger, value, size);
	case OPTION_ERROR:
		return get_error(sock, value, size);
	case OPTION_ROUTE:
		return sock->link && sock->link->facts
		               ? copy_out(sock->link->facts->route, sock->link->facts->route_size, value, size)
		               : copy_out(sock->route, sock->route_size, value, size);
	case OPTION_PATH:
		return (path = sock->kind->path(sock)) ? copy_out_text(path, value, size) : -ENOTCONN;
	case OPTION_REASON:
		return copy_out_text(failure ? failure : sock->reason, value, size);
	case OPTION_ALLOWED_PATHS:
		path_list_format(sock->options.paths, paths);
		return copy_out_text(paths, value, size);
	default:
		return copy_out(&sock->options.number[option], sizeof(uint32_t), value, size);
	}
}

int shunt_sock_get_option(int fd, enum sock_option option, void *value, socklen_t *size)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	control_lock();
	int error = size && (value || *size == 0) ? get_option(sock, option, value, size) : -EFAULT;
	control_unlock();
	sock_release(sock);
	return error;
}

int shunt_sock_set_kernel_option(int fd, int level, int name, const void *value, socklen_t size)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	int error = sys(SYS_setsockopt, fd, level, name, value, size);
	/* For rsockets there is one type of service, whatever the family. */
	if (!error && level == IPPROTO_IP && name == IP_TOS && sock->family == AF_INET6 && size > 0)
		error = sys_set_int_option(fd, IPPROTO_IPV6, IPV6_TCLASS, *(const uint8_t *)value);
	if (!error && level == IPPROTO_IPV6 && name == IPV6_TCLASS)
		error = sys_set_int_option(fd, IPPROTO_IP, IP_TOS, socket_int_option(fd, level, name));
	if (!error && sock_state(sock) == SOCK_CONNECTED)
		apply_keepalive(sock);
	sock_release(sock);
	return error;
}

int shunt_sock_get_kernel_option(int fd, int level, int name, void *value, socklen_t *size)
{
	struct sock *sock = sock_hold(fd);
	if (!sock)
		return -EBADF;
	int error = sys(SYS_getsockopt, fd, level, name, value, size);
	sock_release(sock);
	return error;
}
