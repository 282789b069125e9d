#include "core/endpoint/driven.h"

#include <netinet/tcp.h>

#include "core/endpoint/operation.h"

void endpoint_set_consumer(shunt_endpoint *endpoint, struct service_timer *consumer)
{
	endpoint_enter_unbiased(endpoint);
	endpoint->consumer = consumer;
	endpoint_leave(endpoint);
}

void endpoint_hand_over(shunt_endpoint *endpoint, bool stays_armed)
{
	endpoint_enter_unbiased(endpoint);
	endpoint->stays_armed = stays_armed;
	endpoint->has_polled = false;
	progress_resume_watch(endpoint);
	progress_arm_all(endpoint);
	endpoint_leave(endpoint);
}

void endpoint_resume_polling(shunt_endpoint *endpoint)
{
	endpoint_enter_unbiased(endpoint);
	endpoint->stays_armed = false;
	endpoint->has_polled = false;
	endpoint_leave(endpoint);
}

static bool is_on_shm(const shunt_connection *connection)
{
	return connection->state == CONNECTION_OPEN && connection->link->path == PATH_SHM;
}

void connection_wake_peer(shunt_connection *connection)
{
	endpoint_enter_unbiased(connection->endpoint);
	if (is_on_shm(connection)) { /* on other paths every record is urgent */
		connection->ping_owed = true;
		connection_pump(connection);
		progress_schedule(connection);
	}
	endpoint_leave(connection->endpoint);
}

void connection_count_served_access(shunt_connection *connection)
{
	endpoint_enter_unbiased(connection->endpoint);
	stats_slot_set_way(&connection->stats_slot, STATS_SERVED);
	endpoint_leave(connection->endpoint);
}

bool connection_is_flushed(shunt_connection *connection)
{
	endpoint_enter_unbiased(connection->endpoint);
	bool is_flushed = list_empty(&connection->queued) && list_empty(&connection->started);
	endpoint_leave(connection->endpoint);
	return is_flushed;
}

void *connection_context(const shunt_connection *connection)
{
	return connection->abandoned ? NULL : connection->context;
}

union ip_address connection_peer_address(const shunt_connection *connection)
{
	return connection->peer_address;
}

bool connection_may_be_direct(shunt_connection *connection)
{
	endpoint_enter_unbiased(connection->endpoint);
	bool may = is_on_shm(connection) && connection->link->peer.same_user;
	endpoint_leave(connection->endpoint);
	return may;
}

bool connection_set_final_value(shunt_connection *connection, uint64_t word)
{
	endpoint_enter_unbiased(connection->endpoint);
	/* The value must not overtake operations that are still queued here. */
	bool can = is_on_shm(connection) && list_empty(&connection->queued);
	if (can)
		connection->link->ops->set_final_value(connection->link, word);
	shared_unlock(&connection->endpoint->lock); /* and not endpoint_leave, so that the fast paths stay set up */
	return can;
}

uint64_t connection_peer_final_value(const shunt_connection *connection)
{
	return connection->peer_final_value;
}

void connection_set_tcp_options(shunt_connection *connection, uint8_t type_of_service, int seconds)
{
	enum { PROBES = 4 };
	endpoint_enter_unbiased(connection->endpoint);
	if (connection->link && connection->link->path == PATH_TCP) {
		int fd = connection->link->fd;
		socket_set_type_of_service(fd, type_of_service);
		sys_set_int_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
		sys_set_int_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds / PROBES);
		sys_set_int_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, seconds / PROBES);
		sys_set_int_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
	}
	endpoint_leave(connection->endpoint);
}

void connection_hang_up(shunt_connection *connection, const char *why)
{
	enum { ROUNDS_MAX = 64 };
	endpoint_enter_unbiased(connection->endpoint);
	for (int round = 0;
	     round < ROUNDS_MAX && connection->state == CONNECTION_OPEN && connection_progress(connection, INT_MAX);
	     round++)
		;
	connection_end(connection, -ECONNRESET, why);
	endpoint_leave(connection->endpoint);
}
