/* shunt_next and shunt_release: the event queue, waiting on it, and the fast path for receiving. */
#include "core/endpoint/events.h"

#include <stdlib.h>

#include "core/endpoint/driven.h"
#include "paths/fast_path.h"

/* Even while the queue never empties, the connections are polled once in so many fetches. Polling a socket costs system
 * calls, for the receive and for the ack. Both are powers of two. */
enum { FETCHES_PER_POLL = 16, FETCHES_PER_SOCKET_POLL = 512, ROUNDS_PER_CLOCK_READ = 16 };

struct event *event_allocate(shunt_endpoint *endpoint, size_t capacity)
{
	capacity = max_size(capacity, SMALL_EVENT);
	struct event *event = malloc(sizeof *event + capacity);
	if (event) {
		event->endpoint = endpoint;
		event->capacity = capacity;
		list_init(&event->node);
	}
	return event;
}

void event_free(struct event *event)
{
	shunt_endpoint *endpoint = event->endpoint;
	shunt_connection *connection = event->public.connection;
	list_remove(&event->node);
	if (likely(event->capacity == SMALL_EVENT && endpoint->spare_count < SPARE_EVENTS_MAX)) {
		list_insert_after(&endpoint->spare, &event->node);
		endpoint->spare_count++;
	} else if (event->capacity > 0) {
		free(event);
	}
	connection_unreference(connection);
}

void events_drop_for(shunt_connection *connection)
{
	/* Only DONE events follow CLOSED, so skip the search, which is quadratic when thousands of connections end at
	 * once. */
	if (connection->end_was_fetched)
		return;
	list_for_each(node, &connection->endpoint->queue) {
		struct event *event = container_of(node, struct event, node);
		if (event->public.connection != connection || event->public.type == SHUNT_EVENT_DONE)
			continue;
		if (event->public.type == SHUNT_EVENT_MESSAGE)
			connection_return_credit(connection, event->public.size);
		event_free(event);
	}
}

void events_free_all(shunt_endpoint *endpoint)
{
	if (endpoint->cached_event) {
		list_remove(&endpoint->cached_event->node);
		free(endpoint->cached_event);
	}
	list_append_all(&endpoint->held, &endpoint->queue);
	list_for_each(node, &endpoint->held)
		event_free(container_of(node, struct event, node));
	list_for_each(node, &endpoint->spare)
		free(container_of(node, struct event, node));
}

/* Past the limit of held messages, other events still get through. */
static struct event *first_but_messages(shunt_endpoint *endpoint)
{
	list_for_each(node, &endpoint->queue) {
		struct event *event = container_of(node, struct event, node);
		if (event->public.type != SHUNT_EVENT_MESSAGE && event->public.type != SHUNT_EVENT_CLOSED)
			return event;
	}
	return NULL;
}

static inline int fetch(shunt_endpoint *endpoint, struct shunt_event **out)
{
	struct event *event = container_of(endpoint->queue.next, struct event, node);
	if (list_empty(&endpoint->queue))
		return -EAGAIN;
	if (unlikely(endpoint->held_messages >= endpoint->option[SHUNT_HELD_MAX]) &&
	    event->public.type == SHUNT_EVENT_MESSAGE && !(event = first_but_messages(endpoint)))
		return -ENOBUFS;
	shunt_connection *connection = event->public.connection;
	list_remove(&event->node);
	list_append(&endpoint->held, &event->node);
	if (event->public.type == SHUNT_EVENT_MESSAGE) {
		endpoint->held_messages++;
		connection_return_credit(connection, event->public.size);
		if (unlikely(connection->status_owed)) {
			connection_pump(connection);
			progress_schedule(connection);
		}
	} else if (event->public.type == SHUNT_EVENT_DONE) {
		connection->pending--;
	} else if (event->public.type == SHUNT_EVENT_CLOSED) {
		connection->end_was_fetched = true;
	}
	*out = &event->public;
	return 0;
}

static inline int poll_once(shunt_endpoint *endpoint, struct shunt_event **out, bool is_last)
{
	int result = endpoint_enter(endpoint);
	if (unlikely(result))
		return result;
	endpoint->has_polled = true;
	unsigned period = endpoint->polled_socket_at ? FETCHES_PER_SOCKET_POLL : FETCHES_PER_POLL;
	if ((++endpoint->poll_count & (period - 1)) == 0 || list_empty(&endpoint->queue))
		progress_poll(endpoint);
	if (unlikely(endpoint->program_fd >= 0) && is_last && list_empty(&endpoint->queue))
		progress_arm_all(endpoint);
	result = fetch(endpoint, out);
	endpoint_leave(endpoint);
	return result;
}

