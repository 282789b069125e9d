/* Beyond shunt.h: for an endpoint that another part of the core drives, with no program waiting for its events. */
#pragma once

#include <shunt.h>

#include "base/address.h"
#include "base/service.h"
#include "paths/access.h"

/* The timer fires whenever the service thread has queued events. What its own calls queue, the driver fetches. */
void endpoint_set_consumer(shunt_endpoint *endpoint, struct service_timer *consumer);
/* As shunt_next with no time-out, but it only looks in the queue. */
int endpoint_fetch(shunt_endpoint *endpoint, struct shunt_event **event);
/* Polling has stopped: the service thread takes over, until it starts again or, with `stays_armed`, regardless. */
void endpoint_hand_over(shunt_endpoint *endpoint, bool stays_armed);
void endpoint_let_polls_count(shunt_endpoint *endpoint);

/* Makes the peer's library take in what has been sent, even if its driver is expected to poll. */
void connection_nudge(shunt_connection *connection);
/* Whether all that was sent would survive this process. */
bool connection_is_flushed(shunt_connection *connection);
/* NULL once it has been disconnected. */
void *connection_context(const shunt_connection *connection);
union ip_address connection_peer_address(const shunt_connection *connection);
bool connection_may_be_direct(shunt_connection *connection);
/* A word for the peer to find after its CLOSED event, however this end goes. False if the path cannot keep one. */
bool connection_set_last_word(shunt_connection *connection, uint64_t word);
/* 0 if there is none. */
uint64_t connection_peer_last_word(const shunt_connection *connection);
/* For one to another host: marks its packets, and has it end when that host has been silent for `seconds`. */
void connection_tune(shunt_connection *connection, uint8_t type_of_service, int seconds);
/* Takes in what has come, and then ends it as a failure would. */
void connection_hang_up(shunt_connection *connection, const char *why);

/* Does an access here and now, from any memory, or with NULL only asks whether it could. Having done nothing: -EAGAIN
 * while the handle is being looked up, -EOPNOTSUPP if the target would have to serve it, or why it is wrong. */
int connection_access_now(shunt_connection *connection, const struct shunt_handle *handle, struct access *access);
