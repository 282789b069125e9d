/* Opening and closing an endpoint, and its options. */
#include <netinet/in.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/own_fd.h"
#include "core/endpoint/events.h"

enum { LIMIT_DEFAULT = 4096, INLINE_SIZE = 128 /* a 64-byte message with its heads and an ack */ };
#define MICROSECONDS_MAX (UINT64_C(1) << 48)
_Static_assert(SHUNT_PATH_SHM == 1 << PATH_SHM && SHUNT_PATH_TCP == 1 << PATH_TCP, "the public names match");

static int listen_at(const struct sockaddr_storage *address, socklen_t size)
{
	int fd = own_fd_private(sys(SYS_socket, address->ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK));
	if (fd < 0)
		return fd;
	sys_set_int_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (address->ss_family == AF_INET6)
		sys_set_int_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	int error = sys(SYS_bind, fd, address, size);
	if (!error)
		error = sys(SYS_listen, fd, INT_MAX);
	if (error)
		own_fd_close(&fd);
	return error ? error : fd;
}

static int listen_at_uri(const char *uri)
{
	struct sockaddr_storage address;
	socklen_t size;
	int error = uri_parse(uri, true, &address, &size);
	int fd = error ? error : listen_at(&address, size);
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)&address;
	if (error || fd != -EAFNOSUPPORT || !IN6_IS_ADDR_UNSPECIFIED(&v6->sin6_addr))
		return fd;
	/* The URI asks for every address, and this host has no IPv6: listen on IPv4's wildcard. */
	const struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = v6->sin6_port };
	memcpy(&address, &any, sizeof any);
	return listen_at(&address, sizeof any);
}

static void endpoint_free(shunt_endpoint *endpoint)
{
	batching_close(endpoint);
	acceptor_abandon(&endpoint->acceptor);
	own_fd_close(&endpoint->acceptor.fd);
	progress_close(endpoint);
	events_free_all(endpoint);
	regions_free_all(endpoint);
	free(endpoint);
}

static int start(shunt_endpoint *endpoint, int fd)
{
	*endpoint = (shunt_endpoint){
		.epoch = process_epoch,
		.option = { [SHUNT_PENDING_MAX] = LIMIT_DEFAULT,
		            [SHUNT_HELD_MAX] = LIMIT_DEFAULT,
		            [SHUNT_PATHS] = settings()->paths },
		.links_fd = -1,
		.signal_fd = -1,
		.program_fd = -1,
		.acceptor = { .fd = fd,
		              .arrived = connection_arrived,
		              .drop_unfinished = connection_drop_half_open,
		              .listener_terms.terms = { .service = SERVICE_ENDPOINT,
		                                        .paths = settings()->paths,
		                                        .send_queue = settings()->rsocket.send_queue,
		                                        .receive_queue = settings()->rsocket.receive_queue,
		                                        .inline_size = INLINE_SIZE } },
	};
	struct list *lists[] = { &endpoint->queue,   &endpoint->held,        &endpoint->spare,    &endpoint->hot,
		                 &endpoint->regions, &endpoint->connections, &endpoint->half_open };
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		list_init(lists[i]);
	shared_lock_init_private(&endpoint->lock);
	uri_of_socket(fd, endpoint->uri);
	batching_open(endpoint);
	int error = progress_open(endpoint);
	return error ? error : acceptor_start(&endpoint->acceptor);
}

int shunt_open(const char *uri, shunt_endpoint **out)
{
	int error = out ? log_check_settings() : -EINVAL;
	if (error)
		return error;
	int fd = listen_at_uri(uri ? uri : "shunt://");
	if (fd < 0)
		return fd;
	shunt_endpoint *endpoint = malloc(sizeof *endpoint);
	control_lock();
	if (!endpoint)
		own_fd_close(&fd);
	else if ((error = start(endpoint, fd)) != 0)
		endpoint_free(endpoint);
	else
		*out = endpoint;
	control_unlock();
	return endpoint ? error : -ENOMEM;
}

const char *shunt_uri(const shunt_endpoint *endpoint)
{
	return endpoint->uri;
}

