shunt_connect(3) "shunt" "shunt Manual"

# NAME

shunt_connect, shunt_accept, shunt_reject, shunt_disconnect - make and end connections

# SYNOPSIS

```
#include <shunt.h>

int shunt_connect(shunt_endpoint *endpoint, const char *uri,
                  const void *payload, size_t size, unsigned flags,
                  int timeout_ms, void *context,
                  shunt_connection **connection);
int shunt_accept(shunt_connection *connection, void *context);
int shunt_reject(shunt_connection *connection);
void shunt_disconnect(shunt_connection *connection);
```

# DESCRIPTION

*shunt_connect*() asks the endpoint at _uri_ for a connection. It blocks only to
resolve a host's name, and ends in a *SHUNT_EVENT_CONNECTED* event, which is also
how a refusal or a time-out shows. The peer gets _payload_ and _flags_ in a
*SHUNT_EVENT_REQUEST* event. _context_ comes back in the connection's events.

With no _flags_, once an operation times out unsent, all later ones fail too.

*SHUNT_UNORDERED*
	A message that times out does not fail those after it.

*SHUNT_UNRELIABLE*
	The same, and a message completes once it is on its way. There is no
	one-sided access.

*shunt_accept*() answers a request, and ends in a *SHUNT_EVENT_CONNECTED* event
too. *shunt_reject*() gives the peer *-ECONNREFUSED*, and frees the connection.

*shunt_disconnect*() frees any other connection, including one that has failed or
closed. Operations under way get a second to finish, and then complete with
*-ECANCELED*. Their events are the only ones that still come.

# RETURN VALUE

0 or a negative errno. After an error from *shunt_connect*() there is no
connection to free.

# ERRORS

*-EINVAL*
	_uri_ is malformed or lacks a host or a port, or a flag is unknown. For an
	accept or a reject: the connection is not a request that waits for an answer.

*-EMSGSIZE*
	_size_ is over *SHUNT_PAYLOAD_MAX*, 1024.

*-EHOSTUNREACH*
	The host's name does not resolve.

*-EMFILE*, *-ENOMEM*
	Descriptors or memory are short.

# NOTES

shunt does not authenticate a peer: whoever reaches the port can send a request.

# SEE ALSO

*shunt.h*(3), *shunt_next*(3), *shunt_path*(3),
_PREFIX/share/doc/shunt/docs/reference/security.md_
