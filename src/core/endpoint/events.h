/* Making, queuing and freeing events, under the endpoint's lock. */
#pragma once

#include "core/endpoint/endpoint.h"

/* Events of this capacity are kept for reuse. One such event holds an operation with a short message. */
enum { SMALL_EVENT = 384, SPARE_EVENTS_MAX = 2048 };

struct event *event_allocate(shunt_endpoint *endpoint, size_t capacity);
void event_free(struct event *event);
/* Frees the connection's events that the program has not fetched, except DONE events. */
void events_drop_for(shunt_connection *connection);
void events_free_all(shunt_endpoint *endpoint);

static inline char *event_bytes(struct event *event)
{
	return (char *)(event + 1);
}

static inline void event_fill(struct event *event, shunt_connection *connection, enum shunt_event_type type)
{
	struct shunt_event *public = &event->public;
	public->type = type;
	public->status = 0;
	public->connection = connection;
	public->context = connection->context;
	public->data = NULL;
	public->size = 0;
	public->value = 0;
	public->way = SHUNT_WAY_NONE;
	connection->references++;
}

/* Makes an event with room for `capacity` bytes. Returns NULL if memory has run out. */
static inline struct event *event_new(shunt_connection *connection, enum shunt_event_type type, size_t capacity)
{
	shunt_endpoint *endpoint = connection->endpoint;
	struct event *event;
	if (likely(capacity <= SMALL_EVENT && endpoint->spare_count > 0)) {
		event = container_of(endpoint->spare.next, struct event, node);
		list_remove(&event->node);
		endpoint->spare_count--;
	} else if (!(event = event_allocate(endpoint, capacity))) {
		return NULL;
	}
	event_fill(event, connection, type);
	return event;
}

/* Points the event's data at the `size` bytes already written after it, and appends a zero byte. */
static inline void event_set_data(struct event *event, size_t size)
{
	event_bytes(event)[size] = '\0';
	event->public.data = event_bytes(event);
	event->public.size = size;
}

/* Makes an event that holds a copy of the bytes. Returns NULL if memory has run out. */
static inline struct event *event_with_data(shunt_connection *connection, enum shunt_event_type type, const void *bytes,
                                            size_t size)
{
	struct event *event = event_new(connection, type, size + 1);
	if (likely(event)) {
		if (size > 0)
			copy_bytes(event_bytes(event), bytes, size);
		event_set_data(event, size);
	}
	return event;
}

static inline void event_enqueue(struct event *event)
{
	list_append(&event->endpoint->queue, &event->node);
}