/* Sets fast_source if exactly one connection is hot and it allows the fast path. With no message unfetched, the receive
 * window has room as long as the credit owed stays below CREDIT_BATCH, so take_fast checks only that. */
static void find_fast_source(shunt_endpoint *endpoint)
{
	shunt_connection *connection = container_of(endpoint->hot.next, shunt_connection, in_hot);
	if (endpoint->cached_event && endpoint->hot_count == 1 && list_empty(&endpoint->queue) &&
	    !endpoint->watch_paused && connection_allows_fast_path(connection) && !connection->busy &&
	    connection->window_used == connection->credit_owed &&
	    endpoint->held_messages < endpoint->option[SHUNT_HELD_MAX]) {
		endpoint->fast_source = connection;
		/* Covers later fast polls too: whoever clears has_polled also clears fast_source. */
		endpoint->has_polled = true;
	}
}

/* The fast path of poll_once: takes one message from fast_source in straight-line code. It need not check
 * SHUNT_HELD_MAX, since it fills only cached_event, which only a release supplies. */
static ALWAYS_INLINE int take_fast(shunt_endpoint *endpoint, struct shunt_event **out, enum fast_case which)
{
	enum { ROOM = SMALL_EVENT - 1 };
	shunt_connection *connection = endpoint->fast_source;
	struct event *event = endpoint->cached_event;
	if (unlikely(!event || !connection || connection->credit_owed >= CREDIT_BATCH - message_cost(ROOM)))
		return -EOPNOTSUPP;
	ssize_t size = link_take_fast(connection->link, PLAIN_MESSAGE, event_bytes(event), ROOM, which);
	if (size < 0)
		return (int)size;
	connection->window_used = connection->credit_owed += message_cost((size_t)size);
	connection->messages_received++;
	stats_slot_count_open(&connection->stats_slot, FLOW_RECEIVED, (size_t)size);
	connection->active = connection->heard = true;
	endpoint->cached_event = NULL;
	endpoint->held_messages++;
	event_fill(event, connection, SHUNT_EVENT_MESSAGE);
	event_set_data(event, (size_t)size);
	*out = &event->public;
	return 0;
}

/* As take_fast, for the records of one-sided access. */
static OUT_OF_LINE int take_access_fast(shunt_endpoint *endpoint, struct shunt_event **out)
{
	if (!connection_take_fast(endpoint->fast_source))
		return -EOPNOTSUPP;
	const int result = fetch(endpoint, out);
	if (!list_empty(&endpoint->queue))
		endpoint->fast_source = endpoint->fast_target = NULL;
	return result;
}

/* Returns -EOPNOTSUPP if the caller must use poll_once instead. */
static ALWAYS_INLINE int poll_fast(shunt_endpoint *endpoint, struct shunt_event **out, enum fast_case which)
{
	if (unlikely(!endpoint_enter_fast(endpoint)))
		return -EOPNOTSUPP;
	if (which == FAST_ANY && !endpoint->fast_source)
		find_fast_source(endpoint);
	int result = take_fast(endpoint, out, which);
	if (which == FAST_ANY && result == -EOPNOTSUPP && endpoint->fast_source)
		result = take_access_fast(endpoint, out);
	endpoint_leave_fast(endpoint);
	return result;
}

int endpoint_fetch(shunt_endpoint *endpoint, struct shunt_event **event)
{
	if (likely(endpoint_enter_fast(endpoint))) { /* so that the fast paths stay set up */
		const bool is_empty = list_empty(&endpoint->queue);
		endpoint_leave_fast(endpoint);
		if (likely(is_empty))
			return -EAGAIN;
	}
	int result = endpoint_enter_unbiased(endpoint);
	if (result == 0) {
		result = fetch(endpoint, event);
		endpoint_leave(endpoint);
	}
	return result;
}

static void stop_sleeping(void *argument)
{
	shunt_endpoint *endpoint = argument;
	endpoint_enter(endpoint);
	endpoint->sleepers--;
	endpoint_leave(endpoint);
}

