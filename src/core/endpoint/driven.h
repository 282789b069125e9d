/* Calls beyond <shunt.h>, for an endpoint whose events are consumed by another part of the core (the software adapter)
 * instead of by a program. Call them without the endpoint's lock; those that need it take it. */
#pragma once

#include <shunt.h>

#include "base/address.h"
#include "base/service.h"

/* Sets the timer that is started whenever the service thread has queued events. Events queued by the consumer's own
 * calls do not start the timer: the consumer fetches those itself. */
void endpoint_set_consumer(shunt_endpoint *endpoint, struct service_timer *consumer);
/* Like shunt_next with a time-out of 0, but only takes from the queue and does not poll the connections. */
int endpoint_fetch(shunt_endpoint *endpoint, struct shunt_event **event);
/* Says that the consumer has stopped polling: arms every connection, so that the service thread handles arrivals. That
 * lasts until the next poll or, with `stays_armed`, until endpoint_resume_polling. */
void endpoint_hand_over(shunt_endpoint *endpoint, bool stays_armed);
/* Clears `stays_armed`, so that polls take connections back from the service thread again. */
void endpoint_resume_polling(shunt_endpoint *endpoint);

/* Makes the peer's service thread receive what has been sent, even if the peer's consumer is expected to poll. */
void connection_wake_peer(shunt_connection *connection);
/* Tells `shunt stat` that the consumer has sent an access in its own messages. */
void connection_count_served_access(shunt_connection *connection);
/* Whether all that was sent would survive this process. */
bool connection_is_flushed(shunt_connection *connection);
/* The connection's context, or NULL after shunt_disconnect. */
void *connection_context(const shunt_connection *connection);
union ip_address connection_peer_address(const shunt_connection *connection);
/* Whether direct access is worth trying: the connection is open, on shared memory, and to a process of the same
 * user. */
bool connection_may_be_direct(shunt_connection *connection);
/* Stores a 64-bit value in shared memory, which the peer can read after its CLOSED event even if this process is
 * killed. Returns false on other paths, or while operations are still queued. */
bool connection_set_final_value(shunt_connection *connection, uint64_t word);
/* The value that the peer stored with connection_set_final_value, or 0 if there is none. */
uint64_t connection_peer_final_value(const shunt_connection *connection);
/* On the tcp path, sets IP_TOS and makes the connection end once the peer's host has been silent for `seconds`. Does
 * nothing on other paths. */
void connection_set_tcp_options(shunt_connection *connection, uint8_t type_of_service, int seconds);
/* Receives the records that have already arrived, and then ends the connection with -ECONNRESET. */
void connection_hang_up(shunt_connection *connection, const char *why);