/* Stops accepting, abandons every connection and closes the links that it can. Returns whether every link is closed. */
static bool close_connections(shunt_endpoint *endpoint, bool by_force)
{
	bool all_closed = true;
	acceptor_abandon(&endpoint->acceptor);
	own_fd_close(&endpoint->acceptor.fd);
	endpoint_enter_unbiased(endpoint);
	list_for_each(node, &endpoint->connections) {
		shunt_connection *connection = container_of(node, shunt_connection, in_endpoint);
		connection->references++;
		connection_abandon(connection);
		if (by_force || connection->state != CONNECTION_OPEN)
			connection_end(connection, -ECANCELED, "this end disconnected");
		all_closed &= connection->state == CONNECTION_ENDED && connection_close_link(connection, by_force);
		connection_unreference(connection);
	}
	endpoint_leave(endpoint);
	return all_closed;
}

void shunt_close(shunt_endpoint *endpoint)
{
	if (!endpoint || endpoint->epoch != process_epoch)
		return;
	const struct timespec pause = { .tv_nsec = MILLISECOND / 4 };
	uint64_t deadline = deadline_after(LINGER);
	control_lock();
	while (!close_connections(endpoint, time_until(deadline) == 0)) {
		control_unlock();
		sys(SYS_nanosleep, &pause);
		control_lock();
	}
	endpoint_free(endpoint);
	control_unlock();
}

static int set_for_connection(shunt_connection *connection, enum shunt_option option, uint64_t value)
{
	if (option == SHUNT_TIMEOUT_US)
		connection->timeout = value * MICROSECOND;
	else if (option == SHUNT_KEEPALIVE_US)
		deadlines_set_keepalive(connection, value);
	else
		return -EINVAL;
	return 0;
}

static int set_for_endpoint(shunt_endpoint *endpoint, enum shunt_option option, uint64_t value)
{
	if (option == SHUNT_PATHS && (value == 0 || value > ALL_PATHS))
		return -EINVAL;
	if ((option == SHUNT_PENDING_MAX || option == SHUNT_HELD_MAX) && value == 0)
		return -EINVAL;
	if ((option == SHUNT_TYPE_OF_SERVICE && value > UINT8_MAX) || (option == SHUNT_DEVICE_ATOMICS && value > 1))
		return -EINVAL;
	if (option == SHUNT_TYPE_OF_SERVICE)
		socket_set_type_of_service(endpoint->acceptor.fd, (int)value);
	if (option == SHUNT_PATHS)
		value = endpoint->acceptor.listener_terms.terms.paths = (unsigned)value & settings()->paths;
	if (option == SHUNT_KEEPALIVE_US)
		list_for_each(node, &endpoint->connections)
			deadlines_set_keepalive(container_of(node, shunt_connection, in_endpoint), value);
	endpoint->option[option] = value;
	return 0;
}

static bool is_valid(const shunt_endpoint *endpoint, const shunt_connection *connection, enum shunt_option option)
{
	if (connection && (connection->endpoint != endpoint || option > SHUNT_KEEPALIVE_US))
		return false;
	return endpoint && (unsigned)option < OPTION_COUNT;
}

int shunt_set_option(shunt_endpoint *endpoint, shunt_connection *connection, enum shunt_option option, uint64_t value)
{
	if (!is_valid(endpoint, connection, option) || value > MICROSECONDS_MAX)
		return -EINVAL;
	control_lock();
	int error = endpoint_enter_unbiased(endpoint);
	if (!error) {
		error = connection ? set_for_connection(connection, option, value)
		                   : set_for_endpoint(endpoint, option, value);
		endpoint_leave(endpoint);
	}
	control_unlock();
	return error;
}

int shunt_get_option(shunt_endpoint *endpoint, shunt_connection *connection, enum shunt_option option, uint64_t *value)
{
	int error = is_valid(endpoint, connection, option) && value ? endpoint_enter_unbiased(endpoint) : -EINVAL;
	if (error)
		return error;
	if (connection)
		*value = (option == SHUNT_TIMEOUT_US ? connection->timeout : connection->keepalive) / MICROSECOND;
	else
		*value = endpoint->option[option];
	endpoint_leave(endpoint);
	return 0;
}
