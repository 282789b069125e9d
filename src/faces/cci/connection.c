#include "faces/cci/connection.h"

#include <stdlib.h>

struct connection *connection_new(struct endpoint *endpoint, cci_conn_attribute_t attribute, const void *context)
{
	struct connection *connection = calloc(1, sizeof *connection);
	if (!connection)
		return NULL;
	connection->visible = (struct cci_connection){
		.max_send_size = endpoint->visible.device->max_send_size,
		.endpoint = &endpoint->visible,
		.attribute = attribute,
		.context = (void *)context,
	};
	pthread_mutex_lock(&endpoint->lock);
	bool has_room = directory_reserve(&endpoint->directory);
	if (has_room)
		list_append(&endpoint->connections, &connection->node);
	pthread_mutex_unlock(&endpoint->lock);
	if (has_room)
		return connection;
	free(connection);
	return NULL;
}

static void forget(struct endpoint *endpoint, struct connection *connection)
{
	directory_unreserve(&endpoint->directory);
	list_remove(&connection->node);
	free(connection);
}

void connection_discard(struct connection *connection)
{
	struct endpoint *endpoint = endpoint_of(connection->visible.endpoint);
	pthread_mutex_lock(&endpoint->lock);
	forget(endpoint, connection);
	pthread_mutex_unlock(&endpoint->lock);
}

void connection_bind(struct connection *connection, shunt_connection *core)
{
	struct endpoint *endpoint = endpoint_of(connection->visible.endpoint);
	pthread_mutex_lock(&endpoint->lock);
	if (!connection->core) {
		struct connection *previous = directory_enter(&endpoint->directory, core, connection);
		if (previous)
			forget(endpoint, previous);
		/* Release, paired with the acquire in connection_in. */
		atomic_store_explicit(&connection->core, core, memory_order_release);
	}
	pthread_mutex_unlock(&endpoint->lock);
}

void connections_free(struct endpoint *endpoint)
{
	list_for_each(node, &endpoint->connections)
		free(container_of(node, struct connection, node));
	directory_free(&endpoint->directory);
}
