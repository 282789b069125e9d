shunt_set_option(3) "shunt" "shunt Manual"

# NAME

shunt_set_option, shunt_get_option - options of endpoints and connections

# SYNOPSIS

```
#include <shunt.h>

int shunt_set_option(shunt_endpoint *endpoint,
                     shunt_connection *connection,
                     enum shunt_option option, uint64_t value);
int shunt_get_option(shunt_endpoint *endpoint,
                     shunt_connection *connection,
                     enum shunt_option option, uint64_t *value);
```

# DESCRIPTION

_connection_ is null for the endpoint's own options. Two may be set for one
connection, or for the endpoint as the default of later ones. Both are in
microseconds, and are off at 0, the default.

*SHUNT_TIMEOUT_US*
	An operation fails after this long: with *-ENOBUFS* if the peer had no room
	for it, and else with *-ETIMEDOUT*. A put that timed out may still land.

*SHUNT_KEEPALIVE_US*
	A peer that does not answer within this raises *SHUNT_EVENT_SILENT*. On an
	endpoint it also sets that of its present connections.

The rest are for an endpoint.

*SHUNT_PENDING_MAX*
	Operations of each connection that are under way or have events waiting:
	4096, and at least 1.

*SHUNT_HELD_MAX*
	Messages that the program has taken and not released: 4096, and at least 1.

*SHUNT_PATHS*
	The paths of later connections, from *SHUNT_PATH_SHM*, *SHUNT_PATH_RDMA* and
	*SHUNT_PATH_TCP*. It can only narrow the setting *SHUNT_PATH*, and reads back
	narrowed.

*SHUNT_TYPE_OF_SERVICE*
	Marks the packets of later connections, over RDMA too, as *IP_TOS* does: 0 to
	255.

*SHUNT_DEVICE_ATOMICS*
	1 lets an RDMA device do the atomics on this endpoint's regions even where, as
	on most, they are not atomic with the processor's. It is only for words that
	nothing but peers behind that device changes. Set it before connecting.

# RETURN VALUE

0 or a negative errno.

# ERRORS

*-EINVAL*
	The option is unknown or is not for a connection, the connection is another
	endpoint's, or _value_ is out of range. None may be over 2^48.

# SEE ALSO

*shunt.h*(3), *shunt-settings*(7)