static int sleep_on_descriptors(shunt_endpoint *endpoint, uint64_t deadline)
{
	struct pollfd fds[] = { { endpoint->links_fd, POLLIN, 0 }, { endpoint->signal_fd, POLLIN, 0 } };
	struct timespec left;
	int result;
	pthread_cleanup_push(stop_sleeping, endpoint);
	result = sys_wait(SYS_ppoll, fds, COUNT_OF(fds), timespec_or_null(time_until(deadline), &left));
	pthread_cleanup_pop(false);
	return result;
}

static int sleep_once(shunt_endpoint *endpoint, struct shunt_event **out, uint64_t deadline)
{
	int result = endpoint_enter(endpoint), woken = 0;
	if (result)
		return result;
	progress_arm_all(endpoint);
	if (list_empty(&endpoint->queue)) {
		endpoint->sleepers++;
		endpoint_leave(endpoint);
		woken = sleep_on_descriptors(endpoint, deadline);
		endpoint_enter(endpoint);
		endpoint->sleepers--;
		endpoint->has_polled = true;
		progress_take_signalled(endpoint, true);
	}
	result = fetch(endpoint, out);
	endpoint_leave(endpoint);
	return result == -EAGAIN && woken < 0 ? woken : result;
}

static int wait_for_event(shunt_endpoint *endpoint, struct shunt_event **out, uint64_t timeout)
{
	uint64_t deadline = deadline_after(timeout);
	struct spin spin;
	int result;
	for (spin_begin(&spin, &endpoint->spin_history, deadline, ROUNDS_PER_CLOCK_READ); spin_again(&spin);)
		if ((result = poll_fast(endpoint, out, FAST_ANY)) == 0 ||
		    (result != -EAGAIN && (result = poll_once(endpoint, out, false)) != -EAGAIN)) {
			spin_succeeded(&spin);
			return result;
		}
	while ((result = sleep_once(endpoint, out, deadline)) == -EAGAIN && time_until(deadline) > 0)
		;
	return result;
}

static OUT_OF_LINE int next_any(shunt_endpoint *endpoint, struct shunt_event **event, int timeout_ms)
{
	claims_count_call();
	int result = poll_fast(endpoint, event, FAST_ANY);
	if (result == -EOPNOTSUPP)
		result = poll_once(endpoint, event, timeout_ms == 0);
	if (likely(result != -EAGAIN || timeout_ms == 0))
		return result;
	return wait_for_event(endpoint, event, duration_of_milliseconds(timeout_ms));
}

int shunt_next(shunt_endpoint *endpoint, struct shunt_event **event, int timeout_ms)
{
	if (unlikely(!endpoint || !event))
		return -EINVAL;
	int result = poll_fast(endpoint, event, FAST_SMALL);
	if (likely(result == 0))
		return 0;
	if (result == -EAGAIN && timeout_ms == 0 && likely(!claims_review_is_due()))
		return result;
	return next_any(endpoint, event, timeout_ms);
}

static OUT_OF_LINE void release_slow_path(struct event *event)
{
	shunt_endpoint *endpoint = event->endpoint;
	if (endpoint_enter(endpoint) != 0)
		return;
	endpoint->held_messages -= event->public.type == SHUNT_EVENT_MESSAGE;
	if (!endpoint->cached_event && event->capacity == SMALL_EVENT) {
		endpoint->cached_event = event;
		connection_unreference(event->public.connection);
	} else {
		event_free(event);
	}
	endpoint_leave(endpoint);
}

/* The fast path of shunt_release. fast_source holds a reference of its own, so the count cannot reach 0 here. */
static inline bool release_fast(shunt_endpoint *endpoint, struct event *event)
{
	shunt_connection *connection = event->public.connection;
	if (unlikely(connection != endpoint->fast_source || endpoint->cached_event || event->capacity != SMALL_EVENT ||
	             event->public.type != SHUNT_EVENT_MESSAGE))
		return false;
	endpoint->held_messages--;
	endpoint->cached_event = event;
	connection->references--;
	return true;
}

void shunt_release(struct shunt_event *public)
{
	struct event *event = (struct event *)public;
	if (unlikely(!event))
		return;
	shunt_endpoint *endpoint = event->endpoint;
	if (likely(endpoint_enter_fast(endpoint))) {
		bool released = release_fast(endpoint, event);
		endpoint_leave_fast(endpoint);
		if (likely(released))
			return;
	}
	release_slow_path(event);
}
