shunt.h(3) "shunt" "shunt Manual"

# NAME

shunt.h - messages and one-sided access over the fastest path there is

# SYNOPSIS

```
#include <shunt.h>

cc program.c $(pkg-config --cflags --libs shunt)
```

# DESCRIPTION

An _endpoint_ listens at a URI, holds connections and regions, and has one queue
of events. A _connection_ carries messages, and accesses to the peer's _regions_
of memory, over shared memory, RDMA or TCP.

Any thread may make any call. Calls return 0 or a negative errno, and none blocks
unless its page says so. Time-outs are in milliseconds, and a negative one is
none. An endpoint belongs to the process that opened it: in a forked child, calls
give *-EBADF*.

Endpoints
	*shunt_open*(3), *shunt_uri*(3), *shunt_close*(3), *shunt_set_option*(3),
	*shunt_get_option*(3)

Events
	*shunt_next*(3), *shunt_release*(3), *shunt_descriptor*(3)

Connections
	*shunt_connect*(3), *shunt_accept*(3), *shunt_reject*(3),
	*shunt_disconnect*(3), *shunt_path*(3), *shunt_reason*(3)

Messages
	*shunt_send*(3), *shunt_sendv*(3), *shunt_reserve*(3), *shunt_commit*(3)

Regions
	*shunt_register*(3), *shunt_allocate*(3), *shunt_address*(3),
	*shunt_handle_of*(3), *shunt_deregister*(3)

One-sided access
	*shunt_put*(3), *shunt_get*(3), *shunt_add*(3), *shunt_compare_swap*(3),
	*shunt_fence*(3)

# OPERATIONS

Sends, commits, accesses and fences are _operations_. One that returns 0 completes
exactly once, in a *SHUNT_EVENT_DONE* event with its _context_. One that returns
an error has done nothing. Those of a connection start and complete in the order
posted. Each takes these _flags_:

*SHUNT_QUIET*
	Make no event if it succeeds.

*SHUNT_WAIT*
	Block until it completes, return its status and make no event. Neither a
	signal nor a cancellation ends the wait.

*SHUNT_FENCE*
	Start only when all earlier operations have completed.

Over TCP, the last operations of a burst are held for up to about a millisecond.
*exit*(3) sends those, but *\_exit*(2) and *execve*(2) do not. On every path, an
operation that is still queued for the peer is lost when the process ends, so
call *shunt_close*(3) first.

# ERRORS

Any operation may return these:

*-EAGAIN*
	*SHUNT_PENDING_MAX* operations are under way or have events waiting, or 4 MiB
	of messages wait for the peer. Take events and try again.

*-ENOTCONN*
	The connection is not yet open.

*-ECONNRESET*
	The peer has disconnected or died. A connection that failed otherwise returns
	the error that ended it.

*-EINVAL*
	A pointer is null, or a flag is unknown.

*-ENOMEM*
	There is no memory to queue it.

# EXAMPLES

Send one message to the URI in the first argument:

```
#include <shunt.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    shunt_endpoint *endpoint;
    shunt_connection *peer;
    struct shunt_event *event;

    if (argc != 2 || shunt_open(NULL, &endpoint) < 0 ||
        shunt_connect(endpoint, argv[1], NULL, 0, 0, 5000,
                      NULL, &peer) < 0 ||
        shunt_next(endpoint, &event, -1) < 0)
        return 1;
    int status = event->status; /* of SHUNT_EVENT_CONNECTED */
    shunt_release(event);
    if (status == 0)
        status = shunt_send(peer, "hello", 5, NULL, SHUNT_WAIT);
    printf("%s: %s\\n", shunt_path(peer), shunt_reason(peer));
    shunt_close(endpoint);
    return status < 0;
}
```

# SEE ALSO

*shunt*(1), *shunt-settings*(7),
_PREFIX/share/doc/shunt/docs/reference/endpoints.md_,
_PREFIX/share/doc/shunt/docs/reference/limits.md_
