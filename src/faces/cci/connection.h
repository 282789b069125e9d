/* The CCI face's object behind a cci_connection_t. "The core" in this folder is the endpoint API of <shunt.h>.
 *
 * Events name a connection even after cci_disconnect, so a struct connection must last as long as the core's
 * shunt_connection. Counting those events would cost every message atomic instructions. Instead a struct connection is
 * freed when a new shunt_connection appears at the same address, which proves that the old one and its events are gone,
 * or else with the endpoint. */
#pragma once

#include <stdatomic.h>

#include "faces/cci/endpoint.h"

struct connection {
	struct cci_connection visible;
	shunt_connection *_Atomic core; /* NULL until its first event */
	struct list node;
	bool accepted;
};

static inline struct connection *connection_of(cci_connection_t *visible)
{
	return container_of(visible, struct connection, visible);
}

/* For a connection that the program has seen in an event, and so is bound. */
static inline shunt_connection *core_connection(cci_connection_t *visible)
{
	return atomic_load_explicit(&connection_of(visible)->core, memory_order_relaxed);
}

static inline bool is_reliable(cci_connection_t *connection)
{
	return connection->attribute != CCI_CONN_ATTR_UU;
}

/* Makes a connection that is not yet bound to the core's. Returns NULL if there is no memory. */
struct connection *connection_new(struct endpoint *endpoint, cci_conn_attribute_t attribute, const void *context);
/* Frees an unbound connection, after shunt_connect or shunt_accept has failed. */
void connection_discard(struct connection *connection);
/* Binds the connection to the core's and enters it in the directory, unless another thread has already done so. */
void connection_bind(struct connection *connection, shunt_connection *core);
void connections_free(struct endpoint *endpoint);

static inline bool connection_is_bound(const struct connection *connection)
{
	/* Acquire, paired with the release in connection_bind: a bound connection is in the directory. */
	return atomic_load_explicit(&connection->core, memory_order_acquire) != NULL;
}

/* Returns the connection of an event whose context is the connection's, binding it if need be. The event may come
 * before the call that started the connection returns, and two threads may each hold one, so the first thread binds. */
static inline struct connection *connection_in(const struct shunt_event *event)
{
	struct connection *connection = event->context;
	if (!connection_is_bound(connection))
		connection_bind(connection, event->connection);
	return connection;
}
