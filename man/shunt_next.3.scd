shunt_next(3) "shunt" "shunt Manual"

# NAME

shunt_next, shunt_release, shunt_descriptor - take an endpoint's events

# SYNOPSIS

```
#include <shunt.h>

int shunt_next(shunt_endpoint *endpoint, struct shunt_event **event,
               int timeout_ms);
void shunt_release(struct shunt_event *event);
int shunt_descriptor(shunt_endpoint *endpoint);
```

# DESCRIPTION

*shunt_next*() takes the next event. With a time-out of 0 it only looks.
Otherwise it spins for up to *SHUNT_SPIN*, and then sleeps.

Call *shunt_release*() once for every event, in any order. Until then the event's
data and its connection stay valid.

*shunt_descriptor*() gives a descriptor that is readable whenever an event waits,
and may stay so until *shunt_next*() returns *-EAGAIN*. Only poll it: do not read
or close it.

# EVENTS

```
struct shunt_event {
    enum shunt_event_type type;
    int status;
    shunt_connection *connection;
    void *context;
    const void *data;
    size_t size;
    uint64_t value;
    enum shunt_way way;
    uint64_t scratch[4];
};
```

_context_ is the connection's, except where said below. _data_ is 8-byte aligned
and followed by a zero byte. _scratch_ is yours until release. Later releases may
add fields at the end.

*SHUNT_EVENT_REQUEST*
	A peer asks to connect. _data_ and _size_ are its payload, and _value_ its
	flags. Accept or reject _connection_.

*SHUNT_EVENT_CONNECTED*
	A connect or an accept has ended. _status_ is 0, *-ECONNREFUSED*,
	*-ETIMEDOUT* or the like.

*SHUNT_EVENT_MESSAGE*
	A message is in _data_ and _size_.

*SHUNT_EVENT_DONE*
	An operation has completed with _status_. _context_ and _size_ are the
	operation's. For an atomic, _value_ is what the word held before. For any
	access, _way_ is as in *shunt_put*(3).

*SHUNT_EVENT_CLOSED*
	Nothing more will arrive. _status_ is 0 if the peer disconnected, and else why
	the connection failed. Free it with *shunt_disconnect*(3).

*SHUNT_EVENT_SILENT*
	The peer did not answer within *SHUNT_KEEPALIVE_US*. The connection stays
	open, with its keepalive off.

# RETURN VALUE

*shunt_next*() returns 0, and *shunt_descriptor*() the descriptor. Both return a
negative errno on failure.

# ERRORS

*-EAGAIN*
	No event came in time.

*-EINTR*
	A signal handler ran.

*-ENOBUFS*
	You hold *SHUNT_HELD_MAX* messages. Release some.

# SEE ALSO

*shunt.h*(3), *shunt_set_option*(3), *poll*(2)
